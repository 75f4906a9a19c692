"""One run, from top to bottom: lock, recover, scan, plan, announce, act, record.

The command, the daemon and the API all come in through `sweep`.
"""

import gc
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from sweeper._dataclass import dataclass
from sweeper._text import encode, escape, plural
from sweeper.config.model import Config
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.confirmation import Confirmation
from sweeper.core.edit import ClockJump
from sweeper.core.holds import Hold
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.errors import AbortError, SweeperError
from sweeper.guards.policy_guards import hidden_processes_warning
from sweeper.host.context import Progress, RunContext
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop
from sweeper.pipeline.incremental import plan_incrementally
from sweeper.pipeline.job import Job, check_may_execute, describe_error, others_can_write, run_job, run_with_timeout
from sweeper.planning.approval import Baseline, UnapprovedEdit
from sweeper.planning.clock_jump import UnapprovedJump, find_jump, read_clocks, reading_to_keep
from sweeper.planning.health.empty_selection import check_roots
from sweeper.planning.health.obstacles import obstacles_blocking_all
from sweeper.planning.health.problems import left_in_dry_run, trash_behind_review
from sweeper.planning.planner import make_plan
from sweeper.planning.trash_ties import awaited_trash
from sweeper.records.approvals import remember_rules
from sweeper.records.history import Run, read_history, record_run
from sweeper.records.holds.store import HoldsError, active_holds
from sweeper.records.journal import journal_files, journal_problems
from sweeper.records.result import Coverage, Report, Result
from sweeper.records.run_log import Importance, Output, RunLog
from sweeper.records.split_sets import leave_to_savers, mark_split_sets, split_set_problems
from sweeper.stores.interface import Resources, Scan
from sweeper.stores.registry import kind_named

if TYPE_CHECKING:
    from sweeper.records.metrics import SweepMetrics

_LINES_AT_ONCE = 4096


@dataclass(frozen=True, kw_only=True)
class Options:
    execute: bool = False
    now: float | None = None
    """Plan as if it were this time."""
    incremental: bool = False
    """Skip the directories that the index knows to be unchanged, and to have nothing due."""
    record: bool = False
    """Write the history and the metrics even for a dry run."""
    is_armed_for_dry_runs: bool = False
    """So it is no mishap if such a run follows real ones."""
    config_is_fresh: bool = False
    """It was read just now, which proves that it loads. A daemon's may be older than a broken edit."""
    confirmed: Mapping[str, Confirmation] | None = None
    """What a person has seen and agreed to. Nothing else is removed. `review` policies need one that is not saved."""
    compare_edits: bool = False
    """Work out what an edit takes even if it needs no approval, which costs a second scan."""
    discard: str | None = None
    """Remove this one item, instead of applying the rules."""
    keep_events: bool = False
    measure: bool = False
    output: Output | None = None
    progress: Progress = lambda phase, done, total: None
    stop: Stop = field(default_factory=Stop)

    @property
    def is_recorded(self) -> bool:
        """Whether the run goes into the history, and so is followed by alerts."""
        return (self.execute or self.record) and self.discard is None


def sweep(config: Config, names: Iterable[str], options: Options, host: Host | None = None) -> Report:
    """Runs policies in turn, the local ones first. One policy's trouble is in its result, and never stops another."""
    if options.execute:
        check_may_execute(config, options.now)
    report, host = Report(options.execute), host or Host(config)
    names = sorted(names, key=lambda name: config.policies[name].uses_network)  # a server may be slow
    metrics = None
    if config.settings.metrics_file:
        from sweeper.records.metrics import SweepMetrics

        metrics = SweepMetrics(config, len(names), True if options.config_is_fresh else None)
    for name in names:
        if options.stop.requested:
            report.stopped = True
            break
        if report.policies:  # a plan has cycles, and the command runs without the collector
            gc.collect(0)
        names += report.add(_run_policy(config, name, options, host, metrics))
    if metrics:
        metrics.flush()
    return report


def _run_policy(config: Config, name: str, options: Options, host: Host, metrics: "SweepMetrics | None") -> Result:
    policy = config.policies[name]
    result = Result(name, options.execute, time.time(), policy.floor, events=[] if options.keep_events else None)
    result.verb = Verb.of(policy)

    def finish(log: RunLog) -> None:
        log.log_ending(", ".join(policy.sources))
        if options.is_recorded and not result.busy:
            _record(config, log, metrics)
        log.footer()

    return run_job(config, result, options.output, partial(_within_timeout, name, options, host), finish)


def _within_timeout(name: str, options: Options, host: Host, job: Job) -> None:
    def work(stop: Stop) -> None:
        _plan_and_act(job, name, replace(options, stop=stop), host)

    if seconds := job.config.policies[name].timeout:
        run_with_timeout(work, seconds, options.stop, job.cleanup)
    else:
        work(options.stop)


