"""The scan, the actor and recovery, which are the same in every database. A `Table` has the SQL for them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from itertools import groupby
from typing import Protocol
from zoneinfo import ZoneInfo

from sweeper._text import escape
from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import Batch, ExtraSteps, JournalData, Outcome, SideEffect
from sweeper.core.inventory import Inventory, Listing, Positions, ScanResult
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.linux.stopping import StoppedError
from sweeper.stores.interface import Actor, Scan
from sweeper.stores.sql.backups import BackupSteps, MaintenanceBatch, backup_directory
from sweeper.stores.sql.cascades import Cascades, Reached, Triggered, as_lines, gather, origins_of, trigger_lines
from sweeper.stores.sql.deletion import Deleter, PlannedRows, UnknownCommitError
from sweeper.stores.sql.keys import Value
from sweeper.stores.sql.times import time_or_none

_JOURNAL_VERSION = 1


class Table(Protocol):
    """A policy's table, as a scan found it. Only `deleter` and `maintain` lead to changes."""

    name: str
    """The database's, as the log spells it."""
    policy: RowsPolicy
    """With the `time_format` in which the queries return times."""
    inventory: Inventory
    cautions: list[str]
    changed_inputs: Sequence[str]
    """What `where` reads and a deletion may change."""
    triggered: Triggered
    time_column: str

    @property
    def steps(self) -> BackupSteps: ...

    def walks(self, origins: Iterator[tuple[int, str]]) -> Iterable[Reached]:
        """Follows the foreign keys from some rows, each given by its index and name."""

    def identity(self) -> JournalData:
        """Returns what `RowsKind.remaining` needs to find this table again, and to know that it is the same."""

    def deleter(self) -> Deleter:
        """Returns one that obeys the other policies, and the holds as they are now."""

    def maintain(self, batch: MaintenanceBatch) -> Outcome: ...

    def close(self) -> None:
        """Ends what `deleter` and `maintain` have opened."""


class RowsKind(ABC):
    @abstractmethod
    def table(self, context: RunContext) -> Table:
        """Looks the policy's table up, and lists its rows."""

    @abstractmethod
    def remaining(self, names: list[str], entry: JournalData, policy: Policy | None) -> tuple[str, Mapping[str, Value]]:
        """Returns the name of a journal entry's table, and the time of each of the rows that it still has."""

    def scan(self, context: RunContext) -> Scan:
        return _TableScan(self.table(context))

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        if entry["version"] != _JOURNAL_VERSION:
            raise SweeperError(f"its journal has version {entry['version']}; upgrade sweeper")
        if "removes" in entry:
            return Outcome(also=[SideEffect(what, path) for what, path in entry["removes"] if _is_gone(path)])
        root, times = self.remaining(names, entry, policy)
        outcome, zone = Outcome([name for name in names if name not in times]), zone_in(entry) or UTC
        for name, value in times.items():
            seconds = time_or_none(value, entry["time"][1], zone)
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

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        return False


def backup_directories(context: RunContext) -> list[str]:
    policy = context.policy_as(RowsPolicy)
    return [os.path.realpath(backup_directory(policy, context.config))] if policy.backup else []


def zone_in(entry: JournalData) -> tzinfo | None:
    """Returns the `timezone` of the policy that wrote a journal entry."""
    if not (name := entry["time"][2]):
        return None
    return UTC if name == "UTC" else ZoneInfo(name)


def _is_gone(path: str) -> bool:
    return os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path)


class _TableScan:
    def __init__(self, table: Table) -> None:
        self._table, self._cascades = table, Cascades()
        self.result = ScanResult([table.inventory], cautions=[*table.cautions])
        if table.changed_inputs and len(table.inventory) > 1:
            self.result.cautions.append(
                f"`where` reads {escape(', '.join(table.changed_inputs))}, which the deletions change, so a run may "
                "delete fewer rows than a dry run lists: a row stays if it no longer meets `where` when its turn comes"
            )

    def check_deletion_set(self, inventory: Inventory, delete_mask: bytearray) -> dict[int, Objection]:
        """Follows the foreign keys, and remembers the order and the side effects that they give the batches."""
        if 1 in delete_mask:
            self._cascades = gather(self._table.walks(origins_of(inventory, delete_mask)), inventory, delete_mask)
        return self._cascades.held

    def batches(self, inventory: Inventory, selection: Positions) -> Iterator[Batch]:
        """The first batch names the tables that triggers may touch."""
        announced = trigger_lines(self._table.name, self._table.triggered)
        for listing, positions in self._in_order(inventory, selection):
            yield Batch(listing=listing, positions=positions, also=[*self.side_effects(listing, positions), *announced])
            announced = []

    def extra_steps(self, inventory: Inventory, delete_mask: bytearray) -> ExtraSteps:
        return self._table.steps.plan() if 1 in delete_mask else ExtraSteps()

    def open(self, plan: Plan) -> Actor:
        return _TableActor(self._table, self)

    def side_effects(self, listing: Listing, positions: Sequence[int]) -> list[SideEffect]:
        """Returns what the foreign keys take with some rows, as counts."""
        counts = [
            (effect, sum(each[listing.start + position] for position in positions))
            for effect, each in self._cascades.counts.items()
        ]
        return as_lines(self._table.name, counts)

    def _in_order(self, inventory: Inventory, selection: Positions) -> Iterator[tuple[Listing, Sequence[int]]]:
        """Rows on which others of the table depend follow all the rest, whichever listing they are in."""
        postponed = frozenset(self._cascades.last)
        for listing, positions in selection:
            if now := [each for each in positions if listing.start + each not in postponed] if postponed else positions:
                yield listing, now
        for _, run in groupby(map(inventory.locate, self._cascades.last), lambda found: id(found[0])):
            located = list(run)
            yield located[0][0], [position for _, position in located]


class _TableActor:
    def __init__(self, table: Table, scanned: _TableScan) -> None:
        self._table, self._scan = table, scanned

    def recheck(self, batch: Batch) -> None:
        """Rows form no sets."""

    def journal_entry(self, batch: Batch) -> JournalData:
        table, policy = self._table, self._table.policy
        if isinstance(batch, MaintenanceBatch):
            return {"version": _JOURNAL_VERSION, "removes": [list(each) for each in table.steps.removals(batch)]}
        return {
            "version": _JOURNAL_VERSION,
            **table.identity(),
            "time": [table.time_column, policy.time_format, policy.timezone and str(policy.timezone)],
            "newest": max(self._times(batch)),
            "also": [list(each) for each in self._scan.side_effects(batch.listing, batch.positions)],
        }

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for batch in batches:
            outcome = Outcome()
            try:
                if isinstance(batch, MaintenanceBatch):
                    outcome = self._table.maintain(batch)
                else:
                    groups = batch.pick(batch.listing.groups) if batch.listing.groups else None
                    self._table.deleter().delete(PlannedRows(batch.names(), self._times(batch), groups), outcome)
            except StoppedError:
                pass  # the executor sees the request too
            except UnknownCommitError:
                raise  # without an outcome, the batch stays in the journal
            except SweeperError:
                yield batch, outcome
                raise  # one line for a locked or broken database, not one for each row
            yield batch, outcome

    def close(self) -> None:
        self._table.close()

    def _times(self, batch: Batch) -> Sequence[float]:
        return batch.pick(memoryview(self._table.inventory.items.times)[batch.listing.start :])
