"""The gate of the holds."""

from collections.abc import Iterator, Sequence

from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.core.plan import RootPlan
from sweeper.host.context import RunContext
from sweeper.host.holds import index_holds
from sweeper.planning.draft import Draft, Vetoes
from sweeper.stores.holds import HoldGuard, hold_guard


def guard_for(holds: Sequence[Hold], inventories: Sequence[Inventory], context: RunContext) -> HoldGuard | None:
    """Returns None if there is nothing to guard, so that a host without holds pays nothing for them."""
    if not holds or not inventories:
        return None
    return hold_guard(index_holds(holds, [inventory.root for inventory in inventories]), context)


def held(draft: Draft) -> Iterator[tuple[Inventory, Vetoes]]:
    if guard := draft.hold_guard:
        for inventory in draft.scan.result.inventories:
            yield inventory, Vetoes(_held_in(inventory, guard), sieve=guard.sift, rotations=guard.objection_to)


def _held_in(inventory: Inventory, guard: HoldGuard) -> dict[int, Objection]:
    found = {}
    for prefix, names, span in inventory.by_directory():
        if inventory.directory and not guard.on_item(prefix.removesuffix("/")):
            continue  # no hold is in, on or above this directory
        for index, name in zip(span, names, strict=True):
            if objection := guard.objection_to(prefix + name):
                found[index] = objection
    return found


def with_held_side_effects(draft: Draft, root: RootPlan) -> Vetoes:
    if not (guard := draft.hold_guard):
        return Vetoes()
    batches = draft.scan.batches(root.inventory, root.inventory.select(root.delete_mask))
    refused = ((batch, objection) for batch in batches if (objection := guard.on_side_effects(batch)))
    return Vetoes({batch.index_of(each): objection for batch, objection in refused for each in batch.positions})
