"""Accounts for each row that a deletion's cascades and triggers remove or change, to save or to protect it.

Foreign keys say beforehand which rows they will reach. Of a trigger, only the counts tell afterwards which table it
has touched. The deletion is then repeated, and that table is read in full for the rest of the run.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.core.objection import Objection
from sweeper.databases.postgres import DENIED, WRITE_SECONDS, PostgresError, Session, limit
from sweeper.stores.sql.deletion import RefusedError, RetryError
from sweeper.stores.sql.postgres.catalog import Relation
from sweeper.stores.sql.postgres.key import RowAddress
from sweeper.stores.sql.postgres.past import OBJECTS, PAGES, ChangeReader, Changes, Chunk, LargeObjectReader, Past
from sweeper.stores.sql.postgres.protection import Keeper, Protection
from sweeper.stores.sql.postgres.schema import TableInfo, member
from sweeper.stores.sql.postgres.walk import reach

CLASSES, ATTRIBUTES = 1259, 1249  # the oids of pg_class and pg_attribute
_RACED = Objection("in-use", "another transaction has just written a row that depends on it")
_MOST_BYTES = 64 << 20  # of large objects in memory, unless they belong to one row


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

    changes: list[Changes] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)


def unsaved(what: str, remedy: str = "") -> RefusedError:
    return RefusedError(Objection("trigger", f"{what}, so the backup could not undo it; {remedy}set backup = false"))


class Witness:
    def __init__(self, session: Session, table: TableInfo, backup: bool) -> None:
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
        places, self._links = reach(session, table, names)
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
            self._objects = LargeObjectReader(past)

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
        if reader := self._readers.get(relation):
            with _unless_denied(relation):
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
            raise RefusedError(Objection("trigger", f"cannot tell which rows of {relation.label} a trigger changes"))
        with _unless_denied(relation):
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
                for objection in keeper.kept(rows).values():
                    raise RefusedError(objection)

    def _read_objects(self, done: Activity, count: int) -> list[Chunk]:
        if done.updated[PAGES] or done.updated[OBJECTS] or (done.deleted[PAGES] and not done.deleted[OBJECTS]):
            raise unsaved("a trigger changes a large object")
        if not done.deleted[OBJECTS]:
            return []
        chunks, size = [], 0
        try:
            for chunk in self._objects.read():
                chunks.append(chunk)
                if (size := size + len(chunk.data)) > _MOST_BYTES and count > 1:
                    raise RefusedError(_RACED)  # fewer rows are tried next
        except PostgresError as error:
            if error.code != DENIED:
                raise
            raise unsaved(
                "a trigger unlinks a large object that the role cannot read", "grant SELECT on it, or "
            ) from None
        if len({each.object for each in chunks}) < done.deleted[OBJECTS] - done.inserted[OBJECTS]:
            raise RefusedError(_RACED)
        return chunks


@contextlib.contextmanager
def _unless_denied(relation: Relation) -> Iterator[None]:
    try:
        yield
    except PostgresError as error:
        if error.code != DENIED:
            raise
        detail = f"cannot read the rows of {relation.label} that would go or change with it; grant SELECT on that table"
        raise RefusedError(Objection("trigger", detail)) from None
