"""Finds what keeps a policy from cleaning for good: a keep marker, a foreign key, a name that is taken."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, compress
from math import inf
from typing import NamedTuple

from sweeper._text import escape, plural, with_parents
from sweeper.config.keep_marker import is_usual_marker
from sweeper.core.decision import LIMITS, mask_of
from sweeper.core.inventory import Inventory
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.verbs import Verb
from sweeper.core.veto import Cause, Veto
from sweeper.linux.trace import is_within
from sweeper.linux.users import user_name
from sweeper.records.history import Run

_RECENT_SECONDS = 7 * 86400


def obstacles_blocking_all(plan: Plan, refused: Mapping[str, Veto], runs: Sequence[Run]) -> Iterator[Problem]:
    """Yields a problem if items are due and none goes. `refused` are the deletions that a real run had to skip."""
    if plan.is_partial or plan.deletions > len(refused):
        return
    vetoes = Counter(refused.values())
    vetoes.update(veto for root in plan.roots for _, veto in root.skipped())
    obstacle = next((each for each, _ in vetoes.most_common() if each.is_lasting), None)
    if obstacle and not _are_leftovers(vetoes.total(), runs, plan.now):
        where = escape(", ".join(root.inventory.root for root in plan.roots))
        yield Problem(
            "all-blocked",
            f"nothing is cleaned in {where}, as all that is due ({plural(vetoes.total(), 'item')}) is blocked "
            f"({escape(str(obstacle))}); remove the obstacle, or narrow the policy so that it leaves these out",
        )


def blocked_copies(plan: Plan) -> Iterator[Problem]:
    """Yields a problem for the items that cannot be compressed or moved, and that are due or a limit has passed."""
    if not (verb := Verb.of(plan.policy)).keeps_data:
        return
    for root in plan.roots:
        inventory, found = root.inventory, sorted(_wanted(plan, root))
        failing = f"in {escape(inventory.root)} cannot be {verb.past}"
        if blocked := [each for _, each in found if each.guard == "destination"]:
            why = f"sweeper overwrites nothing and follows no link; clear the way: {escape(blocked[0].detail)}"
            yield Problem("destination-blocked", f"{plural(len(blocked), 'item')} {failing}, as {why}")
        if linked := [inventory.target(index) for index, each in found if each.guard == "hard-link"]:
            why = f"a copy would break hard links; remove the other names, or use exclude: {escape(linked[0])}"
            yield Problem("destination-blocked", f"{plural(len(linked), 'item')} {failing}, as {why}")


def _wanted(plan: Plan, root: RootPlan) -> Iterator[tuple[int, Veto]]:
    """Yields the items with a veto that would have gone without it."""
    items, decision = root.inventory.items, root.decision
    passed = max(compress(items.times, mask_of(decision.reasons, *LIMITS)), default=-inf)
    is_missed = decision.excess_bytes or plan.reports_min_free
    for index, veto in root.vetoes.items():
        if index not in items.owners and (is_missed or not decision.stays(index) or items.times[index] <= passed):
            yield index, veto


def _are_leftovers(blocked: int, runs: Sequence[Run], now: float) -> bool:
    """Whether recent runs have cleaned more than that around them. A quiet hour then says nothing of the policy."""
    cleaning = [run for run in runs if run.execute and run.deleted and now - run.started < _RECENT_SECONDS]
    return sum(run.deleted for run in cleaning) > blocked and cleaning[-1].skipped >= blocked


class _Due(NamedTuple):
    directory: str
    veto: Veto | None


def markers_keeping_all(plan: Plan) -> Iterator[Problem]:
    """Yields a problem for a marker that holds all that is due in the policy, or that covers a whole root.

    A marker in or for a single item does not count: once the others have gone, such an item is always the only one due.
    """
    steps: dict[str, list[_Due]] = {}
    for root, batch in plan.steps():
        if batch.verb.limit:
            steps.setdefault(root.inventory.root, []).append(_Due(batch.listing.prefix, batch.veto))
    total_due = plan.candidates + plan.due - plan.deletions
    for root in plan.roots:
        inventory = root.inventory
        due = steps.get(inventory.root, [])
        if root.abort or 1 in root.delete_mask or not (root.vetoes or due):
            continue
        kept = dict(root.skipped())
        if not kept and root.decision.excess_bytes:  # the limit would take some of them
            kept = {index: each for index, each in root.vetoes.items() if each.is_uncounted or _is_marker(each)}
        due += [_Due(inventory.locate(index)[0].prefix, veto) for index, veto in kept.items()]
        marker = _common_marker(inventory, due)
        if marker and inventory.has_owner_markers and _owner(marker) != user_name(0):
            continue  # once the others' items have gone, that user's are always the only ones due
        if marker and (len(due) == total_due or is_within(inventory.root, os.path.dirname(marker))):
            yield _marker_problem(root, marker, len(due))


def _is_marker(veto: Veto) -> bool:
    """Whether a marker is behind it: the policy's own, or another's."""
    return veto.cause is Cause.MARKER or (veto.cause is Cause.CLAIMED and bool(veto.path))


def _common_marker(inventory: Inventory, due: list[_Due]) -> str | None:
    """Returns the marker in a directory above some items, if it holds them all."""
    vetoes = {veto and veto._replace(hides=None) for veto in {veto for _, veto in due}}
    if len(vetoes) != 1 or not (only := vetoes.pop()) or not _is_marker(only):
        return None
    shown = only.path
    if not inventory.directory and only.cause is Cause.CLAIMED:
        return shown if all(is_within(directory, os.path.dirname(shown)) for directory, _ in due) else None
    if not inventory.directory:
        return next((url for url in inventory.markers if url.endswith("/" + shown)), None)
    common = os.path.commonpath({directory for directory, _ in due})
    parts = common.removeprefix(inventory.root).split("/")[1:]
    directories = list(accumulate(parts, os.path.join, initial=inventory.root))
    if only.cause is Cause.CLAIMED:  # the other policy's root may lie above this one
        directories = with_parents(common)
    elif inventory.has_item_markers and not is_usual_marker(os.path.basename(shown)):
        directories.pop()  # a marker there names one of the items, not a directory above them
    paths = (os.path.join(directory, os.path.basename(shown)) for directory in directories)
    return next((path for path in paths if path.endswith(shown) and os.path.lexists(path)), None)


def _marker_problem(root: RootPlan, marker: str, count: int) -> Problem:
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
