"""Turns a scan into a verified plan, for any kind of policy. Changes nothing."""

from collections.abc import Sequence
from dataclasses import replace

from sweeper.core.confirmation import Confirmation
from sweeper.core.decision import Decision, Reason, Series
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.rules.judge import judge, keep_dependents
from sweeper.errors import AbortError
from sweeper.host.context import RunContext
from sweeper.planning import free_space, gates, stages, trash
from sweeper.planning.approval import Baseline
from sweeper.planning.draft import Draft
from sweeper.planning.gates import guard_for
from sweeper.planning.health import problems
from sweeper.planning.health.empty_selection import unstarted_chains
from sweeper.planning.trash_ties import guard_trash
from sweeper.stores.interface import Scan
from sweeper.verify import plan as verify


def make_plan(
    scan: Scan,
    context: RunContext,
    holds: Sequence[Hold],
    *,
    approvals: Sequence[Baseline] = (),
    confirmed: Confirmation | None = None,
    discard: str | None = None,
) -> Plan:
    """`confirmed` limits the plan to what an earlier one would remove. `discard` names one item, in place of rules."""
    found = scan.result
    plan = Plan(context.name, context.policy, context.now, is_partial=discard is not None, holds=holds)
    plan = plan.adding(aborts=found.aborts, warnings=found.warnings)
    draft = Draft(plan, scan, context, guard_for(holds, found.inventories, context), confirmed, by_rules=not discard)
    for early in gates.before_the_rules():
        draft.screen_scan(early)
    _choose(draft, discard)
    earlier_aborts = len(draft.plan.aborts)
    for gate in gates.after_the_rules(approvals):
        draft.pass_through(gate, repeats=gates.depends_on_the_rest(gate))
    plan = _laid_out(draft, earlier_aborts)
    if confirmed:
        plan = confirmed.report(plan)
    if draft.by_rules:
        plan = _with_findings(plan, found)
    for each in approvals:
        plan = each.report(plan)
    return verified(plan, by_rules=draft.by_rules)


def verified(plan: Plan, *, by_rules: bool) -> Plan:
    """Returns the plan, frozen. It does nothing if the verifier finds a fault in it."""
    if violation := verify.find_violation(plan, by_rules=by_rules):
        abort = AbortError("verify", f"{violation}; this is a bug in sweeper, please report it")
        for root in plan.roots:
            root.stop(abort)
        plan = replace(plan, stages=()).adding(aborts=[abort])
    for root in plan.roots:
        root.decision.freeze()
    return replace(plan, is_verified=True)


def _choose(draft: Draft, discard: str | None) -> None:
    """The only step that makes anything due."""
    context, roots = draft.context, []
    for inventory in draft.scan.result.inventories:
        guard_trash(inventory, draft.hold_guard, context)
        if discard:
            decision = _discard(inventory, context, discard)
        else:
            decision = judge(inventory.items, context.policy, context.now, inventory.objections, inventory.weigh)
        is_waiting = any(objection.is_deferred for objection in inventory.objections.values())
        roots.append(RootPlan(inventory, decision, has_late_vetoes=is_waiting))
    draft.plan = replace(draft.plan, roots=tuple(roots))
    if not discard:
        trash.add_expiry(draft.plan)
        if target := context.policy.min_free:
            free_space.apply_min_free(draft, target)


def _discard(inventory: Inventory, context: RunContext, target: str) -> Decision:
    everything = Series(None, inventory.root, range(len(inventory)), ())
    reasons = bytearray([Reason.NOT_ASKED]) * len(inventory)
    decision = Decision(inventory.items, context.policy, context.now, reasons, series=[everything])
    if (index := inventory.find(target)) is not None and inventory.target(index) == target:
        reasons[index] = Reason.DISCARDED
    keep_dependents(decision, inventory.objections)
    return decision


def _laid_out(draft: Draft, earlier_aborts: int) -> Plan:
    """The aborts of single series are listed after the first `earlier_aborts`, which came before the gates."""
    plan, others = draft.plan, draft.others
    for root in plan.roots:
        root.other_ties, root.others_left = draft.other_ties(root), draft.others_left(root)
        root.other_sets = list(others.sets(root)) if others else ()
    of_series = (each.abort for root in plan.roots for each in root.aborted if each.abort is not root.abort)
    aborts = (*plan.aborts[:earlier_aborts], *filter(None, of_series), *plan.aborts[earlier_aborts:])
    return replace(plan, aborts=aborts, stages=tuple(stages.lay_out(draft)), others=others.seen() if others else ())


def _with_findings(plan: Plan, found: ScanResult) -> Plan:
    """The scan's own are read last, because a kind may add to them while it lays out its steps."""
    routine = [*problems.warnings_about_spared_items(plan), *found.cautions]
    return replace(plan, notes=tuple(found.notes), routine_warnings=frozenset(routine)).adding(
        problems=[*problems.find_problems(plan), *unstarted_chains(plan), *found.problems],
        warnings=[*problems.warnings_about_rules(plan), *routine],
    )
