"""The `rows` kind, with its scan and its actor."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

from sweeper._text import escape, plural
from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import Batch, ExtraSteps, JournalData, Outcome
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.listing import Positions
from sweeper.core.plan import Plan
from sweeper.core.problem import Problem
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.linux.stopping import StoppedError
from sweeper.stores.interface import Actor, Kind, Resources, Scan
from sweeper.stores.sql.actions import DeleteRows, Maintenance, TableBatch, backup_steps
from sweeper.stores.sql.backups import backup_directory, database_of
from sweeper.stores.sql.cascades import Cascades, gather, origins_of
from sweeper.stores.sql.deletion import UnknownCommitError
from sweeper.stores.sql.table import Table, table_class

_JOURNAL_VERSION = 1
_RECOVERY = {Verb.DELETE: DeleteRows.recover, Verb.MAINTAIN: Maintenance.recover}


class RowsKind:
    def lock_keys(self, policy: RowsPolicy) -> list[str]:
        if policy.server:
            return [policy.server]  # not backup_dir, or a local policy that shares it would wait for the server
        return [os.path.realpath(path) for path in (policy.database, *policy.output_directories)]

    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(RowsPolicy)
        backups = [os.path.realpath(backup_directory(policy, context.config))] if policy.backup else []
        if policy.server:
            return Resources(backups, network=True)
        return Resources([os.path.dirname(database_of(policy)), *backups], sets_owners=True, acts_as_owner=True)

    def scan(self, context: RunContext) -> Scan:
        return _TableScan(table_class(bool(context.policy.server))(context))

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        """The `policy` guard keeps a database's file from file policies, so only its tables matter here."""
        prefix = f"{database_of(context.policy_as(RowsPolicy))}#"
        tables = [root.removeprefix(prefix) for root in near if root.startswith(prefix)]
        return table_class(bool(context.policy.server)).selection(context, tables) if tables else ()

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        if entry["version"] != _JOURNAL_VERSION:
            raise SweeperError(f"its journal has version {entry['version']}; upgrade sweeper")
        return _RECOVERY[verb](names, entry, policy)

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        return False


class _TableScan(Scan):
    def __init__(self, table: Table) -> None:
        self._table, self._cascades = table, Cascades()
        self.result = ScanResult([table.inventory], cautions=[*table.cautions])
        if table.changed_inputs and len(table.inventory) > 1:
            self.result.cautions.append(
                f"`where` reads {escape(', '.join(table.changed_inputs))}, which the deletions change, so a run may "
                "delete fewer rows than a dry run lists: a row stays if it no longer meets `where` when its turn comes"
            )
        if not table.context.config.is_adhoc:  # it may not know the policies that own them
            self._report_abandoned_backups()

    def _report_abandoned_backups(self) -> None:
        """They are a problem once the policy's own would have pushed them out."""
        backups, policy = self._table.backups, self._table.policy
        if paths := backups.abandoned(self._table.context.config):
            message = escape(
                f"no policy will remove {plural(len(paths), 'backup')} of this database, as the one that made them is "
                f"gone or has no backup key; move away any that must stay, then run: {shlex.join(['rm', '-f', *paths])}"
            )
            if policy.backup and len(backups.existing()) >= policy.backup_keep:
                self.result.problems.append(Problem("unfinished-work", message))
            else:
                self.result.warnings.append(message)

    def check_dependents(self, inventory: Inventory, mask: bytes) -> dict[int, Veto]:
        """Follows the foreign keys, and remembers the order and the side effects that they give the batches."""
        if 1 in mask:
            self._cascades = gather(self._table.walks(origins_of(inventory, mask)), inventory, mask)
        return self._cascades.vetoes

    def batches(self, inventory: Inventory, selection: Positions) -> Iterator[Batch]:
        return DeleteRows(self._table, self._cascades).batches(selection)

    def extra_steps(self, inventory: Inventory, mask: bytes) -> ExtraSteps:
        if 1 not in mask:
            return ExtraSteps()
        before, after = backup_steps(self._table)
        return ExtraSteps(before, [*after, *self._table.last_steps()])

    def open(self, plan: Plan) -> Actor:
        return _TableActor(self._table)


class _TableActor:
    def __init__(self, table: Table) -> None:
        self._table = table

    def recheck(self, batch: Batch) -> None:
        """Only the items of a `set_by` set need it, and rows form no such sets."""

    def journal_entry(self, batch: Batch) -> JournalData:
        assert isinstance(batch, TableBatch)
        return {"version": _JOURNAL_VERSION, **batch.action.journal_entry(batch)}

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for batch in batches:
            assert isinstance(batch, TableBatch)
            outcome = Outcome()
            try:
                batch.action.perform(batch, outcome)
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


KIND: Kind[RowsPolicy] = RowsKind()
