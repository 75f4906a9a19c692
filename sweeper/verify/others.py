"""The verifier's check of what other policies protect: their markers, their written floors, their sets and chains.

It reads their scans and their keys. It reads neither their decisions nor what the gates made of those.
"""

from collections.abc import Iterator
from itertools import compress, count

from sweeper.core.inventory import Inventory
from sweeper.core.items import Items
from sweeper.core.objection import uncounted
from sweeper.core.plan import OtherRoot, Plan
from sweeper.core.verbs import Verb
from sweeper.verify.order import OrderCheck

_DAY = 86400.0


def check_others(plan: Plan) -> Iterator[str]:
    if Verb.of(plan.policy).is_in_place:
        return
    for root in (root for root in plan.roots if 1 in root.delete_mask):
        going = set(compress(_targets(root.inventory), root.delete_mask))
        for other in plan.others:
            if 1 in (goes := _taken_from(other.inventory, going)):
                yield from (f"{fault} in policy {other.name}" for fault in _faults(other, goes, plan.now))


def _targets(inventory: Inventory) -> Iterator[str]:
    return (listing.prefix + name for listing in inventory.listings for name in listing.names())


def _taken_from(inventory: Inventory, going: set[str]) -> bytes:
    """Returns 1 for each entry that goes, or that lies in a directory which does."""

    def is_taken(path: str) -> bool:
        while path not in going and "/" in path and inventory.has_paths:
            path = path.rpartition("/")[0]
        return path in going

    return bytes(map(is_taken, _targets(inventory)))


def _faults(other: OtherRoot, goes: bytes, now: float) -> Iterator[str]:
    items, policy = other.inventory.items, other.policy
    marked = uncounted(other.inventory.objections)
    for index in filter(goes.__getitem__, marked):
        yield f"{items.name_of(index)} would go although it is marked or held"
    for companion, owner in items.owners.items():
        if goes[companion] and not goes[owner]:
            yield f"{items.name_of(owner)} would lose its companion {items.name_of(companion)}"
    if keys := policy.arrangement:
        order = OrderCheck(items, goes, keys)
        yield from order.broken_ties()
        items, marked = order.counted(marked)
    for index in compress(count(), goes):
        if policy.min_age and index not in items.owners and items.times[index] > now - policy.min_age:
            yield f"{items.name_of(index)} would go although it is under min_age"
    if policy.min_keep or policy.keep_first:
        yield from _check_counts(items, marked, goes, policy.min_keep or 0, policy.keep_first, now)


def _check_counts(
    items: Items, marked: set[int], goes: bytes, min_keep: int, keep_first: int, now: float
) -> Iterator[str]:
    """Items that rank alike can stand in for each other."""
    others = {*items.roles, *items.health, *marked}
    for _, members in items.series():
        counted = [index for index in members if index not in others and items.times[index] <= now + _DAY]
        staying = [items.order[index] for index in counted if not goes[index]]
        if not (lost := [items.order[index] for index in counted if goes[index]]):
            continue
        newest, oldest = max(lost), min(lost)
        if sum(place >= newest for place in staying) < min_keep:
            yield f"one of the min_keep newest items of {items.root} would go"
        if sum(place <= oldest for place in staying) < keep_first:
            yield f"one of the keep_first oldest items of {items.root} would go"
