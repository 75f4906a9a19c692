"""Reads the small files by which a git worktree and its repository name each other."""

import os
import stat

_MOST_BYTES = 8192


class PointerError(Exception):
    """The file is not one of git's pointers."""


def pointer_target(pointer: str, prefix: str = "") -> str:
    """Returns the path in a pointer file, with its symlinks unresolved."""
    if not stat.S_ISREG(os.lstat(pointer).st_mode):
        raise PointerError(f"{pointer} is not a regular file")
    with open(os.open(pointer, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        text = os.fsdecode(file.read(_MOST_BYTES) or b"").rstrip("\r\n")
    if not text.startswith(prefix) or text == prefix or "\0" in text:
        raise PointerError(f"{pointer} does not name a directory")
    return os.path.join(os.path.dirname(pointer), text.removeprefix(prefix))
