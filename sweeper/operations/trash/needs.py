"""Finds the sets and the earlier members of the chains that must come back with some entries of the trash."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile
from typing import NamedTuple

from sweeper.core.ties import Needs, Tie, paths_of, with_own_name
from sweeper.operations.trash.contents import FoundTrash, Loaded, TrashBatch
from sweeper.stores.files.trash.stranded import TiedEntry
from sweeper.stores.files.trash.ties import read_departed


class Needed(NamedTuple):
    in_trash: Sequence[Loaded] = ()
    in_root: Sequence[str] = ()
    """The paths of those that never left, or that are back already."""


class _Member(NamedTuple):
    path: str
    ties: Sequence[Tie]
    place: tuple[Loaded, int] | None = None
    """Its batch and its number there. None if it is in the root."""


def needed_by(found: Sequence[Loaded], trash: FoundTrash) -> Needed:
    """Reads the ties of every policy from the manifests, so it takes no config.

    What an entry needs was trashed by the same run or a later one. Of several versions, the first is the right one.
    """
    chosen = {loaded.batch: loaded for loaded in found if loaded.manifest.ties}
    runs = [(batches, list(_not_chosen(batches, chosen, trash))) for batches in _runs_from(chosen, trash.batches)]
    left_behind = {each for loaded in chosen.values() for each in loaded.manifest.left_behind}
    if not (left_behind or any(others for _, others in runs)):
        return Needed()
    needs, needed = Needs[int](), dict[str, _Member]()
    asked = {loaded.original(number) for loaded in found for number in loaded.numbers}
    for batches, others in runs:
        members = [*_members(filter(None, map(chosen.get, batches)))]
        members += (each for each in others if each.path not in asked and each.path not in needed)
        stays_behind = bytearray(each.path not in asked for each in members)
        kept = needs.keep(stays_behind, [(at, tie) for at, each in enumerate(members) for tie in each.ties])
        needed |= {members[at].path: members[at] for at in kept}
    left = {path for name, tie in left_behind if needs.of(_by_path(tie)) for path in paths_of(name)}
    in_root = [path for path, each in needed.items() if not each.place]
    in_root += filter(os.path.lexists, left - asked - needed.keys())
    places = filter(None, (each.place for each in needed.values()))
    return Needed([loaded._replace(numbers=[number]) for loaded, number in places], sorted(in_root))


def tied_entries(found: Sequence[Loaded], companions: Iterable[tuple[str, str, float]]) -> Iterator[TiedEntry]:
    """Yields those of some entries that need others, or are needed. `companions` is as from `companion_paths`."""
    families: dict[str, list[Tie]] = {}
    pairs = [(companion, item) for companion, item, _ in companions]
    for loaded in found:
        owners = loaded.manifest.companions
        pairs += ((loaded.original(each), loaded.original(owners[each])) for each in loaded.numbers if each in owners)
    for companion, item in pairs:
        for path in (companion, item):
            families.setdefault(path, []).append(Tie(f"family:{item}", 0))
    for loaded in found:
        for number in loaded.numbers:
            path, ties = loaded.original(number), list(map(_by_path, loaded.manifest.ties_of(number)))
            if ties or path in families:
                yield TiedEntry(loaded.location(number), path, [*with_own_name(ties, path), *families.get(path, ())])


def _runs_from(chosen: Container[TrashBatch], batches: Iterable[TrashBatch]) -> Iterator[list[TrashBatch]]:
    """Yields the batches of each run, from the first that has a chosen one."""
    runs: dict[str, list[TrashBatch]] = {}
    for batch in batches:
        runs.setdefault(batch.header.run, []).append(batch)
    return dropwhile(lambda its: not any(batch in chosen for batch in its), runs.values())


def _not_chosen(
    batches: Iterable[TrashBatch], chosen: Mapping[TrashBatch, Loaded], trash: FoundTrash
) -> Iterator[_Member]:
    for batch in batches:
        if (its := chosen.get(batch)) and len(its.numbers) == len(its.manifest.paths):
            continue
        yield from _members(trash.load([batch]))
        yield from (_Member(each.path, [_by_path(each.tie)]) for each in read_departed(batch.path) if each.is_in_place)


def _members(found: Iterable[Loaded]) -> Iterator[_Member]:
    for loaded in found:
        for number in loaded.numbers:
            if ties := list(map(_by_path, loaded.manifest.ties_of(number))):
                yield _Member(path := loaded.original(number), with_own_name(ties, path), (loaded, number))


def _by_path(tie: Tie) -> Tie:
    """Drops the name of the tie's policy, which may have been renamed since."""
    return Tie(paths_of(tie.name)[0], tie.place)
