"""All that the reference checks need from sweeper beyond its public API. No other module here imports from inside."""

import contextlib
import os
import sys
from array import array
from functools import cache
from itertools import compress
from types import SimpleNamespace

from sweeper import SweeperError, UsageError
from sweeper.cli.main import sweeper as command_line
from sweeper.config.edits import can_only_take_less, changed_keys
from sweeper.config.model import Settings
from sweeper.config.policy import CALENDAR_RULES, KINDS, FilesPolicy
from sweeper.core.decision import RootVetoes
from sweeper.core.holds import Hold, Target, Terms
from sweeper.core.inventory import Inventory
from sweeper.core.items import Role
from sweeper.core.listing import Listing
from sweeper.core.plan import RootPlan
from sweeper.core.rules import limits
from sweeper.core.rules.judge import judge
from sweeper.core.rules.ties import removal_order
from sweeper.core.verbs import Verb
from sweeper.core.veto import DOUBTS, Veto, marked_by
from sweeper.core.weight import Need, Shortfall, Weight
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import Space
from sweeper.linux.processes import Holder, Holdings
from sweeper.linux.syscalls import birth_time, identity
from sweeper.records.approvals import RuleRecord, write_record
from sweeper.records.holds.store import StoredHolds
from sweeper.stores.s3.snapshot import Object
from sweeper.stores.s3.versioning import Versioning
from tests.support import seams

__all__ = ["CALENDAR_RULES", "KINDS", "birth_time"]

PREFIX = "sweeper-case-"
"""Starts the name of each case's directory."""


# The config


def policy_of(config, name):
    """Returns the policy with its defaults and its preset applied."""
    return config._loaded.policies[name]


def is_gentle_edit(earlier, later, name, has_links):
    """Whether the policy has changed, in a way that needs no approval."""
    old, new = policy_of(earlier, name), policy_of(later, name)
    return bool(changed_keys(old, new)) and can_only_take_less(old, new, has_links=has_links)


def record_last_run(config, name, keys):
    """Writes the record of a run under rules that differed in these keys."""
    os.makedirs(state_dir := config._loaded.settings.state_dir, exist_ok=True)
    write_record(state_dir, name, RuleRecord(config._loaded.rules[name] | keys, False, 0.0))


def own_places(config):
    return config._loaded.settings.audit_log, config._loaded.settings.state_dir


# What a `sweeper.Plan` does not show


def steps_of(plan):
    """Returns the targets that are deleted, pruned, rotated, trashed, and compressed or moved."""
    done = {action: set() for action in Verb}
    for _, batch in (step for stage in plan._plan.stages for step in stage.steps if not step.batch.veto):
        for action in {Verb.DELETE if batch.verb.takes_items else batch.verb, batch.verb}:
            done[action].update(batch.listing.prefix + name for name in batch.names())
    elsewhere = done[Verb.COMPRESS] | done[Verb.MOVE]
    return done[Verb.DELETE], done[Verb.PRUNE], done[Verb.ROTATE], done[Verb.TRASH], elsewhere


def roots_of(plan):
    return [root.inventory.root for root in plan._plan.roots]


def has_links(plan):
    return any(root.inventory.has_links for root in plan._plan.roots)


def own_files_in(plan):
    roles = ((root, *each) for root in plan._plan.roots for each in root.inventory.items.roles.items())
    return [root.inventory.target(index) for root, index, role in roles if role is Role.OWN]


def doubts_in(plan):
    """From each item that only a doubt keeps to the word in its SKIPPED line."""
    doubts = {}
    for root in plan._plan.roots:
        words = dict.fromkeys(root.decision.vetoes.quiet, "silent")
        words |= {index: each.guard for index, each in root.vetoes.items() if each.guard in DOUBTS}
        doubts |= {root.inventory.target(index): word for index, word in words.items()}
    return doubts


@contextlib.contextmanager
def recording_plans():
    """Yields a list that gains the plan of each run, in a form that `steps_of` takes."""
    plans, real = [], seams.making_plan.get()

    def record(*arguments, **options):
        plans.append(SimpleNamespace(_plan=real(*arguments, **options)))
        return plans[-1]._plan

    with seams.making_plan.replaced(record):
        yield plans


def unmeasured():
    """Lets `sweeper.plan` take the shortcuts of a run, which reads no more than its rules need."""
    real = seams.api_plan_options.get()
    return seams.api_plan_options.replaced(lambda **options: real(**options | {"measure": False}))


# Stand-ins for the host


