"""Works out what the tests and commands that ran before a cleanup mean for its policy."""

import os
from collections.abc import Callable, Iterable

from sweeper.config import globs
from sweeper.importing.job import ImportJob
from sweeper.importing.notes import ImportNotes
from sweeper.importing.roots import as_exclude, beneath, is_hard_link, is_in_root, levels_above
from sweeper.importing.statements import STAMP, Sort, Statement

_SHELL_VARIABLES = ("GLOBIGNORE", "CDPATH", "BASH_ENV", "BASHOPTS", "SHELLOPTS", "POSIXLY_CORRECT", "QUOTING_STYLE")
_FLOOR = "min_keep is left at its default, so the newest stays if the command that makes the items fails."
_PASSES: dict[str, Callable[[str], bool]] = {
    "-d": os.path.isdir,
    "-e": os.path.exists,
    "-f": os.path.isfile,
    "-x": lambda path: os.access(path, os.X_OK),
}


def read_surroundings(job: ImportJob, roots: list[str], counts: bool, notes: ImportNotes) -> tuple[list[str], bool]:
    """Returns excludes, and whether the policy needs a floor.

    `counts` says that it keeps a number of items, which any deletion before it would change.
    """
    for name in _SHELL_VARIABLES:
        if name in job.variables:
            notes.reviews.append(f"{name} is set, and can change what the line takes.")
    excludes = []
    for statement in job.earlier:
        if statement.gates and not _fails_harmlessly(statement, roots):
            notes.reviews.append(f"The line runs only if `{statement.name}` allows it, and a policy runs regardless.")
        if statement.name == "cd" and any(map(_is_missing, statement.paths)):
            notes.reviews.append("A cd before the line fails now, which can stop the line.")
        can_change = statement.sort > Sort.DELETER or (statement.sort is Sort.DELETER and counts)
        if can_change and _can_change_any_item(statement, roots):
            notes.reviews.append(f"`{statement.name}` runs before the line, and can change what it takes.")
        if any(is_hard_link(globs.literal(path) or "") for path in statement.outputs if _inside([path], roots)):
            notes.reviews.append("A file that is written before the line has other names, under which it would go.")
        excludes += _named_items(statement.outputs, roots, is_path=True)
        if can_change:
            excludes += _named_items(statement.paths, roots, is_path=statement.sort is not Sort.UNKNOWN)
    if excludes:
        notes.differences.append("What the commands before the line write or change by name stays.")
    needs_floor = any(each.sort >= Sort.UNKNOWN for each in job.earlier)
    needs_floor |= any(each.sort >= Sort.UNKNOWN and _within(each.outputs, roots) for each in job.neighbours)
    if needs_floor and not counts:
        notes.differences.append(_FLOOR)
    return excludes, needs_floor


def _fails_harmlessly(statement: Statement, roots: list[str]) -> bool:
    """Returns whether a failure only means that no new item comes. After an upload that fails, all items must stay."""
    if statement.sort in (Sort.QUIET, Sort.DUMPER):
        return True
    if statement.name in ("ls", "du", "find") and statement.sort is Sort.READER:  # a report on the root
        return bool(statement.paths) and all(os.path.normpath(path) in roots for path in statement.paths)
    if statement.sort is Sort.CHANGER or (statement.sort is Sort.WRITER and not statement.outputs):
        return bool(statement.paths) and _within(statement.paths[-1:], roots)
    return statement.sort is Sort.WRITER and _within(statement.outputs, roots)


def _can_change_any_item(statement: Statement, roots: list[str]) -> bool:
    """Returns whether it can change items that it does not name one by one."""
    if statement.sort is Sort.SHELL or (statement.sort >= Sort.CHANGER and not statement.paths):
        return True
    for path in statement.paths:
        if not path.startswith("/"):
            if statement.sort >= Sort.CHANGER and STAMP not in path:
                return True
            continue
        inside, levels = _inside([path], roots), [levels_above(_glob(path), root) for root in roots]
        if inside and statement.sort is Sort.REFRESHER:
            return True
        if STAMP not in path and any(globs.literal(each) is None for each in inside):
            return True
        reaches_down = statement.sort >= Sort.CHANGER or globs.literal(path) is None
        is_mode_only = statement.name in ("chmod", "chown", "chgrp") and not path.endswith("/*")
        if not is_mode_only and (0 in levels or (reaches_down and any(levels))):
            return True
    return False


def _named_items(paths: Iterable[str], roots: list[str], is_path: bool) -> list[str]:
    """Returns excludes for single entries. Without `is_path`, a word counts as a path only if that exists."""
    named = [each for each in paths if STAMP not in each and (is_path or os.path.lexists(globs.literal(each) or ""))]
    return [as_exclude(each) for each in _inside(named, roots) if globs.literal(each) is not None]


def _inside(paths: Iterable[str], roots: list[str]) -> list[str]:
    return [each for path in paths if path[0] == "/" for root in roots for each in beneath(_glob(path), root)]


def _within(paths: Iterable[str], roots: list[str]) -> bool:
    return any(is_in_root(_glob(path), root) for path in paths if path[0] == "/" for root in roots)


def _is_missing(path: str) -> bool:
    name = globs.literal(_glob(path))
    return name is not None and name.startswith("/") and not os.path.isdir(name)


def _glob(path: str) -> str:
    return path.replace(STAMP, "*")


def condition_keys(job: ImportJob, roots: list[str], notes: ImportNotes) -> dict[str, str | bool | None]:
    """Turns `[ -d X ] &&` into keys. A root needs what lies above it anyway, and can require one path inside."""
    required, missing_ok = None, None
    for option, typed in dict.fromkeys(job.tested):
        path = os.path.normpath(typed)
        if os.path.lexists(path) and not _PASSES[option](typed):
            notes.reviews.append(f"The line does not run now, since [ {option} {path} ] is false.")
        elif os.path.basename(path) == job.tool and option in ("-x", "-f"):
            continue
        elif option != "-f" and _is_above(path, roots):
            missing_ok = True
        elif option != "-x" and required is None and len(roots) == 1 and _written(path).startswith(f"{roots[0]}/"):
            required, missing_ok = "/".join(path.split("/")[roots[0].count("/") + 1 :]), True
            notes.differences.append(f"Without {path} the policy aborts, where the line did nothing.")
        else:
            notes.reviews.append(f"The line tests {path}, and the policy runs even without it; see require_file.")
    for directory in job.entered:
        if not os.path.isdir(directory) and not _is_above(directory, roots):
            notes.reviews.append(f"The cd to {directory} fails now, which can stop the line.")
    return {"missing_ok": missing_ok, "require_file": required}


def _written(path: str) -> str:
    return globs.escape(path).replace("$", "$$")


def _is_above(path: str, roots: list[str]) -> bool:
    return all(f"{root}/".startswith(f"{_written(path).rstrip('/')}/") for root in roots)
