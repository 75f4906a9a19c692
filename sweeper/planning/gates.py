"""The gates, in the order in which a plan passes them. Each can only keep more."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import compress, count, product

from sweeper._text import escape, with_parents
from sweeper.config.policy import ArrangedPolicy
from sweeper.core.decision import Reason
from sweeper.core.doubts.evidence import Evidence
from sweeper.core.doubts.marked_times import before_marking
from sweeper.core.doubts.table import built_on, doubts_if_taken, find_doubts, last_chains
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory
from sweeper.core.plan import RootPlan
from sweeper.core.problem import DOUBT_GUARDS, Problem
from sweeper.core.rules.ties import ties_in_doubt
from sweeper.core.verbs import Verb
from sweeper.core.veto import TARGET_STAYS, Cause, Veto
from sweeper.errors import AbortError, SweeperError, cause
from sweeper.guards import policy_guards
from sweeper.host.context import RunContext
from sweeper.host.feeders import lag_of
from sweeper.host.holds import index_holds
from sweeper.linux.trace import is_within
from sweeper.planning.approval import Baseline
from sweeper.planning.draft import Answer, Draft, EarlyGate, Gate
from sweeper.planning.trash_ties import TIES_UNKNOWN, needed_in_root, ties_by_manifests, ties_of_restored
from sweeper.records.approvals import accepted_until, approved_deletions
from sweeper.stores.holds import HoldGuard, hold_guard
from sweeper.stores.registry import kind_named

_PARTLY_SEEN = Veto("unreadable", "its set or chain may go on in a directory that cannot be read")


def before_the_rules() -> Sequence[EarlyGate]:
    """These veto entries of the scan. The limits know that those stay, and so may take others instead."""
    return (reviewed, held, _partly_seen, _serving_worktrees, _protected_by_others)


def after_the_rules(approvals: Sequence[Baseline]) -> Sequence[Gate]:
    """The limits have counted what these keep as gone, so it costs no other item."""
    return (
        in_doubt,
        _refused_by_store,
        _refused_together,
        _links_to_other_roots,
        _with_held_side_effects,
        _claimed_by_others,
        _in_doubted_chains,  # only once, or two readings of the chains would keep each other's items
        _needed_by_others,
        _leaving_their_start,
        _needed_by_the_trash,
        _keeping_others_valid,  # late, so that it counts little as gone that stays after all
        *(each.unapproved for each in approvals),  # before max_delete, so that what waits does not abort
        _over_max_delete,
        _unconfirmed,  # after max_delete, or it would hide how much the rules ask for
        _without_first_step,
    )


def depending_on_the_rest() -> Sequence[Gate]:
    """Returns the gates whose answer depends on what else goes."""
    return (_refused_together, _links_to_other_roots, _needed_by_others, _leaving_their_start)


def _partly_seen(draft: Draft) -> Iterator[tuple[Inventory, Answer]]:
    if (keys := draft.plan.policy.arrangement) and (keys.set_by or keys.chain_start):
        for inventory in draft.inventories:
            if inventory.incomplete:
                yield inventory, Answer(dict.fromkeys(range(len(inventory)), _PARTLY_SEEN))


def _serving_worktrees(draft: Draft) -> Iterator[tuple[Inventory, Answer]]:
    """Keeps the repositories of other policies' worktrees, unless one item contains both."""
    context = draft.context
    inventories = [each for each in draft.inventories if each.has_paths and len(each)]
    owners = {name for name, policy in context.config.policies.items() if policy.kind == "worktrees"} - {context.name}
    if not (inventories and owners):
        return
    from sweeper.stores.git.needs import selected_worktrees

    worktrees = selected_worktrees(context, [inventory.root for inventory in inventories])
    for inventory, owner in product(inventories, sorted(owners)):
        root, needed = inventory.root, set[str]()
        near = (its for path, its in worktrees.items() if is_within(path, root) or is_within(root, path))
        for each in (each for its in near for each in its if each.policy == owner):
            places = [path for path in each.needs() if is_within(path, root) or is_within(root, path)]
            if places and ((item := inventory.find(each.path)) is None or item != inventory.find(each.registration)):
                needed.update(places)
        if needed:
            veto = Veto("policy", f"a worktree of policy {owner} needs this repository")
            found = _overlapping(inventory, needed, _directories_above(needed))
            yield inventory, Answer(dict.fromkeys(found, veto))


