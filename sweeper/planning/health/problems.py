"""Finds stopped producers, missed limits and items that no rule can judge, in a plan and again after a real run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from sweeper._text import escape, human_size, human_span, plural, utc_stamp
from sweeper.config.model import Config
from sweeper.core.decision import Reason, Series, flipped
from sweeper.core.items import Health, Role
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.rules import limits
from sweeper.core.rules.keep_rules import slots_by_rule
from sweeper.core.veto import Veto
from sweeper.planning.free_space import missed_limit, shortfall
from sweeper.planning.health.empty_selection import empty_selections
from sweeper.planning.health.obstacles import blocked_copies, markers_keeping_all, obstacles_blocking_all
from sweeper.planning.trash_ties import awaited_trash
from sweeper.records.history import Run
from sweeper.records.lines import MOST_ALIKE

_MANY_LINKS = 10


def find_problems(plan: Plan) -> Iterator[Problem]:
    if plan.policy.expect_every:
        yield from _stopped_producers(plan, plan.policy.expect_every)
    yield from _roots_without_ages(plan)
    yield from empty_selections(plan)
    yield from _missed_limits(plan)
    yield from _missed_steps(plan, {})
    yield from markers_keeping_all(plan)
    yield from blocked_copies(plan)


def _missed_limits(plan: Plan) -> Iterator[Problem]:
    """Yields each `max_count` and `max_total_size` that the surviving items exceed."""
    for root in plan.roots:
        if limit := plan.policy.max_count:
            for series in root.decision.open_series():
                if over := limits.over_max_count(root.decision, series, limit):
                    yield missed_limit("max_count", plural(over, "item"), series.label)
        if not root.abort and (excess := _excess_bytes(root)) > 0:
            yield missed_limit("max_total_size", human_size(excess), root.inventory.root)


def _missed_steps(plan: Plan, refused: Mapping[str, Veto]) -> Iterator[Problem]:
    """Yields a problem for each step that a limit asks for, and that a guard kept or that is among `refused`."""
    for step in (step for step in plan.extra_steps if step.verb.limit):
        for path in step.targets():
            veto = step.veto or refused.get(path)
            # The kind reports a lack of space itself, with the size that it needs.
            if veto and not veto.is_pin and veto.guard != "space":
                fault = f"{step.verb.limit} is missed, as a {step.verb.noun} is not {step.verb.past}"
                yield Problem("limit-missed", f"{fault} ({escape(str(veto))}): {escape(path)}")


def _roots_without_ages(plan: Plan) -> Iterator[Problem]:
    """Yields a problem for each root in which no rule can judge any item."""
    for root in plan.roots:
        items = root.decision.items
        if any(series.valid for series in root.decision.series):
            continue
        where, real = escape(items.root), len(items) - len(items.roles)
        health = {index: each for index, each in items.health.items() if index not in items.roles}
        if 0 < real == sum(each is Health.UNRANKED for each in health.values()):
            fault = f"no item in {where} has a version in its name, so nothing is cleaned"
            yield Problem("nothing-selected", f"{fault}; check order_by")
        unknown = (index for index, each in health.items() if each in (Health.UNDATED, Health.UNREADABLE))
        unjudged = {*root.decision.future, *unknown}.difference(items.roles)
        if len(unjudged) == real > sum(each.awaiting_a_time for each in root.inventory.listings):
            fault = f"no item in {where} has a usable time ({plural(real, 'item')}), so nothing is cleaned"
            yield Problem("nothing-selected", f"{fault}; check their dates and the clock")


def _excess_bytes(root: RootPlan) -> int:
    limit = root.decision.policy.max_total_size
    # What `purge --free` does not ask for is not held: the next run takes it.
    if not limit or not root.has_late_vetoes(root.inventory.early_vetoes) or Reason.NOT_ASKED in root.decision.reasons:
        return root.decision.excess_bytes
    return root.inventory.weigh_all(flipped(root.delete_mask)).occupied - limit


def _stopped_producers(plan: Plan, interval: float) -> Iterator[Problem]:
    if not plan.roots and not plan.aborts and not getattr(plan.policy, "missing_ok", False):
        yield _stopped(f"there is no valid item in {escape(', '.join(plan.policy.sources))}, despite expect_every")
    for root in plan.roots:
        for series in root.decision.series:
            newest = _newest_time(root, series)
            if newest is None:
                yield _stopped(f"there is no valid item in {escape(series.label)}, despite expect_every")
            elif plan.now - newest > interval:
                age = human_span(plan.now - newest)
                yield _stopped(f"the newest item in {escape(series.label)} is {age} old, over expect_every")


def _newest_time(root: RootPlan, series: Series) -> float | None:
    """Returns the time of the newest valid item. Marked items count: the producer made them too."""
    items = root.decision.items
    if items and series.valid == range(len(items)):
        return items.latest_time()
    return max(map(items.times.__getitem__, chain(series.valid, series.uncounted)), default=None)


def _stopped(finding: str) -> Problem:
    return Problem("producer-stopped", f"{finding}; has the producer stopped?")


def limits_missed_after_run(plan: Plan, refused: Mapping[str, Veto], runs: Sequence[Run]) -> list[Problem]:
    """Returns the problems that the plan did not foresee."""
    policy, found = plan.policy, list(_missed_steps(plan, refused))
    blocked = list(obstacles_blocking_all(plan, refused, runs)) if refused else []
    if refused and (policy.max_count or policy.max_total_size or policy.min_free):
        plan = replace(plan, roots=[_as_it_went(root, refused) for root in plan.roots])
        found += _missed_limits(plan)
    foreseen = set(plan.problems)
    if not plan.reports_min_free:
        found += _missed_min_free(plan)
    return [problem for problem in found or blocked if problem not in foreseen]


def _as_it_went(root: RootPlan, refused: Mapping[str, Veto]) -> RootPlan:
    """Returns a record of the run, in which the `refused` targets have stayed."""
    goes, stayed = bytearray(root.delete_mask), {}
    for listing, position, target in root.inventory.picked(root.delete_mask):
        if veto := refused.get(target):
            stayed[listing.start + position], goes[listing.start + position] = veto, 0
    vetoes = replace(root.decision.vetoes, by_entry={**root.vetoes, **stayed})
    return replace(root, decision=replace(root.decision, vetoes=vetoes, delete_mask=bytes(goes)))


def _missed_min_free(plan: Plan) -> Iterator[Problem]:
    """Measures again where an entry stayed that `min_free` may have counted on. Elsewhere, others filled the disk."""
    if not (target := plan.policy.min_free):
        return
    tied_trash = (step for step in plan.steps() if step.batch.veto and step.batch.ties)
    kept_late = {root.inventory.root for root, it in tied_trash if it.positions[0] not in it.listing.vetoes}
    for root in plan.roots:
        path = root.inventory.root
        is_late = path in kept_late or root.has_late_vetoes(root.known_to_min_free or root.inventory.early_vetoes)
        if is_late and not root.abort and (missing := shortfall(path, target)):
            yield missed_limit(plan.policy.min_free_name, str(missing), path)


def trash_behind_review(plan: Plan, config: Config) -> Iterator[Problem]:
    """Yields a problem for trash whose time is up, and that waits for trash which no run deletes."""
    for name in sorted({each.keeper for each in awaited_trash(plan) if each.expires <= plan.now}):
        if config.policies[name].review:
            fault = f"the trash cannot expire while the rest of a set or chain waits for review in that of {name}"
            command = config.command("purge", "--all", "--execute", "--policy", name)
            yield Problem("policy-conflict", f"{fault}; run: {command}")


def left_in_dry_run(config: Config, name: str) -> Problem:
    fix = f"pass --execute again, or if dry runs are meant, run: {config.command('approve', name)}"
    return Problem("left-in-dry-run", f"earlier runs were real, but this is a dry run, so nothing is cleaned; {fix}")


def warnings_about_rules(plan: Plan) -> Iterator[str]:
    for root in plan.roots:
        yield from _piled_up_links(root)
        flagged = _unjudged_items(root)
        yield from islice(flagged, MOST_ALIKE)  # a table can have a million undated rows
        if more := sum(1 for _ in flagged):
            yield f"{plural(more, 'more item')} in {escape(root.inventory.root)} kept for such reasons"


def warnings_about_spared_items(plan: Plan) -> Iterator[str]:
    """These recur for as long as a root is idle, which is no fault unless `expect_every` says so."""
    for series in (series for root in plan.roots for series in root.decision.open_series() if series.spared):
        spared, where = plural(series.spared, "expired item"), escape(series.label)
        yield f"min_keep = {plan.policy.floor} spares the newest {spared} in {where}; has the producer stopped?"


def _piled_up_links(root: RootPlan) -> Iterator[str]:
    decision = root.decision
    counting = (*slots_by_rule(decision.policy), Reason.MIN_KEEP, Reason.KEEP_FIRST, Reason.WITHIN_LIMITS)
    for series in decision.series:
        kept = [
            link
            for link in decision.with_reason(series.links, *counting)
            if link not in decision.items.link_targets and root.inventory.items.roles.get(link) is Role.LINK
        ]
        if len(kept) > max(len(series.valid), _MANY_LINKS):
            yield (
                f"{len(kept)} symlinks stay in {escape(series.label)}, as links fill no slot beside real items; "
                'to count them, give them a policy with type = "symlink"'
            )


def _unjudged_items(root: RootPlan) -> Iterator[str]:
    inventory, decision = root.inventory, root.decision
    for index in decision.future:
        stamp = utc_stamp(inventory.items.times[index])
        yield f"kept, as it is dated in the future ({stamp}): {escape(inventory.target(index))}"
    for index, health in decision.items.health.items():
        if health is Health.UNRANKED and index not in inventory.items.link_targets:
            yield f"kept, as its name has no version: {escape(inventory.target(index))}"
        elif health is Health.UNDATED:
            yield f"kept, as its time cannot be read: {escape(inventory.target(index))}"
        elif health is Health.UNREADABLE and decision.stays(index):
            yield f"kept, and not counted, as it is unreadable: {escape(inventory.target(index))}"
