"""Takes what is held out of a plan."""

from collections.abc import Sequence

from sweeper.core.holds import Hold, Terms
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, RootPlan, Step
from sweeper.host.context import RunContext
from sweeper.host.holds import index_holds
from sweeper.planning.rotations import cancel_rotations
from sweeper.stores.holds import HoldGuard, hold_guard
from sweeper.stores.interface import Scan


def guard_for(holds: Sequence[Hold], inventories: Sequence[Inventory], context: RunContext) -> HoldGuard | None:
    """Returns None if there is nothing to guard, so that a host without holds pays nothing for them."""
    if not holds or not inventories:
        return None
    return hold_guard(index_holds(holds, [inventory.root for inventory in inventories]), context)


def set_held_items_aside(inventory: Inventory, scan: Scan, guard: HoldGuard) -> None:
    """Objects to the held entries, and keeps them from filling slots. Call it before the rules are applied."""
    cancel_rotations(inventory, scan, lambda log: terms.objection if (terms := guard.on_item(log)) else None)
    held: dict[int, Objection] = {}
    tied: dict[int, Objection] = {}
    worded: dict[Terms, Objection] = {}
    for prefix, names, span in inventory.by_directory():
        if inventory.directory and not guard.on_item(prefix.removesuffix("/")):
            continue  # no hold is in, on or above this directory
        for index, name in zip(span, names, strict=True):
            if terms := guard.on_item(prefix + name):
                held[index] = worded.get(terms) or worded.setdefault(terms, terms.objection)
            elif objection := guard.on_dependents(prefix + name):
                tied[index] = objection
    owners, marked = inventory.items.owners, inventory.items.marked
    held = {owners.get(index, index): objection for index, objection in held.items()} | held
    held |= {companion: held[owner] for companion, owner in owners.items() if owner in held}
    # An entry with a marker keeps the marker's objection, which is how the views tell the two apart.
    inventory.objections |= {i: each for i, each in held.items() if owners.get(i, i) not in marked}
    marked.update(held)
    inventory.veto(tied)


def with_held_side_effects(root: RootPlan, scan: Scan, guard: HoldGuard) -> dict[int, Objection]:
    """Returns an objection to each item that is to go, and whose side effects are held."""
    return {
        batch.index_of(position): objection
        for batch in scan.batches(root.inventory, root.inventory.select(root.delete_mask))
        if (objection := guard.on_side_effects(batch))
        for position in batch.positions
    }


def restrict_extra_steps(plan: Plan, guard: HoldGuard | None) -> None:
    """Keeps rotations, prunings and the removal of backups away from what is held."""
    if not guard:
        return
    allowed = {id(step): guard.restrict(step) for step in plan.extra_steps}
    plan.extra_steps = list(allowed.values())
    plan.stages = [
        stage._replace(steps=[Step(root, allowed.get(id(batch), batch)) for root, batch in stage.steps])
        for stage in plan.stages
    ]
