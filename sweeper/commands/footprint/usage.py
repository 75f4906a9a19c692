"""Measures disk usage, counting everything once however many classes or hard links lead to it."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from sweeper._text import escape
from sweeper.errors import cause
from sweeper.linux.cursor import Cursor, MountError, open_directory
from sweeper.linux.statuses import Statuses
from sweeper.linux.tree import BLOCK
from sweeper.pipeline.runner import Options

_CHUNK = 4096


@dataclass
class Usage:
    bytes: int = 0
    """Allocated, as du counts."""
    apparent: int = 0
    problems: list[str] = field(default_factory=list)
    """What could not be measured. With any, the sizes are too low."""
    mounts: list[str] = field(default_factory=list)
    """Other filesystems, which were not entered."""

    def cannot_read(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):  # what is not there takes no space
            self.problems.append(f"{escape(path)} cannot be read ({cause(error)})")


class Meter:
    """Adds up disk usage. Each entry counts where it is first met, so measure inner paths before outer ones."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._counted: set[int] = set()
        self._entries = 0

    def measure(self, directory: str, names: Sequence[str], usage: Usage) -> None:
        try:
            descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
        except OSError as error:
            usage.cannot_read(directory, error)
            return
        try:
            for name in self._count(descriptor, list(names), usage, is_top_level=True):
                self._walk(descriptor, name, os.path.join(directory, name), usage)
        except OSError as error:
            usage.cannot_read(directory, error)
        finally:
            os.close(descriptor)

    def _walk(self, parent: int, name: str, path: str, usage: Usage) -> None:
        try:
            with Cursor(open_directory(name, parent)) as cursor:
                top = self._read(cursor, path, usage)
                for subdirectories in cursor.descend(top, partial(_cannot_enter, cursor, path, usage)):
                    subdirectories += self._read(cursor, path, usage)
        except OSError as error:
            usage.cannot_read(path, error)

    def _read(self, cursor: Cursor, top: str, usage: Usage) -> list[str]:
        try:
            return self._count(cursor.descriptor, os.listdir(cursor.descriptor), usage, is_top_level=False)
        except OSError as error:
            usage.cannot_read(os.path.join(top, *cursor.parts), error)
            return []

    def _count(self, directory: int, names: list[str], usage: Usage, is_top_level: bool) -> list[str]:
        """Adds some entries of a directory to `usage`, and returns the subdirectories among them."""
        subdirectories = []
        for start in range(0, len(names), _CHUNK):
            self._options.stop.check()
            found = Statuses(directory, names[start : start + _CHUNK])
            for position, name in enumerate(found.names):
                status = found[position]
                key, is_directory = status.st_dev << 64 | status.st_ino, stat.S_ISDIR(status.st_mode)
                if key in self._counted:
                    continue
                if is_top_level or (status.st_nlink > 1 and not is_directory):
                    self._counted.add(key)
                usage.bytes += status.st_blocks * BLOCK
                usage.apparent += status.st_size
                self._entries += 1
                if is_directory:
                    subdirectories.append(name)
            self._options.progress("Measuring", self._entries, None)
        return subdirectories


def _cannot_enter(cursor: Cursor, top: str, usage: Usage, name: str, error: OSError) -> None:
    path = os.path.join(top, cursor.relative(name))
    if isinstance(error, MountError):
        usage.mounts.append(path)
    else:
        usage.cannot_read(path, error)
