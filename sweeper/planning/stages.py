"""Lays a plan out as batches, in the order in which they are done."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from operator import itemgetter

from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.core.reasons import Reason, mask_of
from sweeper.core.verbs import Verb
from sweeper.planning.ordered_steps import oldest_first, small_parts, tied_entries, tied_steps
from sweeper.planning.trash import cannot_be_trashed
from sweeper.stores.interface import Scan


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
