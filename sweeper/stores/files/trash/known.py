"""Remembers in `state_dir` where trash was put, so that it is still found once its policy has left the config."""

import contextlib
import os
import zlib

from sweeper.linux import files

_PREFIX = "trash-"
_SUFFIX = ".path"


def remember_trash(state_dir: str, path: str) -> None:
    """Raises `OSError`."""
    if not os.path.exists(record := _record(state_dir, path)):
        files.replace_file(record, os.fsencode(path))


def known_trashes(state_dir: str) -> list[str]:
    """Returns the paths that were remembered. Some may be gone; open the others with `open_trash`."""
    paths = []
    with contextlib.suppress(OSError):
        for name in files.names_like(state_dir, _PREFIX, _SUFFIX):
            with contextlib.suppress(OSError):
                paths.append(os.fsdecode(files.read_file(os.path.join(state_dir, name))))
    return sorted(paths)


def _record(state_dir: str, path: str) -> str:
    name = os.fsencode(path)
    return os.path.join(state_dir, f"{_PREFIX}{zlib.crc32(name):08x}{zlib.adler32(name):08x}{_SUFFIX}")
