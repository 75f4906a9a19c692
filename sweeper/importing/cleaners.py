"""What tmpwatch, tmpreaper and systemd-tmpfiles share: each ages a tree entry by entry, and spares some paths."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.config import globs
from sweeper.importing import patterns
from sweeper.importing.job import Job
from sweeper.importing.notes import Notes, refuse
from sweeper.importing.patterns import Depths, uncertain_names
from sweeper.importing.policy_keys import EMPTY_DIRECTORIES, NO_AGE, SHORT_AGE, Draft, draft, rule
from sweeper.importing.survey import as_exclude, beneath, directories, parts, survey

_AT_MOUNT_POINTS = (".journal", "aquota.user", "aquota.group")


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


def policies(job: Job, root: str, cleaning: Cleaning, notes: Notes) -> Iterator[Draft]:
    """Yields a policy for the files, and one each for the links and empty directories whose age can be known."""
    if not cleaning.seconds:
        notes.differences.append(NO_AGE)
    excludes = [each for glob in cleaning.protected for each in _excludes(glob, root)]
    excludes += _AT_MOUNT_POINTS if any(map(os.path.ismount, directories(root))) else ()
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
