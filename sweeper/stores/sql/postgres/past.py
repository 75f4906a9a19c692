"""Reads rows as they were before this transaction deleted or changed them.

A cursor keeps the snapshot of its declaration, but reads only when it is fetched. So one that is declared before a
DELETE still sees the old versions after it, and by then their `xmax` shows who has ended them. That takes no more
than SELECT.
"""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

from sweeper.databases.postgres import PostgresSession, array, oids
from sweeper.stores.sql.postgres.key import RowAddress, at_places, place_parameters
from sweeper.stores.sql.postgres.schema import Member

_XIDS = 1 << 32
# A transaction id past the snapshot's would be an error.
_COMMITTED = """
    SELECT (x % 4294967296)::text FROM unnest($1::bigint[]) AS x
    WHERE CASE WHEN x < txid_snapshot_xmax(txid_current_snapshot()) THEN txid_status(x) = 'committed' END
"""
_SAVEPOINT_AGE = "SELECT min(age(transactionid)) FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'ExclusiveLock'"
_MOST_LATER_XIDS = 1_000_000  # a frozen row can have any xmin
# currtid2 follows a row's updates to its latest version.
_LATEST = "SELECT t, currtid2(t::regclass::text, c)::text FROM unnest($1::oid[], $2::tid[]) AS places (t, c)"
OBJECTS, PAGES = 2995, 2613  # the oids of pg_largeobject_metadata and pg_largeobject
CHUNK_BYTES = 1 << 20
# lo_get reads with the cursor's snapshot too.
_CHUNKS = f"""
    WITH RECURSIVE chunks (object, start, data, owner, grants) AS (
        SELECT oid, 0::bigint, lo_get(oid, 0, {CHUNK_BYTES}), pg_get_userbyid(lomowner)::text, ARRAY(
            SELECT format('%s ON LARGE OBJECT %s TO %s%s', privilege_type, m.oid,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
            FROM aclexplode(lomacl) WHERE grantee <> lomowner)
        FROM pg_largeobject_metadata m WHERE {{is_recent}}
        UNION ALL
        SELECT object, start + {CHUNK_BYTES}, lo_get(object, start + {CHUNK_BYTES}, {CHUNK_BYTES}), owner, grants
        FROM chunks WHERE length(data) = {CHUNK_BYTES}
    ) SELECT * FROM chunks
"""


class Chunk(NamedTuple):
    object: int
    start: int
    data: bytes
    owner: str
    grants: list[str]
    """Each is the rest of a GRANT statement."""