def share_host_facts(patch):
    """Reads once what no case changes: the mounts, the system's directories and where sweeper is installed."""
    real, remembered = seams.link_and_target.get(), cache(lambda path: list(real(path)))
    patch.setattr(*seams.link_and_target.place, lambda path: (real if PREFIX in path else remembered)(path))
    patch.setattr(*seams.root_limits.place, Host(SimpleNamespace(settings=Settings())).root_limits)
    patch.setattr(*seams.walk_alone_seconds.place, 60)  # on a busy machine, even a tiny scan would fork workers
    for seam in (seams.mount_points, seams.remote_mount_points):
        patch.setattr(*seam.place, cache(seam.get()))


def at_time(now):
    return seams.run_clock.replaced(SimpleNamespace(time=lambda: now))


def with_open_files(list_paths, is_any_hidden=lambda: False):
    """Stands in for the reading of /proc, which would take longer than all the rest."""

    def read(*_):
        holders = {identity(os.stat(path)): [Holder(1, "writer")] for path in list_paths() if os.path.exists(path)}
        return Holdings(holders, ("pid 2 (hidden)",) if is_any_hidden() else ())

    return seams.reading_processes.replaced(read)


@contextlib.contextmanager
def with_holds(list_ends):
    """Stands in for the file of holds. The function gives each held target, and when its hold ends or None."""

    def read(state_dir):
        targets = ((Target(path, path.partition("#")[0] if "#" in path else ""), end) for path, end in list_ends())
        return StoredHolds([Hold(target, Terms("someone", 0, end)) for target, end in targets])

    with seams.reading_holds.replaced(read), seams.holds_while_acting.replaced(read):
        yield


@contextlib.contextmanager
def with_space(size, read_free, disk_of):
    with (
        seams.planned_space.replaced(lambda path: Space(size, read_free(), 0, 0)),
        seams.planned_device.replaced(disk_of),
    ):
        yield


def with_bucket(listing):
    """Stands in for a server. The listing has each object's key, time and size."""
    objects = [Object(key, "tag", time, size) for key, time, size in listing]
    bucket = SimpleNamespace(
        versioning=lambda: Versioning("Off"),
        objects=lambda prefix: (each for each in objects if each.key.startswith(prefix)),
    )
    return seams.opening_bucket.replaced(lambda *_: contextlib.nullcontext(bucket))


def with_state_on_another_disk(*others):
    """So that `min_free` need not make up for what a run writes."""
    return seams.planned_device.replaced(lambda path: int(path.startswith(others)))


def with_roots_state_in(directory):
    return seams.roots_state_dir.replaced(directory)


# The command


def run_command(arguments):
    """Runs the command in this process, without what `main` does to the interpreter. Returns its exit code."""
    try:
        return int(command_line.main(list(arguments), "sweeper", standalone_mode=False) or 0)
    except SweeperError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


# The rules and the gates, without a disk


class _Blocks(Listing):
    def weigh(self, positions):
        return Weight(4096 * len(positions), len(positions))


class RootInMemory:
    """Entries of one block each. `companions` leads from each to its item, which it follows in `times`."""

    def __init__(self, keys, times, companions):
        self._policy, self._names = FilesPolicy.model_validate(keys | {"root": "/r", "timezone": "UTC"}), list(times)
        self._times, self._index = list(times.values()), {name: index for index, name in enumerate(times)}
        self._owners = {self._index[companion]: self._index[item] for companion, item in companions.items()}
        formats = self._policy.name_format
        self._readings = formats and formats.read(self._names, self._policy.timezone)

    def plan(self, now, marked, in_use, gates, short):
        """Returns what goes, in order. Each gate vetoes some names, and the disk is `short` blocks under `min_free`."""
        index = self._index.__getitem__
        listing = _Blocks(prefix="/r/", packed_names="\0".join(self._names), times=array("d", self._times))
        listing.owners = self._owners
        listing.vetoes = {index(name): Veto("in-use") for name in in_use}
        listing.vetoes |= {index(name): marked_by("keep") for name in marked}
        inventory = Inventory("/r", [listing])
        if self._readings:
            inventory.items.read_paths = self._readings.only
        decision = judge(inventory.items, self._policy, now, inventory.early_vetoes, inventory.weigh)
        if self._policy.min_free:
            offer = limits.Evictable(decision, inventory.weigh)
            limits.apply_min_free([offer], Need(Shortfall(short * 4096)))
            decision = offer.outcome()
        root = RootPlan(inventory, decision)
        for names in gates:
            root = root.without(RootVetoes({index(name): Veto("policy") for name in names}))
        families = {}
        for each in compress(range(len(self._names)), root.delete_mask):
            families.setdefault(decision.items.owners.get(each, each), []).append(self._names[each])
        return [name for _, head in removal_order(decision.items, families) for name in families[head]]
