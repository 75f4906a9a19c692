"""Notices when the armed daemon's sandbox no longer lets its policies work. Does nothing outside that unit."""

import os
from collections.abc import Callable
from functools import partial

from sweeper._text import escape
from sweeper.arming import files
from sweeper.config.model import Config
from sweeper.daemon.stale_mounts import StaleMounts
from sweeper.daemon.task import Task
from sweeper.daemon.work import inspect_sandbox
from sweeper.errors import SweeperError, cause
from sweeper.linux.mounts import mount_points
from sweeper.linux.procfs import own_unit


class SandboxWatch:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        is_unit = os.geteuid() == 0 and own_unit() == "sweeper.service"
        drop_in = files.own_files(None).get(files.DAEMON_SANDBOX) if is_unit else None
        self._sandbox = files.recorded_sandbox(drop_in) if drop_in else None
        writable = set(self._sandbox.writable if self._sandbox else ())
        # What this start did not bind, another would not either.
        self._binds = writable.difference(_unbound(writable))
        try:
            self._mounts = StaleMounts(writable if self._sandbox else None) if is_unit else None
        except OSError as error:
            raise SweeperError(_cannot_compare(error)) from None
        self._inspection: Task[list[str]] | None = None
        self._next: Config | None = None
        self.is_too_narrow = False

    def mount_problem(self, *, before_run: bool) -> str | None:
        """Returns why no run may go on, if the sandbox shows other disks than the host does."""
        try:
            stale = self._mounts.paths(before_run=before_run) if self._mounts else []
        except OSError as error:
            return _cannot_compare(error)
        if not stale:
            return None
        return f"{escape(stale[0])} was unmounted or replaced on the host; exiting, so that the restart sees the change"

    def lost_binds(self) -> list[str]:
        """Returns the directories that were replaced since the start, and so are read-only until the next."""
        return _unbound(self._binds)

    def inspect(self, config: Config) -> None:
        self._next = config if self._sandbox else None

    def advance(self) -> None:
        if self._inspection and self._inspection.has_ended:
            faults, self._inspection = self._inspection.collect() or [], None
            self.is_too_narrow = bool(faults)
            for fault in faults:
                self._warn(fault)
        if self._next and not self._inspection:
            config, self._next = self._next, None
            try:
                self._inspection = Task("(sandbox check)", partial(inspect_sandbox, config))
            except OSError as error:
                self._warn(f"cannot check the sandbox ({cause(error)}); run sweeper check")

    def close(self) -> None:
        if self._inspection:
            self._inspection.kill()


def _cannot_compare(error: OSError) -> str:
    return f"cannot compare the sandbox's mounts with the host's ({cause(error)}); let the unit read /proc/1/mountinfo"


def _unbound(paths: set[str]) -> list[str]:
    candidates = paths.difference(mount_points()) if paths else ()
    return [path for path in candidates if os.path.isdir(path) and not os.access(path, os.W_OK)]
