"""A directory goes whole or not at all, so one excluded path in it keeps all of it."""

from sweeper.core.objection import Cause, Objection, contains_excluded
from sweeper.guards.facts import GuardContext, Item


def objection(item: Item, context: GuardContext) -> Objection | None:
    if any(entry.identity in context.roots for entry in item.entries()):
        return Objection("excluded", "holds another root of this policy", Cause.ROOT_INSIDE)
    if item.tree and item.tree.excluded:
        return contains_excluded(item.tree.excluded)
    return None