def _protected_by_others(draft: Draft) -> Iterator[tuple[Inventory, Answer]]:
    if others := draft.others:
        for each in draft.inventories:
            yield each, Answer(others.protected_from_limits(each), rotations=others.protected_from_rotation(each).get)


def _refused_by_store(draft: Draft, root: RootPlan) -> Answer:
    return Answer(draft.scan.check_due(root.inventory, root.delete_mask))


def _refused_together(draft: Draft, root: RootPlan) -> Answer:
    return Answer(draft.scan.check_dependents(root.inventory, root.delete_mask), is_complete=True)


def _links_to_other_roots(draft: Draft, root: RootPlan) -> Answer:
    links = root.inventory.links_to_other_roots.items()
    return Answer({link: TARGET_STAYS for link, (other, at) in links if not draft.roots[other].delete_mask[at]})


def _claimed_by_others(draft: Draft, root: RootPlan) -> Answer:
    return draft.others.claimed(draft.plan, root) if draft.others else Answer()


def _in_doubted_chains(draft: Draft, root: RootPlan) -> Answer:
    """Keeps what stays in other policies restorable, both in their doubts' chains and in ours."""
    if not draft.others:
        return Answer()
    found = draft.others.needed_in_doubt(root)
    if kept := {index for index, veto in root.vetoes.items() if veto.guard == "policy"}:
        findings = doubts_if_taken(evidence_in(draft, root), root.inventory.weigh, root.delete_mask)
        needed = built_on(root.decision.items, findings, root.delete_mask, kept.__contains__)
        found |= dict.fromkeys(needed, Veto("chain", "an item that another policy keeps builds on it"))
    return Answer(found)


def _needed_by_others(draft: Draft, root: RootPlan) -> Answer:
    return Answer(draft.others.needed(root) if draft.others else {})


def _leaving_their_start(draft: Draft, root: RootPlan) -> Answer:
    """A chain moves whole or not at all: nothing ties the members in two directories."""
    if not Verb.of(draft.plan.policy).moves_away:
        return Answer()
    mask, veto = root.delete_mask, Veto("chain", "moving would part it from the start of its chain")
    chains = (chain for chain in root.decision.items.chains if not mask[chain[0]])
    return Answer({head: veto for chain in chains for head in chain if mask[head]})


def _needed_by_the_trash(draft: Draft, root: RootPlan) -> Answer:
    """Keeps what an entry that stays in any policy's trash builds on, unless it only goes to the trash itself."""
    inventory, items, policy = root.inventory, root.decision.items, draft.plan.policy
    if 1 not in root.delete_mask or Verb.of(policy).is_in_place:
        return Answer()
    ties, keys, now = draft.other_ties(root), policy.arrangement, draft.plan.now
    may_be_tied = draft.hold_guard or ties or (keys and (keys.set_by or keys.chain_start))
    stays_elsewhere = may_be_tied and any(each.vetoes or each.expires > now for each in inventory.other_trash())
    damaged = inventory.damaged_other_trash() if may_be_tied else ()
    if not (
        damaged
        or stays_elsewhere
        or (inventory.trash and (policy.min_free or Reason.UNFINISHED in root.decision.reasons))
    ):
        return Answer()
    if items.sets or items.chains:
        going = list(compress(count(), root.delete_mask))
        ties += zip(going, items.lasting_ties(going), strict=True)
    ties += [*ties_of_restored(inventory), *ties_by_manifests(root)]
    ties = [(index, tie) for index, tie in ties if root.delete_mask[index] and not root.goes_to_trash(index)]
    if ties and damaged:
        fix = f"to set it aside, run: {draft.context.config.command('repair', '--execute')}"
        message = f"sets and chains stay while a batch in the trash cannot be read: {escape(damaged[0])}; {fix}"
        return Answer({index: TIES_UNKNOWN for index, _ in ties}, problems=[Problem("damaged-state", message)])
    return Answer(needed_in_root(root, ties, now)) if ties else Answer()


