"""Accounts for what a deletion's cascades and triggers remove or change: to count, to save or to protect it.

Foreign keys say beforehand which rows they will reach. Of a trigger, only the transaction's statistics tell afterwards
which table it has touched. The deletion is then repeated, and that table is read in full for the rest of the run.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.core.veto import Veto, obstacle
from sweeper.databases.postgres import DENIED, WRITE_SECONDS, PostgresError, PostgresSession, limit, oids
from sweeper.stores.sql.cascades import UPDATES, WRITES, RowEffect
from sweeper.stores.sql.deletion import KEPT, RefusedError, RetryError
from sweeper.stores.sql.postgres.catalog import Relation
from sweeper.stores.sql.postgres.key import RowAddress
from sweeper.stores.sql.postgres.links import PostgresLinks
from sweeper.stores.sql.postgres.past import OBJECTS, PAGES, ChangeReader, Changes, Chunk, Past
from sweeper.stores.sql.postgres.protection import Keeper, Protection
from sweeper.stores.sql.postgres.schema import Member, PostgresTableInfo, member
from sweeper.stores.sql.walk import Walk

CLASSES, ATTRIBUTES = 1259, 1249  # the oids of pg_class and pg_attribute
_RACED = Veto("in-use", "another transaction has just written a row that depends on it")
_MOST_BYTES = 64 << 20  # of large objects in memory, unless they belong to one row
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
_NEW_TABLE = Veto("changed", "a trigger writes to a table that was made during the run")


class Activity(NamedTuple):
    """Numbers of rows, by the table's oid."""

    deleted: Counter[int]
    updated: Counter[int]
    inserted: Counter[int]

    def since(self, earlier: "Activity") -> "Activity":
        return Activity(*(now - then for now, then in zip(self, earlier, strict=True)))

    def within(self, tables: Iterable[int]) -> tuple[int, ...]:
        return tuple(sum(counts[oid] for oid in tables) for counts in self)

    @property
    def touched(self) -> set[int]:
        """The tables in which rows were removed or changed, but for the server's own."""
        return {*self.deleted, *self.updated} - {CLASSES, ATTRIBUTES, OBJECTS, PAGES}


@dataclass
class Saved:
    """What a backup needs in order to undo some deletions, in their order."""

    rows: list[tuple[Member, list[str]]] = field(default_factory=list)
    """The text of the policy's own rows."""
    changes: list[Changes] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)

    def add(self, other: "Saved") -> None:
        self.rows += other.rows
        self.changes += other.changes
        self.chunks += other.chunks


def unsaved(what: str, remedy: str = "") -> RefusedError:
    return RefusedError(Veto("trigger", f"{what}, so the backup could not undo it; {remedy}set backup = false"))


