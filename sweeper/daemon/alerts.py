"""Sends the daemon's alerts, from a task, so that a dead receiver holds up no run."""

import time
from collections.abc import Callable
from functools import partial

from sweeper.arming.files import is_left_to_unit
from sweeper.config.model import Config
from sweeper.daemon.task import Task
from sweeper.daemon.work import send_alerts
from sweeper.errors import cause
from sweeper.records.outbox import wake_sender

_EVERY_SECONDS = 300.0


class Alerts:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._task: Task[list[str]] | None = None
        self._due = time.monotonic()

    def request(self) -> None:
        self._due = time.monotonic()

    def advance(self, config: Config) -> None:
        if self._task and self._task.has_ended:
            warnings, self._task = self._task.collect(), None
            for warning in ["the process that sends alerts has died"] if warnings is None else warnings:
                self._warn(warning)
        if self._task or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _EVERY_SECONDS
        if not config.has_alerts:
            return
        try:
            if is_left_to_unit():
                wake_sender(config.settings.state_dir)
            else:
                self._task = Task("(alerts)", partial(send_alerts, config))
        except OSError as error:
            self._warn(f"cannot send alerts ({cause(error)}); they are tried again later")

    def close(self) -> None:
        if self._task:
            self._task.kill()
