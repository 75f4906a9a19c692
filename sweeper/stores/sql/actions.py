"""What can be done to a table: deleting rows, and the steps around that. Each batch names its action."""

import os
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

from sweeper._text import escape
from sweeper.config.policy import Policy
from sweeper.core.batch import Batch, ExtraSteps, JournalData, Outcome, SideEffect
from sweeper.core.listing import Listing, Positions
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError, cause
from sweeper.stores.sql.backups import remove_partial, veto_on_backup
from sweeper.stores.sql.cascades import Cascades, as_lines, trigger_lines
from sweeper.stores.sql.deletion import PlannedRows
from sweeper.stores.sql.listing import time_or_none
from sweeper.stores.sql.table import Table, table_class, zone_in

_NEW, _OLD, _UNUSED = "new backup", "old backup", "unused backup"


@dataclass(kw_only=True)
class TableBatch(Batch):
    action: "TableAction"
    surplus: Sequence[SideEffect] = ()
    """The backups that the plan expects it to remove."""


class TableAction(ABC):
    def __init__(self, table: Table) -> None:
        self.table = table

    @abstractmethod
    def journal_entry(self, batch: TableBatch) -> JournalData:
        """Returns all that `recover` needs. Later releases must still read it."""

    @abstractmethod
    def perform(self, batch: TableBatch, outcome: Outcome) -> None:
        """Fills in `outcome` as it goes, so that it is true even if this raises."""

    @staticmethod
    @abstractmethod
    def recover(names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        """Finds out what an interrupted batch had done."""


class DeleteRows(TableAction):
    def __init__(self, table: Table, cascades: Cascades) -> None:
        super().__init__(table)
        self.cascades = cascades

    def batches(self, selection: Positions) -> Iterator[Batch]:
        """The first batch names the tables that triggers may touch."""
        announced = trigger_lines(self.table.name, self.table.triggered)
        for listing, positions in self._in_order(selection):
            also = [*self._side_effects(listing, positions), *announced]
            yield TableBatch(action=self, listing=listing, positions=positions, also=also)
            announced = []

    def journal_entry(self, batch: TableBatch) -> JournalData:
        table, policy = self.table, self.table.policy
        return {
            **table.identity(),
            "time": [table.time_column, policy.time_format, policy.timezone and str(policy.timezone)],
            "newest": max(self._times(batch)),
            "also": [list(each) for each in self._side_effects(batch.listing, batch.positions)],
        }

    def perform(self, batch: TableBatch, outcome: Outcome) -> None:
        groups = batch.pick(batch.listing.groups) if batch.listing.groups else None
        rows = PlannedRows(batch.names(), self._times(batch), groups)
        self.table.deleter().delete(rows, outcome)

    @staticmethod
    def recover(names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        # Only a file is named in the journal. A server is reached through a policy.
        root, times = table_class(is_remote="database" not in entry).remaining(names, entry, policy)
        outcome = Outcome([name for name in names if name not in times])
        for name, value in times.items():
            seconds = time_or_none(value, entry["time"][1], zone_in(entry))
            if seconds is None or seconds > entry["newest"]:
                target = escape(f"{root}/{name}")
                outcome.warnings.append(f"an interrupted run may have deleted an older row with this key: {target}")
        if not times:
            outcome.also = [SideEffect(*each) for each in entry["also"]]
        elif outcome.done:  # the counts are the whole batch's
            outcome.warnings += [
                f"an interrupted run did an unknown part of this ({what}): {escape(target)}"
                for what, target in entry["also"]
            ]
        return outcome

    def _in_order(self, selection: Positions) -> Iterator[tuple[Listing, Sequence[int]]]:
        """Rows on which others of the table depend follow all the rest, whichever listing they are in."""
        postponed = frozenset(self.cascades.last)
        for listing, positions in selection:
            if not postponed:  # old rows mostly lie side by side, and a range is picked from a column at once
                span = range(positions[0], positions[-1] + 1)
                yield listing, span if array("I", span) == positions else positions
            elif now := [each for each in positions if listing.start + each not in postponed]:
                yield listing, now
        for _, run in groupby(map(self.table.inventory.locate, self.cascades.last), lambda found: id(found[0])):
            located = list(run)
            yield located[0][0], [position for _, position in located]

    def _side_effects(self, listing: Listing, positions: Sequence[int]) -> list[SideEffect]:
        """Returns what the foreign keys take with some rows, as counts."""
        counts = [
            (effect, sum(each[listing.start + position] for position in positions))
            for effect, each in self.cascades.counts.items()
        ]
        return as_lines(self.table.name, counts)

    def _times(self, batch: Batch) -> Sequence[float]:
        return batch.pick(memoryview(self.table.inventory.items.times)[batch.listing.start :])


class Maintenance(TableAction):
    """Comes before or after the deletions, and has no line of its own. Its failure ends no run."""

    name: ClassVar[str]
    advice: ClassVar[str] = "; check backup_dir"
    """For an `OSError`."""

    def batch(self, target: str, also: Sequence[SideEffect] = (), surplus: Sequence[SideEffect] = ()) -> Batch:
        table, listing = self.table, Listing(prefix="", packed_names=target)
        going = [each for each in surplus if not veto_on_backup(each.target, table.policy, table.context.host)]
        return TableBatch(
            action=self, verb=Verb.MAINTAIN, listing=listing, positions=[0], also=[*also, *going], surplus=surplus
        )

    def journal_entry(self, batch: TableBatch) -> JournalData:
        return {"removes": [list(each) for each in self._removals(batch)]}

    def perform(self, batch: TableBatch, outcome: Outcome) -> None:
        self._prepare()
        try:
            self._work(batch, outcome)
        except (OSError, SweeperError) as error:
            advice = self.advice if isinstance(error, OSError) else ""
            outcome.failed += [(name, f"the {self.name} failed: {cause(error)}{advice}") for name in batch.names()]

    @staticmethod
    def recover(names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        if "partial" in entry:  # the policy may never make another backup under that name
            with suppress(OSError):
                remove_partial(entry["partial"])
        return Outcome(also=[SideEffect(what, path) for what, path in entry["removes"] if _is_gone(path)])

    def _prepare(self) -> None:
        self.table.close()  # an open backup would count as in use, and a connection would block a vacuum

    @abstractmethod
    def _work(self, batch: TableBatch, outcome: Outcome) -> None:
        """Raises `OSError` or `SweeperError`."""

    def _removals(self, batch: TableBatch) -> Sequence[SideEffect]:
        """Returns the backups that it may remove if it is performed now."""
        return batch.surplus

    def _remove_backups(self, batch: TableBatch, directory: int, outcome: Outcome) -> None:
        for each in self._removals(batch):
            if reason := self._remove(each.target, directory, is_planned=each.what == _UNUSED or each in batch.also):
                outcome.warnings.append(f"an {each.what} stays ({escape(reason)}): {escape(each.target)}")
            else:
                outcome.also.append(each)

    def _remove(self, path: str, directory: int, is_planned: bool) -> str | None:
        """Removes a backup, or returns why it stays."""
        host = self.table.context.host
        try:
            if os.path.basename(path) == self.table.backups.made:
                host.forget_snapshot()
            if veto := veto_on_backup(path, self.table.policy, host):
                return str(veto)
            if not is_planned:
                return "changed"
            os.unlink(os.path.basename(path), dir_fd=directory)
        except (OSError, SweeperError) as error:
            return cause(error)
        return None


class BackUp(Maintenance):
    """Makes a backup, and removes what runs that were cut short have left behind."""

    name = "backup"

    def journal_entry(self, batch: TableBatch) -> JournalData:
        return super().journal_entry(batch) | {"partial": self.table.backups.path(self.table.backups.partial)}

    def _prepare(self) -> None:
        super()._prepare()
        self.table.before_backup()

    def _work(self, batch: TableBatch, outcome: Outcome) -> None:
        with self.table.backups.opened() as directory:
            outcome.also.append(SideEffect(_NEW, self.table.backups.make(directory)))
            self._remove_backups(batch, directory, outcome)


class ExpireBackups(Maintenance):
    """Removes the backup that this run's has pushed out. If no row went, it removes this run's instead."""

    name = "removal of old backups"

    def _work(self, batch: TableBatch, outcome: Outcome) -> None:
        with self.table.backups.opened() as directory:
            self._remove_backups(batch, directory, outcome)

    def _removals(self, batch: TableBatch) -> Sequence[SideEffect]:
        backups = self.table.backups
        if backups.has_deleted:
            return batch.surplus
        return [SideEffect(_UNUSED, backups.path(backups.made))] if backups.made else []


def backup_steps(table: Table) -> ExtraSteps:
    """A backup counts toward `backup_keep` only once rows have gone after it."""
    if not table.policy.backup:
        return ExtraSteps()
    backups, unused = table.backups, table.backups.unused()
    used = [name for name in backups.existing() if name not in unused]
    old = [SideEffect(_OLD, backups.path(name)) for name in used[: max(len(used) + 1 - table.policy.backup_keep, 0)]]
    left_over = [*old[:-1], *(SideEffect(_UNUSED, backups.path(name)) for name in unused)]
    return ExtraSteps(
        [BackUp(table).batch(backups.directory, [SideEffect(_NEW, backups.directory)], left_over)],
        [ExpireBackups(table).batch(backups.directory, surplus=old[-1:])],
    )


def _is_gone(path: str) -> bool:
    return os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path)
