"""Lays a plan out as batches, in the order in which they are done."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby
from operator import itemgetter
from typing import NamedTuple

from sweeper.core.batch import Batch
from sweeper.core.inventory import Inventory, Selection
from sweeper.core.items import Health
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.core.reasons import Reason, mask_of
from sweeper.core.rules.ties import removal_order
from sweeper.core.ties import Tie
from sweeper.core.verbs import Verb
from sweeper.stores.interface import Joiner, Scan


def lay_out(plan: Plan, scan: Scan, *, with_extra_steps: bool) -> None:
    """Fills in `stages` and `extra_steps`."""
    before: list[Step] = []
    expiry: list[Step] = []
    tied_expiry: list[Step] = []
    early: list[tuple[float, Step]] = []
    plain: list[Step] = []
    due_for_space: list[list[int]] = []
    for_space: list[list[int]] = []
    tied: list[Step] = []
    moves: list[Step] = []
    links: list[Step] = []
    after: list[Step] = []
    for root in plan.roots:
        if with_extra_steps and root.takes_extra_steps:
            extra = scan.extra_steps(root.inventory, root.delete_mask)
            before += [Step(root, batch) for batch in extra.before]
            after += [Step(root, batch) for batch in extra.after]
            expiry += [Step(root, batch) for batch in root.expiry if not batch.ties]
            tied_expiry += [Step(root, batch) for batch in root.expiry if batch.ties]
            its_early = [(time, Step(root, part)) for time, batch in root.early_expiry for part in small_parts(batch)]
            early += its_early
            plan.extra_steps += [*extra.before, *root.expiry, *(step.batch for _, step in its_early), *extra.after]
        rest = bytearray(root.delete_mask)
        its_links = _take_links(root, rest)
        for_space.append(_take_for_space(root, rest))
        due_for_space.append(_take(rest, root.outright))
        tied += tied_steps(root, scan, _take(rest, tied_entries(root)))
        if plan.policy.trash_period is None:
            plain += _steps(root, scan, rest)
            links += _steps(root, scan, its_links)
        else:
            plain += _steps(root, scan, _as_mask(_take(rest, cannot_be_trashed(root)), len(rest)), outright=True)
            moves += _steps(root, scan, rest)
            outright = _take_for_space(root, its_links) + _take(its_links, root.outright)
            links += _steps(root, scan, _as_mask(outright, len(rest)), outright=True) + _steps(root, scan, its_links)
    pressure = [step for _, step in sorted(early, key=itemgetter(0))]
    pressure += map(_outright, [*oldest_first(plan, scan, due_for_space), *oldest_first(plan, scan, for_space)])
    trashed = [] if plan.policy.trash_period is None else tied
    plan.stages = [
        Stage(before, ordered=True, essential=True),
        Stage(expiry + plain),
        Stage(tied_expiry if trashed else tied_expiry + tied, ordered=True),
        Stage(pressure, ordered=True, until_free=True),
        Stage(moves),  # a manifest needs room, which a full disk has only now
        Stage(trashed, ordered=True),
        Stage(links),  # last, so that a link can stay if a guard keeps its target after all
        Stage(after, ordered=True),
    ]


def _steps(root: RootPlan, scan: Scan, mask: bytearray, outright: bool = False) -> list[Step]:
    batches = scan.batches(root.inventory, root.inventory.select(mask)) if 1 in mask else ()
    return [_outright(Step(root, batch)) if outright else Step(root, batch) for batch in batches]


def _outright(step: Step) -> Step:
    """Returns a step that frees its space at once."""
    return Step(step.root, replace(step.batch, verb=Verb.DELETE)) if step.batch.verb.is_undoable else step


def _take(mask: bytearray, indexes: Iterable[int]) -> list[int]:
    """Removes from `mask` those of `indexes` that it has, and returns them."""
    taken = [index for index in indexes if mask[index]]
    for index in taken:
        mask[index] = 0
    return taken


def _as_mask(indexes: Iterable[int], length: int) -> bytearray:
    mask = bytearray(length)
    for index in indexes:
        mask[index] = 1
    return mask


def cannot_be_trashed(root: RootPlan) -> Iterator[int]:
    """Yields the entries that an earlier run left half deleted."""
    return (index for index, health in root.inventory.items.health.items() if health is Health.UNFINISHED)


def _take_links(root: RootPlan, mask: bytearray) -> bytearray:
    """Moves the links that lead to other entries, with their companions, from `mask` into a new one."""
    inventory, taken = root.inventory, bytearray(len(mask))
    # A companion that an earlier run left must wait likewise, for what is left of its item.
    left = (index for index in inventory.items.companions() if index not in inventory.items.owners)
    links = {*inventory.items.link_targets, *inventory.links_to_other_roots, *left}
    if links and (links := links - tied_entries(root)):
        for index in (*links, *(companion for companion, owner in inventory.items.owners.items() if owner in links)):
            taken[index], mask[index] = mask[index], 0
    return taken


def _take_for_space(root: RootPlan, mask: bytearray) -> list[int]:
    """Removes from `mask` the entries that only `min_free` takes, and returns them."""
    if Reason.MIN_FREE not in root.decision.reasons:
        return []
    return _take(mask, compress(range(len(mask)), mask_of(root.decision.reasons, Reason.MIN_FREE)))


_ITEMS_PER_SPACE_CHECK = 64
_ITEMS_PER_BATCH = 1024


def small_parts(batch: Batch) -> Iterator[Batch]:
    rest: Batch | None = batch
    while rest:
        first, rest = rest.split(_ITEMS_PER_SPACE_CHECK)
        yield first


def tied_steps(root: RootPlan, scan: Scan, taken: list[int]) -> Iterator[Step]:
    """Orders the deletions of sets and chains, so that a kill leaves each chain's older part."""
    return _ordered_steps(root, scan, _families(root, taken), joinable(root, scan), _ITEMS_PER_BATCH)


def oldest_first(plan: Plan, scan: Scan, taken_by_root: list[list[int]]) -> Iterator[Step]:
    """Orders deletions by age across the roots, so that stopping early spares the newest."""
    queues = [_families(root, taken) for root, taken in zip(plan.roots, taken_by_root, strict=True)]
    masks = {id(root): joinable(root, scan) for root, taken in zip(plan.roots, taken_by_root, strict=True) if taken}
    for root_id, run in groupby(heapq.merge(*queues, key=itemgetter(0)), lambda family: id(family.root)):
        families = list(run)
        # A chain's newer member takes along the older ones that only it kept, so the plan can take more than needed.
        size = 1 if families[0].root.decision.items.chains else _ITEMS_PER_SPACE_CHECK
        yield from _ordered_steps(families[0].root, scan, families, masks[root_id], size)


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


def _ordered_steps(
    root: RootPlan, scan: Scan, families: Iterable[_Family], can_join: bytes, size: int
) -> Iterator[Step]:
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
