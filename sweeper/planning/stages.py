"""Lays a plan out as batches, in the order in which they are done."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cache, partial
from itertools import chain, compress, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.core.batch import Batch
from sweeper.core.decision import Reason, mask_of
from sweeper.core.inventory import Inventory, Positions
from sweeper.core.plan import RootPlan, Stage, Step
from sweeper.core.rules.ties import families_in_order
from sweeper.core.ties import Tie, merged
from sweeper.core.verbs import Verb
from sweeper.planning.draft import Draft
from sweeper.planning.trash_ties import keep_what_is_needed
from sweeper.stores.interface import Joiner, Scan


def lay_out(draft: Draft) -> list[Stage]:
    plan, scan, steps = draft.plan, draft.scan, _Steps()
    for root in plan.roots:
        if draft.by_rules and root.takes_extra_steps:
            _add_extra_steps(steps, draft, root)
        _add_items(steps, root, scan)
    pressure = [step for _, step in sorted(steps.early_expiry, key=itemgetter(0))]
    pressure += map(_outright, [*_oldest_first(scan, steps.due_for_space), *_oldest_first(scan, steps.for_space)])
    # What goes to the trash comes late, since a manifest needs room, which a full disk has only then.
    stages = [
        Stage(steps.before, ordered=True, essential=True),
        Stage([step for step in steps.expiry if not step.batch.ties] + _undoable(steps.plain, False)),
        Stage([step for step in steps.expiry if step.batch.ties] + _undoable(steps.tied, False), ordered=True),
        Stage(pressure, ordered=True, until_free=True),
        Stage(_undoable(steps.plain, True)),
        Stage(_undoable(steps.tied, True), ordered=True),
        Stage(steps.links),  # last, so that a link can stay if a guard keeps its target after all
        Stage(steps.after, ordered=True),
    ]
    return list(keep_what_is_needed(stages, lambda listing, _: listing.expires <= plan.now))


@dataclass
class _Steps:
    before: list[Step] = field(default_factory=list)
    expiry: list[Step] = field(default_factory=list)
    early_expiry: list[tuple[float, Step]] = field(default_factory=list)
    plain: list[Step] = field(default_factory=list)
    tied: list[Step] = field(default_factory=list)
    due_for_space: list[Iterator["_Family"]] = field(default_factory=list)
    for_space: list[Iterator["_Family"]] = field(default_factory=list)
    links: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)


def _add_extra_steps(steps: _Steps, draft: Draft, root: RootPlan) -> None:
    def sifted(batches: Iterable[Batch]) -> list[Step]:
        return [Step(root, batch) for batch in draft.sifted(root, batches)]

    extra = draft.scan.extra_steps(root.inventory, root.delete_mask)
    steps.before += sifted(extra.before)
    steps.expiry += sifted(root.expiry)
    steps.early_expiry += [(time, step) for time, batch in root.early_expiry for step in sifted(_small_parts(batch))]
    steps.after += sifted(extra.after)


def _add_items(steps: _Steps, root: RootPlan, scan: Scan) -> None:
    rest, ties = bytearray(root.delete_mask), ties_of(root)
    links = _take_links(root, rest, ties)
    steps.for_space.append(_families(root, _take_for_space(root, rest), ties))
    steps.due_for_space.append(_families(root, _take(rest, root.outright), ties))
    steps.tied += tied_steps(root, scan, _families(root, _take(rest, ties), ties))
    steps.plain += _steps(root, scan, rest)
    if Verb.of(root.decision.policy).is_undoable:
        for outright in (_take_for_space(root, links), _take(links, root.outright)):
            steps.links += map(_outright, _steps(root, scan, outright))
    steps.links += _steps(root, scan, links)


def ties_of(root: RootPlan) -> dict[int, Tie]:
    """Returns a tie for each entry whose turn depends on another's, in this policy or any other."""
    items = root.decision.items
    ties = items.ties
    if root.other_ties:
        pairs = chain(ties.items(), root.other_ties)
        ties = ties | merged((items.owners.get(index, index), tie) for index, tie in pairs if root.delete_mask[index])
    return ties | {index: ties[head] for index, head in items.owners.items() if head in ties} if ties else {}


def _undoable(steps: Iterable[Step], wanted: bool) -> list[Step]:
    return [step for step in steps if step.batch.verb.is_undoable == wanted]


def _steps(root: RootPlan, scan: Scan, mask: bytearray) -> list[Step]:
    batches = scan.batches(root.inventory, root.inventory.select(mask)) if 1 in mask else ()
    return [Step(root, batch) for batch in batches]


def _outright(step: Step) -> Step:
    """Returns a step that frees its space at once."""
    return Step(step.root, replace(step.batch, verb=Verb.DELETE)) if step.batch.verb.is_undoable else step


def _take(mask: bytearray, indexes: Iterable[int]) -> bytearray:
    """Moves those of `indexes` that `mask` has into a new one."""
    taken = bytearray(len(mask))
    for index in filter(mask.__getitem__, indexes):
        taken[index], mask[index] = 1, 0
    return taken


