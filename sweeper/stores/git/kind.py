"""The `worktrees` kind: paths, with the repository's cleanup after each removal.

Git is asked about those that may go while planning, and again just before each removal.
"""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import compress, groupby

from sweeper._text import escape
from sweeper.config.policy import Policy, WorktreesPolicy
from sweeper.core.batch import Batch, ExtraSteps, JournalData, Outcome
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.listing import Positions
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.errors import SweeperError
from sweeper.guards import unsaved
from sweeper.host.context import RunContext
from sweeper.host.roots import resolve_roots
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.stores.files.actions.base import action_for
from sweeper.stores.files.actions.delete import Delete
from sweeper.stores.files.file_scan import FileScan
from sweeper.stores.files.kind import RootedKind
from sweeper.stores.files.listing import PathBatch, PathListing, open_directory_of
from sweeper.stores.files.opener import VANISHED
from sweeper.stores.files.remnants import remnant_exists
from sweeper.stores.files.walk import walk_names
from sweeper.stores.git import cleanup
from sweeper.stores.git.cleanup import Registration
from sweeper.stores.git.commits import DeletionSet
from sweeper.stores.git.examine import Examination
from sweeper.stores.git.git import GitError, Memo, check_git
from sweeper.stores.git.locate import enclosing, find_sites, is_checkout, resolve, verify
from sweeper.stores.interface import Actor, Kind, Resources, Scan

_Key = tuple[int, int]
"""The id of a listing, and a position in it."""


