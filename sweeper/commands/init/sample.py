"""Lists a directory level by level, and only a sample of a large one."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

_MOST_ENTRIES = 4000
_MOST_DIRECTORIES = 300
_WINDOW = 20
_T = TypeVar("_T")


class Entry(NamedTuple):
    path: str
    """From the directory that was asked about."""
    is_directory: bool
    mtime: float
    size: int

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


@dataclass
class Level:
    """The visible files and directories at one depth."""

    entries: list[Entry] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    scale: float = 1.0
    """About how many entries each of `entries` stands for."""


def top_level(top: str) -> Level:
    """Raises `OSError` if the directory cannot be read."""
    return _list(top, "", _MOST_ENTRIES)


def next_level(top: str, above: Level) -> Level:
    directories = [each.path for each in above.entries if each.is_directory]
    chosen = spread(directories, _MOST_DIRECTORIES)
    level, total = Level(), 0.0
    for directory in chosen:
        with suppress(OSError):
            if not os.path.ismount(os.path.join(top, directory)):
                found = _list(top, directory, max(_MOST_ENTRIES // len(chosen), 3 * _WINDOW))
                level.entries += found.entries
                level.links += found.links
                total += found.scale * len(found.entries)
    if level.entries:
        level.scale = above.scale * len(directories) / len(chosen) * total / len(level.entries)
    return level


def spread(values: Sequence[_T], most: int) -> list[_T]:
    """Picks runs of neighbours from first to last, so that a file is seen with its checksum."""
    if len(values) <= most:
        return list(values)
    windows = most // _WINDOW
    starts = (number * (len(values) - _WINDOW) // (windows - 1) for number in range(windows))
    return [each for start in starts for each in values[start : start + _WINDOW]]


def _list(top: str, directory: str, most: int) -> Level:
    level, names = Level(), []
    with os.scandir(os.path.join(top, directory)) as entries:
        for entry in entries:
            if entry.is_symlink():
                level.links.append(entry.path)
            elif entry.name[0] != "." and entry.name != "lost+found":
                names.append(entry.name)
    for name in spread(sorted(names), most):
        path = os.path.join(directory, name)
        with suppress(OSError):
            status = os.lstat(os.path.join(top, path))
            level.entries.append(Entry(path, stat.S_ISDIR(status.st_mode), status.st_mtime, status.st_size))
    level.scale = max(1.0, len(names) / most)
    return level
