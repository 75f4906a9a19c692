"""The gates, in the order in which a plan passes them. Each can only keep more."""

from collections.abc import Callable, Sequence
from functools import partial

from sweeper.core.objection import Objection
from sweeper.core.plan import RootPlan
from sweeper.errors import AbortError
from sweeper.guards import max_delete
from sweeper.planning.draft import Draft, Gate, Vetoes
from sweeper.planning.gates import confirmation, doubts
from sweeper.planning.gates.baseline import Baseline
from sweeper.planning.gates.holds import set_held_items_aside, with_held_side_effects
from sweeper.planning.others import review as reconcile
from sweeper.records.approvals import approved_deletions

_PARTLY_SEEN = Objection("unreadable", "its set or chain may go on in a directory that cannot be read")


def before_the_rules() -> Sequence[Callable[[Draft], None]]:
    """These object to entries of the scan. The limits know that those stay, and so may take others instead."""
    return (_reviewed, _held, _partly_seen, _protected_by_others)


def after_the_rules(approvals: Sequence[Baseline]) -> Sequence[Gate]:
    """The limits have counted what these keep as gone, so it costs no other item."""
    return (
        doubts.in_doubt,
        _held_side_effects,
        _claimed_by_others,
        _needed_by_others,
        *(partial(_unapproved, each) for each in approvals),  # before max_delete, so that what waits does not abort
        _over_max_delete,
        _unconfirmed,  # after max_delete, or it would hide how much the rules ask for
        _needed_by_others,  # again, for what has been kept since
    )


def _reviewed(draft: Draft) -> None:
    reconcile.hold_reviewed_items(draft.scan, draft.context)


def _held(draft: Draft) -> None:
    if draft.hold_guard:
        for inventory in draft.scan.result.inventories:
            set_held_items_aside(inventory, draft.scan, draft.hold_guard)


def _partly_seen(draft: Draft) -> None:
    if (keys := draft.plan.policy.arrangement) and (keys.set_by or keys.chain_start):
        for inventory in draft.scan.result.inventories:
            if inventory.incomplete:
                inventory.veto(dict.fromkeys(range(len(inventory)), _PARTLY_SEEN))


def _protected_by_others(draft: Draft) -> None:
    if len(draft.context.config.policies) > 1:
        from sweeper.planning.others.gate import OtherPolicies

        draft.others = OtherPolicies(draft)
        draft.others.protect_from_limits()


def _claimed_by_others(draft: Draft, root: RootPlan) -> Vetoes:
    return draft.others.claimed(root) if draft.others else Vetoes()


def _needed_by_others(draft: Draft, root: RootPlan) -> Vetoes:
    return draft.others.tied(root) if draft.others else Vetoes()


def _held_side_effects(draft: Draft, root: RootPlan) -> Vetoes:
    return Vetoes(with_held_side_effects(root, draft.scan, draft.hold_guard) if draft.hold_guard else {})


def _unapproved(comparison: Baseline, draft: Draft, root: RootPlan) -> Vetoes:
    return Vetoes(comparison.items_to_hold(root))


def _over_max_delete(draft: Draft, root: RootPlan) -> Vetoes:
    plan, config = draft.plan, draft.context.config
    if not draft.by_rules or plan.policy.max_delete is None:
        return Vetoes()
    root.approved = approved_deletions(config, plan.name, root.inventory.root)
    command = None if config.is_adhoc else config.command("approve", plan.name)
    companions, mask = root.inventory.items.companions(), root.delete_mask
    deletions = mask.count(1) - sum(mask[index] for index in companions)
    try:
        max_delete.check(
            deletions, len(mask) - len(companions), plan.policy, root.inventory.root, root.approved, command
        )
    except AbortError as abort:
        root.over_max_delete = deletions
        return Vetoes(abort=abort)
    return Vetoes()


def _unconfirmed(draft: Draft, root: RootPlan) -> Vetoes:
    objections = confirmation.unconfirmed_items(root, draft.confirmed) if draft.confirmed else {}
    draft.plan.is_partial |= bool(objections)
    return Vetoes(objections)
