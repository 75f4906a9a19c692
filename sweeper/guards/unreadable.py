"""What could not be read in full may hold anything."""

from sweeper.guards.facts import Item, Surroundings


def objection(item: Item, around: Surroundings) -> str | None:
    return item.tree.unreadable if item.tree else None
