"""What every action on files has: a say in planning, a note for the journal, confined workers, and recovery."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import Batch, JournalData, Outcome, Ties
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux import landlock
from sweeper.linux.pool import Crash, Pool
from sweeper.records.journal import FOLLOW_UP
from sweeper.stores.files import recovery
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.item_removal import ItemRemoval
from sweeper.stores.files.listing import PathBatch, PathListing, open_directory_of
from sweeper.stores.files.markers import MarkerReader
from sweeper.stores.files.opener import DirectoryOpener
from sweeper.stores.files.recheck import veto_on_batch
from sweeper.stores.files.remnants import emptied_note
from sweeper.stores.files.removal import Removal
from sweeper.stores.files.timestamps import DirectoryTimes
from sweeper.stores.files.visit import Findings

_B = TypeVar("_B", bound=Batch)
Guards = Callable[[Container[int]], GuardContext]
"""Returns the present facts. It is given the pids of sweeper's own workers."""


class SharedState(NamedTuple):
    """What the actions of one run share."""

    plan: Plan
    roots: Mapping[str, Root]
    guards: Guards
    times: DirectoryTimes


class Action(ABC, Generic[_B]):
    """One thing that is done to files, for one run of one policy."""

    verb: ClassVar[Verb]

    def __init__(self, policy: RootedPolicy, context: RunContext) -> None:
        self.policy, self.context = policy, context

    def open(self, shared: SharedState) -> None:
        """Is called in a real run, before anything below."""
        self.shared = shared

    @abstractmethod
    def journal_entry(self, batch: _B) -> JournalData:
        """Returns all that `recover` needs. Later releases must still read it."""

    @abstractmethod
    def perform(self, batches: Iterator[_B], ordered: bool) -> Iterator[tuple[_B, Outcome]]:
        """Takes a batch only when about to start it."""

    @classmethod
    @abstractmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        """Finds out what an interrupted batch had done. Raises `OSError` if it cannot tell yet."""

    def recheck(self, batch: _B) -> Veto | None:
        """Returns what would keep some entry of a batch now. Changes nothing."""
        return None

    def end_workers(self) -> None:
        """Returns once none can change anything. It may be given more batches later."""

    def close(self) -> None:
        """Tidies up, once no worker is left."""


class WorkerAction(Action[_B]):
    """An action that runs in worker processes, which Landlock confines."""

    rights = landlock.REMOVE
    """What Landlock lets its workers do."""
    is_bundled = True
    """A batch that was taken may wait behind others."""
    _pool: Pool[GuardContext, _B, Outcome] | None = None

    @abstractmethod
    def act(self, guard_context: GuardContext, batch: _B) -> Outcome:
        """Asks the guards again, and does the work. It runs in a worker."""

    def confine(self) -> None:
        """Restricts a new worker."""
        landlock.confine(_opened(self.places()), self.rights)

    def places(self) -> Iterable[Root]:
        """Returns the directories in which its workers may change anything."""
        return {
            listing.root for _, batch in self.shared.plan.steps() if isinstance(listing := batch.listing, PathListing)
        }

    def perform(self, batches: Iterator[_B], ordered: bool) -> Iterator[tuple[_B, Outcome]]:
        if not self._pool:
            own = [batch for _, batch in self.shared.plan.steps() if batch.verb is self.verb]
            large = [*(batch.listing for batch in own), *(batch.ties for batch in own if isinstance(batch.ties, Ties))]
            self._pool = Pool(self.act, self.context.config.settings.workers, self.confine, large, self.is_bundled)
        for batch, result in self._pool.run(partial(next, batches, None), self.guard_context, ordered):
            yield batch, Outcome(crash=result.reason) if isinstance(result, Crash) else result

    def guard_context(self) -> GuardContext:
        return self.shared.guards(self._pool.pids if self._pool else ())

    def end_workers(self) -> None:
        if self._pool:
            self._pool.close()


