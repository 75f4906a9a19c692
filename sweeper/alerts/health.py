"""Whether a policy is doing its job, and the messages that are due when that changes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sweeper._text import printable, utc_stamp
from sweeper.arming.state import Armed
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.config.schedule import next_run
from sweeper.records.history import History, Run, read_history
from sweeper.records.outbox import AlertState, Message, Reported, RunMark, read_mark
from sweeper.records.result import Status
from sweeper.views.preview import Preview

GRACE_SECONDS = 3600
"""A run is recorded when it ends, so it gets this long, plus its `jitter` and `timeout`. So does the alert rule."""
CONFIG = "the config"
"""A subject that no policy can be named."""
_REMINDER_SECONDS = 86400 - 600  # a little short, or a daily run would remind only every other day
_LONGEST_TEXT = 1500
_MOST_WAITING = 200
_KEPT_SECONDS = 7 * 86400


class Symptom(NamedTuple):
    kind: str
    """A kind of problem, or one of failed, aborted, overdue and unknown."""
    text: str


@dataclass(frozen=True)
class PolicyHealth:
    name: str
    policy: Policy
    history: History
    next_run: float | None
    missed: float | None
    """When the run was due that has not happened."""
    review: Preview | None
    config: Config
    mark: RunMark | None

    @classmethod
    def of(cls, config: Config, name: str, armed: Armed | None, now: float, review: Preview | None) -> "PolicyHealth":
        mark = read_mark(config.settings.state_dir, name)  # first, or a run that ends in between would look crashed
        policy, history = config.policies[name], read_history(config.settings.state_dir, name)
        times = [run.started + run.elapsed for run in history.runs] + ([armed.since] if armed else [])
        # A run recorded under a wrong clock must not put off the alarm until that date.
        since = max((time for time in times if time <= now + GRACE_SECONDS), default=None)
        due = None if since is None else next_run(policy.schedule, since)
        allowed = GRACE_SECONDS + policy.longest_delay + (policy.timeout or 0)
        missed = due if due is not None and now - due > allowed else None
        # A run whose time has come may still be waiting for its delay to pass.
        upcoming = next_run(policy.schedule, min(max(now - policy.longest_delay, since or now), now))
        return cls(name, policy, history, upcoming, missed, review, config, mark)

    @property
    def last(self) -> Run | None:
        return self.history.runs[-1] if self.history.runs else None

    @property
    def ended(self) -> float:
        return self.last.started + self.last.elapsed if self.last else 0

    @property
    def crashed(self) -> float | None:
        """The start of the latest run, if it has ended without a record. Only runs with alerts leave a mark."""
        if self.mark and self.mark.started > self.ended and not (self.mark.is_running or self.history.problem):
            return self.mark.started
        return None

    @property
    def problems(self) -> list[Symptom]:
        """All that makes the policy unhealthy."""
        found, last = [], self.last
        if self.history.problem:
            found.append(Symptom("unknown", f"its runs cannot be checked, as {self.history.problem}"))
        if self.crashed:
            text = f"the run of {utc_stamp(self.crashed)} left no record: it was killed, or state_dir is unwritable"
            found.append(Symptom("failed", text))
        elif last and last.exit_code:
            text = f"the last run failed with exit code {last.exit_code} ({failure_in_words(last)})"
            found.append(Symptom("aborted" if last.exit_code == Status.ABORTED else "failed", text))
        if self.missed is not None:
            found.append(Symptom("overdue", f"overdue: a run was due at {utc_stamp(self.missed)}"))
        for each in self.history.open_problems:
            more = f" (and {each.count - 1} more)" if each.count > 1 else ""
            text = f"{each.kind} since {utc_stamp(each.since)}: {printable(each.message)}{more}"
            found.append(Symptom(each.kind, text))
        return found


def failure_in_words(run: Run) -> str:
    return printable(run.problem or (f"{run.failed} could not be removed" if run.failed else "see the audit log"))


def note_health(state: AlertState, subject: str, symptoms: Sequence[Symptom], hint: str, now: float) -> None:
    """Adds a message if the subject has a new kind of trouble, has had it for another day, or is well again."""
    earlier, kinds = state.reported.get(subject), {each.kind for each in symptoms}
    if not symptoms:
        if earlier:
            del state.reported[subject]
            _add(state, subject, "has recovered", f"It was: {', '.join(earlier.kinds)}.", True, now)
        return
    is_new = earlier is None or not kinds <= set(earlier.kinds)
    if is_new or (earlier and abs(now - earlier.at) >= _REMINDER_SECONDS):
        # Between reminders, earlier kinds stay known, so that two that take turns do not send a message each time.
        state.reported[subject] = Reported(sorted(kinds.union(earlier.kinds if earlier and is_new else ())), now)
        headline = f"is {'' if is_new else 'still '}{'broken' if subject == CONFIG else 'unhealthy'}"
        text = "\n".join(as_text(each.text) for each in symptoms)
        cut = f"{text[:_LONGEST_TEXT]} [cut]" if len(text) > _LONGEST_TEXT else text
        _add(state, subject, headline, f"{cut}\nSee: {as_text(hint)}", False, now)


def drop_stale(state: AlertState, now: float) -> None:
    state.waiting = [each for each in state.waiting[-_MOST_WAITING:] if now - each.at < _KEPT_SECONDS]


def trial_message(now: float) -> Message:
    return _message("", "this is a test", "Alerts from this host will arrive here.", True, now)


def as_text(text: str) -> str:
    """Also escapes what would let a file's name mention people or make a link. Apprise passes those on to chats."""
    return re.sub(r"[<>@]", lambda match: f"\\x{ord(match[0]):02x}", printable(text))


def _add(state: AlertState, subject: str, headline: str, body: str, is_good_news: bool, now: float) -> None:
    state.waiting.append(_message(subject, f"{subject} {headline}", body, is_good_news, now))


def _message(subject: str, headline: str, body: str, is_good_news: bool, now: float) -> Message:
    title = f"sweeper on {as_text(os.uname().nodename)}: {headline}"
    return Message(subject, title, f"{body}\nAs of {utc_stamp(now)}.", is_good_news, now)
