"""Turns a scan into a verified plan, for any kind of policy. Changes nothing."""

from collections.abc import Sequence

from sweeper.core.confirmation import Confirmation
from sweeper.core.decision import Decision, Series
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.judge import judge, keep_dependents
from sweeper.errors import AbortError
from sweeper.host.context import RunContext
from sweeper.planning import free_space, stages, trash, trash_ties
from sweeper.planning.draft import Draft, Vetoes
from sweeper.planning.gates import confirmation
from sweeper.planning.gates import table as gates
from sweeper.planning.gates.baseline import Baseline
from sweeper.planning.gates.holds import guard_for, restrict_extra_steps
from sweeper.planning.health import problems, warnings
from sweeper.planning.health.empty_selection import unstarted_chains
from sweeper.stores.interface import Scan
from sweeper.verify import plan as verify


def make_plan(
    scan: Scan,
    context: RunContext,
    holds: Sequence[Hold],
    *,
    brakes: Sequence[Baseline] = (),
    confirmed: Confirmation | None = None,
    discard: str | None = None,
) -> Plan:
    """`confirmed` limits the plan to what an earlier one would remove. `discard` names one item, in place of rules."""
    found = scan.result
    plan = Plan(context.name, context.policy, context.now, aborts=[*found.aborts], warnings=[*found.warnings])
    plan.is_partial, plan.holds = discard is not None, holds
    draft = Draft(plan, scan, context, guard_for(holds, found.inventories, context), confirmed, by_rules=not discard)
    for screen in gates.before_the_rules():
        screen(draft)
    _choose(draft, discard)
    earlier_aborts = len(plan.aborts)
    for gate in gates.after_the_rules(brakes):
        draft.pass_through(gate)
    plan.aborts[earlier_aborts:earlier_aborts] = _aborts_of_series(plan)
    _lay_out(draft, brakes)
    _report(draft)
    return verified(plan, by_rules=draft.by_rules)


def verified(plan: Plan, *, by_rules: bool) -> Plan:
    """Returns the plan, which does nothing if the verifier finds a fault in it."""
    if violation := verify.find_violation(plan, by_rules=by_rules):
        plan.abort(plan.roots, AbortError("verify", f"{violation}; this is a bug in sweeper, please report it"))
        plan.stages, plan.extra_steps = [], []
    plan.is_verified = True
    return plan


def _choose(draft: Draft, discard: str | None) -> None:
    """The only step that makes anything due."""
    plan, context = draft.plan, draft.context
    for inventory in draft.scan.result.inventories:
        if discard:
            decision = _discard(inventory, context, discard)
        else:
            decision = judge(inventory.items, plan.policy, plan.now, inventory.objections, inventory.weigh)
        is_waiting = any(objection.is_deferred for objection in inventory.objections.values())
        plan.roots.append(RootPlan(inventory, decision, has_late_holds=is_waiting))
    if not discard:
        trash.add_expiry(plan, draft.hold_guard)
        if target := plan.policy.min_free:
            free_space.apply_min_free(plan, draft.scan, target, context.config.settings)


def _discard(inventory: Inventory, context: RunContext, target: str) -> Decision:
    everything = Series(None, inventory.root, range(len(inventory)), ())
    reasons = bytearray([Reason.NOT_ASKED]) * len(inventory)
    decision = Decision(inventory.items, context.policy, context.now, reasons, [everything])
    if (index := inventory.find(target)) is not None and inventory.target(index) == target:
        reasons[index] = Reason.DISCARDED
    keep_dependents(decision, inventory.objections)
    return decision


def _aborts_of_series(plan: Plan) -> list[AbortError]:
    return [each.abort for root in plan.roots for each in root.aborted if each.abort and each.abort is not root.abort]


def _lay_out(draft: Draft, brakes: Sequence[Baseline]) -> None:
    """Cuts the plan into steps, and has holds, approval and the confirmation look at those that delete no item."""
    plan, confirmed = draft.plan, draft.confirmed
    stages.lay_out(plan, draft.scan, with_extra_steps=draft.by_rules)
    restrict_extra_steps(plan, draft.hold_guard)
    for brake in brakes:
        brake.hold_steps(plan)
        brake.report(plan)
    if confirmed and (dependent := confirmation.hold_unconfirmed_steps(plan, confirmed)):
        draft.take_out((root, Vetoes(objections)) for root, objections in dependent)
        plan.extra_steps = []
        stages.lay_out(plan, draft.scan, with_extra_steps=True)
        restrict_extra_steps(plan, draft.hold_guard)
        confirmation.hold_unconfirmed_steps(plan, confirmed)
    trash_ties.keep_what_is_needed(plan)


def _report(draft: Draft) -> None:
    plan, confirmed, found = draft.plan, draft.confirmed, draft.scan.result
    if confirmed and confirmed.is_saved:
        plan.lapsed = list(confirmation.lapsed(plan, confirmed))
    if draft.by_rules:
        # The scan's are read last, because a kind may add to them while it lays out its steps.
        plan.problems += [*problems.find_problems(plan), *unstarted_chains(plan), *found.problems]
        plan.notes += found.notes
        routine = [*warnings.about_spared_items(plan), *found.cautions]
        plan.warnings += [*warnings.about_rules(plan), *routine]
        plan.routine_warnings.update(routine)
    if confirmed and plan.is_partial and not plan.aborts:
        plan.aborts += confirmed.aborts  # they are the reason why less was confirmed
