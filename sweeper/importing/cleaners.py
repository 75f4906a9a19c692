"""Translates tmpwatch and tmpreaper. Like systemd-tmpfiles, each ages a tree entry by entry, and spares some paths."""

import getopt
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.config import globs
from sweeper.importing import patterns
from sweeper.importing.crontab import look_up
from sweeper.importing.job import ImportJob
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.patterns import Depths, uncertain_names
from sweeper.importing.policy_keys import EMPTY_DIRECTORIES, NO_AGE, SHORT_AGE, PolicyDraft, draft, rule
from sweeper.importing.roots import as_exclude, beneath, directories, is_hard_link, parts, read_roots, survey
from sweeper.importing.shell import Word
from sweeper.linux.trace import is_within

_AT_MOUNT_POINTS = (".journal", "aquota.user", "aquota.group")
_SHARED = {"a": "all", "c": "ctime", "f": "force", "m": "mtime", "t": "test", "v": "verbose"}
_OPTIONS = {
    "tmpwatch": _SHARED
    | {"u": "atime", "M": "dirmtime", "d": "nodirs", "l": "nosymlinks", "q": "quiet", "s": "fuser"}
    | {"x": "exclude=", "X": "exclude-pattern=", "U": "exclude-user="},
    "tmpreaper": _SHARED | {"M": "mtime-dirs", "s": "symlinks", "p": "protect=", "T": "runtime="},
}
_ONLY_FOR_OUTPUT_OR_TIMING = re.compile(r"--(?:delay|verbose)(?:=[0-9]+)?|--showdeleted")
_UNITS = {"": 3600, "d": 86400, "h": 3600, "m": 60, "s": 1}
Options = dict[str, list[str]]


class Spares(NamedTuple):
    """What a tool takes for a keep marker. No key says that."""

    rule: str
    test: Callable[[os.stat_result], object]


@dataclass
class Cleaning:
    seconds: int
    clocks: list[str]
    """The times of a file that must all be old."""
    directory_clocks: list[str] | None
    """None if directories stay."""
    takes_links: bool
    least_depth: int = 1
    protected: list[str] = field(default_factory=list)
    """Globs, which are absolute or relative to the root."""
    spares: Spares | None = None
    keys: dict[str, list[str] | bool] = field(default_factory=dict)


def policies(job: ImportJob, root: str, cleaning: Cleaning, notes: ImportNotes) -> Iterator[PolicyDraft]:
    """Yields a policy for the files, and one each for the links and empty directories whose age can be known."""
    if not cleaning.seconds:
        notes.differences.append(NO_AGE)
    excludes = [each for glob in cleaning.protected for each in _excludes(glob, root)]
    if any(map(os.path.ismount, directories(root))):
        excludes += _AT_MOUNT_POINTS
    if spares := cleaning.spares:
        spared = survey([root], lambda entry: spares.test(entry.stat(follow_symlinks=False)))
        excludes += spared.excludes
        if spared.found:
            notes.reviews.append(f"{spares.rule}, such as {spared.found[0]}. exclude lists today's, and no later ones.")
        elif not spared.is_complete or not (directories(root) or cleaning.keys.get("missing_ok")):
            notes.reviews.append(
                f"{spares.rule}, and the root cannot be searched for any; import as root, on its host."
            )
        else:
            notes.differences.append(f"{spares.rule}. There is none now; give later ones an exclude.")
    types = {"file": cleaning.clocks}
    if cleaning.takes_links and "atime" not in cleaning.clocks:
        types["symlink"] = cleaning.clocks
    stay = "Sockets and FIFOs" if "symlink" in types else "Symlinks, sockets and FIFOs"
    notes.differences.append(f"{stay} stay.")
    if cleaning.directory_clocks and "atime" not in cleaning.directory_clocks:
        types["empty_dir"] = cleaning.directory_clocks
        notes.differences.append(EMPTY_DIRECTORIES)
    elif cleaning.directory_clocks:
        notes.differences.append("Directories stay, empty ones too; prune_empty_dirs = true removes those it empties.")
    match = patterns.matches(None, None, Depths(cleaning.least_depth, None), False, notes)
    for type_, clocks in types.items():
        yield draft(
            job,
            [root],
            notes,
            (),
            **cleaning.keys,
            match=match,
            exclude=excludes,
            type=type_,
            age_from=None if clocks == ["mtime"] else clocks,
            **rule(None, cleaning.seconds or SHORT_AGE),
        )


def _excludes(glob: str, root: str) -> Iterator[str]:
    """Yields the part of a glob that lies beneath the root, by any of their names."""
    try:
        alternatives = globs.expand_braces(glob)
    except ValueError as error:
        refuse(glob, str(error))
    for alternative in alternatives:
        if ".." in parts(alternative):
            refuse(glob, "write it without ..")
        for found in beneath(alternative, root) if alternative.startswith("/") else ["/".join(parts(alternative))]:
            wider = ["".join(uncertain_names(part, selects=False)) or part for part in parts(found)]
            yield from (as_exclude("/".join(each)) for each in (parts(found), wider) if each)


