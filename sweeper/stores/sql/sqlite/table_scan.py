"""The part of a scan that is the same in every database: batches, their order and their side effects."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from sweeper._text import escape
from sweeper.core.batch import Batch, ExtraSteps, SideEffect
from sweeper.core.inventory import Inventory, Listing, ScanResult, Selection
from sweeper.stores.sql.sqlite.backup_steps import BackupSteps
from sweeper.stores.sql.sqlite.cascade_plan import Cascades
from sweeper.stores.sql.sqlite.effects import Triggered, as_lines, trigger_lines
from sweeper.stores.sql.sqlite.recheck import PlannedRows


class TableScan:
    """A subclass adds `open`, and a `check_deletion_set` that sets `_cascades`. It may set `_triggered`."""

    def __init__(self, database: str, inventory: Inventory, cautions: list[str], steps: BackupSteps) -> None:
        self.result = ScanResult([inventory], cautions=cautions)
        self._database, self._inventory, self._steps = database, inventory, steps
        self._cascades = Cascades()
        self._triggered: Triggered = {}

    def batches(self, inventory: Inventory, selection: Selection) -> Iterator[Batch]:
        """The first batch names the tables that triggers may touch."""
        announced = trigger_lines(self._database, self._triggered)
        for batch in self._in_order(inventory, selection):
            batch.also, announced = [*batch.also, *announced], []
            yield batch

    def _in_order(self, inventory: Inventory, selection: Selection) -> Iterator[Batch]:
        """Rows on which others of the table depend follow all the rest, whichever listing they are in."""
        postponed = frozenset(self._cascades.last)
        for listing, positions in selection:
            if now := [each for each in positions if listing.start + each not in postponed] if postponed else positions:
                yield self._batch(listing, now)
        for _, run in groupby(map(inventory.locate, self._cascades.last), lambda found: id(found[0])):
            located = list(run)
            yield self._batch(located[0][0], [position for _, position in located])

    def extra_steps(self, inventory: Inventory, delete_mask: bytearray) -> ExtraSteps:
        return self._steps.plan() if 1 in delete_mask else ExtraSteps()

    def times(self, batch: Batch) -> Sequence[float]:
        return batch.pick(memoryview(self._inventory.items.times)[batch.listing.start :])

    def rows(self, batch: Batch) -> PlannedRows:
        groups = batch.listing.groups
        return PlannedRows(batch.names(), self.times(batch), batch.pick(groups) if groups else None)

    def side_effects(self, listing: Listing, positions: Sequence[int]) -> list[SideEffect]:
        """Returns what the foreign keys take with some rows, as counts."""
        counts = [
            (effect, sum(each[listing.start + position] for position in positions))
            for effect, each in self._cascades.counts.items()
        ]
        return as_lines(self._database, counts)

    def _batch(self, listing: Listing, positions: Sequence[int]) -> Batch:
        return Batch(listing=listing, positions=positions, also=self.side_effects(listing, positions))


def unstable_where(tables: Iterable[str]) -> str:
    return escape(
        f"`where` reads {', '.join(tables)}, which the deletions change, so a run may "
        "delete fewer rows than a dry run lists: a row stays if it no longer meets `where` when its turn comes"
    )
