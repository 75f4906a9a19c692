"""An item must lie strictly beneath its root, in the very directory that was scanned."""

from sweeper.guards.facts import Item, Surroundings

NOT_NAMES = frozenset(("", ".", ".."))


def objection(item: Item, around: Surroundings) -> str | None:
    place = item.place
    if any(part in NOT_NAMES or "/" in part for part in (*place.parts, item.name)):
        return "not beneath the root"
    if place.planned not in (None, place.identity):
        return "its directory was replaced"
    return None