class WorktreesScan(Scan):
    def __init__(self, context: RunContext) -> None:
        self._context, self._policy = context, context.policy_as(WorktreesPolicy)
        if "atime" in self._policy.clocks:
            raise SweeperError("git reads a worktree's files, which renews their atime; take it out of age_from")
        check_git()
        self._registrations: dict[_Key, list[Registration]] = {}
        """For every examined item that has a repository in it."""
        self._examined: dict[str, dict[int, Examination]] = {}
        self._memo: Memo = {}
        self._deleted = DeletionSet()
        self._files = FileScan(self._policy, context, DeleteWorktrees(self, self._policy, context))
        self.result = self._files.result
        # A limit passes over unsaved work, so it must know of it. Otherwise git is only asked about what is due.
        self._examines_all = self._policy.has_limit or context.measure
        for inventory in self.result.inventories:
            if not self._policy.discard_unsaved:
                inventory.add_vetoes(_parts_of_repositories(inventory))
            if self._examines_all:
                inventory.add_vetoes(self._examine_each(inventory, range(len(inventory))))

    def check_due(self, inventory: Inventory, mask: bytes) -> dict[int, Veto]:
        """Keeps the worktrees with unsaved work, and those whose joint deletion would orphan a commit."""
        due = compress(range(len(mask)), mask)
        vetoes = {} if self._examines_all else self._examine_each(inventory, due)
        examined = self._examined.get(inventory.root, {})
        doomed = {index: each for index, each in examined.items() if mask[index] and index not in vetoes}
        together = DeletionSet({*self._deleted.directories}, {*self._deleted.branches})
        for examination in doomed.values():
            examination.add_to(together)
        vetoes |= {index: veto for index, each in doomed.items() if (veto := each.veto(together))}
        for index in doomed.keys() - vetoes.keys():
            doomed[index].add_to(self._deleted)
        return vetoes

    def batches(self, inventory: Inventory, selection: Positions) -> Iterator[Batch]:
        for batch in self._files.batches(inventory, self._repositories_apart(selection)):
            batch.also = [also for _, each in self.registrations_in(batch) for also in each.side_effects()]
            yield batch

    def extra_steps(self, inventory: Inventory, mask: bytes) -> ExtraSteps:
        prunings = self._files.extra_steps(inventory, mask).after
        return ExtraSteps(after=[*cleanup.plan_retries(inventory.root, self._context.unfinished), *prunings])

    def open(self, plan: Plan) -> Actor:
        return self._files.open(plan, cleanup.CleanUp(self._policy, self._context))

    def registrations_in(self, batch: Batch) -> list[tuple[str, Registration]]:
        found = [(at, each) for at in batch.positions for each in self._registrations.get((id(batch.listing), at), ())]
        return [(batch.listing.names()[position], each) for position, each in found]

    def ask_again(self, batch: Batch) -> Outcome | None:
        """Returns None if the batch may go. One that has gained a repository since the scan is stopped by `changed`."""
        listing = batch.listing
        assert isinstance(listing, PathListing)
        for position in batch.positions:
            if (planned := self._registrations.get((id(listing), position))) is None:
                continue
            try:
                veto = self._veto_now(listing, position, planned)
            except StoppedError:
                return Outcome()
            if veto:
                return Outcome(skipped=[(name, veto) for name in batch.names()])
        return None

    def _repositories_apart(self, selection: Positions) -> Positions:
        """Gives each item with a repository a batch of its own, so that git is asked just before its removal."""
        for listing, positions in selection:
            owners = [listing.owners.get(position, position) for position in positions]
            special = {
                owner for owner, at in zip(owners, positions, strict=True) if (id(listing), at) in self._registrations
            }
            keys = (owner if owner in special else None for owner in owners)
            for _, run in groupby(zip(keys, positions, strict=True), lambda pair: pair[0]):
                yield listing, [position for _, position in run]

    def _examine_each(self, inventory: Inventory, indexes: Iterable[int]) -> dict[int, Veto]:
        """Asks git about each directory as if it were the only one to go."""
        unheld = (index for index in indexes if index not in inventory.early_vetoes)
        return {index: veto for index in unheld if (veto := self._examine_alone(inventory, index))}

    def _examine_alone(self, inventory: Inventory, index: int) -> Veto | None:
        listing, position = inventory.locate(index)
        assert isinstance(listing, PathListing)
        if not stat.S_ISDIR(listing.fingerprint(position).mode):
            return None
        if listing.remnant:
            self._registrations[id(listing), position] = self._left_by_earlier_run(listing)
            return self._veto_on_remnant(listing)
        examination = self._examine(listing, os.path.basename(inventory.target(index)), self._memo)
        if not examination.has_repository:
            return None
        self._registrations[id(listing), position] = examination.registrations
        self._examined.setdefault(inventory.root, {})[index] = examination
        examination.add_to(alone := DeletionSet())
        return examination.veto(alone)

    def _examine(self, listing: PathListing, name: str, memo: Memo) -> Examination:
        stop, state_dir = self._context.stop, self._context.config.settings.state_dir
        return Examination(self._policy, stop, memo, listing.root, (*listing.parts, name), state_dir)

    def _left_by_earlier_run(self, listing: PathListing) -> list[Registration]:
        place = (listing.root.path, [*listing.parts], listing.remnant)
        notes = (
            note for note in self._context.unfinished if (note["root"], note.get("parts"), note.get("remnant")) == place
        )
        return [Registration(**fields) for fields in next(notes, {}).get("registrations", ())]

    def _veto_on_remnant(self, listing: PathListing) -> Veto | None:
        """Keeps a half-removed worktree only if it is locked. Its commits are checked when its git data is removed."""
        locked = any(os.path.lexists(f"{each.directory}/locked") for each in self._registrations[id(listing), 0])
        detail = unsaved.veto(unsaved.Work(locked=locked), self._policy.discard_unsaved)
        return None if detail is None else Veto("unsaved", detail)

    def _veto_now(self, listing: PathListing, position: int, planned: list[Registration]) -> Veto | None:
        if listing.remnant:
            return self._veto_on_remnant(listing)
        name = listing.names()[position]
        if not os.path.lexists(listing.prefix + name):
            return VANISHED
        examination = self._examine(listing, name, {})
        examination.add_to(self._deleted)
        veto = examination.veto(self._deleted)
        return veto or (None if examination.registrations == planned else Veto("changed"))


