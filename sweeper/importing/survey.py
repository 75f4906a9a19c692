"""Looks at a root as it is today, for what no key can say: what is in it, and how an absolute glob lies to it."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from sweeper.config import globs
from sweeper.config.locations import parse_path_globs
from sweeper.guards.root import SYSTEM_DIRECTORIES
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


def beneath(glob: str, root: str) -> Iterator[str]:
    """Yields the part of a glob that lies inside the root."""
    for own, above in _alignments(glob, root):
        if len(own) > len(above):
            yield "/".join(own[len(above) :])


def levels_above(glob: str, root: str) -> int | None:
    """Returns 0 if a glob names the root, 1 if its parent, and so on."""
    return min(
        (len(above) - len(own) for own, above in _alignments(glob, root) if len(own) <= len(above)), default=None
    )


def as_exclude(glob: str) -> str:
    """Spells a glob from the root so that the config reads it as that."""
    return f"./{glob}" if glob.startswith("~/") else glob


def parts(glob: str) -> list[str]:
    return ["*" if part == "**" else part for part in glob.split("/") if part not in ("", ".")]


def _alignments(glob: str, root: str) -> Iterator[tuple[list[str], list[str]]]:
    for own in _names(parts(glob)):
        for above in _names(parts(root.replace("$$", "$"))):
            if all(map(_can_match, own, above)):
                yield own, above


def _names(components: list[str]) -> tuple[list[str], list[str]]:
    """Returns a glob as it is, and with the symlinks on its way resolved."""
    fixed = next((at for at, part in enumerate(components) if globs.literal(part) is None), len(components))
    path = "/" + "/".join(globs.literal(part) or "" for part in components[:fixed])
    return components, parts(globs.escape(path if "\0" in path else os.path.realpath(path))) + components[fixed:]


def _can_match(pattern: str, of_root: str) -> bool:
    name = globs.literal(of_root)
    return name is None or bool(globs.name_test((pattern,), True)(name))


def exact_where_needed(excludes: list[str], roots: list[str]) -> list[str]:
    """Puts a letter in brackets in each part of an exclude that a name in the roots now misses by its case.

    A policy would keep such a name, and report it. A line's tests are exact.
    """
    parts = tuple({part for glob in excludes for part in glob.split("/") if re.fullmatch(r"[^[]*[A-Za-z][^[]*", part)})
    names = [path.rpartition("/")[2] for path in survey(roots, lambda e: _misses(parts, e.name)).found] if parts else []
    missed = {part for part in parts if any(_misses((part,), name) for name in names)}

    def exact(part: str) -> str:
        return re.sub("([A-Za-z])", r"[\1]", part, count=1) if part in missed else part

    return ["/".join(map(exact, glob.split("/"))) for glob in excludes]


def _misses(parts: tuple[str, ...], name: str) -> bool:
    return bool(globs.name_test(parts, True, loose=True)(name)) and not globs.name_test(parts, True)(name)
