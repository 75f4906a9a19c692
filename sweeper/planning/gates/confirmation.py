"""Limits a plan to what a person saw in an earlier one and agreed to, and to what has not changed since."""

from collections.abc import Iterator

from sweeper.core.confirmation import Confirmation, deletions, step_fingerprints
from sweeper.core.objection import Objection
from sweeper.core.plan import Lapsed, Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.planning.trash import split_expiry

_NOT_SHOWN = Objection("review", "not among the items that were confirmed")
_NOT_SAVED = Objection("plan", "not in the saved plan")
_NOT_DUE = Objection("plan", "no longer due")
_NOT_FOUND = Objection("plan", "gone, or no longer selected")
_NOT_SCANNED = Objection("plan", "gone, or in a root that aborted")
_FOR_GOOD = "it was to go to the trash, but min_free would now delete it"


def unconfirmed_items(root: RootPlan, confirmed: Confirmation) -> dict[int, Objection]:
    found = {}
    for index, target, fingerprint in deletions(root.inventory, root.delete_mask):
        if objection := _objection(confirmed, confirmed.items.get(target), fingerprint):
            found[index] = objection
        elif target in confirmed.trashed and not root.goes_to_trash(index):
            found[index] = Objection("plan" if confirmed.is_saved else "review", _FOR_GOOD)
    return found


def hold_unconfirmed_steps(plan: Plan, confirmed: Confirmation) -> list[tuple[RootPlan, dict[int, Objection]]]:
    """Returns the deletions that must stay too, because they count on a backup or a rotation that is now held."""
    split_expiry(plan, lambda target: ("expire", target) not in confirmed.steps)
    dependent = []
    for stage in plan.stages:
        for root, step in (each for each in stage.steps if not each.batch.verb.takes_items):
            for key, fingerprint in step_fingerprints(step):
                if not step.veto and (objection := _objection(confirmed, confirmed.steps.get(key), fingerprint)):
                    step.veto, plan.is_partial = objection, True
                    if stage.essential:
                        dependent.append((root, _depending_on(root, step.verb, key[1], objection)))
    return [(root, objections) for root, objections in dependent if objections]


def lapsed(plan: Plan, confirmed: Confirmation) -> Iterator[Lapsed]:
    """Yields what was confirmed but is no candidate any more, and so would stay without a word."""
    missing = set(confirmed.items)
    for root in plan.roots:
        for listing, span in root.inventory.spans():
            for index, name in zip(span, listing.names(), strict=True):
                if (target := listing.prefix + name) in missing:
                    missing.remove(target)
                    if root.decision.stays(index):
                        yield Lapsed(target, _NOT_DUE, is_item=True)
    yield from (Lapsed(target, _NOT_SCANNED if plan.aborts else _NOT_FOUND) for target in sorted(missing))
    planned = {key for step in plan.extra_steps for key, _ in step_fingerprints(step)}
    yield from (Lapsed(key[1], _NOT_DUE) for key in confirmed.steps if key[0] != "maintain" and key not in planned)


def _objection(confirmed: Confirmation, agreed: str | None, found: str) -> Objection | None:
    if agreed is None:
        return _NOT_SAVED if confirmed.is_saved else _NOT_SHOWN
    since = "since the plan was saved" if confirmed.is_saved else "since it was shown"
    return None if agreed == found else Objection("changed", since)


def _depending_on(root: RootPlan, action: Verb, target: str, objection: Objection) -> dict[int, Objection]:
    """The rules counted the archive that a rotation would make, so its log's other archives depend on it."""
    prefix, step = (f"{target}.", "its log's rotation") if action is Verb.ROTATE else ("", "its backup")
    held = Objection(objection.guard, f"{step} is skipped")
    return {index: held for index, path, _ in deletions(root.inventory, root.delete_mask) if path.startswith(prefix)}
