"""Puts the keys of an imported policy together, with what every tool's policies share."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic_core import ValidationError

from sweeper.config import globs
from sweeper.config.mistakes import mark_as_meant
from sweeper.config.policy import KINDS
from sweeper.importing.crontab import look_up
from sweeper.importing.job import ImportJob
from sweeper.importing.notes import ImportNotes, refuse
from sweeper.importing.pipes import LINE_BREAKS
from sweeper.importing.roots import directories, exact_where_needed, survey
from sweeper.importing.surroundings import condition_keys, read_surroundings

Keys = dict[str, str | int | list[str]]
Value = str | int | Iterable[str] | None
_AGE_UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86400}
SHORT_AGE = 3600
NO_AGE = "The line has no age test. max_age spares what is under an hour old, since it may still be in use."
EMPTY_DIRECTORIES = "An empty directory inside another waits until that one is old too."


class PolicyDraft(NamedTuple):
    keys: Keys
    notes: ImportNotes
    line: str = ""
    """What it was made from: only the cleanup commands, since the rest can hold a secret."""


def draft(
    job: ImportJob, roots: list[str], notes: ImportNotes, spared: Iterable[str], **selection: Value
) -> PolicyDraft:
    """Returns a valid policy. Keys that are None or empty are left out. `spared` has globs for names that must stay."""
    notes, match, spared = job.notes + notes, texts_of(selection["match"]), list(spared)
    if spared:
        notes.differences.append("Names outside ASCII stay where the pattern's meaning depends on the locale.")
    if job.garbled:
        _check_garbling(job, roots, match, notes)
    written, needs_floor = read_surroundings(job, roots, "keep_last" in selection, notes)
    owners = texts_of(selection.get("owner")), texts_of(selection.get("exclude_owner"))
    owner, closed = _user_limits(job.user, roots, *owners, notes)
    from_root = exact_where_needed([*texts_of(selection.get("exclude")), *written, *closed], roots)
    if any("/" in glob for glob in match):  # without a slash, an exclude would apply at any depth
        from_root = [glob if "/" in glob else f"./{glob}" for glob in from_root]
    values: dict[str, Value] = {"root": roots, **condition_keys(job, roots, notes), **selection, "owner": owner}
    values["match"] = map(mark_as_meant, match)
    values["exclude"] = map(mark_as_meant, (*from_root, *spared, *job.garbled))
    if needs_floor:
        values["min_keep"] = None
    values |= {"schedule": job.schedule, "review": bool(notes.reviews) or None}
    keys = {key: tidy for key, value in values.items() if (tidy := _tidy(value)) is not None}
    try:
        KINDS["paths"].model_validate(keys, context={"directory": "/"})
    except ValidationError as failure:
        error = failure.errors()[0]
        key = error["loc"][0] if error["loc"] else "policy"
        refuse(f"it into a valid {key}", error["msg"].removeprefix("Value error, "))
    return PolicyDraft(keys, notes + _shared_notes(job))


def _check_garbling(job: ImportJob, roots: list[str], match: list[str], notes: ImportNotes) -> None:
    """Adds notes on the garbled names that cost other files their deletion too."""
    notes.differences.append("Names that the pipe garbles stay, as with the line; -print0 and xargs -0 garble none.")
    is_garbled = globs.name_test(job.garbled, True)
    typed = {*roots, *(globs.escape(path) for root in roots for path in directories(root))}
    for root in sorted(typed):
        names = root.removeprefix(globs.escape(job.directory or "")).split("/")
        if any(is_garbled(globs.literal(name) or "") for name in names):
            notes.reviews.append(f"xargs garbles the path {root}, so the line deletes nothing there.")
    if job.garbled == LINE_BREAKS:
        return
    patterns = [pattern for text in match for pattern in globs.parse_pattern(text)]
    is_selected = globs.name_test(tuple({pattern[-1] for pattern in patterns}), False)
    deepest = None if any(globs.GLOBSTAR in pattern for pattern in patterns) else max(map(len, patterns))

    def stops_the_pipe(entry: "os.DirEntry[str]") -> bool:
        is_option = job.tool == "ls" and entry.name.startswith("-") and bool(job.directory)
        return (is_option or bool(re.search("['\"]", entry.path))) and bool(is_selected(entry.name))

    for path in survey(roots, stops_the_pipe, deepest).found[:1]:
        notes.reviews.append(f"The pipe can fail at the name {path}, and then leaves other files too.")


def rule(keep: int | None, seconds: int, takes_directories: bool = False) -> Keys:
    """Returns the keys that spare the newest `keep` items or, without a count, those under an age."""
    if not keep:
        return {"max_age": in_largest_unit(seconds, _AGE_UNITS), "min_keep": 0}
    keys: Keys = {"keep_last": keep, "group_by": "none"}
    return keys | {"order_by": "own_mtime"} if takes_directories else keys


def in_largest_unit(count: int, units: dict[str, int]) -> str:
    """Spells a number without rounding. `units` are in rising order."""
    fitting = [unit for unit, length in units.items() if count % length == 0]
    unit = fitting[-1 if count else 0]
    return f"{count // units[unit]}{unit}"


def _tidy(value: Value) -> str | int | list[str] | None:
    if value is None or isinstance(value, str | int):
        return value
    unique = list(dict.fromkeys(value))
    return unique[0] if len(unique) == 1 else unique or None


def texts_of(value: Value) -> list[str]:
    return [] if value is None else [str(value)] if isinstance(value, str | int) else list(value)


def _shared_notes(job: ImportJob) -> ImportNotes:
    notes = ImportNotes()
    if job.schedule is None:
        notes.differences.append('It runs only by hand until you add a schedule, like schedule = "@daily".')
    elif "CRON_TZ" in job.variables:
        notes.differences.append("CRON_TZ is dropped: the schedule is in the host's zone.")
    notes.differences.append("Guards keep what is open, mounted or behind a current link.")
    return notes


class _Account(NamedTuple):
    uid: int
    groups: list[int]

    def may(self, rights: int, status: os.stat_result) -> bool:
        shift = 6 if status.st_uid == self.uid else 3 if status.st_gid in self.groups else 0
        return (status.st_mode >> shift) & rights == rights


def _user_limits(
    user: str | None, roots: list[str], owner: Sequence[str], unwanted: Sequence[str], notes: ImportNotes
) -> tuple[Sequence[str], list[str]]:
    """Returns the `owner` and the excludes that hold a policy, which may run as root, to what the line's user could do.

    `owner` and `unwanted` are the users whose files the line selects, and those whose files it leaves.
    """
    entry = look_up(user)
    if user is None or (entry and entry.pw_uid == 0):
        return owner, []
    doubt = f"The line ran as {user}, and the policy may delete what they could not"
    if entry is None:
        notes.reviews.append(f"{doubt}: this host has no such user.")
        return owner, []
    names = {user, str(entry.pw_uid)}
    if {*owner} - names or {*unwanted} & names:
        notes.reviews.append(f"{doubt}: it selects other users' files.")
        return owner, []
    notes.differences.append(f"The line ran as {user}, so only what they own goes.")
    account = _Account(entry.pw_uid, os.getgrouplist(user, entry.pw_gid))
    closed = survey(roots, lambda each: _is_closed(each, account))
    stuck = survey(roots, lambda each: _is_stuck(each, account))
    if closed.found:
        notes.differences.append(f"exclude lists the directories that {user} cannot enter now.")
    if not all(map(directories, roots)) or not closed.is_complete or not stuck.is_complete:
        notes.reviews.append(f"{doubt}: not all of the root can be searched; import as root, on the line's own host.")
    elif shut := [path for root in roots for path in directories(root) if not _can_list(path, account)]:
        notes.reviews.append(f"{doubt}: they cannot look into {shut[0]}.")
    elif left := [path for path in stuck.found if not any(f"{path}/".startswith(f"{each}/") for each in closed.found)]:
        notes.reviews.append(f"{doubt}: {left[0]} is in a directory that they cannot write.")
    return [user], closed.excludes


def _is_closed(entry: "os.DirEntry[str]", account: _Account) -> bool:
    status = entry.stat(follow_symlinks=False)
    return stat.S_ISDIR(status.st_mode) and not account.may(os.R_OK | os.X_OK, status)


def _is_stuck(entry: "os.DirEntry[str]", account: _Account) -> bool:
    """Returns whether the user owns an entry, and yet cannot remove it."""
    is_theirs = entry.stat(follow_symlinks=False).st_uid == account.uid
    return is_theirs and not account.may(os.W_OK, os.stat(os.path.dirname(entry.path)))


def _can_list(path: str, account: _Account) -> bool:
    way = {*Path(path).parents, *Path(path).resolve().parents}
    return account.may(os.R_OK | os.X_OK, os.stat(path)) and all(account.may(os.X_OK, each.stat()) for each in way)