def _keeping_others_valid(draft: Draft, root: RootPlan) -> Answer:
    return Answer(draft.scan.result.keeping_others_valid(root.inventory, root.delete_mask))


def _over_max_delete(draft: Draft, root: RootPlan) -> Answer:
    plan, config, path = draft.plan, draft.context.config, root.inventory.root
    if not draft.by_rules or plan.policy.max_delete is None:
        return Answer()
    command = None if config.is_adhoc else config.command("approve", plan.name)
    companions, mask = set(root.inventory.items.companions()), root.delete_mask
    going = (root.inventory.target(index) for index in compress(count(), mask) if index not in companions)
    approved = approved_deletions(config, plan.name, path, going)
    deletions = mask.count(1) - sum(mask[index] for index in companions)
    try:
        policy_guards.check_max_delete(deletions, root.inventory.count_items(), plan.policy, path, approved, command)
    except AbortError as abort:
        return Answer(abort=abort, approved=approved, over_max_delete=deletions)
    return Answer(approved=approved)


def evidence_in(draft: Draft, root: RootPlan) -> list[Evidence]:
    """Returns none where no doubt is asked."""
    plan, config, inventory = draft.plan, draft.context.config, root.inventory
    if not draft.by_rules or root.abort or not isinstance(plan.policy, ArrangedPolicy):
        return []
    accepted = cache(partial(accepted_until, config.settings.state_dir, plan.name))
    command = None if config.is_adhoc else config.command("approve", plan.name)
    found, decision, vetoes = inventory.items, root.decision, root.vetoes
    if not plan.policy.chain_start:  # there, nothing goes once a marker has changed the order
        found, decision = before_marking(found, decision, vetoes)
    judged = None if decision is root.decision else root.decision.items
    facts = vetoes, accepted, command, judged, partial(lag_of, draft.context, inventory.items)
    return [Evidence(plan.policy, found, decision, series, *facts) for series in decision.series]


def in_doubt(draft: Draft, root: RootPlan) -> Answer:
    """The gate of the doubts."""
    vetoes: dict[int, Veto] = {}
    quiet: dict[int, Reason] = {}
    aborted: dict[str | None, AbortError] = {}
    doubts, bad_times = [], []
    findings = list(find_doubts(evidence_in(draft, root), root.inventory.weigh, root.is_short_of_space))
    for finding in findings:
        if not (problem := finding.doubt.problem):
            quiet.update(finding.kept)
        elif finding.doubt.aborts:
            aborted[finding.series.group] = AbortError("no-valid-item", problem.message)
        else:
            doubts.append((finding.series.group, problem))
            bad_times.append(finding.doubt.newest_bad)
            vetoes |= dict.fromkeys(finding.kept, Veto(DOUBT_GUARDS[problem.kind]))
    newest_bad = max((time for time in bad_times if time is not None), default=None)
    ties = ties_in_doubt(root.decision.items, last_chains(findings))
    problems = [problem for _, problem in doubts]
    return Answer(vetoes, quiet, aborted, problems=problems, doubts=doubts, doubted_ties=ties, newest_bad=newest_bad)


def guard_for(holds: Sequence[Hold], inventories: Sequence[Inventory], context: RunContext) -> HoldGuard | None:
    """Returns None if there is nothing to guard, so that a host without holds pays nothing for them."""
    if not holds or not inventories:
        return None
    places = [*(inventory.root for inventory in inventories), *map(os.path.realpath, context.policy.databases)]
    return hold_guard(index_holds(holds, places), context)


def held(draft: Draft) -> Iterator[tuple[Inventory, Answer]]:
    if guard := draft.hold_guard:
        for inventory in draft.inventories:
            yield inventory, Answer(_held_in(inventory, guard), sieve=guard.sift, rotations=guard.veto_on)