def _plan_and_act(job: Job, name: str, options: Options, host: Host) -> None:
    job.begin(host, options.stop, job.config.policies[name])
    config, log, records = job.config, job.log, job.records
    if log.audit and not _record_rules(config, options, log.result):
        job.cleanup.callback(_record_rules, config, options, log.result)  # by then the run may have freed some space
    is_recorded = options.is_recorded and not config.has_namesake
    if is_recorded and config.has_alerts and not any(map(others_can_write, config.files)):
        from sweeper.records.outbox import marked_as_running

        job.cleanup.enter_context(marked_as_running(config.settings.state_dir, name, log.result.started))
    context, has_open_run = _context(config, name, options, host)
    log.header()
    plan, scan = _plan_with_history(context, options, has_open_run, log.result)
    _announce(plan, log)
    if options.confirmed is None:  # what a person has agreed to is for one turn
        log.result.awaits = {each.keeper for each in awaited_trash(plan)}
    if scan and (plan.due or not scan.result.hidden_processes):
        log.result.hidden_processes = _checksum(scan.result.hidden_processes)
    coverage = Coverage.PLANNED
    inherited = plan.edit.former_rules if plan.edit else None
    remember = partial(remember_rules, config, name, accepted=plan.rules_accepted, inherited=inherited)
    is_unremembered = records and options.discard is None and remember()
    if plan.policy.review and (options.confirmed is None or options.confirmed[name].is_saved):
        _ask_for_review(plan, config, log)
    elif scan and records is None:
        job.carry_out(plan, scan.open, context)
    elif scan:
        from sweeper.pipeline.attribution import attributing
        from sweeper.planning.health.problems import limits_missed_after_run

        if log.audit:
            job.cleanup.enter_context(attributing(plan, config.settings.state_dir, log.result.started))
        log.refused = {}
        job.carry_out(plan, scan.open, context)
        if not plan.is_partial:
            runs = read_history(config.settings.state_dir, name).runs if log.refused else []
            for problem in limits_missed_after_run(plan, log.refused, runs):
                log.problem(problem)
        coverage = Coverage.DELETED
    if scan:
        scan.result.save_index(root.inventory for root in plan.roots)  # last, when a full disk may have room again
    if is_unremembered and (warning := remember()):  # a full disk may have room by now
        log.warning(warning)
    log.result.coverage = Coverage.NONE if plan.is_partial else coverage


def _context(config: Config, name: str, options: Options, host: Host) -> tuple[RunContext, bool]:
    """Returns the context, and whether another run of the policy is under way or has died unrecovered."""
    unfinished: Sequence[JournalData] = ()
    has_open_run = False
    if host.journals.finds_any() and any(journal_files(config.settings.state_dir)):
        from sweeper.pipeline.recovery import unfinished_work
        from sweeper.records.locks import policy_key

        policy = config.policies[name]
        unfinished, has_open_run = unfinished_work(config.settings.state_dir, policy_key(name, policy), policy)
    now = time.time() if options.now is None else options.now
    measure = options.measure or options.discard is not None
    context = RunContext(config, name, now, host, options.stop, measure, unfinished, options.progress)
    if not measure:
        context = replace(context, incremental=options.incremental, keeps_index=options.execute)
    return context, has_open_run


def _plan_with_history(
    context: RunContext, options: Options, has_open_run: bool, result: Result | None = None
) -> tuple[Plan, Scan | None]:
    """Plans with what earlier runs saw, and leaves in `result` what the next one should know."""
    if options.discard:
        return _plan(context, options, has_open_run)
    config, name = context.config, context.name
    history, clocks = read_history(config.settings.state_dir, name), read_clocks()
    last = history.clock or (None if config.is_adhoc else context.host.latest_reading(clocks.boot_id))
    jump = find_jump(last, clocks, context.policy.schedule)
    if result:
        result.clock = reading_to_keep(last, clocks, jump)
        result.is_meant_dry_run = options.is_armed_for_dry_runs
    plan_for = partial(_plan, options=options, has_open_run=has_open_run, jump=jump)
    plan, scan = plan_incrementally(context, plan_for, (problem.kind for problem in history.open_problems))
    if all(each.kind != "limit-missed" for each in plan.problems):  # which already says that it does not clean
        plan = plan.adding(problems=obstacles_blocking_all(plan, {}, history.runs))
    if context.host.journals.finds_any():
        plan = plan.adding(problems=journal_problems(config, name))
    plan, roots = check_roots(plan.adding(problems=trash_behind_review(plan, config)), history.roots)
    if result:
        result.roots = roots
    is_chosen = options.execute or options.is_armed_for_dry_runs or config.is_adhoc
    if options.record and history.is_deleting and not is_chosen:
        plan = plan.adding(problems=[left_in_dry_run(config, name)])
    return plan, scan


