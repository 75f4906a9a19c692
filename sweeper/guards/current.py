"""Never delete what a `current` link or one of `keep_links` leads to, or anything on the way there.

A link beside the root counts too, and so does what Jenkins keeps.
"""

from sweeper.core.objection import Cause, Objection
from sweeper.errors import AbortError, cause
from sweeper.guards.facts import GuardContext, Item
from sweeper.linux.trace import Trace


def check_link(link: str, traced: Trace) -> None:
    if traced.error:
        raise AbortError(
            "current",
            f"{link} is missing or dangling ({cause(traced.error)}), so the live item is unknown; "
            "point it at the live item, or correct `current`",
        )


def objection(item: Item, context: GuardContext) -> Objection | None:
    place = item.place
    for live in context.live:
        if (
            any(entry.identity in live.way for entry in item.entries())
            or (live.are_named and not live.targets.isdisjoint(place.beneath_root))
            or item.resolves_to in live.targets
            # A link that ends at this name was pointed here just as the item was renamed aside.
            or (place.identity, item.name) in live.missing
        ):
            return Objection("current", "" if live.are_named else "a link leads there")
    if item.kept_by_jenkins:
        return Objection("current", item.kept_by_jenkins, Cause.JENKINS)
    return next((Objection("current", f"{live.broken} leads nowhere") for live in context.live if live.broken), None)
