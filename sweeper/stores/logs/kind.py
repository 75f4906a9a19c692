"""The `logfile` kind. Its items are the archives; rotating a log is an extra step before their deletion."""

from collections.abc import Callable
from typing import Any

from sweeper.config.policy import LogfilePolicy, Policy
from sweeper.core.batch import ExtraSteps, JournalData, Outcome
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.stores.files import file_scan
from sweeper.stores.files.actions.base import Action, FileActor
from sweeper.stores.files.actions.delete import Delete
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.kind import RootedKind
from sweeper.stores.files.visit import Findings
from sweeper.stores.interface import Kind, Resources, Scan
from sweeper.stores.logs.planning import LogPlanner
from sweeper.stores.logs.rotation import Rotate


class LogfileKind(RootedKind):
    def resources(self, context: RunContext) -> Resources:
        writable = self.writable_directories(context)
        return Resources(writable, sets_owners=True, acts_as_owner=True)

    def scan(self, context: RunContext) -> Scan:
        return _LogScan(context)

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        return _ACTIONS[verb].recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        return False


class DeleteArchives(Delete):
    spans_directories = False

    def __init__(self, policy: LogfilePolicy, context: RunContext) -> None:
        super().__init__(policy, context)
        self.planners: dict[str, LogPlanner] = {}

    def refine(self, root: Root, findings: Findings, enclosing: EnclosingItems) -> None:
        """Parts the logs from their archives."""
        planner = LogPlanner(self.context.policy_as(LogfilePolicy), self.context, enclosing)
        planner.add(findings.listings)
        findings.listings = sorted(planner.archives, key=lambda listing: (listing.parts, listing.packed_names))
        findings.warnings += planner.warnings
        self.planners[root.path] = planner

    def survey(self, result: ScanResult, guard_context: Callable[[], GuardContext]) -> None:
        result.cautions += [each for planner in self.planners.values() for each in planner.cautions]
        for inventory in result.inventories:
            planner = self.planners[inventory.root]
            inventory.freed_by = planner.freed_by
            inventory.marked_logs = planner.marked
            inventory.unmade = {archive.start: rotation for archive, rotation in planner.unmade}
            result.problems += planner.problems


_ACTIONS = {action.verb: action for action in (Rotate, DeleteArchives)}


class _LogScan(file_scan.FileScan):
    def __init__(self, context: RunContext) -> None:
        self._archives = DeleteArchives(context.policy_as(LogfilePolicy), context)
        super().__init__(self._archives.policy, context, self._archives)

    def extra_steps(self, inventory: Inventory, mask: bytes) -> ExtraSteps:
        planned = {step.targets()[0]: step for step in inventory.unmade.values()}  # a gate may have vetoed some
        found = self._archives.planners[inventory.root].rotations
        return ExtraSteps(before=[planned.get(each.targets()[0], each) for each in found])

    def open(self, plan: Plan, *own: Action[Any]) -> FileActor:
        return super().open(plan, Rotate(self._policy, self._context), *own)


KIND: Kind[LogfilePolicy] = LogfileKind()