def _plan(
    context: RunContext, options: Options, has_open_run: bool, jump: ClockJump | None = None
) -> tuple[Plan, Scan | None]:
    """Returns the plan and its scan. There is no scan if a guard aborts the whole policy."""
    holds, unseen_holds = _holds(context, options)
    if holds and context.policy.floor:
        # A scan stops reading young directories once enough of them satisfy the floor, which held ones do not.
        context = replace(context, measure=True)
    approvals: list[Baseline] = [UnapprovedJump(context, _plan_baseline, jump)] if jump else []
    if not options.discard:
        approvals.append(UnapprovedEdit(context, _plan_baseline, always_compare=options.compare_edits))
    try:
        scan = kind_named(context.policy.package).scan(context)
    except AbortError as abort:
        plan = Plan(context.name, context.policy, context.now, aborts=(abort,))
        for each in approvals:
            plan = each.report(plan)
        return plan, None
    confirmed = None if options.confirmed is None else options.confirmed[context.name]
    split = mark_split_sets(context.config, context.name, scan.result.inventories)
    leave_to_savers(split)
    plan = make_plan(scan, context, holds, approvals=approvals, confirmed=confirmed, discard=options.discard)
    warnings = unseen_holds if plan.due else []
    if plan.due and scan.result.hidden_processes:
        plan = _warning_of_hidden_processes(plan, scan.result.hidden_processes, context.config)
    if has_open_run and not options.execute:
        warnings.append(
            "a run of this policy was interrupted or is still going; "
            "--execute also finishes what it had begun to remove, which is not listed here"
        )
    return plan.adding(warnings=warnings, problems=split_set_problems(context.config, plan, split)), scan


def _plan_baseline(context: RunContext) -> Plan:
    return _plan(replace(context, incremental=False, keeps_index=False), Options(), has_open_run=False)[0]


def _holds(context: RunContext, options: Options) -> tuple[list[Hold], list[str]]:
    """Returns the holds in force, and warnings. A user who may not read them can still have a dry run."""
    try:
        return active_holds(context.config, context.now), []
    except HoldsError as error:
        if options.execute or not error.is_denied:
            raise
        return [], [f"this may list items that are held, as {escape(str(error))}"]


def _warning_of_hidden_processes(plan: Plan, hidden: Sequence[str], config: Config) -> Plan:
    warning = hidden_processes_warning(hidden)
    is_known = read_history(config.settings.state_dir, plan.name).hidden_processes == _checksum(hidden)
    routine = plan.routine_warnings | {warning} if is_known else plan.routine_warnings
    return replace(plan, warnings=(warning, *plan.warnings), routine_warnings=routine)


def _checksum(hidden: Sequence[str]) -> int:
    return zlib.crc32(encode("\0".join(hidden)))


def _announce(plan: Plan, log: RunLog) -> None:
    """Logs all that planning found."""
    log.counts(plan)
    for problem in plan.problems:
        log.problem(problem, planned=True)
    for warning in plan.warnings:
        log.warning(warning, Importance.ROUTINE if warning in plan.routine_warnings else Importance.TROUBLE)
    for abort in plan.aborts:
        log.abort(abort)
    log.sum_up_repeats()
    for root in plan.roots:
        skipped = ((root.inventory.target(index), veto) for index, veto in root.skipped())
        while some := list(islice(skipped, _LINES_AT_ONCE)):
            log.outcome(Verb.DELETE, "", Outcome(skipped=some))
    for targets, veto, _ in plan.lapsed:
        log.outcome(Verb.DELETE, "", Outcome(skipped=[(target, veto) for target in targets.unpack()]))


def _ask_for_review(plan: Plan, config: Config, log: RunLog) -> None:
    log.result.due = plan.due
    if plan.due:
        command = config.command("purge", "--all", "--execute", "--policy", plan.name)
        if config.is_adhoc:  # its options are not repeated, since --set may have given a secret
            command = f"{config.command('purge', '--all', '--execute')}, with the same --root and other options"
        log.warning(f"{plural(plan.due, 'item')} due for review; to delete, run: {command}")


def _record_rules(config: Config, options: Options, result: Result) -> bool:
    from sweeper.records.provenance import record_rules, rule_words

    rules = {"discard": options.discard} if options.discard else rule_words(config.policies[result.name])
    return record_rules(config.settings.state_dir, result.name, rules, result.started)


def _record(config: Config, log: RunLog, metrics: "SweepMetrics | None") -> None:
    if any(map(others_can_write, config.files)):
        log.late_warning(
            "this run is not recorded: users other than root can write the config, and so choose where root writes; "
            "run chown root and chmod go-w on it"
        )
        return
    result = log.result
    if config.has_namesake:  # this run would close that policy's problems
        log.late_warning(f"this run is not recorded, as a configured policy is also named {result.name}; rename that")
        return
    warnings = record_run(config.settings.state_dir, result.name, Run.of(result), result)
    if metrics:
        warnings += metrics.after_run(has_failed=bool(result.status))
    if config.has_alerts:
        from sweeper.records.outbox import wake_sender

        wake_sender(config.settings.state_dir)
    for warning in warnings:
        log.late_warning(warning)


def plan_policy(config: Config, name: str, options: Options, host: Host | None = None) -> Plan:
    """Returns what a run would do, `review` aside. Raises `SweeperError` if the policy's data cannot be read."""
    try:
        context, has_open_run = _context(config, name, options, host or Host(config))
        return _plan_with_history(context, options, has_open_run)[0]
    except OSError as error:
        raise SweeperError(describe_error(error)) from None


def resources_of(config: Config, name: str, host: Host) -> Resources:
    """Returns what a sandbox must allow for a policy."""
    return kind_named(config.policies[name].package).resources(RunContext(config, name, time.time(), host, Stop()))
