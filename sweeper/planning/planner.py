"""Turns a scan into a verified plan, for any kind of policy. Changes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sweeper.core.confirmation import Confirmation
from sweeper.core.decision import Decision, Reason, RootVetoes, Series, Worksheet
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.rules.judge import judge
from sweeper.errors import AbortError
from sweeper.host.context import RunContext
from sweeper.planning import free_space, gates, stages, trash
from sweeper.planning.approval import Baseline
from sweeper.planning.draft import Draft, pass_through
from sweeper.planning.gates import guard_for
from sweeper.planning.health import problems
from sweeper.planning.health.empty_selection import unstarted_chains
from sweeper.planning.health.orphaned_trash import orphaned_trash
from sweeper.planning.trash_ties import with_guarded_trash
from sweeper.stores.interface import Scan
from sweeper.verify import plan as verify

if TYPE_CHECKING:
    from sweeper.planning.others.gate import OtherPolicies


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
    found, by_rules = scan.result, not discard
    plan = Plan(context.name, context.policy, context.now, is_partial=discard is not None, holds=holds)
    plan = plan.adding(aborts=found.aborts, warnings=found.warnings)
    guard, others = guard_for(holds, found.inventories, context), _other_policies(context, found, holds, by_rules)
    draft = Draft(plan, scan, context, found.inventories, guard, others, confirmed, by_rules)
    for gate in gates.before_the_rules():
        draft = draft.after_early_gate(gate)
    draft = replace(draft, plan=_choose(draft, discard))
    earlier_aborts = len(draft.plan.aborts)
    draft = pass_through(draft, gates.after_the_rules(approvals), gates.depending_on_the_rest())
    plan = _laid_out(draft, earlier_aborts)
    if confirmed:
        plan = confirmed.report(plan)
    if by_rules:
        plan = _with_findings(plan, found, context)
    for each in approvals:
        plan = each.report(plan)
    return verified(plan, by_rules=by_rules)


def verified(plan: Plan, *, by_rules: bool) -> Plan:
    """Returns the plan, ready to be carried out. If the verifier finds a fault, it has an abort and no steps."""
    if violation := verify.find_violation(plan, by_rules=by_rules):
        abort = AbortError("verify", f"{violation}; this is a bug in sweeper, please report it")
        roots = tuple(root.without(RootVetoes(abort=abort)) for root in plan.roots)
        plan = replace(plan, roots=roots, stages=()).adding(aborts=[abort])
    return replace(plan, verified_stages=plan.stages)


def _other_policies(
    context: RunContext, found: ScanResult, holds: Sequence[Hold], by_rules: bool
) -> "OtherPolicies | None":
    if len(context.config.policies) == 1:
        return None
    from sweeper.planning.others.gate import OtherPolicies

    return OtherPolicies(context, [each.root for each in found.inventories], holds, by_rules)


def _choose(draft: Draft, discard: str | None) -> Plan:
    """The only step that makes anything due."""
    context = draft.context
    inventories = [with_guarded_trash(each, draft.hold_guard, context) for each in draft.inventories]
    if discard:
        return replace(draft.plan, roots=tuple(RootPlan(it, _discard(it, context, discard)) for it in inventories))
    judged = (
        RootPlan(it, judge(it.items, context.policy, context.now, it.early_vetoes, it.weigh)) for it in inventories
    )
    plan = replace(draft.plan, roots=tuple(map(trash.with_expiry, judged)))
    target = context.policy.min_free
    return free_space.apply_min_free(plan, draft.scan, context.config.settings, target) if target else plan


def _discard(inventory: Inventory, context: RunContext, target: str) -> Decision:
    reasons = bytearray([Reason.NOT_ASKED]) * len(inventory)
    if (index := inventory.find(target)) is not None and inventory.target(index) == target:
        reasons[index] = Reason.DISCARDED
    everything = Series(None, inventory.root, range(len(inventory)), ())
    sheet = Worksheet(inventory.items, context.policy, context.now, reasons, series=[everything])
    return sheet.decide(inventory.early_vetoes)


def _laid_out(draft: Draft, earlier_aborts: int) -> Plan:
    """The aborts of single series are listed after the first `earlier_aborts`, which came before the gates."""
    plan, others = draft.plan, draft.others
    roots = tuple(_with_other_ties(draft, root) for root in plan.roots)
    of_series = (abort for root in roots for _, abort in root.aborted if abort is not root.abort)
    aborts = (*plan.aborts[:earlier_aborts], *of_series, *plan.aborts[earlier_aborts:])
    plan = replace(plan, roots=roots, aborts=aborts, others=others.seen(roots) if others else ())
    return replace(plan, stages=tuple(stages.lay_out(replace(draft, plan=plan))))


def _with_other_ties(draft: Draft, root: RootPlan) -> RootPlan:
    sets = draft.others.sets(root) if draft.others else ()
    return replace(root, other_ties=draft.other_ties(root), others_left=draft.others_left(root), other_sets=sets)


def _with_findings(plan: Plan, found: ScanResult, context: RunContext) -> Plan:
    """The scan's own are read last, because a kind may add to them while it lays out its steps."""
    stops = [*unstarted_chains(plan), *orphaned_trash(plan, context)]
    routine = [*problems.warnings_about_spared_items(plan), *found.cautions]
    return replace(plan, notes=tuple(found.notes), routine_warnings=frozenset(routine)).adding(
        problems=[*problems.find_problems(plan), *stops, *found.problems],
        warnings=[*problems.warnings_about_rules(plan), *routine],
    )
