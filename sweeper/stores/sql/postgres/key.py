"""The columns that a policy reads: the key that tells rows apart and finds them again, and the time."""

from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.databases.postgres import PostgresSession, array, oids, quoted
from sweeper.errors import SweeperError
from sweeper.stores.sql import keys
from sweeper.stores.sql.postgres.catalog import Catalog, Relation

INTEGERS = (20, 21, 23)
TIMESTAMPTZ = 1184
RowAddress = tuple[int, str]
"""A row's `tableoid` and `ctid`. The second repeats across partitions, and both hold only within one snapshot."""
_DATE, _TIMESTAMP = 1082, 1114
_READ_AS = dict.fromkeys(INTEGERS, "int8") | dict.fromkeys((700, 701, 1700), "float8")


class _Part(NamedTuple):
    column: str
    type: str
    value: str
    """An expression for an integer, or for text that the type reads back."""


class PrimaryKey:
    """The primary key. Tables that inherit from a table can repeat its keys, so there `tableoid` comes first."""

    def __init__(self, catalog: Catalog, relation: Relation) -> None:
        """Raises `SweeperError` if there is no key."""
        self.primary = catalog.primary_key(relation)
        heirs = [catalog.relations[oid] for oid in sorted(catalog.family(relation) - catalog.stores(relation))]
        if not self.primary:
            raise SweeperError(f"the table {relation.label} has no primary key to tell its rows apart; give it one")
        for heir in (each for each in heirs if set(catalog.primary_key(each)) != set(self.primary)):
            raise SweeperError(
                f"{heir.label} inherits from {relation.label}, but lacks its primary key; "
                f"give it the key ({', '.join(self.primary)})"
            )
        self.heirs = heirs
        self.source = relation.sql if heirs else relation.only
        """What to select the rows from."""
        declared = {each.name: each.type for each in catalog.columns(relation)}
        types = catalog.session.types(f"SELECT {', '.join(map(quoted, self.primary))} FROM {self.source}")
        self._parts = [_Part("tableoid", "regclass", "tableoid::regclass::text")] if heirs else []
        for name, oid in zip(self.primary, types, strict=True):
            self._parts.append(_Part(quoted(name), declared[name], _value(quoted(name), oid)))
        self.columns = ", ".join(part.column for part in self._parts)
        # Under its own name, a column's text would take its place in an ORDER BY.
        self.values = ", ".join(f"{part.value} AS sweeper_{number}" for number, part in enumerate(self._parts))
        self.width = len(self._parts)
        self.naming = [keys.KeyColumn(part.column, textual=True) for part in self._parts]
        self.is_integer = self.width == 1 and types[0] in INTEGERS

    @property
    def among(self) -> str:
        """The condition that finds some rows, given `parameters`."""
        if self.width == 1 and not self._parts[0].type.endswith("]"):
            return f"{self.columns} = ANY($1::{self._parts[0].type}[])"
        numbers = range(1, self.width + 1)
        casts = ", ".join(f"k{number}::{part.type}" for number, part in enumerate(self._parts, 1))
        arrays, names = (", ".join(map(form.format, numbers)) for form in ("${}::text[]", "k{}"))
        return f"({self.columns}) IN (SELECT {casts} FROM unnest({arrays}) AS sweeper_keys ({names}))"

    @property
    def after(self) -> str:
        """The condition for the rows that sort after one, given its `values` as text."""
        casts = ", ".join(f"${number}::text::{part.type}" for number, part in enumerate(self._parts, 1))
        return f"({self.columns}) > ({casts})"

    def parameters(self, names: Sequence[str]) -> list[str]:
        """Raises `ValueError` if a name has too few or too many parts."""
        return list(map(array, keys.texts_of(names, self.width)))

    def finding(self, names: Sequence[str]) -> tuple[str, list[str]]:
        """Returns a condition and its parameters for some names from a scan."""
        if self.is_integer and keys.as_range(names):
            return f"{self.columns} BETWEEN $1::bigint AND $2::bigint", [names[0], names[-1]]
        return self.among, self.parameters(names)

    def names(self, rows: Sequence[Sequence[Any]]) -> list[str]:
        """Returns the names of rows that end in `values`."""
        if self.is_integer:
            return list(map(repr, map(itemgetter(-1), rows)))
        return keys.names_in(self.naming, rows)

    def places(self, session: PostgresSession, names: Sequence[str]) -> dict[str, RowAddress]:
        query = f"SELECT tableoid, ctid::text, {self.values} FROM {self.source} WHERE {self.among}"
        rows = session.rows(query, *self.parameters(names))
        return dict(zip(self.names(rows), map(itemgetter(0, 1), rows), strict=True))

    def names_at(self, session: PostgresSession, places: Collection[RowAddress]) -> dict[RowAddress, str]:
        query = f"SELECT tableoid, ctid::text, {self.values} FROM {self.source} t WHERE {at_places('t')}"
        rows = session.rows(query, *place_parameters(places)) if places else []
        return dict(zip(map(itemgetter(0, 1), rows), self.names(rows), strict=True))


def at_places(table: str) -> str:
    """Returns the condition that finds some rows, given `place_parameters`."""
    pairs = "SELECT * FROM unnest($1::oid[], $2::tid[])"
    return f"{table}.ctid = ANY($2::tid[]) AND ({table}.tableoid, {table}.ctid) IN ({pairs})"


def place_parameters(places: Collection[RowAddress]) -> tuple[str, str]:
    return oids(oid for oid, _ in places), array([ctid for _, ctid in places])


def _value(column: str, type_oid: int) -> str:
    if type_oid == TIMESTAMPTZ:  # a row's name must not depend on the policy's timezone
        return f"CASE WHEN isfinite({column}) THEN timezone('UTC', {column})::text || '+00' ELSE {column}::text END"
    return column if type_oid in INTEGERS else f"{column}::text"


class TimeColumn(NamedTuple):
    name: str
    type: int
    may_be_utc: bool = False
    """Nothing says that a value without a zone is in the session's zone, so the later of the two readings counts."""

    @property
    def is_instant(self) -> bool:
        return self.type in (_DATE, _TIMESTAMP, TIMESTAMPTZ)

    @property
    def value(self) -> str:
        """An expression. The session's zone applies, and takes the later reading when the clocks change."""
        column = quoted(self.name)
        if self.type == TIMESTAMPTZ:
            return f"date_part('epoch', {column}::timestamptz)"
        if self.is_instant:
            local = f"({column} + time '23:59:59')" if self.type == _DATE else column
            instant = f"{local}::timestamptz"
            if self.may_be_utc:
                instant = f"greatest({instant}, {local}::timestamp AT TIME ZONE 'UTC')"
            # Converting a value near the end of its type's range is an error, which would stop the whole scan.
            return (
                f"CASE WHEN {column} > '9999-12-31' THEN 'Infinity' WHEN {column} < '0001-01-01' THEN '-Infinity' "
                f"ELSE date_part('epoch', {instant}) END"
            )
        return f"{column}::{_READ_AS.get(self.type, 'text')}"

    def reading(self, policy: RowsPolicy) -> RowsPolicy:
        """Returns the policy with the `time_format` that fits `value`."""
        if not self.is_instant and not policy.time_format:
            raise SweeperError(
                f"the column {self.name!r} is no timestamp or date; "
                'correct `time_column`, or set time_format to "iso", "unix" or "unix_ms"'
            )
        if self.is_instant and policy.time_format not in ("", "iso"):
            raise SweeperError(f"the column {self.name!r} is a timestamp or date; remove time_format")
        return policy.model_copy(update={"time_format": "unix"}) if self.is_instant else policy
