"""Turns the directories that a command names into roots."""

import os
import re
from typing import NamedTuple

from sweeper.config import globs
from sweeper.config.locations import parse_path_globs
from sweeper.guards.root import SYSTEM_DIRECTORIES
from sweeper.importing.job import Job
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.patterns import tokens, uncertain_names
from sweeper.importing.shell import Word
from sweeper.linux.expand import expand


class Start(NamedTuple):
    typed: str
    root: str
    """As the config writes it."""
    entry: str | None
    """In `find DIR/*` the starts are items themselves, so DIR is the root and this is `*`."""


def names_directories(word: Word) -> bool:
    """Returns whether a word is like `DIR/*/`, which the shell expands to directories only."""
    return word.text.endswith("/") and globs.literal(word.pattern.rstrip("/").rpartition("/")[2]) is None


def read_start(word: Word, job: Job, follows: bool, notes: Notes, as_items: bool = False) -> Start:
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


def read_roots(word: Word, job: Job, notes: Notes) -> str:
    """Returns the root for a cleaner, which takes each name of a glob as a root, unless it is a symlink."""
    if globs.literal(word.pattern) is not None:
        return read_start(word, job, False, notes).root
    root = read_start(Word(f"{word.text}/", f"{word.pattern}/"), job, False, notes).root
    _warn_about_root(root, word.text.endswith("/"), notes)
    return root


def _warn_about_root(root: str, find_follows: bool, notes: Notes) -> None:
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
