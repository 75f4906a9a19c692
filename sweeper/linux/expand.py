"""Finds the paths that a configured glob names."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from sweeper.config import limits
from sweeper.config.globs import GLOBSTAR, Matcher, is_reserved
from sweeper.config.locations import PathGlob
from sweeper.errors import SweeperError
from sweeper.linux.cursor import list_directory, opened
from sweeper.linux.trace import is_within


class GlobLimitError(SweeperError):
    pass


def expand(glob: PathGlob, unreadable: list[tuple[str, OSError]], avoid: Collection[str] = ()) -> list[str]:
    """Returns the matches, sorted. A glob with no wildcard is its own answer, whether or not it exists.

    Nothing at or beneath a path in `avoid` is listed.
    """
    if not glob.pattern:
        return [glob.base]
    found = []
    for path in _matches(glob, unreadable, avoid):
        found.append(path)
        if len(found) > limits.GLOB_MATCHES:
            raise GlobLimitError(f"{glob} matches over the limit of {limits.GLOB_MATCHES} paths; narrow it")
    return sorted(found)


def expand_all(globs: Iterable[PathGlob], avoid: Collection[str] = ()) -> Iterator[str]:
    """Yields the matches, but skips unreadable directories and globs over a limit. The root guard reports both."""
    for glob in globs:
        with suppress(GlobLimitError):
            yield from expand(glob, [], avoid)


def _matches(glob: PathGlob, unreadable: list[tuple[str, OSError]], avoid: Collection[str]) -> Iterator[str]:
    follow_links = GLOBSTAR not in glob.pattern  # ** could loop through them
    stack = [(glob.base, Matcher.for_match([glob.pattern]))]
    for _ in range(limits.GLOB_DIRECTORIES):
        if not stack:
            return
        directory, matcher = stack.pop()
        if any(is_within(directory, path) for path in avoid):
            continue
        try:
            with opened(directory + "/.") as descriptor:
                subdirectories, others = list_directory(descriptor)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            unreadable.append((directory, error))
            continue
        for name in filter(matcher.test, subdirectories + others):
            if not is_reserved(name):
                yield os.path.join(directory, name)
        if not matcher.descends:
            continue
        for name in subdirectories + others if follow_links else subdirectories:
            if not is_reserved(name) and (inside := matcher.enter(name)):
                stack.append((os.path.join(directory, name), inside))
    raise GlobLimitError(f"{glob} searches over the limit of {limits.GLOB_DIRECTORIES} directories; narrow it")
