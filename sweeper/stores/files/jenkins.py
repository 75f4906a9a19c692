"""Reads what Jenkins itself would keep of a job's builds, which are directories with a number for a name."""

import os
import re
import stat
from collections.abc import Iterator

_KEEP_FOREVER = b"<keepLog>true</keepLog>"
_CHUNK = 1 << 20
_MOST_CHUNKS = 256
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


def why_kept(directory: int, number: str) -> str | None:
    """Returns what keeps a build in a directory. Raises `OSError` if that cannot be read."""
    for text in _chunks(directory, "permalinks"):
        if found := re.search(rb"^(\w+) %b\r?$" % os.fsencode(number), text, re.M):
            return f"Jenkins' {found[1].decode()}"
    if any(_KEEP_FOREVER in text for text in _chunks(directory, f"{number}/build.xml")):
        return "Jenkins keeps it forever"
    return None


def _chunks(directory: int, path: str) -> Iterator[bytes]:
    """Yields a regular file in pieces that overlap, or nothing if there is none."""
    if not os.access(path, os.F_OK, dir_fd=directory, effective_ids=True):
        return
    if not stat.S_ISREG(os.lstat(path, dir_fd=directory).st_mode):
        return
    try:
        descriptor = os.open(path, _FLAGS | os.O_NOATIME, dir_fd=directory)
    except PermissionError:
        descriptor = os.open(path, _FLAGS, dir_fd=directory)
    with open(descriptor, "rb", buffering=0) as file:
        text = b""
        for _ in range(_MOST_CHUNKS):
            if not (more := file.read(_CHUNK)):
                return
            yield (text := text[-len(_KEEP_FOREVER) :] + more)
