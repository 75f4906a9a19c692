"""Notices when the armed daemon's sandbox no longer lets its policies work. Does nothing outside that unit."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from sweeper._text import escape, with_parents
from sweeper.arming import files
from sweeper.arming.sandbox import Sandbox
from sweeper.errors import SweeperError, cause
from sweeper.linux.mounts import mount_points, parse_mounts
from sweeper.linux.procfs import own_unit

_SANDBOX_TABLE = Path("/proc/self/mountinfo")
_HOST_TABLE = Path("/proc/1/mountinfo")
_MAX_READINGS = 5


class SandboxWatch:
    def __init__(self) -> None:
        is_unit = os.geteuid() == 0 and own_unit() == "sweeper.service"
        sandbox = files.recorded(files.own_files(None), files.DAEMON_SANDBOX, Sandbox) if is_unit else None
        writable = set(sandbox.writable if sandbox else ())
        # What this start did not bind, another would not either.
        self._binds = writable.difference(_unbound(writable))
        try:
            self._mounts = StaleMounts(writable if sandbox else None) if is_unit else None
        except OSError as error:
            raise SweeperError(_cannot_compare(error)) from None
        self.is_armed = sandbox is not None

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


def _cannot_compare(error: OSError) -> str:
    return f"cannot compare the sandbox's mounts with the host's ({cause(error)}); let the unit read /proc/1/mountinfo"


def _unbound(paths: set[str]) -> list[str]:
    candidates = paths.difference(mount_points()) if paths else ()
    return [path for path in candidates if os.path.isdir(path) and not os.access(path, os.W_OK)]


class MountedPath(NamedTuple):
    device: int
    path: str
    """From the top of that filesystem."""


class _MountView:
    """Tells where a path leads in a mount namespace. It reads only the mount table, so it cannot hang."""

    def __init__(self, table: bytes) -> None:
        mounts = parse_mounts(table)
        numbers = {mount.number for mount in mounts if mount.number != mount.parent}
        self.points = {mount.point for mount in mounts}
        self.writable_points = {mount.point for mount in mounts if mount.is_writable}
        self.devices = {mount.device for mount in mounts}
        self._automounts = {mount.device for mount in mounts if mount.type == "autofs"}
        self._children = {(mount.parent if mount.parent in numbers else None, mount.point): mount for mount in mounts}

    def locate(self, path: str) -> MountedPath | None:
        """Returns where a path without symlinks leads, as the kernel would walk it. None if no mount covers it."""
        parts = path.rstrip("/").split("/")
        mount = None
        for depth in range(1, len(parts) + 1):
            prefix = "/".join(parts[:depth]) or "/"
            while child := self._children.get((mount.number if mount else None, prefix)):
                mount = child
        if mount is None:
            return None
        rest = path[len(mount.point.rstrip("/")) :]
        return MountedPath(mount.device, (mount.source.rstrip("/") + rest).rstrip("/"))

    def awaits_automount(self, path: str) -> bool:
        """Returns whether the path lies on an automount point that has nothing mounted now."""
        location = self.locate(path)
        return location is not None and location.device in self._automounts


class StaleMounts:
    """Notices when a path leads elsewhere in the sandbox than on the host.

    The sandbox binds each writable directory at start. A bind keeps its disk mounted in the sandbox after the host has
    unmounted it, and hides whatever the host mounts there next.
    """

    def __init__(self, writable: Collection[str] | None) -> None:
        """Without `writable`, it watches the sandbox's own writable mounts. Raises `OSError`."""
        self._tables = _read_tables()
        sandbox, host = map(_MountView, self._tables)
        self._writable = set(sandbox.writable_points - host.points if writable is None else writable)
        # What differs from the start is the unit's doing, such as InaccessiblePaths. The exception is a disk that
        # the host has dropped since the sandbox was built.
        self._intended = {
            (path, location)
            for path, location in self._differences(sandbox, host)
            if path not in (writable or ()) or (location and location.device in host.devices)
        }
        self._stale = self._compare(self._tables)

    def paths(self, *, before_run: bool) -> list[str]:
        """Returns the paths that differ now. Raises `OSError`.

        An automount that has expired counts only before a run, or the daemon would restart at every expiry.
        """
        if (tables := _read_tables()) != self._tables:
            self._tables, self._stale = tables, self._compare(tables)
        return sorted(path for path, has_expired in self._stale.items() if before_run or not has_expired)

    def _compare(self, tables: list[bytes]) -> dict[str, bool]:
        """Returns each path that differs, and whether that is because its automount has expired."""
        sandbox, host = map(_MountView, tables)
        return {path: host.awaits_automount(path) for path, _ in self._differences(sandbox, host) - self._intended}

    def _differences(self, sandbox: _MountView, host: _MountView) -> set[tuple[str, MountedPath | None]]:
        """Includes the mounts beneath a writable directory, which a glob may match."""
        points = sandbox.points | host.points
        inner = {point for point in points if not self._writable.isdisjoint(with_parents(point)[1:])}
        located = ((path, sandbox.locate(path)) for path in self._writable | inner)
        return {(path, location) for path, location in located if location != host.locate(path)}


def _read_tables() -> list[bytes]:
    """Returns the sandbox's table and the host's. A mount made between the two readings would show in only one."""
    sandbox = _SANDBOX_TABLE.read_bytes()
    for _ in range(_MAX_READINGS):
        host, earlier, sandbox = _HOST_TABLE.read_bytes(), sandbox, _SANDBOX_TABLE.read_bytes()
        if sandbox == earlier:
            break
    return [sandbox, host]
