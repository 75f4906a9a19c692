"""One look at a PostgreSQL table, and the actor that deletes from it."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property

from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.holds import Terms
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.databases.postgres import Session
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.host.holds import index_holds
from sweeper.linux.stopping import StoppedError
from sweeper.records.holds.store import active_holds
from sweeper.stores.interface import Actor
from sweeper.stores.sql.postgres.backup import SavedRows
from sweeper.stores.sql.postgres.deletion import Deleter, UnknownCommitError
from sweeper.stores.sql.postgres.effect_counter import EffectCounter
from sweeper.stores.sql.postgres.listing import listings
from sweeper.stores.sql.postgres.protection import Protection, by_holds, by_policies
from sweeper.stores.sql.postgres.recovery import deletion_entry
from sweeper.stores.sql.postgres.row_set import Deletion, RowSet
from sweeper.stores.sql.postgres.schema import check_deletable, describe
from sweeper.stores.sql.postgres.triggers import triggered_tables
from sweeper.stores.sql.postgres.walk import slow_references, walks
from sweeper.stores.sql.sqlite.backup_steps import BackupSteps, MaintenanceBatch, backup_directory
from sweeper.stores.sql.sqlite.cascade_plan import gather, origins_of
from sweeper.stores.sql.sqlite.recovery import maintenance_entry
from sweeper.stores.sql.sqlite.table_scan import TableScan, unstable_where


class PostgresScan(TableScan):
    def __init__(self, context: RunContext) -> None:
        self.context, self.policy = context, context.policy_as(RowsPolicy)
        with self.connect() as session:
            with session.reading():
                self.table = table = describe(session, self.policy)
                self.policy = table.time.reading(self.policy)
                check_deletable(session, table, self.policy.backup)
                self.layout = table.layout(session)
                cautions = list(slow_references(session, table))
                triggered, parents = triggered_tables(table), table.catalog.parents()
            root = f"{session.name}#{table.relation.label}"
            inventory = Inventory(root, list(listings(session, table, f"{root}/", self.policy, context)))
        if table.where.changed_inputs and len(inventory) > 1:
            cautions.append(unstable_where(table.where.changed_inputs))
        directory = os.path.realpath(backup_directory(self.policy, context.config))
        self.saved = SavedRows(directory, session, context.name, parents)
        self.steps = BackupSteps(self.saved, self.policy, context)
        super().__init__(session.name, inventory, cautions, self.steps)
        self._triggered = triggered

    @cached_property
    def protection(self) -> Protection:
        """What other policies keep. It takes a scan of their tables, so it is only asked for once rows are due."""
        return by_policies(self.context, self.table, self.held()) if self.table.has_effects else Protection()

    def held(self) -> Mapping[str, Terms]:
        return index_holds(active_holds(self.context.config, self.context.now), []).rows.get(self._database, {})

    def connect(self) -> Session:
        return Session(self.policy.database, self.context.stop, self.policy.timezone)

    def check_deletion_set(self, inventory: Inventory, delete_mask: bytearray) -> dict[int, Objection]:
        """Follows the foreign keys, and remembers the order and the side effects that they give the batches."""
        if self.table.references and 1 in delete_mask:
            with self.connect() as session:
                found = walks(session, self.table, self.protection, origins_of(inventory, delete_mask))
                self._cascades = gather(found, inventory, delete_mask)
        return self._cascades.held

    def open(self, plan: Plan) -> Actor:
        return _Actor(self)


class _Actor:
    def __init__(self, scanned: PostgresScan) -> None:
        self._scan = scanned
        self._token = int.from_bytes(os.urandom(7))
        self._session: Session | None = None

    def journal_entry(self, batch: Batch) -> JournalData:
        scanned = self._scan
        if isinstance(batch, MaintenanceBatch):
            return maintenance_entry(scanned.steps.removals(batch))
        effects = scanned.side_effects(batch.listing, batch.positions)
        return deletion_entry(scanned.table, scanned.policy, self._token, max(scanned.times(batch)), effects)

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for batch in batches:
            if isinstance(batch, MaintenanceBatch):
                self._scan.saved.close()  # an open backup would count as in use
                yield batch, self._scan.steps.perform(batch)
                continue
            outcome = Outcome()
            try:
                self._delete(batch, outcome)
            except StoppedError:
                pass  # the executor sees the request too
            except UnknownCommitError:
                raise  # without an outcome, the batch stays in the journal
            except SweeperError:
                yield batch, outcome
                raise  # one line for a locked table or a dead server, not one for each row
            yield batch, outcome

    def close(self) -> None:
        self._scan.saved.close()
        if self._session:
            self._session.close()

    def _delete(self, batch: Batch, outcome: Outcome) -> None:
        scanned, table, context = self._scan, self._scan.table, self._scan.context
        if not self._session:
            self._session = session = scanned.connect()
            self._counter = EffectCounter(session, table, scanned.policy.backup)
            rows = RowSet(session, table, scanned.policy, self._counter)
            self._deleter = Deleter(session, table, rows, scanned.layout, self._token, context.stop, self._save)
        # The plan knows no trigger's work, and no row that came later.
        if table.has_effects:
            self._counter.protection = scanned.protection
            if held := scanned.held():
                with self._session.reading():
                    self._counter.protection |= by_holds(self._session, table, held)
        self._deleter.delete(scanned.rows(batch), outcome)

    def _save(self, deletion: Deletion) -> None:
        if self._scan.policy.backup:
            self._scan.saved.add(deletion.saved, deletion.others)
        self._scan.steps.before_commit()