class Past:
    """Cursors for one deletion. A rollback closes them too."""

    def __init__(self, session: PostgresSession) -> None:
        self._session, self._cursors = session, list[str]()
        ((self._xid, multi_age),) = session.rows("SELECT txid_current(), mxid_age('1')")
        # The xmax of a row that several transactions hold is a multixact id, which has a counter of its own.
        self.is_recent = (
            f"(age(xmax) <= 0 OR xmax <> '0' AND mxid_age(xmax) BETWEEN 1 AND mxid_age('1')::bigint - ({multi_age}))"
        )
        """The condition for rows that may have been ended since this transaction began to write."""

    def declare(self, query: str, *parameters: str) -> str:
        """Returns a cursor's name."""
        self._cursors.append(name := f"sweeper_past_{len(self._cursors)}")
        self._session.rows(f"DECLARE {name} NO SCROLL CURSOR FOR {query}", *parameters)
        return name

    def fetch(self, cursor: str, count: int | None = None) -> list[Any]:
        return self._session.rows(f"FETCH {count or 'ALL'} FROM {cursor}")

    def large_objects(self) -> Iterator[Chunk]:
        """Call it before the deletion, and read the result after it."""
        cursor = self.declare(_CHUNKS.format(is_recent=self.is_recent))
        return (Chunk(*row) for rows in iter(partial(self.fetch, cursor, 16), []) for row in rows)

    def close(self) -> None:
        if self._cursors:
            self._session.run(*(f"CLOSE {name}" for name in self._cursors))

    def ours(self, xids: Collection[str]) -> set[str]:
        """Returns the ids that are not older than this transaction, and that nobody else has committed."""
        later = {text: distance for text in xids if (distance := (int(text) - self._xid) % _XIDS) < _XIDS // 2}
        return later.keys() - self.committed(later)

    def committed(self, xids: Collection[str]) -> set[str]:
        """Returns the ids of the later transactions that have committed."""
        later = {
            self._xid + distance for text in xids if 0 < (distance := (int(text) - self._xid) % _XIDS) < _XIDS // 2
        }
        return {text for (text,) in self._session.rows(_COMMITTED, oids(later))} if later else set()

    def count_written(self, source: str) -> int:
        """Counts the rows of a table that were inserted or updated since the last savepoint."""
        ((age,),) = self._session.rows(_SAVEPOINT_AGE)
        recent = f"age(xmin) BETWEEN {age - _MOST_LATER_XIDS} AND {age}"
        counts = dict(self._session.rows(f"SELECT xmin::text, count(*) FROM {source} WHERE {recent} GROUP BY 1"))
        return sum(map(counts.__getitem__, self.ours(counts)))


class Changes(NamedTuple):
    """Rows are text, by the place that they had."""

    member: Member
    deleted: dict[RowAddress, str]
    updated: dict[RowAddress, tuple[str, str]]
    """Each as it was, and as it is."""


class _Version(NamedTuple):
    place: RowAddress
    xmin: str
    text: str


class ChangeReader:
    """Make it before the deletion."""

    def __init__(
        self, session: PostgresSession, past: Past, member: Member, places: Collection[RowAddress] | None
    ) -> None:
        """Watches the rows at `places`, or the whole table."""
        self._session, self._past, self.member, self.reads_all = session, past, member, places is None
        key = "".join(f", t.{name}::text" for name in member.key)
        columns = f"tableoid, ctid::text, xmax::text, {member.text('t')}{key}"
        query = f"SELECT {columns} FROM {member.relation.only} t WHERE {past.is_recent}"
        if places is None:
            self._cursor = past.declare(query)
        else:
            self._cursor = past.declare(f"{query} AND {at_places('t')}", *place_parameters(places))

    def read(self, has_updates: bool) -> Changes:
        rows = self._past.fetch(self._cursor)
        foreign = self._past.committed({row[2] for row in rows})
        rows = [row for row in rows if row[2] not in foreign]
        changes = Changes(self.member, {}, {})
        latest = self._by_key(rows) if self.member.key and has_updates else self._by_place(rows, has_updates)
        ours = self._past.ours({each.xmin for each in latest if each})
        for row, version in zip(rows, latest, strict=True):
            if version is None:
                changes.deleted[row[:2]] = row[3]
            elif version.place != row[:2] and version.xmin in ours:  # otherwise it was only locked
                changes.updated[row[:2]] = row[3], version.text
        return changes

    def _by_key(self, rows: list[Any]) -> list[_Version | None]:
        member, numbers = self.member, range(1, len(self.member.key) + 1)
        arrays, names = (", ".join(map(form.format, numbers)) for form in ("${}::text[]", "k{}"))
        same = " AND ".join(map("t.{} = k.k{}::{}".format, member.key, numbers, member.key_types))
        found = self._session.rows(
            f"SELECT t.tableoid, t.ctid::text, t.xmin::text, {member.text('t')}, k.n "
            f"FROM unnest({arrays}) WITH ORDINALITY AS k ({names}, n) JOIN {member.relation.only} t ON {same}",
            *(array([row[3 + number] for row in rows]) for number in numbers),
        )
        versions = {row[4]: _Version(row[:2], row[2], row[3]) for row in found}
        return [versions.get(number) for number in range(1, len(rows) + 1)]

    def _by_place(self, rows: list[Any], has_updates: bool) -> list[_Version | None]:
        places = [row[:2] for row in rows]
        if has_updates:
            places = self._session.rows(_LATEST, *place_parameters(places))
        found = self._session.rows(
            f"SELECT tableoid, ctid::text, xmin::text, {self.member.text('t')} "
            f"FROM {self.member.relation.only} t WHERE {at_places('t')}",
            *place_parameters(places),
        )
        return list(map({row[:2]: _Version(row[:2], row[2], row[3]) for row in found}.get, places))