class ItemAction(WorkerAction[PathBatch]):
    """An action on entries of a root. Unless it says otherwise, it deletes them."""

    spans_directories: ClassVar[bool] = True
    """Its batches of ordinary files can."""
    slow_branch: ClassVar[type[ItemRemoval]] = ItemRemoval
    """What it does with each entry that is no plain file."""

    def check_root(self, root: Root) -> None:
        """Raises `AbortError` unless it can work in a root."""

    def refine(self, root: Root, findings: Findings, enclosing: EnclosingItems) -> None:
        """Reworks what was found in a root, before that becomes an inventory."""

    def survey(self, result: ScanResult, guard_context: Callable[[], GuardContext]) -> None:
        """Adds to a finished scan."""

    def obstacles(self, inventory: Inventory, mask: bytes | bytearray) -> dict[int, Veto]:
        """Returns those of some entries that it cannot take."""
        return {}

    def cut(self, batch: PathBatch) -> Iterator[Batch]:
        """Makes its own batches of one that would delete."""
        yield batch if batch.verb is self.verb else replace(batch, verb=self.verb)

    def describe(self, batch: PathBatch) -> JournalData:
        """Returns its own part of the journal's note."""
        return recovery.journal_entry(batch)

    def act(self, guard_context: GuardContext, batch: PathBatch) -> Outcome:
        with self._opener.for_batch(batch):
            return Removal(self.policy, self.context.stop, guard_context, batch, self._opener, self.slow_branch).run()

    def directory_mtime(self, batch: PathBatch) -> float | None:
        """Returns the mtime that a batch's directory must get back."""
        return self.shared.times.remember(batch)

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        return recovery.recover(names, note)

    def journal_entry(self, batch: PathBatch) -> JournalData:
        mtime = self.directory_mtime(batch)
        entry = self.describe(batch) | ({} if mtime is None else {"directory_mtime": mtime})
        if self._to_prune and (emptied := self._emptied_by(batch)):
            entry[FOLLOW_UP] = emptied
        return entry

    def recheck(self, batch: PathBatch) -> Veto | None:
        return veto_on_batch(self.policy, self.context.stop, self.guard_context(), batch)

    def perform(self, batches: Iterator[PathBatch], ordered: bool) -> Iterator[tuple[PathBatch, Outcome]]:
        times = self.shared.times
        for batch, outcome in super().perform(map(times.started, batches), ordered):
            outcome.warnings += times.restore(batch, outcome.unfinished)
            yield batch, outcome

    @cached_property
    def _opener(self) -> DirectoryOpener:
        return DirectoryOpener(self.policy, MarkerReader(self.policy, self.context.now))

    @cached_property
    def _to_prune(self) -> set[str]:
        steps = (step for step in self.shared.plan.extra_steps if step.verb.takes_emptied and not step.veto)
        return {target + "/" for step in steps for target in step.targets()}

    def _emptied_by(self, batch: PathBatch) -> list[JournalData]:
        """Returns a note for each of the batch's directories that is to be pruned."""
        listing, notes = batch.listing, {}
        for position, name in zip(batch.positions, batch.names(), strict=True):
            *parts, last = name.split("/")
            if (prefix := listing.prefix + name.removesuffix(last)) in self._to_prune and prefix not in notes:
                inode = listing.directory_inode(position)
                notes[prefix] = emptied_note(listing.root.path, (*listing.parts, *parts), inode)
        return list(notes.values())


def action_for(verb: Verb) -> type[Action[Any]]:
    """Imports it only now, so that a run pays for no action that it does not use."""
    action: type[Action[Any]] = import_module(f"{__package__}.{verb.present}").ACTION
    return action


def _opened(roots: Iterable[Root]) -> Iterator[int]:
    for root in roots:
        with suppress(OSError), open_directory_of(root) as cursor:  # its batches will find the same, and say so
            yield cursor.descriptor


class FileActor:
    """Hands each batch of a file kind to the action of its verb."""

    def __init__(
        self,
        plan: Plan,
        policy: RootedPolicy,
        context: RunContext,
        roots: Mapping[str, Root],
        guards: Guards,
        *own: Action[Any],
    ) -> None:
        """`own` take the place of the usual actions for their verbs."""
        self._actions = {action.verb: action for action in own}
        for verb in {batch.verb for _, batch in plan.steps()} - self._actions.keys():
            self._actions[verb] = action_for(verb)(policy, context)
        self._shared = SharedState(plan, roots, guards, DirectoryTimes(plan))
        self._busy: Action[Any] | None = None
        for action in self._actions.values():
            action.open(self._shared)

    def journal_entry(self, batch: Batch) -> JournalData:
        return self._actions[batch.verb].journal_entry(batch)

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for verb, run in itertools.groupby(batches, lambda batch: batch.verb):
            yield from self._turn_to(verb).perform(run, ordered)

    def recheck(self, batch: Batch) -> Veto | None:
        return self._actions[batch.verb].recheck(batch)

    def close(self) -> None:
        for action in self._actions.values():
            action.end_workers()
        self._shared.times.restore_all()
        for action in self._actions.values():
            action.close()

    def _turn_to(self, verb: Verb) -> Action[Any]:
        """Only one action has workers at a time, so the in-use check knows all of them as sweeper's own."""
        if self._busy and self._busy.verb is not verb:
            self._busy.end_workers()
        self._busy = self._actions[verb]
        return self._busy
