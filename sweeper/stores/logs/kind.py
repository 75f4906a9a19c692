"""The `logfile` kind. Its items are the archives; rotating a log is an extra step before their deletion."""

from collections.abc import Iterable, Iterator, Sequence

from sweeper.config.policy import LogfilePolicy, PathsPolicy, Policy, RootedPolicy
from sweeper.core.batch import Batch, ExtraSteps, JournalData, Outcome
from sweeper.core.inventory import Inventory, Selection
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux import landlock
from sweeper.stores.files import file_scan
from sweeper.stores.files import recovery as file_recovery
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.file_actor import FileActor
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.removal import remover
from sweeper.stores.files.visit import Findings
from sweeper.stores.interface import Actor, Kind, Resources, Scan
from sweeper.stores.logs import recovery
from sweeper.stores.logs.names import with_archives
from sweeper.stores.logs.planning import LogPlanner
from sweeper.stores.logs.rotation import Rotation, rotate


class LogfileKind:
    def lock_keys(self, policy: LogfilePolicy) -> list[str]:
        return file_scan.lock_keys(policy)

    def resources(self, context: RunContext) -> Resources:
        writable = file_scan.writable_directories(context.policy_as(LogfilePolicy), context)
        return Resources(writable, sets_owners=True, acts_as_owner=True)

    def scan(self, context: RunContext) -> Scan:
        return _LogScan(context)

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        return file_scan.selected_paths(_logs_and_archives(context), context, near)

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy) -> Outcome:
        return recovery.recover(names[0], entry) if "archive" in entry else file_recovery.recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy) -> bool:
        return False


class _LogScan:
    def __init__(self, context: RunContext) -> None:
        self._context, self._selected = context, _logs_and_archives(context)
        self._planners: dict[str, LogPlanner] = {}
        self._files = file_scan.FileScan(self._selected, context, self._split_logs_from_archives)
        self.result = self._files.result
        self.result.cautions += [each for planner in self._planners.values() for each in planner.cautions]
        for inventory in self.result.inventories:
            inventory.freed_first = self._planners[inventory.root].freed_by_rotations
            self.result.problems += self._planners[inventory.root].problems

    def check_deletion_set(self, inventory: Inventory, delete_mask: bytearray) -> dict[int, Objection]:
        return self._files.check_deletion_set(inventory, delete_mask)

    def batches(self, inventory: Inventory, selection: Selection) -> Iterator[Batch]:
        return self._files.batches(inventory, selection)

    def extra_steps(self, inventory: Inventory, delete_mask: bytearray) -> ExtraSteps:
        return ExtraSteps(before=self._planners[inventory.root].rotations)

    def open(self, plan: Plan) -> Actor:
        policy, stop = self._selected, self._context.stop
        remove = remover(policy, stop)

        def job(guard_context: GuardContext, batch: PathBatch) -> Outcome:
            if isinstance(batch, Rotation):
                return rotate(policy, stop, guard_context, batch)
            return remove(guard_context, batch)

        return _LogActor(self._files.open(plan, job, landlock.REWRITE))

    def _split_logs_from_archives(self, root: Root, findings: Findings, enclosing: EnclosingItems) -> None:
        planner = LogPlanner(self._context.policy_as(LogfilePolicy), self._context, enclosing)
        planner.add(findings.listings)
        findings.listings = sorted(planner.archives, key=lambda listing: (listing.parts, listing.packed_names))
        findings.warnings += planner.warnings
        self._planners[root.path] = planner


class _LogActor:
    def __init__(self, files: FileActor) -> None:
        self._files = files

    def journal_entry(self, batch: Batch) -> JournalData:
        describe = recovery.journal_entry if isinstance(batch, Rotation) else file_recovery.journal_entry
        return self._files.journal_entry(batch, describe)

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        return self._files.perform(batches, ordered)

    def close(self) -> None:
        self._files.close()


def _logs_and_archives(context: RunContext) -> PathsPolicy:
    """Returns the `paths` policy that selects a logfile policy's logs and their archives."""
    policy = context.policy_as(LogfilePolicy)
    shared = {key: getattr(policy, key) for key in RootedPolicy.model_fields}
    return PathsPolicy.model_construct(**{**shared, "type": "file", "match": with_archives(policy.match)})


KIND: Kind[LogfilePolicy] = LogfileKind()
