"""The `self` guard: sweeper's own config, log, state and installation stay, and so do the files a policy names."""

from sweeper.guards.facts import Item, Surroundings


def objection(item: Item, around: Surroundings) -> str | None:
    place = item.place
    for identity in (*(entry.identity for entry in item.entries()), place.root.identity, *place.beneath_root):
        if identity in around.own:
            return around.own[identity]
    return next(filter(None, (around.needed.get(entry.identity) for entry in item.entries())), None)