def reaper_policies(job: ImportJob) -> Iterator[PolicyDraft]:
    if job.stages:
        refuse(f"| {job.stages[0].name}", f"import {job.tool} alone")
    options, operands = _read_options(job)
    if "test" in options:
        refuse(f"{job.tool} --test", "it deletes nothing; remove that option")
    age = re.fullmatch(r"([0-9]{1,9})([dhms]?)", operands[0].text) if operands[1:] else None
    if age is None or (job.tool, age[2]) == ("tmpwatch", "s"):
        refuse(job.tool, f"it needs an age and a directory, like {job.tool} 7d /srv/tmp")
    cleaning = (_tmpwatch if job.tool == "tmpwatch" else _tmpreaper)(options, int(age[1]) * _UNITS[age[2]], job)
    if "force" not in options:
        user = "root" if job.tool == "tmpwatch" else job.user or "root"
        account = look_up(user)
        cleaning.spares = Spares(
            f"Without -f, {job.tool} spares what {user} owns and has made read-only",
            lambda status: (not account or account.pw_uid == status.st_uid) and not status.st_mode & stat.S_IWUSR,
        )
    for word in operands[1:]:
        if job.tool == "tmpreaper" and not word.text.startswith("/") and word.text.rstrip("/") != ".":
            refuse(word.text, "tmpreaper can look for a relative directory inside itself; write the full path")
        notes = ImportNotes()
        root = read_roots(word, job, notes)
        for glob in options.get("protect", ()):
            if other := _other_name_in(glob, root):
                notes.reviews.append(
                    f"--protect spares what it reaches through {other} under any name; see keep_links."
                )
        yield from policies(job, root, cleaning, notes)


def _read_options(job: ImportJob) -> tuple[Options, list[Word]]:
    """Returns the values of each option, by its long name, and the operands."""
    names = _OPTIONS[job.tool]
    short = "".join(f"{letter}:" if name.endswith("=") else letter for letter, name in names.items())
    words = [word for word in job.arguments if not _ONLY_FOR_OUTPUT_OR_TIMING.fullmatch(word.text)]
    try:
        pairs, operands = getopt.gnu_getopt([word.text for word in words], short, list(names.values()))
    except getopt.GetoptError as error:
        refuse(job.tool, f"{error.msg}; remove it")
    options: Options = {}
    for option, value in pairs:
        options.setdefault(names.get(option[1:], option).strip("-="), []).append(value)
    by_text = {word.text: word for word in words}
    return options, [by_text[text] for text in operands]


def _tmpwatch(options: Options, seconds: int, job: ImportJob) -> Cleaning:
    clocks: list[str] = [clock for clock in ("atime", "ctime", "mtime") if clock in options] or ["atime"]
    by_atime = "atime" in clocks and "dirmtime" not in options
    excluded = [globs.escape(job.absolute(path)) for path in options.get("exclude", ())]
    patterns = [re.sub(r"(?<!\\)([{},])", r"\\\1", each) for each in options.get("exclude-pattern", ())]
    return Cleaning(
        seconds,
        clocks,
        directory_clocks=None if "nodirs" in options else ["atime"] if by_atime else ["mtime"],
        takes_links="nosymlinks" not in options,
        protected=[*map(os.path.normpath, excluded), *patterns],
        keys={"exclude_owner": options.get("exclude-user", [])},
    )


def _tmpreaper(options: Options, seconds: int, job: ImportJob) -> Cleaning:
    if "ctime" in options and "mtime" in options:
        refuse("--ctime with --mtime", "tmpreaper refuses that too; keep one of them")
    clocks = ["mtime"] if "mtime" in options else ["atime", "ctime"] if "ctime" in options else ["atime"]
    return Cleaning(
        seconds,
        clocks,
        directory_clocks=["mtime"] if "mtime-dirs" in options and "ctime" not in options else clocks,
        takes_links="symlinks" in options or "all" in options,
        protected=options.get("protect", []),
    )


def _other_name_in(glob: str, root: str) -> str | None:
    """Returns a symlink or hard link through which a glob now reaches something in the root.

    tmpreaper's --protect spares inodes, and an `exclude` only names.
    """
    try:
        alternatives = globs.expand_braces(glob)
    except ValueError:
        return None  # refused where it becomes an exclude
    found = (_other_name(each, directory) for directory in directories(root) for each in alternatives)
    return next(filter(None, found), None)


def _other_name(glob: str, root: str) -> str | None:
    real, names = os.path.realpath(root), parts(glob)
    paths = ["/" if glob.startswith("/") else root]
    for depth, name in enumerate(names, start=1):
        paths = [path for directory in paths for path in _matches(directory, name)]
        if depth < len(names) or glob.endswith(("/", "/.")):
            for link in filter(os.path.islink, paths):
                # A link in the root can be pointed anywhere tomorrow.
                is_inside = is_within(os.path.realpath(os.path.dirname(link)), real)
                if is_inside or is_within(os.path.dirname(os.path.realpath(link)), real):
                    return link
    return next(filter(is_hard_link, paths), None)


def _matches(directory: str, glob: str) -> list[str]:
    if (name := globs.literal(glob)) is not None:
        return [os.path.join(directory, name)]
    with suppress(OSError, ValueError):
        return [
            os.path.join(directory, name) for name in os.listdir(directory) if globs.name_test((glob,), False)(name)
        ]
    return []
