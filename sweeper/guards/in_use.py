"""An item stays while any process holds it, or anything in it."""

from sweeper.errors import AbortError
from sweeper.guards.facts import Item, Surroundings


def check_visibility(around: Surroundings) -> str | None:
    """Returns a warning, or aborts if the policy requires a complete check."""
    if not around.hidden_processes:
        return None
    problem = "some processes cannot be inspected, so files that they use may be missed"
    if around.must_see_processes:
        raise AbortError("in-use", f"{problem}; run as root, or drop require_in_use_check")
    return problem


def objection(item: Item, around: Surroundings) -> str | None:
    for entry in item.entries():
        for holder in around.holders.get(entry.identity, ()):
            # A hard-linked file counts under the name it was opened by, where that name is known.
            if entry.linked_as is None or holder.opened_as in (None, entry.linked_as):
                return f"pid {holder.pid} {holder.name}" if holder.pid else "a process that cannot be inspected"
    if around.hidden_processes and around.must_see_processes:
        return "some processes cannot be inspected"
    return None
