"""The names that a pipe to xargs garbles. The line left those files, and so does its policy."""

import os
import re

from sweeper.config import globs
from sweeper.importing.job import Job
from sweeper.importing.notes import Notes
from sweeper.importing.survey import directories, survey

LINE_BREAKS = ("*[[:cntrl:]]*",)
QUOTES = (*LINE_BREAKS, "*['\"\\\\]*", "[[:blank:]]*", "*[[:blank:]]")
"""For `xargs -I` and `read`, which take whole lines."""
BLANKS = ("*[[:space:]'\"\\\\]*",)


def check_garbling(job: Job, roots: list[str], match: list[str], notes: Notes) -> None:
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
