"""Empties the trash: the expiry of a run, with every batch due."""

import math
import os
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.listing import Trashed, TrashListing
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.errors import cause
from sweeper.guards import policy_guards
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.host.guard_context import GuardContextSource
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import trace
from sweeper.operations.trash.contents import TrashBatch, find_trash, select_policies
from sweeper.operations.trash.locking import begin_on_trash, refresh_metrics
from sweeper.operations.trash.selection import Request, select
from sweeper.pipeline.attribution import attribute_by_hand
from sweeper.pipeline.job import Job, check_may_execute, run_job
from sweeper.pipeline.runner import Options
from sweeper.planning.gates import guard_for
from sweeper.planning.planner import verified
from sweeper.planning.trash import expiry_of
from sweeper.planning.trash_ties import GoesElsewhere, awaited_trash, keep_what_is_needed, with_guarded_trash
from sweeper.records.holds.store import active_holds
from sweeper.records.result import Report, Result
from sweeper.records.run_log import RunLog
from sweeper.records.trash_format import ManifestError, entry_numbers, known_trashes
from sweeper.stores.files.actions.base import FileActor
from sweeper.stores.files.trash.directory import damaged_batches, open_batch
from sweeper.stores.files.trash.expiry import read_listing
from sweeper.stores.files.trash.markers import TrashMarkers
from sweeper.stores.files.trash.ties import read_departed

Chosen = Mapping[TrashBatch, Container[int] | None]
"""The entries to delete in each batch. None is all of them."""


def empty_trash(config: Config, request: Request, options: Options) -> tuple[Report, list[str]]:
    """Returns what became of each policy's trash, and what could not be read or found."""
    if options.execute:
        check_may_execute(config, options.now)
    chosen: Chosen
    if request.paths:
        selection = select(config, request)
        chosen = {loaded.batch: set(loaded.numbers) for loaded in selection.found}
        errors, everything = [*selection.problems, *selection.misses], selection.all_batches
    else:
        trash = find_trash(config)
        batches = select_policies(trash, config, request.policies, request.scopes)
        foreign = {} if request.policies else maybe_foreign(config, batches)
        chosen = dict.fromkeys(batch for batch in batches if batch not in foreign)
        errors, everything = [*trash.problems, *dict.fromkeys(foreign.values())], trash.batches
    by_policy: dict[str, dict[TrashBatch, Container[int] | None]] = {}
    for batch, numbers in chosen.items():
        by_policy.setdefault(batch.header.policy, {})[batch] = numbers
    report, with_others = Report(options.execute), among(chosen)
    for name in (queue := list(by_policy)):
        all_its = [batch for batch in everything if batch.header.policy == name]
        queue += report.add(empty_policy(config, name, by_policy[name], all_its, options, "trash --empty", with_others))
    return report, errors + (refresh_metrics(config) if options.execute and by_policy else [])


def among(chosen: Chosen) -> GoesElsewhere:
    """Takes what one command has chosen in the trashes of all policies."""
    return partial(_is_chosen, _by_prefix(chosen))


def _by_prefix(chosen: Chosen) -> dict[str, Container[int] | None]:
    return {batch.path + "/": numbers for batch, numbers in chosen.items()}


def _is_chosen(by_prefix: Mapping[str, Container[int] | None], listing: TrashListing, position: int) -> bool:
    numbers = by_prefix.get(listing.prefix, ())
    return numbers is None or int(listing.name_at(position)) in numbers


def maybe_foreign(config: Config, batches: Sequence[TrashBatch]) -> dict[TrashBatch, str]:
    """Returns an error for each batch that neither the config nor `state_dir` accounts for. Its holds are unknown."""
    known = known_trashes(config.settings.state_dir)
    return {
        batch: f"the trash in {escape(batch.trash)} is left alone, as it may belong to another config; to empty it, "
        f"run: {config.command('trash', '--empty', '--execute', '-p', batch.header.policy)}"
        for batch in batches
        if batch.orphaned and batch.trash not in known
    }


def empty_policy(
    config: Config,
    name: str,
    chosen: Chosen,
    batches: Sequence[TrashBatch],
    options: Options,
    command: str,
    goes_elsewhere: GoesElsewhere,
) -> Result:
    """`batches` are all of the policy's. Those that were not chosen may need some that were.

    `command` is what the records give as the reason.
    """

    def work(job: Job) -> None:
        context = begin_on_trash(job, chosen, options)
        errors = job.log.result.errors
        _act(job, context, *plan_emptying(context, chosen, batches, errors, goes_elsewhere, options.execute), command)

    def finish(log: RunLog) -> None:
        log.log_ending(", ".join(dict.fromkeys(batch.trash for batch in chosen)))
        log.footer()

    result = Result(name, options.execute, time.time(), 0, events=[] if options.keep_events else None)
    return run_job(config, result, options.output, work, finish)


