"""Counts what cascades and triggers did, from the statistics of the transaction, and refuses what they must not do."""

from collections import Counter
from collections.abc import Sequence

from sweeper.core.objection import Objection, obstacle
from sweeper.databases.postgres import Session, oids
from sweeper.stores.sql.cascades import UPDATES, WRITES, Effect
from sweeper.stores.sql.deletion import KEPT, RefusedError
from sweeper.stores.sql.postgres.past import OBJECTS, PAGES
from sweeper.stores.sql.postgres.protection import Protection
from sweeper.stores.sql.postgres.schema import TableInfo
from sweeper.stores.sql.postgres.witness import ATTRIBUTES, CLASSES, Activity, Saved, Witness, unsaved

_COUNTS = """
    SELECT * FROM (
        SELECT t, pg_stat_get_xact_tuples_deleted(t) AS deleted, pg_stat_get_xact_tuples_updated(t) AS updated,
            pg_stat_get_xact_tuples_inserted(t) AS inserted
        FROM unnest($1::oid[] || ARRAY(
            SELECT oid FROM pg_class WHERE $2 AND relkind = 'r' AND relpersistence <> 't'
                AND relnamespace <> 'pg_catalog'::regnamespace
        )) AS t
    ) AS counts WHERE deleted + updated + inserted > 0
"""
_EXCLUSIVE = """
    SELECT relation FROM pg_locks
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
"""
_NEW_TABLE = Objection("changed", "a trigger writes to a table that was made during the run")


def activity(session: Session, table: TableInfo) -> Activity:
    """Returns the counts so far. A trigger can write to any table, and to the server's own."""
    watched = (CLASSES, ATTRIBUTES, OBJECTS, PAGES) if table.is_triggered else table.reached
    rows = session.rows(_COUNTS, oids(watched), table.is_triggered)
    return Activity(*(Counter({row[0]: row[column] for row in rows}) for column in (1, 2, 3)))


def rebuilt_tables(session: Session, table: TableInfo, done: Activity) -> list[int]:
    """Returns the tables that a trigger has truncated, dropped or altered, of which the counts show no row."""
    if not any(done.within((CLASSES, ATTRIBUTES))):
        return []
    known = table.catalog.relations
    return sorted(oid for (oid,) in session.rows(_EXCLUSIVE) if oid in known and known[oid].kind in "rp")


class EffectCounter:
    def __init__(self, session: Session, table: TableInfo, backup: bool) -> None:
        self._session, self._table, self._backup = session, table, backup
        self.protection = Protection()
        self.witness = Witness(session, table, backup)
        self._actions = {
            (oid, each.on_delete in UPDATES): Effect(each.child.label, each.on_delete)
            for each in table.references
            if each.on_delete in WRITES
            for oid in table.catalog.stores(each.child)
        }

    def start(self, names: Sequence[str]) -> None:
        if self._table.has_effects:
            self.witness.start(names, self.protection)
            self._before = activity(self._session, self._table)

    def finish(self, count: int) -> tuple[Counter[Effect], Saved]:
        """Returns what went or changed with `count` rows since `start`. Raises `RefusedError` or `RetryError`."""
        table = self._table
        if table.references or table.is_triggered:
            # Deferred keys and triggers would otherwise act at the commit, unseen and after the backup.
            self._session.run("SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS ALL DEFERRED")
        if not table.has_effects:
            return Counter(), Saved()
        done = activity(self._session, table).since(self._before)
        rebuilt = rebuilt_tables(self._session, table, done)
        for oid in rebuilt:
            self._check_rebuilt(oid)
        self._check_own(done, count)
        for oid in table.own:
            del done.deleted[oid]
        for oid in sorted(done.touched):
            if oid not in table.catalog.relations:
                raise RefusedError(_NEW_TABLE)
            if objection := self.protection.whole.get(oid):
                raise RefusedError(objection)
        return self._effects(done), self.witness.finish(done, count)

    def _check_own(self, done: Activity, count: int) -> None:
        deleted, updated, inserted = done.within(self._table.own)
        if deleted > count:
            cascades = any((oid, False) in self._actions for oid in self._table.own)
            raise RefusedError(
                Objection("foreign-key" if cascades else "trigger", "other rows of the table would go with it")
            )
        if count > 1 and updated + inserted:  # in turn, one deletion might have saved a later row
            raise RefusedError(KEPT)

    def _check_rebuilt(self, oid: int) -> None:
        what = f"a trigger truncates, drops or alters {self._table.catalog.relations[oid].label}"
        if objection := self.protection.whole.get(oid):
            raise RefusedError(objection)
        if oid in self._table.own or self.protection.covers(oid):
            raise RefusedError(obstacle("trigger", f"{what}, where rows must stay"))
        if self._backup:
            raise unsaved(what)

    def _effects(self, done: Activity) -> Counter[Effect]:
        effects, relations = Counter[Effect](), self._table.catalog.relations
        for oid in done.touched:
            effects[self._actions.get((oid, False)) or Effect(relations[oid].label, "TRIGGER")] += done.deleted[oid]
            if effect := self._actions.get((oid, True)):
                effects[effect] += done.updated[oid]
        effects[Effect("pg_largeobject_metadata", "TRIGGER")] += done.deleted[OBJECTS]
        return +effects
