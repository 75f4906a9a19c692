"""Notices when the sandbox has lost a writable directory.

Each is a bind mount made at start. One that was missing then, or has been replaced since, is read-only until the
service starts again.
"""

import os

from sweeper.arming import files
from sweeper.system.mounts import mount_points


class Binds:
    def __init__(self) -> None:
        drop_in = files.own_files(None).get(files.DAEMON_SANDBOX) if is_service() else None
        sandbox = files.recorded_sandbox(drop_in) if drop_in else None
        writable = sandbox.writable if sandbox else ()
        # What this start did not bind, another would not either.
        self._watched = set(writable).difference(_unbound(set(writable)))

    def lost(self) -> list[str]:
        return _unbound(self._watched)


def is_service() -> bool:
    """Whether this process is in the armed daemon's unit."""
    try:
        with open("/proc/self/cgroup", "rb") as file:
            return any(line.rstrip().endswith(b"/system.slice/sweeper.service") for line in file)
    except OSError:
        return False


def _unbound(paths: set[str]) -> list[str]:
    candidates = paths.difference(mount_points()) if paths else ()
    return [path for path in candidates if os.path.isdir(path) and not os.access(path, os.W_OK)]
