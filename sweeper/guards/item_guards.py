"""The item guards, in the order in which they are asked. The first objection is the one reported."""

from types import ModuleType

from sweeper.core.objection import GuardId, Objection
from sweeper.guards import (
    active,
    changed,
    current,
    excluded,
    in_use,
    mount,
    other_policy,
    own_files,
    prefix,
    tier,
    unreadable,
)
from sweeper.guards.facts import GuardContext, Item

GUARDS: dict[GuardId, ModuleType] = {
    "prefix": prefix,
    "current": current,
    "self": own_files,
    "policy": other_policy,
    "tier": tier,
    "mount": mount,
    "active": active,
    "in-use": in_use,
    "excluded": excluded,
    "unreadable": unreadable,
    "changed": changed,
}


def first_objection(item: Item, context: GuardContext) -> Objection | None:
    """Each guard's `objection` returns None, an objection with a cause, or just the detail, which may be empty."""
    for name, guard in GUARDS.items():
        if (found := guard.objection(item, context)) is not None:
            return found if isinstance(found, Objection) else Objection(name, found)
    return other_policy.wait_for_trash(item)  # last, since the limits take it to mean that nothing else objects
