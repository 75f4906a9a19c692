"""Reads the large objects that a trigger has unlinked, as they were."""

from collections.abc import Iterator
from typing import NamedTuple

from sweeper.stores.sql.postgres.past import Past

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


class LargeObjectReader:
    """Make it before the deletion."""

    def __init__(self, past: Past) -> None:
        self._past, self._cursor = past, past.declare(_CHUNKS.format(is_recent=past.is_recent))

    def read(self) -> Iterator[Chunk]:
        while rows := self._past.fetch(self._cursor, 16):
            yield from map(Chunk._make, rows)
