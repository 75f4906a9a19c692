"""Sends what is due and what still waits. All is worked out from the records, so it can be called at any time."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field

from sweeper._text import escape
from sweeper.alerts.delivery import Job, Receiver, deliver, notify_receivers, ping_receiver
from sweeper.alerts.health import CONFIG, PolicyHealth, Symptom, drop_stale, note_health, trial_message
from sweeper.alerts.watch import Watch, salvage_settings, salvaged_state_dir
from sweeper.arming.files import is_left_to_unit
from sweeper.arming.state import armed_as_recorded
from sweeper.config.model import Config
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import try_flock
from sweeper.pipeline.job import others_can_write
from sweeper.records.metrics import mark_config_broken
from sweeper.records.outbox import Message, make_outbox, read_alert_state, wake_sender, write_alert_state

_POLL_SECONDS = 0.05
_OLDEST_PING_SECONDS = 86400  # later than that, a ping would vouch for a run that is long past
_PATIENCE_SECONDS = 10.0


@dataclass
class Sent:
    delivered: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, by the receiver's name."""
    known_failures: set[str] = field(default_factory=set)
    """Receivers that had failed the last time too."""
    warnings: list[str] = field(default_factory=list)

    def complaints(self, *, only_new: bool = False) -> list[str]:
        failures = (each for each in self.failures.items() if not (only_new and each[0] in self.known_failures))
        return [f"nothing was sent to {name}: {why}" for name, why in failures] + self.warnings


def send_alerts(watch: Watch, seconds: float) -> Sent:
    """Takes at most about `seconds`. Raises `SweeperError` if the saved state is a later release's."""
    sent, deadline = Sent(), time.monotonic() + seconds
    if not watch.has_receivers:
        return sent
    with ExitStack() as cleanup:
        try:
            cleanup.callback(os.close, outbox := os.open(make_outbox(watch.state_dir), os.O_RDONLY | os.O_DIRECTORY))
            if not _lock(outbox, deadline):
                return sent  # whoever holds it looks again before it ends
        except OSError:  # send all the same; saving the state will say what is wrong
            pass
        _Sender(watch, sent).run(deadline)
    return sent


def send_test(watch: Watch, seconds: float) -> Sent:
    """Sends a message to each `notify` URL, and saves nothing."""
    sent, receivers = Sent(), notify_receivers(watch.notify)
    jobs = [(receiver, [trial_message(time.time())]) for receiver in receivers]
    for receiver, (failure,) in zip(receivers, deliver(jobs, seconds, watch.config_file), strict=True):
        if failure:
            sent.failures[receiver.name] = failure
        else:
            sent.delivered.append(f"{receiver.name}: a test message")
    return sent


def _lock(descriptor: int, deadline: float) -> bool:
    while time.monotonic() < deadline:
        if try_flock(descriptor, fcntl.LOCK_EX):
            return True
        time.sleep(_POLL_SECONDS)
    return False


