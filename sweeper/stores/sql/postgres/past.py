"""Reads rows as they were before this transaction deleted or changed them.

A cursor keeps the snapshot of its declaration, but reads only when it is fetched. So one that is declared before a
DELETE still sees the old versions after it, and by then their `xmax` shows who has ended them. That takes no more
than SELECT.
"""

from collections.abc import Collection
from typing import Any

from sweeper.databases.postgres import Session, oids

_XIDS = 1 << 32
# A transaction id past the snapshot's would be an error.
_COMMITTED = """
    SELECT (x % 4294967296)::text FROM unnest($1::bigint[]) AS x
    WHERE CASE WHEN x < txid_snapshot_xmax(txid_current_snapshot()) THEN txid_status(x) = 'committed' END
"""
_SAVEPOINT_AGE = "SELECT min(age(transactionid)) FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'ExclusiveLock'"
_MOST_LATER_XIDS = 1_000_000  # a frozen row can have any xmin


class Past:
    """Cursors for one deletion. A rollback closes them too."""

    def __init__(self, session: Session) -> None:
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
