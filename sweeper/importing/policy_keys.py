"""Puts the keys of an imported policy together, with what every tool's policies share."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import ValidationError

from sweeper.config.mistakes import mark_as_meant
from sweeper.config.policy import KINDS
from sweeper.importing.job import Job
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.pipes import check_garbling
from sweeper.importing.surroundings import condition_keys, read_surroundings
from sweeper.importing.survey import exact_where_needed
from sweeper.importing.users import user_limits

Keys = dict[str, str | int | list[str]]
Value = str | int | Iterable[str] | None
SHORT_AGE = 3600
NO_AGE = "The line has no age test. max_age spares what is under an hour old, since it may still be in use."
EMPTY_DIRECTORIES = "An empty directory inside another waits until that one is old too."


class Draft(NamedTuple):
    keys: Keys
    notes: Notes


def draft(job: Job, roots: list[str], notes: Notes, spared: Iterable[str], **selection: Value) -> Draft:
    """Returns a valid policy. Keys that are None or empty are left out. `spared` has globs for names that must stay."""
    notes, match, spared = job.notes + notes, _texts(selection["match"]), list(spared)
    if spared:
        notes.differences.append("Names outside ASCII stay where the pattern's meaning depends on the locale.")
    if job.garbled:
        check_garbling(job, roots, match, notes)
    around = read_surroundings(job, roots, "keep_last" in selection, notes)
    limits = user_limits(job.user, roots, _texts(selection.get("owner")), _texts(selection.get("exclude_owner")), notes)
    from_root = exact_where_needed([*_texts(selection.get("exclude")), *around.excludes, *limits.excludes], roots)
    if any("/" in glob for glob in match):  # without a slash, an exclude would apply at any depth
        from_root = [glob if "/" in glob else f"./{glob}" for glob in from_root]
    values: dict[str, Value] = {"root": roots, **condition_keys(job, roots, notes), **selection, "owner": limits.owner}
    values["match"] = map(mark_as_meant, match)
    values["exclude"] = map(mark_as_meant, (*from_root, *spared, *job.garbled))
    if around.needs_floor:
        values["min_keep"] = None
    values |= {"schedule": job.schedule, "review": bool(notes.reviews) or None}
    keys = {key: tidy for key, value in values.items() if (tidy := _tidy(value)) is not None}
    try:
        KINDS["paths"].model_validate(keys, context={"directory": "/"})
    except ValidationError as failure:
        error = failure.errors()[0]
        key = error["loc"][0] if error["loc"] else "policy"
        refuse(f"it into a valid {key}", error["msg"].removeprefix("Value error, "))
    return Draft(keys, notes + _shared_notes(job))


def rule(keep: int | None, seconds: int, takes_directories: bool = False) -> Keys:
    """Returns the keys that spare the newest `keep` items or, without a count, those under an age."""
    if keep and takes_directories:
        return {"keep_last": keep, "group_by": "none", "order_by": "own_mtime"}
    return {"keep_last": keep, "group_by": "none"} if keep else {"max_age": _duration(seconds), "min_keep": 0}


def _duration(seconds: int) -> str:
    units = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
    unit, length = next(each for each in units if seconds % each[1] == 0)
    return f"{seconds // length}{unit}"


def _tidy(value: Value) -> str | int | list[str] | None:
    if value is None or isinstance(value, str | int):
        return value
    unique = list(dict.fromkeys(value))
    return unique[0] if len(unique) == 1 else unique or None


def _texts(value: Value) -> list[str]:
    return [] if value is None else [str(value)] if isinstance(value, str | int) else list(value)


def _shared_notes(job: Job) -> Notes:
    notes = Notes()
    if job.schedule is None:
        notes.differences.append('It runs only by hand until you add a schedule, like schedule = "@daily".')
    elif "CRON_TZ" in job.variables:
        notes.differences.append("CRON_TZ is dropped: the schedule is in the host's zone.")
    notes.differences.append("Guards keep what is open, mounted or behind a current link.")
    return notes
