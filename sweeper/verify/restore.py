"""The verifier's check of a restore. It reads only the manifests and what is to be renamed."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sweeper.linux.tree import TRASH_NAME


class Renames(NamedTuple):
    """Some entries of one batch, and where they are to go."""

    batch: str
    root: str
    paths: Sequence[str]
    """From the manifest, as are `root` and `companions`."""
    companions: Mapping[int, int]
    asked: Sequence[int]
    destinations: Mapping[int, str]


def find_violation(planned: Iterable[Renames], to: str | None) -> str | None:
    """Returns the first thing that is wrong. `to` is the directory that takes the place of the roots."""
    return next(_violations(planned, to), None)


def _violations(planned: Iterable[Renames], to: str | None) -> Iterator[str]:
    taken = Counter[str]()
    for renames in planned:
        top, asked = (to or renames.root).rstrip("/"), set(renames.asked)
        for number, path in renames.destinations.items():
            if number not in asked:
                yield f"{path} would be restored although nobody asked for it"
            if path != f"{top}/{renames.paths[number]}" or path != os.path.normpath(path):
                yield f"{renames.batch}/{number} would be restored to {path}, which is not its place"
            if TRASH_NAME in path[len(top) :].split("/"):
                yield f"{path} would be restored into a trash"
        for companion, item in renames.companions.items():
            if {companion, item} <= asked and (companion in renames.destinations) != (item in renames.destinations):
                yield f"{renames.paths[item]} would be parted from its companion {renames.paths[companion]}"
        taken.update(renames.destinations.values())
    yield from (f"two entries would be restored to {path}" for path, count in taken.items() if count > 1)