class DeleteWorktrees(Delete):
    is_bundled = False  # git is asked as a batch is taken, and its answer must not age while the batch waits
    spans_directories = False

    def __init__(self, scan: WorktreesScan, policy: WorktreesPolicy, context: RunContext) -> None:
        super().__init__(policy, context)
        self._scan = scan

    def describe(self, batch: PathBatch) -> JournalData:
        registrations = [(name, asdict(each)) for name, each in self._scan.registrations_in(batch)]
        return super().describe(batch) | {"registrations": registrations}

    def perform(self, batches: Iterator[PathBatch], ordered: bool) -> Iterator[tuple[PathBatch, Outcome]]:
        answered: deque[tuple[PathBatch, Outcome]] = deque()

        def cleared() -> Iterator[PathBatch]:
            for batch in batches:
                if outcome := self._scan.ask_again(batch):
                    answered.append((batch, outcome))
                    return  # it is reported before the next is taken, which may depend on it
                yield batch

        while True:
            for batch, outcome in super().perform(cleared(), ordered):
                if registrations := self._scan.registrations_in(batch):
                    outcome.failed += cleanup.after_deletion(batch.listing.root.path, registrations, outcome)
                yield batch, outcome
            if not answered:
                return
            while answered:
                yield answered.popleft()

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        outcome = super().recover(names, note)
        registrations = [(name, Registration(**fields)) for name, fields in note["registrations"]]
        failures = cleanup.after_deletion(note["root"], registrations, outcome)
        outcome.warnings += [f"{escape(reason)}: {escape(name)}" for name, reason in failures]
        return outcome


def _parts_of_repositories(inventory: Inventory) -> dict[int, Veto]:
    """Holds what lies in a checkout: a selection one level too deep would take it apart, with no question to git."""
    vetoes = {}
    for listing, span in inventory.spans():
        assert isinstance(listing, PathListing)
        if not listing.remnant and (whole := enclosing(listing.root.path, listing.parts)):
            veto = Veto("unsaved", f"it is part of the repository {whole}"[:400])
            for position, (index, name) in enumerate(zip(span, listing.names(), strict=True)):
                if not (stat.S_ISDIR(listing.fingerprint(position).mode) and is_checkout(listing.prefix + name)):
                    vetoes[index] = veto
    return vetoes


_ACTIONS = {action.verb: action for action in (DeleteWorktrees, cleanup.CleanUp)}


class WorktreesKind(RootedKind):
    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(WorktreesPolicy)
        writable = [*self.writable_directories(context), *_git_directories(policy, context)]
        return Resources(writable, sets_owners=True, acts_as_owner=True)

    def scan(self, context: RunContext) -> Scan:
        return WorktreesScan(context)

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        return (_ACTIONS.get(verb) or action_for(verb)).recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        return cleanup.needs_retry(entry) if "retry" in entry else remnant_exists(entry)


def _git_directories(policy: WorktreesPolicy, context: RunContext) -> list[str]:
    """Of the worktrees that exist now."""
    found: set[str] = set()
    for listing in walk_names(policy, context, resolve_roots(policy, context.host, ScanResult())):
        for name in listing.names():
            with contextlib.suppress(OSError):
                found.update(_of_item(listing, name, context.stop))
    return sorted(found)


def _of_item(listing: PathListing, name: str, stop: Stop) -> Iterator[str]:
    with open_directory_of(listing.root, (*listing.parts, name)) as cursor:
        for site in find_sites(cursor, listing.prefix + name, stop, nested=False):
            with contextlib.suppress(OSError, GitError):
                # Verified, or any user could open up the sandbox with a `.git` file.
                if (repository := resolve(site)).is_linked and verify(repository):
                    yield repository.common


KIND: Kind[WorktreesPolicy] = WorktreesKind()