class Witness:
    def __init__(self, session: PostgresSession, table: PostgresTableInfo, backup: bool) -> None:
        self._session, self._table, self._backup = session, table, backup
        self._catalog = table.catalog.using(session)
        self._sources: dict[int, Relation] = {}
        self._repeated: set[str] = set()
        self.in_full: set[Relation] = set()
        self.seconds = 0.0
        """How long the last reading of the tables `in_full` took."""

    def start(self, names: Sequence[str], protection: Protection) -> None:
        """Call it before the rows are deleted."""
        session, table = self._session, self._table
        self._names, self._protection = names, protection
        self._readers: dict[Relation, ChangeReader] = {}
        self._cursors: list[tuple[Keeper, str]] = []
        self._links = Counter[int]()
        if not self._backup and not protection.keepers:
            return
        self._past = past = Past(session)
        places = self._reach(names)
        watched: dict[Relation, list[RowAddress]] = {each: [] for each in self.in_full}
        for place in places:
            if self._matters(place[0]):
                watched.setdefault(self._source(place[0]), []).append(place)
        for relation, own in watched.items():
            only = None if relation in self.in_full else own
            self._readers[relation] = ChangeReader(session, past, member(self._catalog, relation), only)
        for keeper in protection.keepers:
            with session.in_zone(keeper.zone):
                if any(keeper.tables & self._catalog.stores(each) for each in self.in_full):
                    self._cursors.append((keeper, past.declare(f"{keeper.query} AND {past.is_recent}")))
                elif own := [place for place in places if place[0] in keeper.tables]:
                    self._cursors.append((keeper, past.declare(*keeper.at(own))))
        if self._backup and table.is_triggered:
            self._objects = past.large_objects()

    def finish(self, done: Activity, count: int) -> Saved:
        """`done` leaves out the `count` rows themselves. Raises `RefusedError` or `RetryError`."""
        if not self._backup and not self._protection.keepers:
            return Saved()
        began = time.monotonic()
        if self.in_full:
            self._session.run(limit("statement", WRITE_SECONDS))
        saved = Saved()
        for relation in sorted({self._source(oid) for oid in done.touched if self._matters(oid)}):
            saved.changes.append(self._read(relation, done))
        self._protect({place for each in saved.changes for place in (*each.deleted, *each.updated)})
        self.seconds = time.monotonic() - began if self.in_full else 0.0
        if self._backup and self._table.is_triggered:
            saved.chunks = self._read_objects(done, count)
        self._past.close()
        return saved if self._backup else Saved()

    def _reach(self, names: Sequence[str]) -> set[RowAddress]:
        """Returns the rows that foreign keys would remove or change, and notes the most updates in each table."""
        table, walk = self._table, Walk(PostgresLinks(self._session, self._table))
        if table.affected:
            walk.follow(list(enumerate(names)), [each for each in table.references if each.on_delete in WRITES])
        for reference, rows in walk.referring.items():
            if reference.on_delete in UPDATES:
                self._links.update(oid for oid, _ in rows)
        return {place for place, _ in walk.touched(table.reached)}

    def _matters(self, oid: int) -> bool:
        return self._backup or self._protection.covers(oid)

    def _source(self, oid: int) -> Relation:
        """Returns the table to read a partition through, since grants are seldom on the partition itself."""
        if oid not in self._sources:
            *above, relation = self._catalog.above(oid)
            granted = "SELECT WHERE has_table_privilege($1::oid, 'SELECT')"
            self._sources[oid] = next((each for each in above if self._session.rows(granted, each.oid)), relation)
        return self._sources[oid]

    def _read(self, relation: Relation, done: Activity) -> Changes:
        """Returns what happened in one table, if that agrees with the server's counts."""
        _, updated, inserted = done.within(self._catalog.stores(relation))
        detail = f"cannot read the rows of {relation.label} that would go or change with it; grant SELECT on that table"
        unreadable = RefusedError(Veto("trigger", detail))
        if reader := self._readers.get(relation):
            with _unless_denied(unreadable):
                changes = reader.read(bool(updated or inserted))
            for place in [each for each in changes.deleted if each[0] in self._table.own]:
                del changes.deleted[place]  # those are the policy's own deletions
            if self._is_complete(changes, done, reader.reads_all):
                return changes
        if not self._table.is_triggered:
            raise RefusedError(_RACED)
        if relation in self.in_full:
            # On a busy table it is mostly a race, which must not be reported as a lasting obstacle.
            if len(self._names) == 1 and self._names[0] not in self._repeated:
                self._repeated.add(self._names[0])
                raise RetryError
            raise RefusedError(Veto("trigger", f"cannot tell which rows of {relation.label} a trigger changes"))
        with _unless_denied(unreadable):
            self._session.rows(f"SELECT * FROM {relation.only} LIMIT 0")
        self.in_full.add(relation)
        raise RetryError

    def _is_complete(self, changes: Changes, done: Activity, reads_all: bool) -> bool:
        """A cursor misses a row that another session has written between its declaration and the deletion."""
        stores = self._catalog.stores(changes.member.relation)
        (deleted, updated, inserted), gone, changed = done.within(stores), len(changes.deleted), len(changes.updated)
        if (gone, changed) == (deleted, updated):
            return True
        if not self._table.is_triggered:  # several foreign keys may reach one row
            return gone == deleted and updated <= sum(self._links[oid] for oid in stores)
        # A trigger may write a row several times, or delete one that it has inserted.
        return (
            reads_all
            and deleted - inserted <= gone <= deleted
            and self._past.count_written(changes.member.relation.only) <= changed + inserted
        )

    def _protect(self, touched: Collection[RowAddress]) -> None:
        for keeper, cursor in self._cursors:
            if any(place[0] in keeper.tables for place in touched):
                with self._session.in_zone(keeper.zone):
                    rows = [row for row in self._past.fetch(cursor) if row[:2] in touched]
                for veto in keeper.kept(rows).values():
                    raise RefusedError(veto)

    def _read_objects(self, done: Activity, count: int) -> list[Chunk]:
        if done.updated[PAGES] or done.updated[OBJECTS] or (done.deleted[PAGES] and not done.deleted[OBJECTS]):
            raise unsaved("a trigger changes a large object")
        if not done.deleted[OBJECTS]:
            return []
        chunks, size = [], 0
        unreadable = unsaved("a trigger unlinks a large object that the role cannot read", "grant SELECT on it, or ")
        with _unless_denied(unreadable):
            for chunk in self._objects:
                chunks.append(chunk)
                if (size := size + len(chunk.data)) > _MOST_BYTES and count > 1:
                    raise RefusedError(_RACED)  # fewer rows are tried next
        if len({each.object for each in chunks}) < done.deleted[OBJECTS] - done.inserted[OBJECTS]:
            raise RefusedError(_RACED)
        return chunks