def _act(job: Job, context: RunContext, plan: Plan, open_actor: Callable[[Plan], FileActor], command: str) -> None:
    job.log.counts(plan)
    job.log.result.awaits = {each.keeper for each in awaited_trash(plan)}
    for abort in plan.aborts:
        job.log.abort(abort)
    going = [(each.listing, each.positions) for _, each in plan.steps() if not each.veto]
    origins = [listing.origins[at] for listing, its in going if isinstance(listing, TrashListing) for at in its]
    attribute_by_hand(job, command, origins)
    job.carry_out(plan, open_actor, context)


def plan_emptying(
    context: RunContext,
    chosen: Chosen,
    batches: Sequence[TrashBatch],
    errors: list[str],
    goes_elsewhere: GoesElsewhere,
    waits: bool = False,
) -> tuple[Plan, Callable[[Plan], FileActor]]:
    """Returns the verified plan, and what makes its actor. Adds to `errors` the chosen batches that it cannot read.

    Only a real run `waits` for what goes in other trashes. For a dry run, that is as good as gone.
    """
    policy = context.policy_as(PathsPolicy)
    places = {batch: _place_of(batch) for batch in chosen}
    roots = {path: _root(path) for path in {*places.values(), *(os.path.dirname(batch.trash) for batch in chosen)}}
    guards = GuardContextSource(policy, context.host, list(roots.values()), {})
    policy_guards.check_query(guards.current())
    policy_guards.check_visibility(guards.current())
    inventories = {path: Inventory(path, []) for path in places.values()}
    for path, its in inventories.items():
        its.is_trash_damaged = cache(partial(_has_damage, {each.trash for each in chosen if places[each] == path}))
    markers = TrashMarkers(context)
    for batch in batches:
        if (inventory := inventories.get(_place_of(batch))) is not None:
            read = partial(_read, batch, context, guards.current(), markers, errors if batch in chosen else [])
            inventory.trash.append(Trashed(batch.header.time, -math.inf if batch in chosen else math.inf, read))
            inventory.departed.append(partial(read_departed, batch.path))
    plan = _plan(context, list(inventories.values()), _by_prefix(chosen), goes_elsewhere, waits)
    return plan, lambda plan: FileActor(plan, policy, context, roots, guards.current)


def _plan(
    context: RunContext,
    inventories: Sequence[Inventory],
    due: Mapping[str, Container[int] | None],
    goes_elsewhere: GoesElsewhere,
    waits: bool,
) -> Plan:
    """`due` has the chosen entries by the prefix of their batch."""
    holds = active_holds(context.config, context.now)
    guard, steps = guard_for(holds, inventories, context), list[Step]()
    guarded = (with_guarded_trash(each, guard, context) for each in inventories)
    roots = [RootPlan.without_items(each, context.policy, context.now) for each in guarded]
    for root in roots:
        for trashed in root.inventory.trash:
            if trashed.expires <= context.now and (listing := trashed.read()):
                wanted = due[listing.prefix]
                positions = [at for at, name in enumerate(listing.names()) if wanted is None or int(name) in wanted]
                steps += [Step(root, batch) for batch in expiry_of(listing, positions)]
    untied = Stage([step for step in steps if not step.batch.ties])
    tied = Stage([step for step in steps if step.batch.ties], ordered=True)
    stages = keep_what_is_needed([untied, tied], goes_elsewhere, waits)
    plan = Plan(context.name, context.policy, context.now, roots, tuple(stages), holds=holds)
    return verified(plan, by_rules=False)


def _place_of(batch: TrashBatch) -> str:
    """Returns the root whose `current` links bind a batch, or else the directory that its trash is in."""
    root = batch.header.root
    return root if batch.is_root_trusted and os.path.isdir(root) else os.path.dirname(batch.trash)


def _has_damage(trashes: Iterable[str]) -> bool:
    for path in trashes:
        with suppress(FileNotFoundError):
            if any(damaged_batches(path)):
                return True
    return False


def _root(path: str) -> Root:
    if (traced := trace(path)).error:
        raise traced.error
    return Root(path, tuple(map(identity, traced.lineage)))


def _read(
    batch: TrashBatch, context: RunContext, guard_context: GuardContext, markers: TrashMarkers, errors: list[str]
) -> TrashListing | None:
    try:
        with open_batch(batch.path) as directory:
            numbers = entry_numbers(directory, with_half_deleted=True)
        return read_listing(batch.path, batch.header, numbers, context, guard_context, markers) if numbers else None
    except FileNotFoundError:  # a run has just deleted it
        return None
    except (OSError, ManifestError) as error:
        errors.append(f"{batch.path} is left alone, as {cause(error)}")
        return None
