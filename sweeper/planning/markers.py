"""Finds a keep marker that has switched a policy off. Anyone who can write to a directory can place one."""

import os
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from sweeper._text import escape, plural
from sweeper.config.keep_marker import is_usual_marker
from sweeper.config.owners import user_name
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Cause, Objection
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.verbs import Verb


class _Due(NamedTuple):
    directory: str
    objection: Objection | None


def markers_holding_all(plan: Plan) -> Iterator[Problem]:
    """Yields a problem for a marker that holds all that is due in the policy, or that covers a whole root.

    A marker in or for a single item does not count: once the others have gone, such an item is always the only one due.
    """
    rotations: dict[str, list[_Due]] = {}
    for root, batch in plan.steps():
        if batch.verb is Verb.ROTATE:
            rotations.setdefault(root.inventory.root, []).append(_Due(batch.listing.prefix, batch.veto))
    total_due = plan.candidates + plan.due - plan.deletions
    for root in plan.roots:
        inventory = root.inventory
        due = rotations.get(inventory.root, [])
        if root.abort or 1 in root.delete_mask or not (inventory.items.marked or due):
            continue
        held = dict(root.skipped())
        if not held and root.decision.excess_bytes:  # the limit would take some of them
            held = {
                index: inventory.objections[index] for index in inventory.items.marked & inventory.objections.keys()
            }
        due += [_Due(inventory.locate(index)[0].prefix, objection) for index, objection in held.items()]
        marker = _common_marker(inventory, due)
        if marker and inventory.has_owner_markers and _owner(marker) != user_name(0):
            continue  # once the others' items have gone, that user's are always the only ones due
        if marker and (len(due) == total_due or os.path.dirname(marker) == inventory.root):
            yield _problem(root, marker, len(due))


def _common_marker(inventory: Inventory, due: list[_Due]) -> str | None:
    """Returns the marker in a directory above some items, if it holds them all."""
    objections = {objection for _, objection in due}
    if len(objections) != 1 or not (only := objections.pop()) or only.cause is not Cause.MARKER:
        return None
    shown = only.path
    if not inventory.directory:
        return next((url for url in inventory.markers if url.endswith("/" + shown)), None)
    common = os.path.commonpath({directory for directory, _ in due})
    parts = common.removeprefix(inventory.root).split("/")[1:]
    directories = list(accumulate(parts, os.path.join, initial=inventory.root))
    if inventory.has_item_markers and not is_usual_marker(os.path.basename(shown)):
        directories.pop()  # a marker there names one of the items, not a directory above them
    paths = (os.path.join(directory, os.path.basename(shown)) for directory in directories)
    return next((path for path in paths if path.endswith(shown) and os.path.lexists(path)), None)


def _problem(root: RootPlan, marker: str, count: int) -> Problem:
    owner = f", owned by {escape(_owner(marker))}" if root.inventory.directory else ""
    return Problem(
        "marker-holds-all",
        f"one keep marker holds all that is due in {escape(root.inventory.root)} ({plural(count, 'item')}): "
        f"{escape(marker)}{owner}; remove it, or exclude what must stay for good",
    )


def _owner(path: str) -> str:
    try:
        return user_name(os.lstat(path).st_uid)
    except OSError:
        return "an unknown user"
