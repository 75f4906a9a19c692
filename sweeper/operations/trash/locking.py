"""Takes work on the trash through the pipeline, even if its policy is gone."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from sweeper.config.load import load_rules
from sweeper.config.model import Config
from sweeper.config.policy import FilesPolicy
from sweeper.core.batch import Batch
from sweeper.core.inventory import Inventory
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.operations.trash.contents import TrashBatch
from sweeper.pipeline.job import Job
from sweeper.pipeline.runner import Options
from sweeper.planning.planner import verified
from sweeper.records.metrics import update_metrics
from sweeper.stores.interface import Actor


def begin_on_trash(job: Job, batches: Iterable[TrashBatch], options: Options) -> RunContext:
    """Locks the places of the job's policy, and those of any batch that it no longer covers. Writes the header."""
    name, host = job.log.result.name, Host(job.config)
    strays = {path for each in batches if each.orphaned for path in (each.header.root, os.path.dirname(each.trash))}
    job.begin(host, options.stop, _files_policy(job.config, name), strays)
    job.log.header()
    return trash_context(job.config, name, host, options)


def trash_context(config: Config, name: str, host: Host, options: Options) -> RunContext:
    """Returns a context for work on a policy's trash. If the policy is gone, the guards have their defaults."""
    if not _files_policy(config, name):
        defaults = load_rules(name, "defaults", {"root": os.devnull, "max_age": "1d"})  # it selects nothing
        config = replace(config, policies={**config.policies, name: defaults})
    now = time.time() if options.now is None else options.now
    return RunContext(config, name, now, host, options.stop, progress=options.progress)


def perform_in_order(job: Job, context: RunContext, batches: Sequence[Batch], open_actor: Callable[[], Actor]) -> None:
    """Carries out batches that take no item. Raises `SweeperError` if the verifier refuses them."""
    policy = context.policy.model_copy(update={"max_rate": None})
    root = RootPlan.without_items(Inventory(batches[0].listing.prefix, []), policy, context.now)
    stage = Stage([Step(root, batch) for batch in batches], ordered=True)
    plan = verified(Plan(context.name, policy, context.now, (root,), (stage,)), by_rules=False)
    if plan.aborts:
        raise SweeperError(plan.aborts[0].message)
    job.carry_out(plan, lambda _: open_actor(), context)


def _files_policy(config: Config, name: str) -> FilesPolicy | None:
    return policy if isinstance(policy := config.policies.get(name), FilesPolicy) else None


def refresh_metrics(config: Config) -> list[str]:
    """Brings the trash's size in the metrics up to date. Returns warnings."""
    return update_metrics(config, None)
