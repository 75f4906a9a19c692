"""How holds apply to rows: to the held ones, to those whose deletion would reach them, and to backups."""

from dataclasses import replace

from sweeper.core.batch import Batch
from sweeper.core.holds import Holds, Terms
from sweeper.core.objection import Objection
from sweeper.host.context import RunContext
from sweeper.stores.holds import HoldGuard
from sweeper.stores.sql.sqlite.backup_steps import MaintenanceBatch


class TableHoldGuard(HoldGuard):
    """A subclass looks the holds up in its database, and fills in what they keep."""

    def __init__(self, holds: Holds, context: RunContext) -> None:
        super().__init__(holds, context)
        self._whole: Terms | None = None
        self._rows: dict[str, Terms] = {}
        self._parents: dict[str, Objection] = {}
        self._by_trigger: Objection | None = None

    def on_item(self, target: str) -> Terms | None:
        return self._whole or self._rows.get(target)

    def on_dependents(self, target: str) -> Objection | None:
        return self._parents.get(target) or self._by_trigger

    def on_side_effects(self, batch: Batch) -> Objection | None:
        return None  # they are only counts, and `on_dependents` knows the rows

    def restrict(self, step: Batch) -> Batch:
        assert isinstance(step, MaintenanceBatch)
        if not (held := {each for each in step.surplus if self.holds.on(each.target)}):
            return step
        also, surplus = ([each for each in effects if each not in held] for effects in (step.also, step.surplus))
        return replace(step, also=also, surplus=surplus)


def held_child(table: str, terms: Terms) -> Objection:
    return Objection("hold", f"a row of {table} would go or change with it, and is held {terms}")
