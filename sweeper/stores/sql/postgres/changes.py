"""Finds the rows of one table that a deletion's cascades and triggers removed or changed."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sweeper.databases.postgres import Session, array
from sweeper.stores.sql.postgres.key import Place, at_places, place_parameters
from sweeper.stores.sql.postgres.past import Past
from sweeper.stores.sql.postgres.schema import Member

# currtid2 follows a row's updates to its latest version.
_LATEST = "SELECT t, currtid2(t::regclass::text, c)::text FROM unnest($1::oid[], $2::tid[]) AS places (t, c)"


class Changes(NamedTuple):
    """Rows are text, by the place that they had."""

    member: Member
    deleted: dict[Place, str]
    updated: dict[Place, tuple[str, str]]
    """Each as it was, and as it is."""


class _Version(NamedTuple):
    place: Place
    xmin: str
    text: str


class ChangeReader:
    """Make it before the deletion."""

    def __init__(self, session: Session, past: Past, member: Member, places: Collection[Place] | None) -> None:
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
