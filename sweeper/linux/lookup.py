"""Looks up other processes' paths without hanging on a filesystem whose server has stopped answering."""

import ctypes
import errno
import marshal
import os
import struct
import sys
import time
from collections.abc import Collection
from typing import NamedTuple

from sweeper.linux.syscalls import Identity, checked, libc, peek

PATIENCE_SECONDS = 2.0
_RETRY_SECONDS = 60.0
_SYS_OPENAT2 = 437
_RESOLVE_IN_ROOT = 0x10
_RESOLVE_CACHED = 0x20


class Lookup(NamedTuple):
    start: str
    """A process's root or cwd link in /proc."""
    path: str
    """An absolute path stays within `start`, as it would for that process."""


class Found(NamedTuple):
    identity: Identity
    is_hard_linked: bool


_stalled_until: dict[Lookup, float] = {}


def look_up_cached(place: Lookup) -> Found | None:
    """Returns the file from the kernel's cache, or None if it is missing.

    Raises `BlockingIOError` if only the filesystem could tell, and always before Linux 5.12.
    """
    resolve = _RESOLVE_CACHED | (_RESOLVE_IN_ROOT if place.path.startswith("/") else 0)
    how = struct.pack("=QQQ", os.O_PATH | os.O_CLOEXEC, 0, resolve)
    try:
        start = os.open(place.start, os.O_PATH)
    except OSError:
        return None
    try:
        arguments = ctypes.c_long(start), os.fsencode(place.path), how, ctypes.c_size_t(len(how))
        file = checked(libc.syscall(ctypes.c_long(_SYS_OPENAT2), *arguments))
        try:
            return Found(*peek(file))
        finally:
            os.close(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from error
    finally:
        os.close(start)


def look_up_with_deadline(places: Collection[Lookup]) -> dict[Lookup, Found | None]:
    """Returns each file, or None if it is missing. A place that gave no answer in time is left out."""
    now = time.monotonic()
    asked = [place for place in places if _stalled_until.get(place, 0) <= now]
    if not asked:
        return {}
    answers = _ask_child([f"{place.start}/{place.path}" for place in asked])
    _stalled_until.update((place, now + _RETRY_SECONDS) for n, place in enumerate(asked) if n not in answers)
    return {asked[n]: answer and Found(*answer) for n, answer in answers.items()}


def _ask_child(paths: list[str]) -> dict[int, tuple[Identity, bool] | None]:
    """A process and not a thread: a thread that is stuck in a lookup can keep its process from exiting."""
    import subprocess

    script = os.path.join(os.path.dirname(__file__), "lookup_child.py")
    try:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(PATIENCE_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
        )
        assert child.stdin and child.stdout
        with child.stdout:
            with child.stdin:
                child.stdin.write(marshal.dumps(paths))
            answers: dict[int, tuple[Identity, bool] | None] = marshal.loads(child.stdout.read())
    except (OSError, EOFError, ValueError):
        return {}
    if len(answers) == len(paths):  # otherwise it may not end before the filesystem answers
        child.wait()
    return answers
