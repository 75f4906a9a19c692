"""Turns the directories that a command names into roots, and looks at those as they are today."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, product
from typing import NamedTuple

from sweeper.config import globs
from sweeper.config.locations import parse_path_globs
from sweeper.guards.root import SYSTEM_DIRECTORIES
from sweeper.importing.job import ImportJob
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.patterns import tokens, uncertain_names
from sweeper.importing.shell import Word
from sweeper.linux.expand import expand

_MOST_ENTRIES = 1_000_000
_MOST_FOUND = 100
_literal = cache(globs.literal)
EntryTest = Callable[["os.DirEntry[str]"], object]


class Start(NamedTuple):
    typed: str
    root: str
    """As the config writes it."""
    entry: str | None
    """In `find DIR/*` the starts are items themselves, so DIR is the root and this is `*`."""


def names_directories(word: Word) -> bool:
    """Returns whether a word is like `DIR/*/`, which the shell expands to directories only."""
    return word.text.endswith("/") and globs.literal(word.pattern.rstrip("/").rpartition("/")[2]) is None


def read_start(word: Word, job: ImportJob, follows: bool, notes: ImportNotes, as_items: bool = False) -> Start:
    """With `as_items`, the directories of `DIR/*/` are items. Otherwise they are roots."""
    if not word.text:
        refuse("the empty path", "name a directory")
    if "://" in word.text:
        refuse("a URL", "the line must name a directory on this host")
    if re.search(r"(?<!\\)\[\^", word.pattern):
        refuse(f"the [^ in {word.text}", "shells disagree on it; write [!")
    base = "" if word.text.startswith("/") else job.absolute("")
    parts = [globs.escape(part) for part in base.split("/")]
    parts += ["".join(tokens(part)) for part in word.pattern.split("/") if part]
    parts = [part for part in parts if part not in ("", ".")]
    enters = word.text.rpartition("/")[2] in ("", ".", "..")
    is_item = (as_items and names_directories(word)) if enters else globs.literal(parts[-1]) is None
    entry = parts.pop() if is_item else None
    if entry and enters:
        notes.differences.append(f"A symlink that {word.text} names stays, and is not entered.")
    elif entry and follows:
        refuse(f"-H with {word.text}", "a policy never follows the symlinks among its items; remove -H")
    root = "/" + "/".join(parts).replace("$", "$$")
    try:
        _warn_about_root(root, follows or enters or entry is not None, notes)
    except ValueError as error:
        refuse(word.text, str(error))
    return Start(word.text, root, entry)


def read_roots(word: Word, job: ImportJob, notes: ImportNotes) -> str:
    """Returns the root for a cleaner, which takes each name of a glob as a root, unless it is a symlink."""
    if globs.literal(word.pattern) is not None:
        return read_start(word, job, False, notes).root
    root = read_start(Word(f"{word.text}/", f"{word.pattern}/"), job, False, notes).root
    _warn_about_root(root, word.text.endswith("/"), notes)
    return root


def _warn_about_root(root: str, find_follows: bool, notes: ImportNotes) -> None:
    """Adds notes on the root as it is on this host. A policy follows a symlinked root, and find does not."""
    (glob,) = parse_path_globs(root, "/")
    for path in expand(glob, []):
        real = os.path.realpath(path)
        if os.path.islink(path) and not find_follows:
            notes.reviews.append(f"{path} is a symlink: the line never looked inside, but the policy sweeps {real}.")
        if not path[len(glob.base) :].isascii() and any(any(uncertain_names(part, True)) for part in glob.pattern):
            notes.reviews.append(f"Whether the line's glob names {path} depends on its locale.")
        if real in SYSTEM_DIRECTORIES or os.path.dirname(real) in ("/home", "/usr") or real.startswith("/etc/"):
            notes.warnings.append(f"The root guard will refuse {real}; name a directory of disposable items.")
        elif os.path.isfile(path) and not glob.pattern:
            notes.warnings.append(f"{path} is a file; set root to its directory, and match to its name.")
    if not find_follows and (glob.pattern or not os.path.lexists(glob.base)):
        notes.differences.append(f"Check that {glob} is no symlink: the policy would follow it, unlike the line.")


@dataclass
class RootSurvey:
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


def survey(roots: list[str], test: EntryTest, deepest: int | None = None) -> RootSurvey:
    """Finds the outermost entries that pass the test."""
    result = RootSurvey()
    paths = [path for root in roots for path in directories(root) if os.path.realpath(path) not in SYSTEM_DIRECTORIES]
    found = list(islice((each for path in paths for each in _walk(path, test, deepest, result)), _MOST_FOUND + 1))
    result.found = found[:_MOST_FOUND]
    result.is_complete &= len(found) <= _MOST_FOUND
    return result


def _walk(root: str, test: EntryTest, deepest: int | None, result: RootSurvey) -> Iterator[str]:
    pending, seen = [("", 1)], 0
    while pending and seen < _MOST_ENTRIES:
        directory, depth = pending.pop()
        try:
            device = os.stat(root).st_dev
            with os.scandir(os.path.join(root, directory)) as entries:
                for entry in islice(entries, _MOST_ENTRIES):
                    seen += 1
                    path = os.path.join(directory, entry.name)
                    with suppress(FileNotFoundError):
                        if test(entry):
                            yield path
                        elif depth != deepest and _is_directory_on(device, entry):
                            pending.append((path, depth + 1))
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


def is_in_root(glob: str, root: str) -> bool:
    """Returns whether a glob can name the root, or something in it."""
    return any(len(own) >= len(above) for own, above in _alignments(glob, root))


def as_exclude(glob: str) -> str:
    """Spells a glob from the root so that the config reads it as that."""
    return f"./{glob}" if glob.startswith("~/") else glob


def parts(glob: str) -> list[str]:
    return ["*" if part == "**" else part for part in glob.split("/") if part not in ("", ".")]


def _alignments(glob: str, root: str) -> Iterator[tuple[list[str], list[str]]]:
    for own, above in product(spellings(glob), spellings(root.replace("$$", "$"))):
        if all(map(_can_match, own, above)):
            yield own, above


@cache
def spellings(glob: str) -> list[list[str]]:
    """Returns a glob's parts as they are, and with the symlinks on its way resolved.

    Cached, since each path in an input is compared with every root.
    """
    given = parts(glob)
    fixed = next((at for at, part in enumerate(given) if globs.literal(part) is None), len(given))
    path = "/" + "/".join(globs.literal(part) or "" for part in given[:fixed])
    resolved = parts(globs.escape(path if "\0" in path else os.path.realpath(path))) + given[fixed:]
    return [given] if resolved == given else [given, resolved]


def _can_match(pattern: str, of_root: str) -> bool:
    if pattern == of_root or (name := _literal(of_root)) is None:
        return True
    return bool(globs.name_test((pattern,), True)(name))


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