@contextlib.contextmanager
def _unless_denied(refusal: RefusedError) -> Iterator[None]:
    try:
        yield
    except PostgresError as error:
        if error.code != DENIED:
            raise
        raise refusal from None


def activity(session: PostgresSession, table: PostgresTableInfo) -> Activity:
    """Returns the counts so far. A trigger can write to any table, and to the server's own."""
    watched = (CLASSES, ATTRIBUTES, OBJECTS, PAGES) if table.is_triggered else table.reached
    rows = session.rows(_COUNTS, oids(watched), table.is_triggered)
    return Activity(*(Counter({row[0]: row[column] for row in rows}) for column in (1, 2, 3)))


def rebuilt_tables(session: PostgresSession, table: PostgresTableInfo, done: Activity) -> list[int]:
    """Returns the tables that a trigger has truncated, dropped or altered, of which the counts show no row."""
    if not any(done.within((CLASSES, ATTRIBUTES))):
        return []
    known = table.catalog.relations
    return sorted(oid for (oid,) in session.rows(_EXCLUSIVE) if oid in known and known[oid].kind in "rp")


class EffectCounter:
    def __init__(self, session: PostgresSession, table: PostgresTableInfo, backup: bool) -> None:
        self._session, self._table, self._backup = session, table, backup
        self.protection = Protection()
        self.witness = Witness(session, table, backup)
        self._actions = {
            (oid, each.on_delete in UPDATES): each.effect
            for each in table.references
            if each.on_delete in WRITES
            for oid in each.child_tables
        }

    def start(self, names: Sequence[str]) -> None:
        if self._table.has_effects:
            self.witness.start(names, self.protection)
            self._before = activity(self._session, self._table)

    def finish(self, count: int) -> tuple[Counter[RowEffect], Saved]:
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
            if veto := self.protection.whole.get(oid):
                raise RefusedError(veto)
        return self._effects(done), self.witness.finish(done, count)

    def _check_own(self, done: Activity, count: int) -> None:
        deleted, updated, inserted = done.within(self._table.own)
        if deleted > count:
            cascades = any((oid, False) in self._actions for oid in self._table.own)
            raise RefusedError(
                Veto("foreign-key" if cascades else "trigger", "other rows of the table would go with it")
            )
        if count > 1 and updated + inserted:  # in turn, one deletion might have saved a later row
            raise RefusedError(KEPT)

    def _check_rebuilt(self, oid: int) -> None:
        what = f"a trigger truncates, drops or alters {self._table.catalog.relations[oid].label}"
        if veto := self.protection.whole.get(oid):
            raise RefusedError(veto)
        if oid in self._table.own or self.protection.covers(oid):
            raise RefusedError(obstacle("trigger", f"{what}, where rows must stay"))
        if self._backup:
            raise unsaved(what)

    def _effects(self, done: Activity) -> Counter[RowEffect]:
        effects, relations = Counter[RowEffect](), self._table.catalog.relations
        for oid in done.touched:
            effects[self._actions.get((oid, False)) or RowEffect(relations[oid].label, "TRIGGER")] += done.deleted[oid]
            if effect := self._actions.get((oid, True)):
                effects[effect] += done.updated[oid]
        effects[RowEffect("pg_largeobject_metadata", "TRIGGER")] += done.deleted[OBJECTS]
        return +effects
