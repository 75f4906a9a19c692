"""The gates, in the order in which a plan passes them. Each can only keep more."""

from collections.abc import Iterator, Sequence
from itertools import compress, count

from sweeper.core.inventory import Inventory
from sweeper.core.objection import TARGET_STAYS, Objection
from sweeper.core.plan import RootPlan
from sweeper.core.verbs import Verb
from sweeper.errors import AbortError
from sweeper.guards import max_delete
from sweeper.planning.draft import Draft, EarlyGate, Gate, Vetoes
from sweeper.planning.gates import confirmation, doubts, holds
from sweeper.planning.gates.baseline import Baseline
from sweeper.planning.others import review
from sweeper.planning.trash_ties import needed_in_root
from sweeper.records.approvals import approved_deletions

_PARTLY_SEEN = Objection("unreadable", "its set or chain may go on in a directory that cannot be read")


def before_the_rules() -> Sequence[EarlyGate]:
    """These object to entries of the scan. The limits know that those stay, and so may take others instead."""
    return (review.reviewed, holds.held, _partly_seen, _protected_by_others)


def after_the_rules(approvals: Sequence[Baseline]) -> Sequence[Gate]:
    """The limits have counted what these keep as gone, so it costs no other item."""
    return (
        doubts.in_doubt,
        _refused_by_store,
        _links_to_other_roots,
        holds.with_held_side_effects,
        _claimed_by_others,
        _needed_by_others,
        _needed_by_the_trash,
        *(each.unapproved for each in approvals),  # before max_delete, so that what waits does not abort
        _over_max_delete,
        confirmation.unconfirmed,  # after max_delete, or it would hide how much the rules ask for
        confirmation.without_first_step,
    )


def depends_on_the_rest(gate: Gate) -> bool:
    """Whether a gate's answer depends on what else goes."""
    return gate in (_refused_by_store, _links_to_other_roots, _needed_by_others)


def _partly_seen(draft: Draft) -> Iterator[tuple[Inventory, Vetoes]]:
    if (keys := draft.plan.policy.arrangement) and (keys.set_by or keys.chain_start):
        for inventory in draft.scan.result.inventories:
            if inventory.incomplete:
                yield inventory, Vetoes(dict.fromkeys(range(len(inventory)), _PARTLY_SEEN))


def _protected_by_others(draft: Draft) -> Iterator[tuple[Inventory, Vetoes]]:
    return draft.others.protected_from_limits() if draft.others else iter(())


def _refused_by_store(draft: Draft, root: RootPlan) -> Vetoes:
    return Vetoes(draft.scan.check_deletion_set(root.inventory, root.delete_mask), is_complete=True)


def _links_to_other_roots(draft: Draft, root: RootPlan) -> Vetoes:
    links = root.inventory.links_to_other_roots.items()
    return Vetoes({link: TARGET_STAYS for link, (other, at) in links if not draft.roots[other].delete_mask[at]})


def _claimed_by_others(draft: Draft, root: RootPlan) -> Vetoes:
    return draft.others.claimed(root) if draft.others else Vetoes()


def _needed_by_others(draft: Draft, root: RootPlan) -> Vetoes:
    return draft.others.needed(root) if draft.others else Vetoes()


def _needed_by_the_trash(draft: Draft, root: RootPlan) -> Vetoes:
    """Keeps what an entry that stays in any policy's trash builds on, unless it only goes to the trash itself."""
    inventory, items, policy = root.inventory, root.decision.items, draft.plan.policy
    if 1 not in root.delete_mask or Verb.of(policy).is_in_place:
        return Vetoes()
    is_held_elsewhere = draft.hold_guard and any(listing.objections for listing in inventory.other_trash())
    if not (is_held_elsewhere or (inventory.trash and policy.min_free)):
        return Vetoes()
    ties = draft.others.ties(root) if draft.others else []
    if items.sets or items.chains:
        going = list(compress(count(), root.delete_mask))
        ties += zip(going, items.lasting_ties(going), strict=True)
    ties = [(index, tie) for index, tie in ties if not root.goes_to_trash(index)]
    return Vetoes(needed_in_root(root, ties)) if ties else Vetoes()


def _over_max_delete(draft: Draft, root: RootPlan) -> Vetoes:
    plan, config, path = draft.plan, draft.context.config, root.inventory.root
    if not draft.by_rules or plan.policy.max_delete is None:
        return Vetoes()
    command = None if config.is_adhoc else config.command("approve", plan.name)
    companions, mask = set(root.inventory.items.companions()), root.delete_mask
    going = (root.inventory.target(index) for index in compress(count(), mask) if index not in companions)
    approved = approved_deletions(config, plan.name, path, going)
    deletions = mask.count(1) - sum(mask[index] for index in companions)
    try:
        max_delete.check(deletions, len(mask) - len(companions), plan.policy, path, approved, command)
    except AbortError as abort:
        return Vetoes(abort=abort, approved=approved, over_max_delete=deletions)
    return Vetoes(approved=approved)