def _held_in(inventory: Inventory, guard: HoldGuard) -> dict[int, Veto]:
    found = {}
    for prefix, names, span in inventory.by_directory():
        if inventory.directory and not guard.on_item(prefix.removesuffix("/")):
            continue  # no hold is in, on or above this directory
        for index, name in zip(span, names, strict=True):
            if veto := guard.veto_on(prefix + name):
                found[index] = veto
    return found


def _with_held_side_effects(draft: Draft, root: RootPlan) -> Answer:
    if not (guard := draft.hold_guard):
        return Answer()
    batches = draft.scan.batches(root.inventory, root.inventory.select(root.delete_mask))
    refused = ((batch, veto) for batch in batches if (veto := guard.on_side_effects(batch)))
    return Answer({batch.index_of(each): veto for batch, veto in refused for each in batch.positions})


def reviewed(draft: Draft) -> Iterator[tuple[Inventory, Answer]]:
    """Vetoes each entry that is, contains or lies in an item of a `review` policy, and each such log.

    It looks at the config and the disk, not at other runs, so the result is the same when each policy runs alone.
    """
    context, inventories = draft.context, draft.inventories
    if context.policy.review or not inventories:
        return  # a person confirms what this policy deletes
    roots = [inventory.root for inventory in inventories]
    for name, policy in context.config.review_policies.items():
        problems = []
        try:
            selected = set(kind_named(policy.package).selection(context.for_other(name, policy), roots))
            veto = Veto("review", f"policy {name} selects it")
        except (OSError, SweeperError) as error:
            selected = set(roots)
            veto = Veto("review", f"cannot tell what policy {name} selects: {cause(error)}")
            # A review policy may never run by itself, so nothing else would show the fault.
            fault = f"nothing is cleaned until policy {name} can be read, as it may select these items for review"
            problems.append(Problem("nothing-selected", f"{fault}: {escape(cause(error))}"))
        if any(os.path.realpath(each) in selected for each in context.policy.databases):
            selected.update(each.root for each in inventories if not each.has_paths)  # rows are parts of their file
        if selected:
            around = _directories_above(selected)
            for inventory in inventories:
                vetoes = dict.fromkeys(_overlapping(inventory, selected, around), veto)
                rotations = partial(_if_selected, selected, veto)
                yield inventory, Answer(vetoes, rotations=rotations, problems=problems)


def _if_selected(selected: set[str], veto: Veto, path: str) -> Veto | None:
    return None if selected.isdisjoint(with_parents(path)) else veto


def _directories_above(paths: Iterable[str]) -> set[str]:
    return {above for directory in set(map(os.path.dirname, paths)) for above in with_parents(directory)}


def _overlapping(inventory: Inventory, selected: set[str], around: set[str]) -> Iterable[int]:
    for prefix, names, span in inventory.by_directory():
        if not selected.isdisjoint(with_parents(prefix.removesuffix("/"))):
            yield from span
            continue
        if inventory.directory and prefix.removesuffix("/") not in around:
            continue
        for index, name in zip(span, names, strict=True):
            if (target := prefix + name) in selected or (target in around and inventory.has_paths):
                yield index


def _unconfirmed(draft: Draft, root: RootPlan) -> Answer:
    if not (confirmed := draft.confirmed):
        return Answer()
    return Answer(confirmed.vetoes(root), sieve=lambda step: step.sift(confirmed.screen))


def _without_first_step(draft: Draft, root: RootPlan) -> Answer:
    """Keeps the items that count on a backup or a rotation which was not confirmed."""
    if not (draft.confirmed and draft.by_rules and root.takes_extra_steps and 1 in root.delete_mask):
        return Answer()
    found, inventory = dict[int, Veto](), root.inventory
    for step in draft.sifted(root, draft.scan.extra_steps(inventory, root.delete_mask).before):
        if step.veto and step.veto.cause is Cause.UNCONFIRMED:
            # The rules counted the archive that a rotation would make, so only that log's archives depend on it.
            prefix, what = (f"{step.targets()[0]}.", "its log's rotation") if step.verb.word else ("", "its backup")
            going = (
                index for index in compress(count(), root.delete_mask) if inventory.target(index).startswith(prefix)
            )
            found |= dict.fromkeys(going, step.veto._replace(detail=f"{what} is skipped"))
    return Answer(found)
