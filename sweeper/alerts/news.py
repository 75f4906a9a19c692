"""Decides which messages are due, and words them."""

import os
import re
from collections.abc import Sequence

from sweeper._text import printable, utc_stamp
from sweeper.alerts.health import Symptom
from sweeper.records.outbox import AlertState, Message, Reported

CONFIG = "the config"
"""A subject that no policy can be named."""
_REMINDER_SECONDS = 86400 - 600  # a little short, or a daily run would remind only every other day
_LONGEST_TEXT = 1500
_MOST_WAITING = 200
_KEPT_SECONDS = 7 * 86400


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
