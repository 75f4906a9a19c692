"""The `rows` kind: the rows of a SQLite table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.holds import Terms
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.databases.sqlite import Database, read_quickly
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.linux.stopping import StoppedError
from sweeper.records.holds.store import HoldsError
from sweeper.stores.interface import Actor, Kind, Resources, Scan
from sweeper.stores.sql.sqlite import recovery
from sweeper.stores.sql.sqlite.backup_steps import MaintenanceBatch, backup_directory
from sweeper.stores.sql.sqlite.cascades import plan_cascades, slow_references
from sweeper.stores.sql.sqlite.deletion import Deleter
from sweeper.stores.sql.sqlite.extra_steps import Maintenance
from sweeper.stores.sql.sqlite.holds import held_in, hold_guards
from sweeper.stores.sql.sqlite.location import check_database
from sweeper.stores.sql.sqlite.policy_guards import policy_guards
from sweeper.stores.sql.sqlite.row_guards import RowGuard
from sweeper.stores.sql.sqlite.scan import scan
from sweeper.stores.sql.sqlite.schema import describe
from sweeper.stores.sql.sqlite.table_scan import TableScan, unstable_where
from sweeper.stores.sql.sqlite.vacuum import why_not_vacuum


class RowsKind:
    def lock_keys(self, policy: RowsPolicy) -> list[str]:
        return [os.path.realpath(path) for path in (policy.database, *policy.output_directories)]

    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(RowsPolicy)
        backups = [os.path.realpath(backup_directory(policy, context.config))] if policy.backup else []
        writable = [os.path.dirname(os.path.realpath(policy.database)), *backups]
        return Resources(writable, sets_owners=True, acts_as_owner=True)

    def scan(self, context: RunContext) -> Scan:
        return _RowsScan(context)

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterator[str]:
        policy = context.policy_as(RowsPolicy)
        # The `policy` guard keeps the database from file policies, so only its own table matters here.
        tables = [root for root in near if root.lower().endswith(f"#{policy.table}".lower())]
        if not any(root.startswith(f"{os.path.realpath(policy.database)}#") for root in tables):
            return
        database = Database(policy.database, context.stop)
        with database.reading() as connection:
            table = describe(connection, policy)
            for listing in scan(connection, table, f"{database.path}#{table.name}/", policy, context):
                yield from (listing.prefix + name for name in listing.names())

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy) -> Outcome:
        return recovery.recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy) -> bool:
        return False


class _RowsScan(TableScan):
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.policy = policy = context.policy_as(RowsPolicy)
        traced = check_database(policy, context.host)
        self.database = database = Database(traced.path, context.stop)
        if not os.path.samestat(database.status, traced.lineage[-1]):
            raise SweeperError("the database was replaced during the run; run again")
        with database.reading() as connection:
            self.table = table = describe(connection, policy)
            root = f"{database.path}#{table.name}"
            listings = read_quickly(connection, lambda: list(scan(connection, table, f"{root}/", policy, context)))
            inventory = Inventory(root, listings)
            cautions = list(slow_references(connection, table))
            no_vacuum = why_not_vacuum(connection, database) if policy.vacuum else None
        if no_vacuum:
            cautions.append(no_vacuum)
        if table.dependencies.changed_inputs and policy.where and len(inventory) > 1:
            cautions.append(unstable_where(table.dependencies.changed_inputs))
        self.maintenance = Maintenance(database, table.sql, policy.vacuum and not no_vacuum, context)
        super().__init__(database.path, inventory, cautions, self.maintenance)
        self._triggered = table.reach.triggered

    @cached_property
    def guards(self) -> list[RowGuard]:
        """For what policies protect. Finding their floors takes a scan of each table that a deletion can harm."""
        try:
            held = self.held()
        except HoldsError:  # only a dry run has come this far, and has warned
            held = {}
        return policy_guards(self.database, self.table, self._context, held)

    def held(self) -> Mapping[str, Terms]:
        """Reads the database's holds, unless a deletion can harm no row but its own."""
        is_harmless = not any(map(self.table.side_effects_on, self.table.reach.written))
        return {} if is_harmless else held_in(self.database.path, self._context)

    def check_deletion_set(self, inventory: Inventory, delete_mask: bytearray) -> dict[int, Objection]:
        """Follows the foreign keys, and remembers the order and the side effects that they give the batches."""
        if self.table.references and 1 in delete_mask:
            self._cascades = plan_cascades(self.database, self.table, self.guards, inventory, delete_mask)
        return self._cascades.held

    def open(self, plan: Plan) -> Actor:
        return _RowsActor(self)


class _RowsActor:
    def __init__(self, scanned: _RowsScan) -> None:
        self._scan = scanned
        self._deleter: Deleter | None = None
        self._held: Mapping[str, Terms] = {}

    def journal_entry(self, batch: Batch) -> JournalData:
        if isinstance(batch, MaintenanceBatch):
            return recovery.maintenance_entry(self._scan.maintenance.removals(batch))
        scanned, effects = self._scan, self._scan.side_effects(batch.listing, batch.positions)
        return recovery.deletion_entry(
            scanned.database, scanned.table, scanned.policy, max(scanned.times(batch)), effects
        )

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        scanned = self._scan
        for batch in batches:
            outcome = Outcome()
            try:
                if isinstance(batch, MaintenanceBatch):
                    outcome = self._maintain(batch)
                else:
                    self._ready_deleter().delete(scanned.rows(batch), outcome)
            except StoppedError:
                pass  # the executor sees the request too
            except SweeperError:
                yield batch, outcome
                raise  # one line for a locked or broken database, not one for each row
            yield batch, outcome

    def _maintain(self, batch: MaintenanceBatch) -> Outcome:
        self.close()
        maintenance = self._scan.maintenance
        if batch.task != "backup" or self._scan.database.is_replaced():
            return maintenance.perform(batch)
        deleter = self._ready_deleter()  # only a connection that is older than the backup sees all later writes
        outcome = maintenance.perform(batch)
        deleter.backup = maintenance.new_backup
        return outcome

    def _ready_deleter(self) -> Deleter:
        """Returns a deleter that obeys the other policies, and the holds as they are now."""
        scanned = self._scan
        if not self._deleter:
            committing, self._held = scanned.maintenance.committing, {}
            self._deleter = Deleter(scanned.database, scanned.table, scanned.policy, scanned.guards, committing)
        held = scanned.held()
        if new := {name: terms for name, terms in held.items() if name not in self._held}:
            self._deleter.obey(partial(hold_guards, table=scanned.table, held=new))
            self._held = {**self._held, **new}
        return self._deleter

    def close(self) -> None:
        deleter, self._deleter = self._deleter, None
        if deleter:
            deleter.close()


KIND: Kind[RowsPolicy] = RowsKind()
