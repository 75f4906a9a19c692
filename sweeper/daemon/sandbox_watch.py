"""Notices when the armed daemon's sandbox no longer lets its policies work. Does nothing outside that unit."""

import os
from collections.abc import Callable
from functools import partial

from sweeper.arming import files
from sweeper.config.model import Config
from sweeper.daemon.task import Task
from sweeper.daemon.work import inspect_sandbox
from sweeper.errors import cause
from sweeper.system.mounts import mount_points


class SandboxWatch:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        drop_in = files.own_files(None).get(files.DAEMON_SANDBOX) if _is_armed_unit() else None
        self._sandbox = files.recorded_sandbox(drop_in) if drop_in else None
        writable = set(self._sandbox.writable if self._sandbox else ())
        # What this start did not bind, another would not either.
        self._binds = writable.difference(_unbound(writable))
        self._inspection: Task[list[str]] | None = None
        self._next: Config | None = None
        self.is_too_narrow = False

    def lost_binds(self) -> list[str]:
        """Binds are made at start. A directory that was missing then, or was replaced, is read-only until the next."""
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


def _is_armed_unit() -> bool:
    try:
        with open("/proc/self/cgroup", "rb") as file:
            return any(line.rstrip().endswith(b"/sweeper.service") for line in file)
    except OSError:
        return False


def _unbound(paths: set[str]) -> list[str]:
    candidates = paths.difference(mount_points()) if paths else ()
    return [path for path in candidates if os.path.isdir(path) and not os.access(path, os.W_OK)]
