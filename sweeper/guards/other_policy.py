"""The `policy` guard: an item stays if it is or contains something without which another policy would abort."""

from collections.abc import Iterator

from sweeper.core.objection import Objection, contains_trash
from sweeper.guards.facts import GuardContext, Item, Need


def needs_in(item: Item, context: GuardContext) -> Iterator[Need]:
    return filter(None, (context.other_policies.get(entry.identity) for entry in item.entries()))


def objection(item: Item, context: GuardContext) -> str | None:
    return next((need.what for need in needs_in(item, context)), None)


def wait_for_trash(item: Item) -> Objection | None:
    return contains_trash(item.tree.trash) if item.tree and item.tree.trash else None
