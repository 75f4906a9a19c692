"""Protected areas are cleaned only by a policy that names their tier."""

from collections.abc import Sequence

from sweeper.errors import AbortError
from sweeper.guards.facts import Area, GuardContext, Item, Root
from sweeper.linux.syscalls import Identity

TIERS = ("external", "evidence_keep", "runtime_state", "disposable_generated", "scratch")
"""Most protected first, which decides when two areas name the same path."""
PROTECTED = TIERS[:3]


def check_root(root: Root, context: GuardContext) -> None:
    area = _innermost(root.lineage, context)
    if area and _is_closed(area, context):
        remedy = f'only a configured policy with allow_tier = "{area.tier}" may clean it'
        raise AbortError(
            "tier",
            f"{root.path} lies in the {area.tier} area {area.path}; "
            + ("sweeper never cleans it" if area.tier == "external" else remedy),
        )


def objection(item: Item, context: GuardContext) -> str | None:
    if not context.areas:
        return None
    entries = [entry.identity for entry in item.entries()]
    lineage = (*item.place.root.lineage, *item.place.beneath_root, *entries[:1])
    for area in (_innermost(lineage, context), *map(context.areas.get, entries)):
        if area and _is_closed(area, context):
            return area.tier
    return None


def _innermost(lineage: Sequence[Identity], context: GuardContext) -> Area | None:
    return next(filter(None, map(context.areas.get, reversed(lineage))), None)


def _is_closed(area: Area, context: GuardContext) -> bool:
    return area.tier in PROTECTED and area.tier not in context.allowed_tiers
