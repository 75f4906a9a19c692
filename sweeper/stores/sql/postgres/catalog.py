"""A database's tables and foreign keys. A name from the config is only ever looked up here."""

import copy
from collections.abc import Iterable
from typing import NamedTuple, Self

from sweeper._text import some_of
from sweeper.databases.postgres import PostgresSession, quoted
from sweeper.databases.sql import readings, spellings
from sweeper.errors import SweeperError
from sweeper.stores.sql.cascades import Reference, reachable

_MOST_LISTED = 30
_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
_RELATIONS = """
    SELECT c.oid, n.nspname::text, c.relname::text, c.relkind::text, pg_table_is_visible(c.oid),
        CASE n.nspname WHEN 'public' THEN '' ELSE quote_ident(n.nspname) || '.' END || quote_ident(c.relname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS u (number, place)
    JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place
)"""
# A foreign key to or from a partitioned table is repeated for each partition. Those have a parent.
_REFERENCES = f"""
    SELECT conrelid, confrelid, confdeltype::text,
        {_NAMES.format(numbers="conkey", table="conrelid")}, {_NAMES.format(numbers="confkey", table="confrelid")}
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND {{enforced}} ORDER BY oid
"""


class Relation(NamedTuple):
    oid: int
    schema: str
    name: str
    kind: str
    """As in pg_class: "r" is an ordinary table, and "p" a partitioned one."""
    is_visible: bool
    """The search path finds it."""
    label: str
    """Its name in the log."""

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    @property
    def only(self) -> str:
        """It with its partitions, but without the tables that inherit from it, as its constraints see it."""
        return self.sql if self.kind == "p" else f"ONLY {self.sql}"


class Column(NamedTuple):
    name: str
    type: str
    """Without a length, to which a cast would cut a value."""
    is_generated: bool


class Catalog:
    """Make and use it within a transaction. `find`, `matching`, `family`, `stores` and `above` also work after it."""

    def __init__(self, session: PostgresSession) -> None:
        self.session = session
        self.relations = {row[0]: Relation(*row) for row in session.rows(_RELATIONS)}
        self.labelled = {each.label: each for each in self.relations.values()}
        self._named: dict[str, list[Relation]] = {}
        for relation in self.relations.values():
            self._named.setdefault(relation.name, []).append(relation)
        self._children: dict[int, list[int]] = {}
        self._partitioned: dict[int, Relation] = {}
        for child, parent in session.rows("SELECT inhrelid, inhparent FROM pg_inherits"):
            if child in self.relations and parent in self.relations:
                self._children.setdefault(parent, []).append(child)
                if self.relations[parent].kind == "p":
                    self._partitioned[child] = self.relations[parent]

    def using(self, session: PostgresSession) -> Self:
        """Returns the same tables, with another session for further questions."""
        other = copy.copy(self)
        other.session = session
        return other

    def above(self, oid: int) -> list[Relation]:
        """Returns a table and those of which it is a partition, the topmost first."""
        parent = self._partitioned.get(oid)
        return [*(self.above(parent.oid) if parent else ()), self.relations[oid]]

    def matching(self, text: str, schemas: Iterable[str] = ()) -> set[Relation]:
        """Returns all that a name may mean. One without a schema is looked for on the search path and in `schemas`."""
        return {
            each
            for schema, name in readings(text)
            for each in self._named.get(name, ())
            if each.schema == schema or (schema is None and (each.is_visible or each.schema in schemas))
        }

    def find(self, text: str) -> Relation:
        """Returns a policy's table. There is no guess, since a similar name would delete other rows."""
        found = sorted(self.matching(text))
        if not found:
            known = sorted(each.label for each in self.relations.values() if each.kind in "rp")
            raise SweeperError(f"{self.session.name} has no table {text!r}, so correct `table`; {_listed(known)}")
        if len(found) > 1:
            choices = " or ".join(each.sql for each in found)
            raise SweeperError(f"{text!r} can mean {choices}; set `table` to one of these, with its quotes")
        if any(self.relations[each].kind not in "rp" for each in self.family(found[0])):
            raise SweeperError(
                f"{text!r} is a view, or is or includes a foreign table; set table to an ordinary one, "
                "with a `where` that selects only the rows that are meant"
            )
        return found[0]

    def family(self, relation: Relation) -> frozenset[int]:
        """Returns a table's oid, and those of all its partitions and heirs."""
        found = [relation.oid]
        for oid in found:
            found += self._children.get(oid, ())
        return frozenset(found)

    def stores(self, relation: Relation) -> frozenset[int]:
        """Returns the oids of the tables that `Relation.only` reads."""
        return self.family(relation) if relation.kind == "p" else frozenset([relation.oid])

    def columns(self, relation: Relation) -> list[Column]:
        query = """
            SELECT attname::text, format_type(atttypid, -1), attgenerated <> '' FROM pg_attribute
            WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
        """
        return [Column(*row) for row in self.session.rows(query, relation.oid)]

    def column(self, relation: Relation, setting: str, text: str) -> str:
        """Returns the name of the column that a key of the policy means."""
        known = [each.name for each in self.columns(relation)]
        found = [name for name in spellings(text) if name in known]
        if len(found) > 1:
            raise SweeperError(f"{text!r} can mean two columns; set `{setting}` to one of them in double quotes")
        if not found:
            raise SweeperError(
                f"the table {relation.label} has no column {text!r}, so correct `{setting}`; {_listed(known)}"
            )
        return found[0]

    def primary_key(self, relation: Relation) -> list[str]:
        names = _NAMES.format(numbers="conkey", table="conrelid")
        query = f"SELECT {names} FROM pg_constraint WHERE contype = 'p' AND conrelid = $1::oid"
        return [name for (key,) in self.session.rows(query, relation.oid) for name in key]

    def foreign_keys(self) -> list[Reference]:
        """Returns all but those that are NOT ENFORCED, which neither block nor cascade."""
        query = _REFERENCES.format(enforced="conenforced" if self.session.version >= 18 else "true")
        found = []
        for child_oid, parent_oid, action, columns, targets in self.session.rows(query):
            if (child := self.relations.get(child_oid)) and (parent := self.relations.get(parent_oid)):
                pairs, stores = tuple(zip(columns, targets, strict=True)), (self.stores(child), self.stores(parent))
                found.append(Reference(child.label, parent.label, _ACTIONS[action], pairs, *stores))
        return found

    def parents(self) -> dict[int, set[int]]:
        """Returns the tables whose rows each table may refer to, under all the names that partitioning gives both."""
        found: dict[int, set[int]] = {}
        for each in self.foreign_keys():
            parents = self._with_those_above(each.parent_tables)
            for oid in self._with_those_above(each.child_tables):
                found.setdefault(oid, set()).update(parents)
        return found

    def references(self, relation: Relation) -> list[Reference]:
        """Returns the foreign keys that deleting a table's rows can set off."""
        return reachable(self.family(relation), self.foreign_keys())

    def _with_those_above(self, tables: Iterable[int]) -> set[int]:
        return {each.oid for oid in tables for each in self.above(oid)}


def _listed(names: list[str]) -> str:
    return f"it has: {some_of(names, _MOST_LISTED) or 'none'}"
