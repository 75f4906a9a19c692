"""Looks at a root as it is today, for what a line depends on and no key can say."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from sweeper.config import globs
from sweeper.config.locations import parse_path_globs
from sweeper.guards.root import SYSTEM_DIRECTORIES
from sweeper.importing.beneath import as_exclude
from sweeper.linux.expand import expand

_MOST_ENTRIES = 1_000_000
_MOST_FOUND = 100
EntryTest = Callable[["os.DirEntry[str]"], object]


@dataclass
class Survey:
    found: list[str] = field(default_factory=list)
    """Relative to their roots."""
    is_complete: bool = True

    @property
    def excludes(self) -> list[str]:
        return [exclude_for(path) for path in self.found]


def directories(root: str) -> list[str]:
    """Returns the directories that a root, as the config writes it, names now."""
    return [path for glob in parse_path_globs(root, "/") for path in expand(glob, []) if os.path.isdir(path)]


def is_hard_link(path: str) -> bool:
    with suppress(OSError, ValueError):
        status = os.lstat(path)
        return status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
    return False


def exclude_for(path: str) -> str:
    """Returns a glob for a path from the root."""
    glob = "".join(each if each.isprintable() else "*" for each in globs.escape(path))
    return as_exclude(glob)


def survey(roots: list[str], test: EntryTest, deepest: int | None = None) -> Survey:
    """Finds the outermost entries that pass the test."""
    result = Survey()
    paths = [path for root in roots for path in directories(root) if os.path.realpath(path) not in SYSTEM_DIRECTORIES]
    found = list(islice((each for path in paths for each in _walk(path, test, deepest, result)), _MOST_FOUND + 1))
    result.found = found[:_MOST_FOUND]
    result.is_complete &= len(found) <= _MOST_FOUND
    return result


def _walk(root: str, test: EntryTest, deepest: int | None, result: Survey) -> Iterator[str]:
    pending, seen = [("", 1)], 0
    while pending and seen < _MOST_ENTRIES:
        directory, depth = pending.pop()
        try:
            device = os.stat(root).st_dev
            with os.scandir(os.path.join(root, directory)) as entries:
                for entry in islice(entries, _MOST_ENTRIES):
                    seen += 1
                    path = os.path.join(directory, entry.name)
                    try:
                        if test(entry):
                            yield path
                        elif depth != deepest and _is_directory_on(device, entry):
                            pending.append((path, depth + 1))
                    except FileNotFoundError:
                        continue
        except FileNotFoundError:
            continue
        except OSError:
            result.is_complete = False
    result.is_complete &= seen < _MOST_ENTRIES


def _is_directory_on(device: int, entry: "os.DirEntry[str]") -> bool:
    return entry.is_dir(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_dev == device