def _take_links(root: RootPlan, mask: bytearray, ties: Mapping[int, Tie]) -> bytearray:
    """Moves the links that lead to other entries, with their companions, from `mask` into a new one."""
    inventory, taken = root.inventory, bytearray(len(mask))
    # A companion that an earlier run left must wait likewise, for what is left of its item.
    left = (index for index in inventory.items.companions() if index not in inventory.items.owners)
    links = {*inventory.items.link_targets, *inventory.links_to_other_roots, *left}
    if links and (links := links - ties.keys()):
        for index in (*links, *(companion for companion, owner in inventory.items.owners.items() if owner in links)):
            taken[index], mask[index] = mask[index], 0
    return taken


def _take_for_space(root: RootPlan, mask: bytearray) -> bytearray:
    """Moves the entries that only `min_free` takes from `mask` into a new one."""
    if Reason.MIN_FREE not in root.decision.reasons:
        return bytearray(len(mask))
    return _take(mask, compress(range(len(mask)), mask_of(root.decision.reasons, Reason.MIN_FREE)))


_ITEMS_PER_SPACE_CHECK = 64
_ITEMS_PER_BATCH = 1024


def _small_parts(batch: Batch) -> Iterator[Batch]:
    rest: Batch | None = batch
    while rest:
        first, rest = rest.split(_ITEMS_PER_SPACE_CHECK)
        yield first


def tied_steps(root: RootPlan, scan: Scan, families: Iterable["_Family"]) -> Iterator[Step]:
    """Orders the deletions of sets and chains, so that a kill leaves each chain's older part."""
    return _ordered_steps(root, scan, families, cache(partial(joinable, root, scan)), _ITEMS_PER_BATCH)


def _oldest_first(scan: Scan, queues: Iterable[Iterator["_Family"]]) -> Iterator[Step]:
    """Orders deletions by age across the roots, so that stopping early spares the newest."""
    masks: dict[int, Callable[[], Sequence[int]]] = {}
    for root_id, run in groupby(heapq.merge(*queues, key=itemgetter(0)), lambda family: id(family.root)):
        first = next(run)
        root, families = first.root, chain([first], run)  # noqa: B031
        # A chain's newer member takes along the older ones that only it kept, so the plan can take more than needed.
        size = 1 if root.decision.items.chains else _ITEMS_PER_SPACE_CHECK
        can_join = masks.setdefault(root_id, cache(partial(joinable, root, scan)))
        yield from _ordered_steps(root, scan, families, can_join, size)


class _Family(NamedTuple):
    time: float
    root: RootPlan
    entries: list[int]
    """An item and its companions, or a whole set."""
    tie: Tie | None


def _families(root: RootPlan, taken: bytearray, ties: Mapping[int, Tie]) -> Iterator[_Family]:
    in_order = families_in_order(root.decision.items, taken) if 1 in taken else ()
    families = (_Family(time, root, entries, ties.get(head)) for time, head, entries in in_order)
    return _by_ties(list(families)) if root.other_ties else families


def _by_ties(families: list[_Family]) -> Iterator[_Family]:
    """Gives each chain the turn of its last family, from where it goes backwards, a set at a time."""
    chains: dict[str, dict[Tie, list[int]]] = {}
    last = {family.tie.name: family for family in families if family.tie}
    for family in families:
        if not (tie := family.tie):
            yield family
            continue
        chains.setdefault(tie.name, {}).setdefault(tie, []).extend(family.entries)
        if family is last[tie.name]:
            for each, entries in sorted(chains.pop(tie.name).items(), reverse=True):
                yield family._replace(entries=entries, tie=each)


def joinable(root: RootPlan, scan: Scan) -> Sequence[int]:
    """Returns a number for each entry. Tied entries share batches if they have the same one, and that is not 0."""
    items = root.decision.items
    # max_rate paces single items, and a batch never waits inside a set.
    if isinstance(scan, Joiner) and not root.decision.policy.max_rate:
        return scan.joinable(root.inventory)
    return bytes(len(items))


def _ordered_steps(
    root: RootPlan, scan: Scan, families: Iterable[_Family], can_join: Callable[[], Sequence[int]], size: int
) -> Iterator[Step]:
    inventory, owners = root.inventory, root.inventory.items.owners

    def manner(family: _Family) -> tuple[bool, int]:
        if not family.tie:
            return False, 0
        numbers = set(map(can_join().__getitem__, family.entries))
        return True, numbers.pop() if len(numbers) == 1 else 0

    for (is_tied, is_joined), run in groupby(families, manner):
        if is_joined:
            assert isinstance(scan, Joiner)
            for indexes, ties in _cut_between_sets(run, size, owners):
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
                yield from (Step(root, part) for part in _small_parts(batch))


def _cut_between_sets(
    families: Iterable[_Family], size: int, companions: Container[int]
) -> Iterator[tuple[Sequence[int], Sequence[Tie]]]:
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
        starts = [at for at, index in enumerate(entries) if not at or index not in companions][::_ITEMS_PER_BATCH]
        for start, end in pairwise([*starts, len(entries)]):
            yield entries[start:end], [tie] * (end - start)
    if indexes:
        yield indexes, ties


def _in_order(inventory: Inventory, indexes: Iterable[int]) -> Positions:
    last, positions = None, list[int]()
    for listing, position in map(inventory.locate, indexes):
        if listing is not last:
            if last is not None:
                yield last, positions
            last, positions = listing, []
        positions.append(position)
    if last is not None:
        yield last, positions
