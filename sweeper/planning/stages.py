"""Lays a plan out as batches, in the order in which they are done."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cache, partial
from itertools import chain, compress, groupby, pairwise, repeat
from operator import itemgetter
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.core.batch import Batch, Ties
from sweeper.core.decision import Reason, mask_of
from sweeper.core.inventory import Inventory
from sweeper.core.listing import Positions
from sweeper.core.plan import RootPlan, Stage, Step
from sweeper.core.rules.ties import Family, families_in_order
from sweeper.core.ties import Tie, merged
from sweeper.core.verbs import Verb
from sweeper.planning.draft import Draft
from sweeper.planning.trash_ties import keep_what_is_needed
from sweeper.stores.interface import Scan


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
    due_for_space: list["_Queue"] = field(default_factory=list)
    for_space: list["_Queue"] = field(default_factory=list)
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
    steps.for_space.append(_queue(root, _take_for_space(root, rest), ties))
    steps.due_for_space.append(_queue(root, _take(rest, root.outright), ties))
    steps.tied += tied_steps(scan, _queue(root, _take(rest, ties), ties))
    steps.plain += _steps(root, scan, rest)
    if Verb.of(root.decision.policy).is_undoable:
        for outright in (_take_for_space(root, links), _take(links, root.outright)):
            steps.links += map(_outright, _steps(root, scan, outright))
    steps.links += _steps(root, scan, links)


def ties_of(root: RootPlan) -> Mapping[int, Tie]:
    """Returns a tie for each entry whose turn depends on another's, in this policy or any other."""
    items = root.decision.items
    ties, owners = items.ties, root.inventory.items.owners
    if root.other_ties:
        pairs = chain(ties.items(), root.other_ties)
        ties = ties | merged((items.owners.get(index, index), tie) for index, tie in pairs if root.delete_mask[index])
        owners = items.owners
    return ties | {index: ties[head] for index, head in owners.items() if head in ties} if ties and owners else ties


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


class _Queue(NamedTuple):
    """Families of one root that are to go, in their order."""

    root: RootPlan
    ties: Mapping[int, Tie]
    families: Iterable[Family]


def _queue(root: RootPlan, taken: bytearray, ties: Mapping[int, Tie]) -> _Queue:
    families = families_in_order(root.decision.items, taken) if 1 in taken else ()
    return _Queue(root, ties, _by_ties(list(families), ties) if root.other_ties else families)


def _by_ties(families: list[Family], ties: Mapping[int, Tie]) -> Iterator[Family]:
    """Gives each chain the turn of its last family, from where it goes backwards, a set at a time."""
    chains: dict[str, dict[Tie, list[int]]] = {}
    last = {ties[head].name: head for _, head, _ in families if head in ties}
    for time, head, entries in families:
        if not (tie := ties.get(head)):
            yield time, head, entries
            continue
        chains.setdefault(tie.name, {}).setdefault(tie, []).extend(entries)
        if head == last[tie.name]:
            yield from ((time, head, each) for _, each in sorted(chains.pop(tie.name).items(), reverse=True))


def tied_steps(scan: Scan, queue: _Queue) -> Iterator[Step]:
    """Orders the deletions of sets and chains, so that a kill leaves each chain's older part."""
    return _ordered_steps(scan, queue, cache(partial(joinable, queue.root, scan)), _ITEMS_PER_BATCH)


def _oldest_first(scan: Scan, queues: Sequence[_Queue]) -> Iterator[Step]:
    """Orders deletions by age across the roots, so that stopping early spares the newest."""
    can_join = [cache(partial(joinable, queue.root, scan)) for queue in queues]
    numbered = (zip(repeat(number), queue.families) for number, queue in enumerate(queues))
    for number, run in groupby(heapq.merge(*numbered, key=lambda each: each[1][0]), itemgetter(0)):
        queue = queues[number]._replace(families=map(itemgetter(1), run))
        # A chain's newer member takes along the older ones that only it kept, so the plan can take more than needed.
        size = 1 if queue.root.decision.items.chains else _ITEMS_PER_SPACE_CHECK
        yield from _ordered_steps(scan, queue, can_join[number], size)


def joinable(root: RootPlan, scan: Scan) -> Sequence[int]:
    """Returns a number for each entry. Tied entries share batches if they have the same one, and that is not 0."""
    # max_rate paces single items, and a batch never waits inside a set.
    return bytes(len(root.inventory)) if root.decision.policy.max_rate else scan.joinable(root.inventory)


def _ordered_steps(scan: Scan, queue: _Queue, can_join: Callable[[], Sequence[int]], size: int) -> Iterator[Step]:
    root, ties, families = queue
    inventory, owners = root.inventory, root.inventory.items.owners

    def join_number(entries: list[int]) -> int | None:
        """Returns the number that `joinable` gives all of a family, 0 if they differ, or None if it has no ties."""
        if entries[0] not in ties:
            return None
        numbers = can_join()
        is_alike = len(entries) == 1 or len(set(map(numbers.__getitem__, entries))) == 1
        return numbers[entries[0]] if is_alike else 0

    for number, run in groupby(map(itemgetter(2), families), join_number):
        if number is None:
            for batch in scan.batches(inventory, _in_order(inventory, chain.from_iterable(run))):
                yield from (Step(root, part) for part in _small_parts(batch))
        elif number:
            for indexes in _cut_between_sets(run, size, owners):
                its_ties = Ties(enumerate(map(ties.__getitem__, indexes)))
                yield Step(root, replace(scan.join(inventory, indexes), ties=its_ties))
        else:  # each item gets a batch of its own, so that the run can stop behind any of them
            for item, entries in groupby(chain.from_iterable(run), lambda index: owners.get(index, index)):
                for batch in scan.batches(inventory, _in_order(inventory, entries)):
                    yield Step(root, replace(batch, ties=dict.fromkeys(batch.positions, ties[item])))


def _cut_between_sets(sets: Iterable[list[int]], size: int, companions: Container[int]) -> Iterator[Sequence[int]]:
    """Yields up to `size` entries at a time. A larger set shares its batches with no other."""
    indexes: list[int] = []
    for entries in sets:
        if len(indexes) + len(entries) > size and indexes:
            yield indexes
            indexes = []
        if len(entries) <= size:
            indexes += entries
            continue
        starts = [at for at, index in enumerate(entries) if not at or index not in companions][::_ITEMS_PER_BATCH]
        yield from (entries[start:end] for start, end in pairwise([*starts, len(entries)]))
    if indexes:
        yield indexes


def _in_order(inventory: Inventory, indexes: Iterable[int]) -> Positions:
    for number, run in groupby(indexes, inventory.listing_number):
        listing = inventory.listings[number]
        yield listing, [index - listing.start for index in run]
