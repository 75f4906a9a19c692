"""Puts an item's set and chain into sentences."""

from collections.abc import Iterator

from sweeper._text import escape, plural, some_of
from sweeper.core.items import Role
from sweeper.core.plan import RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.ties import needed_by


def ties_in_words(root: RootPlan, index: int) -> Iterator[str]:
    inventory, items = root.inventory, root.decision.items
    head = items.owners.get(index, index)
    companions = inventory.items.owners
    if others := [each for each in items.sets.get(head, ()) if each != companions.get(index, index)]:
        others = [each for each in others if each not in companions]
        names = some_of([escape(inventory.target(each)) for each in others])
        yield f"It is in a set with {names}. The set counts as one item, and stays or goes whole."
        if items.roles.get(head) is Role.LINK:
            yield "The set fills no slot, as it has an invalid part or only links."
    if head in items.places:
        chain, position = items.places[head]
        if position:
            start = "starts at" if chain[0] in items.starts else "has no start, and goes back to"
            yield f"Its chain {start} {escape(inventory.target(chain[0]))}."
        elif head in items.starts:
            yield f"It starts a chain of {plural(len(chain), 'item')}."


def what_keeps_it(root: RootPlan, index: int) -> Iterator[str]:
    """Names the entry for whose sake an item stays, if there is one."""
    inventory, decision = root.inventory, root.decision
    head, reason = decision.items.owners.get(index, index), decision.reasons[index]
    if reason == Reason.SET_BY:
        cause = next((each for each in decision.items.sets[head] if each in inventory.objections), None)
    else:
        cause = needed_by(decision, head) if reason == Reason.CHAIN_START else None
    if cause is not None:
        held = f" ({escape(str(inventory.objections[cause]))})" if cause in inventory.objections else ""
        yield f"That item is {escape(inventory.target(cause))}{held}."
