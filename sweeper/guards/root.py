"""A root must be a real, ordinary directory, where the config allows, reached by a way that can be trusted."""

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from sweeper.errors import AbortError, cause
from sweeper.linux.syscalls import Identity, identity
from sweeper.linux.trace import Trace, is_within
from sweeper.linux.tree import TRASH_NAME

_TOP_LEVEL = "bin boot dev etc home lib lib32 lib64 libx32 media mnt opt proc root run sbin srv sys usr var"
SYSTEM_DIRECTORIES = ("/", "/var/lib", "/var/spool", *(f"/{name}" for name in _TOP_LEVEL.split()))
SYSTEM_TREES = ("/etc", "/boot", "/proc", "/sys")


class MissingRootError(AbortError):
    def __init__(self, path: str) -> None:
        super().__init__("root", f"{path} does not exist; mount it, correct the path, or set missing_ok = true")
        self.path, self.args = path, (path,)


class RootLimits(NamedTuple):
    boundary: tuple[str, ...]
    """Resolved."""
    off_limits: Mapping[Identity, str]
    """System directories and homes, by identity, so that a bind mount does not disguise one."""


def check_way(path: str, traced: Trace, boundary: tuple[str, ...]) -> None:
    """What holds for any root, a database included."""
    if traced.foreign_link:
        _abort(
            f"the way to {path} crosses the symlink {traced.foreign_link}, whose owner does not own "
            "what it leads to; name the real path"
        )
    if traced.is_missing:
        raise MissingRootError(path)
    if traced.error:
        _abort(f"{path} cannot be reached ({cause(traced.error)}); check the path and its permissions")
    if boundary and not any(is_within(traced.path, allowed) for allowed in boundary):
        _abort(f"{traced.path} is outside the boundary ({', '.join(boundary)}); correct the root or the boundary")


def check(path: str, traced: Trace, limits: RootLimits, lacks: str | None) -> None:
    """`lacks` is the `require_file`, if it is missing."""
    check_way(path, traced, limits.boundary)
    status, real = traced.lineage[-1], traced.path
    if not stat.S_ISDIR(status.st_mode):
        _abort(f"{path} is not a directory; set root to its directory and select it with match")
    what = limits.off_limits.get(identity(status))
    if os.path.dirname(real) == "/usr" or any(is_within(real, tree) for tree in SYSTEM_TREES):
        what = "a system directory"
    elif os.path.dirname(real) == "/home":
        what = "a home directory"
    if what:
        _abort(f"{real} is {what}; name a directory that holds only disposable items")
    if TRASH_NAME in real.split("/"):
        _abort(f"{real} is part of a trash; its policy empties it, and so does `sweeper trash --empty`")
    if lacks:
        _abort(f"{path} lacks its require_file {lacks}; check that the right filesystem is mounted")


def _abort(message: str) -> None:
    raise AbortError("root", message)
