"""Cuts the deletions whose order matters into steps: those for `min_free`, and those of sets and chains."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from sweeper.core.batch import Batch
from sweeper.core.inventory import Inventory, Selection
from sweeper.core.plan import Plan, RootPlan, Step
from sweeper.core.rules.turns import removal_order
from sweeper.core.ties import Tie
from sweeper.stores.interface import Joiner, Scan

_ITEMS_PER_SPACE_CHECK = 64
_ITEMS_PER_BATCH = 1024


def small_parts(batch: Batch) -> Iterator[Batch]:
    rest: Batch | None = batch
    while rest:
        first, rest = rest.split(_ITEMS_PER_SPACE_CHECK)
        yield first


def tied_steps(root: RootPlan, scan: Scan, taken: list[int]) -> Iterator[Step]:
    """Orders the deletions of sets and chains, so that a kill leaves each chain's older part."""
    return _steps(root, scan, _families(root, taken), joinable(root, scan), _ITEMS_PER_BATCH)


def oldest_first(plan: Plan, scan: Scan, taken_by_root: list[list[int]]) -> Iterator[Step]:
    """Orders deletions by age across the roots, so that stopping early spares the newest."""
    queues = [_families(root, taken) for root, taken in zip(plan.roots, taken_by_root, strict=True)]
    masks = {id(root): joinable(root, scan) for root, taken in zip(plan.roots, taken_by_root, strict=True) if taken}
    for root_id, run in groupby(heapq.merge(*queues, key=itemgetter(0)), lambda family: id(family.root)):
        families = list(run)
        # A chain's newer member takes along the older ones that only it kept, so the plan can take more than needed.
        size = 1 if families[0].root.decision.items.chains else _ITEMS_PER_SPACE_CHECK
        yield from _steps(families[0].root, scan, families, masks[root_id], size)


class _Family(NamedTuple):
    time: float
    root: RootPlan
    entries: list[int]
    """An item and its companions, or a whole set."""
    tie: Tie | None


def _families(root: RootPlan, taken: list[int]) -> Iterator[_Family]:
    items, entries = root.decision.items, dict[int, list[int]]()
    for index in sorted(taken):
        entries.setdefault(items.owners.get(index, index), []).append(index)
    for time, head in removal_order(items, entries):
        chain, place = items.places.get(head) or ((head,), 0)
        is_tied = len(chain) > 1 or head in items.sets
        yield _Family(time, root, entries[head], Tie(str(chain[0]), place) if is_tied else None)


def tied_entries(root: RootPlan) -> set[int]:
    items = root.decision.items
    heads = {*items.sets, *(head for chain in items.chains if len(chain) > 1 for head in chain)}
    return heads.union(index for index, head in items.owners.items() if head in heads) if heads else heads


def joinable(root: RootPlan, scan: Scan) -> bytes:
    """Returns 1 for each entry that, if it is tied, can share a batch with others."""
    items = root.decision.items
    # max_rate paces single items, and a batch never waits inside a set.
    if (items.sets or items.chains) and isinstance(scan, Joiner) and not root.decision.policy.max_rate:
        return scan.joinable(root.inventory)
    return bytes(len(items))


def _steps(root: RootPlan, scan: Scan, families: Iterable[_Family], can_join: bytes, size: int) -> Iterator[Step]:
    inventory, owners = root.inventory, root.inventory.items.owners

    def manner(family: _Family) -> tuple[bool, bool]:
        return bool(family.tie), bool(family.tie) and all(map(can_join.__getitem__, family.entries))

    for (is_tied, is_joined), run in groupby(families, manner):
        if is_joined:
            assert isinstance(scan, Joiner)
            for indexes, ties in _cut_between_sets(run, size):
                yield Step(root, replace(scan.join(inventory, indexes), ties=dict(enumerate(ties))))
        elif is_tied:  # each item gets a batch of its own, so that the run can stop behind any of them
            for family in run:
                assert family.tie
                for _, item in groupby(family.entries, lambda index: owners.get(index, index)):
                    for batch in scan.batches(inventory, _in_order(inventory, item)):
                        yield Step(root, replace(batch, ties=dict.fromkeys(batch.positions, family.tie)))
        else:
            entries = (index for family in run for index in family.entries)
            for batch in scan.batches(inventory, _in_order(inventory, entries)):
                yield from (Step(root, part) for part in small_parts(batch))


def _cut_between_sets(families: Iterable[_Family], size: int) -> Iterator[tuple[Sequence[int], Sequence[Tie]]]:
    """Yields up to `size` entries at a time, with their ties. A larger set shares its batches with no other."""
    indexes: list[int] = []
    ties: list[Tie] = []
    for _, _, entries, tie in families:
        assert tie
        if indexes and len(indexes) + len(entries) > size:
            yield indexes, ties
            indexes, ties = [], []
        if len(entries) <= size:
            indexes += entries
            ties += [tie] * len(entries)
            continue
        for start in range(0, len(entries), _ITEMS_PER_BATCH):
            part = entries[start : start + _ITEMS_PER_BATCH]
            yield part, [tie] * len(part)
    if indexes:
        yield indexes, ties


def _in_order(inventory: Inventory, indexes: Iterable[int]) -> Selection:
    for _, run in groupby(map(inventory.locate, indexes), lambda located: id(located[0])):
        located = list(run)
        yield located[0][0], [position for _, position in located]
