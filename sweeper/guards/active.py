"""An item stays while it holds a keep marker, or the `active` query names it."""

from itertools import accumulate

from sweeper.core.objection import Objection, marked_by
from sweeper.errors import AbortError
from sweeper.guards.facts import GuardContext, Item


def check_query(context: GuardContext) -> None:
    if failure := context.active.failure:
        raise AbortError("active", f"{failure}, so what is in use is unknown; correct `active`")


def objection(item: Item, context: GuardContext) -> Objection | str | None:
    place, active = item.place, context.active
    if marker := item.marker:
        return marked_by(marker)
    if active.failure:
        return active.failure
    if not active.names and not active.identities:
        return None
    parts = (*place.parts, item.name)
    paths = list(accumulate(parts, "{}/{}".format))
    identities = (*(entry.identity for entry in item.entries()), place.root.identity, *place.beneath_root)
    if (
        not active.names.isdisjoint((*parts, *paths))
        or paths[-1] in active.above_names
        or not active.identities.isdisjoint(identities)
    ):
        return "named by the query"
    return None
