"""Limits a plan to what a person saw in an earlier one and agreed to, and to what has not changed since."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, compress, count

from sweeper.core.confirmation import Confirmation, item_fingerprint, step_fingerprint
from sweeper.core.inventory import Listing
from sweeper.core.objection import Cause, Objection
from sweeper.core.plan import Lapsed, Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.planning.draft import Draft, Vetoes, screened

_NOT_SHOWN = Objection("review", "not among the items that were confirmed")
_NOT_SAVED = Objection("plan", "not in the saved plan")
_NOT_DUE = Objection("plan", "no longer due")
_NOT_FOUND = Objection("plan", "gone, or no longer selected")
_NOT_SCANNED = Objection("plan", "gone, or in a root that aborted")
_FOR_GOOD = "it was to go to the trash, but would now be deleted to free space"


def unconfirmed(draft: Draft, root: RootPlan) -> Vetoes:
    return screened(root, partial(_screen, draft.confirmed, root)) if draft.confirmed else Vetoes()


def without_first_step(draft: Draft, root: RootPlan) -> Vetoes:
    """Keeps the items that count on a backup or a rotation which was not confirmed."""
    if not (draft.confirmed and draft.by_rules and root.takes_extra_steps and 1 in root.delete_mask):
        return Vetoes()
    found, inventory = dict[int, Objection](), root.inventory
    for step in draft.sifted(root, draft.scan.extra_steps(inventory, root.delete_mask).before):
        if step.veto and step.veto.cause is Cause.UNCONFIRMED:
            # The rules counted the archive that a rotation would make, so only that log's archives depend on it.
            prefix, what = (f"{step.targets()[0]}.", "its log's rotation") if step.verb.word else ("", "its backup")
            going = (
                index for index in compress(count(), root.delete_mask) if inventory.target(index).startswith(prefix)
            )
            found |= dict.fromkeys(going, step.veto._replace(detail=f"{what} is skipped"))
    return Vetoes(found)


def is_cut_short(plan: Plan) -> bool:
    """Whether a confirmation has taken anything out of a plan."""
    of_items = (objection for root in plan.roots for objection in root.inventory.objections.values())
    vetoes = chain(of_items, filter(None, (step.veto for step in plan.extra_steps)))
    return any(each.cause is Cause.UNCONFIRMED for each in vetoes)


def _screen(
    confirmed: Confirmation, root: RootPlan, verb: Verb, listing: Listing, position: int, target: str
) -> Objection | None:
    if verb.takes_items:
        is_unchanged = (target, item_fingerprint(root, listing, position)) in confirmed.items
        was_shown = is_unchanged or target in confirmed.targets
    else:
        agreed = confirmed.steps.get((verb.present, target))
        was_shown, is_unchanged = agreed is not None, agreed == step_fingerprint(listing, position)
    if not was_shown:
        objection = _NOT_SAVED if confirmed.is_saved else _NOT_SHOWN
    elif not is_unchanged:
        objection = Objection("changed", "since the plan was saved" if confirmed.is_saved else "since it was shown")
    elif verb.takes_items and not verb.is_undoable and target in confirmed.trashed:
        objection = Objection("plan" if confirmed.is_saved else "review", _FOR_GOOD)
    else:
        return None
    return objection._replace(cause=Cause.UNCONFIRMED)


def lapsed(plan: Plan, confirmed: Confirmation) -> Iterator[Lapsed]:
    """Yields what was confirmed but is no candidate any more, and so would stay without a word."""
    missing = set(confirmed.saved or ())
    for root in plan.roots:
        for index, target in enumerate(root.inventory.targets()):
            if target in missing and root.decision.stays(index):
                yield Lapsed(target, _NOT_DUE, is_item=True)
            missing.discard(target)
    yield from (Lapsed(target, _NOT_SCANNED if plan.aborts else _NOT_FOUND) for target in sorted(missing))
    planned = {(step.verb.present, target) for step in plan.extra_steps for target in step.targets()}
    yield from (Lapsed(key[1], _NOT_DUE) for key in confirmed.steps if key[0] != "maintain" and key not in planned)
