"""The trash that `purge --root DIR --free SIZE` takes before any item, whichever policy put it there."""

import time
from dataclasses import dataclass, replace

from sweeper.commands.purge.offers import Lot, trash_lots
from sweeper.commands.purge.shares import pick
from sweeper.config.model import Config
from sweeper.config.policy import RootedPolicy
from sweeper.config.units import Share
from sweeper.core.trash import TrashListing
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import disk_of, space
from sweeper.linux.trace import is_within
from sweeper.operations.trash.contents import TrashBatch, find_trash
from sweeper.operations.trash.emptying import empty_policy, maybe_foreign, plan_emptying
from sweeper.operations.trash.locking import refresh_metrics, with_locks_of
from sweeper.pipeline.runner import Options
from sweeper.planning.free_space import shortfall
from sweeper.records.result import Report


@dataclass
class RootTrash:
    config: Config
    batches: list[TrashBatch]
    """Chosen or not."""
    lots: list[Lot]
    freed: int
    warnings: list[str]

    def empty(self, options: Options) -> Report:
        """Deletes `lots`, or lists them in a dry run."""
        by_path = {batch.path: batch for batch in self.batches}
        chosen: dict[str, dict[TrashBatch, set[int]]] = {}
        for lot in self.lots:
            for path, _, number in (target.rpartition("/") for target in lot.targets):
                chosen.setdefault(lot.policy, {}).setdefault(by_path[path], set()).add(int(number))
        report = Report(options.execute)
        for name, its in chosen.items():
            batches = _of(name, self.batches)
            report.policies[name] = empty_policy(self.config, name, its, batches, options, "purge --free")
        if options.execute:
            self.warnings += refresh_metrics(self.config)
        return report


def choose_trash(config: Config, roots: list[str], goal: int | Share, options: Options) -> RootTrash:
    """Picks the oldest entries from these roots, on each filesystem that is short of the goal."""
    roots = [root for root in roots if shortfall(root, goal) and (isinstance(goal, Share) or goal <= space(root).size)]
    if not roots:
        return RootTrash(config, [], [], 0, [])
    trash = find_trash(config, roots)
    found = RootTrash(config, trash.batches, [], 0, [])
    beneath = [batch for batch in trash.batches if any(is_within(batch.header.root, root) for root in roots)]
    foreign = maybe_foreign(config, beneath)
    found.warnings += dict.fromkeys(foreign.values())
    reviewed = {name for name, policy in config.policies.items() if policy.review}
    usable = [batch for batch in beneath if batch not in foreign and batch.header.policy not in reviewed]
    for disk, root in {disk_of(root): root for root in roots}.items():
        here, lots = [batch for batch in usable if disk_of(batch.trash) == disk], []
        for name in dict.fromkeys(batch.header.policy for batch in here):
            try:
                lots += _offered(found, name, _of(name, here), options)
            except (SweeperError, OSError) as error:
                found.warnings.append(f"the trash of {name} is left alone: {cause(error)}")
        picked, freed, _ = pick(lots, config, root, goal)
        found.lots += picked
        found.freed += freed
    return found


def as_if_freed(config: Config, name: str, root: str, freed: int) -> Config:
    """Returns the config for a preview of what must go once the trash has."""
    policy = config.policies[name]
    assert isinstance(policy, RootedPolicy) and policy.min_free
    goal = policy.min_free if isinstance(policy.min_free, int) else round(policy.min_free.of(int(space(root).size)))
    lowered = policy.model_copy(update={"min_free": max(goal - freed, 0)})
    return replace(config, policies={**config.policies, name: lowered})


def _offered(trash: RootTrash, name: str, batches: list[TrashBatch], options: Options) -> list[Lot]:
    config = with_locks_of(trash.config, name, batches)
    context = RunContext(config, name, options.now or time.time(), Host(trash.config), options.stop)
    plan, _ = plan_emptying(context, dict.fromkeys(batches), _of(name, trash.batches), trash.warnings)
    return [
        lot
        for batch in plan.extra_steps
        if not batch.veto and isinstance(batch.listing, TrashListing)
        for lot in trash_lots(name, batch.listing, list(batch.positions))
    ]


def _of(name: str, batches: list[TrashBatch]) -> list[TrashBatch]:
    return [batch for batch in batches if batch.header.policy == name]