class _Sender:
    def __init__(self, watch: Watch, sent: Sent) -> None:
        self._watch, self._sent = watch, sent
        self._state = read_alert_state(watch.state_file)
        self._saved = deepcopy(self._state)
        self._receivers = notify_receivers(watch.notify)
        sent.known_failures = set(self._state.failing)

    def run(self, deadline: float) -> None:
        """Goes round again after sending: a run that has ended meanwhile could not start another sender."""
        while True:
            pings = self._look(time.time())
            jobs = [*pings, *self._messages()]
            self._save()
            if not jobs or (left := deadline - time.monotonic()) <= 0:
                break
            results = deliver(jobs, left, self._watch.config_file)
            for (receiver, what), failures in zip(jobs, results, strict=True):
                if failure := next(filter(None, failures), None):
                    self._sent.failures[receiver.name] = failure
                if not isinstance(what, bool):
                    self._note_messages(receiver, what, failures)
                elif not failure:
                    name, started = pings[receiver, what]
                    self._state.pinged[name] = started
                    self._sent.delivered.append(f"{receiver.name}: {'success' if what else 'fail'}")
        failing = {*self._sent.failures, *(self._state.failing.keys() & {receiver.name for receiver, _ in jobs})}
        self._state.failing = {name: self._state.failing.get(name, time.time()) for name in sorted(failing)}
        self._save()

    def _look(self, now: float) -> dict[tuple[Receiver, bool], tuple[str, float]]:
        """Adds the messages that are due. Returns the pings that are, each with its policy and its run's start."""
        watch, state, pings = self._watch, self._state, {}
        if watch.notify and watch.config_problems is not None:
            symptoms = [Symptom("broken", problem) for problem in watch.config_problems]
            note_health(state, CONFIG, symptoms, "sweeper check", now)
        if config := watch.config:
            armed = armed_as_recorded(config)
            for name, policy in config.policies.items():
                health = PolicyHealth.of(config, name, armed, now, None)
                # A run that is under way hides the mark of a crash, and has not yet shown that all is well.
                if watch.notify and (health.problems or not (health.mark and health.mark.is_running)):
                    note_health(state, name, health.problems, config.command("status", "-p", name), now)
                if policy.ping_url and (started := _run_to_ping(health, now)) and started != state.pinged.get(name):
                    receiver = ping_receiver(name, policy.ping_url)
                    if receiver.name not in self._sent.failures:
                        pings[receiver, not health.problems] = name, started
            state.reported = {key: each for key, each in state.reported.items() if key in (*config.policies, CONFIG)}
            state.pinged = {name: started for name, started in state.pinged.items() if name in config.policies}
        drop_stale(state, now)
        state.waiting = [each for each in state.waiting if any(_lacks(one, each) for one in self._receivers)]
        return pings

    def _messages(self) -> Iterator[Job]:
        for receiver in self._receivers:
            messages = [each for each in self._state.waiting if _lacks(receiver, each)]
            if messages and receiver.name not in self._sent.failures:
                yield receiver, messages

    def _note_messages(self, receiver: Receiver, messages: Sequence[Message], failures: Sequence[str | None]) -> None:
        """A message that has arrived settles earlier ones on its subject, which must never follow it."""
        settled = set()
        for message, failure in reversed(list(zip(messages, failures, strict=True))):
            if not failure:
                settled.add(message.subject)
            if message.subject in settled:
                message.sent_to.append(receiver.fingerprint)
        arrived = (message for message, failure in zip(messages, failures, strict=True) if not failure)
        self._sent.delivered += [f"{receiver.name}: {message.title}" for message in arrived]

    def _save(self) -> None:
        if self._state != self._saved:
            self._saved = deepcopy(self._state)
            try:
                write_alert_state(self._watch.state_file, self._state)
            except OSError as error:
                path = escape(self._watch.state_file)
                self._sent.warnings[:] = [f"alerts may be repeated or lost: cannot write {path} ({cause(error)})"]


def _lacks(receiver: Receiver, message: Message) -> bool:
    return receiver.fingerprint not in message.sent_to


def _run_to_ping(health: PolicyHealth, now: float) -> float | None:
    """Returns the start of the latest run, unless it is still under way or ended long ago."""
    if health.mark and health.mark.started > health.ended:
        return health.crashed
    return health.last.started if health.last and now - health.ended < _OLDEST_PING_SECONDS else None


def alert_after_run(config: Config, *, config_is_fresh: bool = False) -> list[str]:
    """Returns warnings, and never raises. A sweep's unit leaves the sending to the unit that is armed for it."""
    if is_left_to_unit() or any(map(others_can_write, config.files)):
        return []
    return _send(Watch.of(config, () if config_is_fresh else None))


def alert_for_daemon(config: Config) -> list[str]:
    """Returns only new failures, since the daemon calls it every few minutes."""
    if any(map(others_can_write, config.files)):
        return []
    return _send(Watch.load(config.files[0].path, in_force=config), only_new=True)


def _send(watch: Watch, only_new: bool = False) -> list[str]:
    try:
        return send_alerts(watch, _PATIENCE_SECONDS).complaints(only_new=only_new)
    except SweeperError as error:
        return [f"no alert was sent: {error}"]


def report_broken_config(given: str | None) -> list[str]:
    """`given` is as for `load_config`. Returns warnings; does nothing if neither setting can be made out."""
    found, warnings = salvage_settings(given), []
    if (metrics := found.get("metrics_file")) and metrics.path:
        warnings += mark_config_broken(metrics.path, salvaged_state_dir(found), trusted=metrics.is_trusted)
    if "notify" in found:
        watch = Watch.load(given)
        if is_left_to_unit():
            wake_sender(watch.state_dir)
        else:
            warnings += _send(watch)
    return warnings
