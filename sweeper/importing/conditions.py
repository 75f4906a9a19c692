"""Turns `[ -d X ] &&` and its like into keys."""

import os
from collections.abc import Callable

from sweeper.config import globs
from sweeper.importing.job import Job
from sweeper.importing.notes import Notes

_PASSES: dict[str, Callable[[str], bool]] = {
    "-d": os.path.isdir,
    "-e": os.path.exists,
    "-f": os.path.isfile,
    "-x": lambda path: os.access(path, os.X_OK),
}


def condition_keys(job: Job, roots: list[str], notes: Notes) -> dict[str, str | bool | None]:
    """A root needs what lies above it anyway, and can require one path inside."""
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
