"""Protected areas are cleaned only by a policy that names their tier."""

from collections.abc import Sequence

from sweeper.errors import AbortError
from sweeper.guards.facts import Area, Item, Root, Surroundings
from sweeper.system.syscalls import Identity

TIERS = ("external", "evidence_keep", "runtime_state", "disposable_generated", "scratch")
"""Most protected first, which decides when two areas name the same path."""
PROTECTED = TIERS[:3]


def check_root(root: Root, around: Surroundings) -> None:
    area = _innermost(root.lineage, around)
    if area and _is_closed(area, around):
        remedy = f'only a configured policy with allow_tier = "{area.tier}" may clean it'
        raise AbortError(
            "tier",
            f"{root.path} lies in the {area.tier} area {area.path}; "
            + ("sweeper never cleans it" if area.tier == "external" else remedy),
        )


def objection(item: Item, around: Surroundings) -> str | None:
    if not around.areas:
        return None
    entries = [entry.identity for entry in item.entries()]
    lineage = (*item.place.root.lineage, *item.place.beneath_root, *entries[:1])
    for area in (_innermost(lineage, around), *map(around.areas.get, entries)):
        if area and _is_closed(area, around):
            return area.tier
    return None


def _innermost(lineage: Sequence[Identity], around: Surroundings) -> Area | None:
    return next(filter(None, map(around.areas.get, reversed(lineage))), None)


def _is_closed(area: Area, around: Surroundings) -> bool:
    return area.tier in PROTECTED and area.tier not in around.allowed_tiers
