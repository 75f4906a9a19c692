"""What a database says about its tables. A name from the config is only ever looked up here."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sweeper.config.policy import RowsPolicy
from sweeper.databases.sql import KeyedTable, condition, for_one_row, quoted, with_shortcuts
from sweeper.databases.sqlite import error_name, explain
from sweeper.errors import SweeperError
from sweeper.stores.sql.cascades import Reference, reachable
from sweeper.stores.sql.keys import Key, KeyColumn
from sweeper.stores.sql.sqlite.dependencies import Dependencies, TableReach, find_dependencies, find_reach

_ROWID_NAMES = ("rowid", "_rowid_", "oid")
_KEY_INDEX = """
    SELECT c.name, c.coll, c.key FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c WHERE i.origin = 'pk'
"""


@dataclass(frozen=True)
class SqliteTableInfo:
    """A policy's table. Names are spelt as the schema has them."""

    name: str
    key: Key
    has_primary_key: bool
    """Without one the key is the rowid, which VACUUM may change."""
    rowid: str | None
    """A name for the rowid, if the table has one that no column hides."""
    key_is_rowid: bool
    time_column: str
    group_column: str | None
    where: str
    dependencies: Dependencies
    references: Sequence[Reference]
    """Those that a deletion can set off, through cascades too."""
    keys: dict[str, Key]
    """What tells rows apart, in each table of `references`."""
    reach: TableReach
    schema_version: int

    @property
    def sql(self) -> str:
        return f"main.{quoted(self.name)}"

    @property
    def refers_to_itself(self) -> bool:
        """Whether a deletion can reach a foreign key of this very table."""
        return any(each.child == self.name for each in self.references)

    @property
    def facts(self) -> str:
        """The columns that a verdict rests on."""
        return f"{quoted(self.time_column)}, {quoted(self.group_column) if self.group_column else 'NULL'}"

    @property
    def where_for_one(self) -> str:
        """The same as `where`, but cheaper to ask about a single row."""
        columns = self.dependencies.row_columns or ()
        where = for_one_row(self.where, self.sql, columns)
        if not self.key_is_rowid:
            return where

        def column(word: str) -> str | None:
            return (name := match_name(word.strip("`"), columns)) and quoted(name)

        def is_named(word: str) -> bool:
            return "." not in word and match_name(word.strip("`"), [self.name]) is not None

        return with_shortcuts(where, KeyedTable(self.sql, quoted(self.key[0].name), column, is_named, "IS"))

    def side_effects_on(self, table: str) -> set[str]:
        """Returns how a deletion can harm rows of a table. Deleting other rows of this one is refused anyway."""
        harmless = {"insert", "delete"} if table == self.name else {"insert"}
        return self.reach.written.get(table, set()) - harmless


class Columns:
    """The columns of any table, and the keys among them."""

    def __init__(self, connection: sqlite3.Connection, table: str) -> None:
        found = connection.execute("SELECT pk, name, upper(type) FROM pragma_table_xinfo(?)", [table]).fetchall()
        # In the primary key's index, a rowid has no name.
        index = connection.execute(_KEY_INDEX, [table]).fetchall()
        collations = {name: collation for name, collation, is_key in index if is_key}
        self._table, self.names = table, [name for _, name, _ in found]
        self.primary_key = [
            KeyColumn(name, collations.get(name, "BINARY"), _is_textual(declared))
            for place, name, declared in sorted(found)
            if place
        ]
        self.key_is_rowid = not index
        has_rowid = not index or any(name is None for name, _, _ in index)
        self.rowid_names = [name for name in _ROWID_NAMES if has_rowid and not match_name(name, self.names)]
        """Those that no column has taken, and none for a table WITHOUT ROWID."""
        self.has_movable_rowids = has_rowid and not (self.key_is_rowid and self.primary_key)
        """VACUUM may change a rowid that is no INTEGER PRIMARY KEY."""

    @property
    def naming_key(self) -> Key:
        """The columns by which the log and holds name the rows."""
        return self.primary_key or self.identity

    @property
    def identity(self) -> Key:
        """What tells rows apart: the rowid where there is one, since a primary key beside it may hold NULLs."""
        if key := [KeyColumn(name) for name in self.rowid_names[:1]] or self.primary_key:
            return key
        raise SweeperError(
            f"the table {self._table!r} has columns that hide its rowid, and no primary key; give it one"
        )

    def find(self, setting: str, wanted: str) -> str:
        return _find(setting, wanted, self.names, f"the table {self._table!r} has no column")


def _is_textual(declared: str) -> bool:
    return "INT" not in declared and any(word in declared for word in ("CHAR", "CLOB", "TEXT"))


def schema_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA main.schema_version").fetchone()[0])


def describe(connection: sqlite3.Connection, policy: RowsPolicy) -> SqliteTableInfo:
    """Looks the policy's table up. Raises `SweeperError` for anything in the policy that the database lacks."""
    tables = ordinary_tables(connection)
    name = _find_table(connection, policy.table, tables)
    _check_deletable(connection, name)
    columns = Columns(connection, name)
    references = reachable(
        frozenset([name]), [each for table in tables for each in _references(connection, table, tables)]
    )
    keys = {each.child: Columns(connection, each.child).identity for each in references}
    keys[name] = columns.naming_key
    where = _checked_condition(connection, name, policy.where) if policy.where else "1"
    return SqliteTableInfo(
        name=name,
        key=keys[name],
        has_primary_key=bool(columns.primary_key),
        rowid=next(iter(columns.rowid_names), None),
        key_is_rowid=columns.key_is_rowid,
        time_column=columns.find("time_column", policy.time_column),
        group_column=columns.find("group_by", policy.group_by) if policy.group_by and policy.grouped else None,
        where=where,
        dependencies=find_dependencies(connection, name, columns.names, columns.rowid_names, where),
        references=references,
        keys=keys,
        reach=find_reach(connection, name, tables),
        schema_version=schema_version(connection),
    )


def conflicts(connection: sqlite3.Connection, table: str) -> Iterator[str]:
    """Yields a condition for each unique key. It finds at least the rows that a trigger's `new` row collides with."""
    for name in Columns(connection, table).rowid_names[:1]:
        yield f"{name} = new.{name}"
    # Expressions and generated columns are left out. REPLACE turns a NULL that is forbidden into the default.
    values = {
        name: f"coalesce(new.{quoted(name)}, {default})" if not_null and default else f"new.{quoted(name)}"
        for _, name, _, not_null, default, _ in connection.execute("SELECT * FROM pragma_table_info(?)", [table])
    }
    for (index,) in connection.execute("SELECT name FROM pragma_index_list(?) WHERE `unique`", [table]).fetchall():
        columns = connection.execute("SELECT name, coll FROM pragma_index_xinfo(?) WHERE key", [index])
        same = [f"{quoted(name)} = {values[name]} COLLATE {quoted(each)}" for name, each in columns if name in values]
        yield " AND ".join(same) or "1"


def ordinary_tables(connection: sqlite3.Connection) -> list[str]:
    """Returns all tables but virtual ones, and those in which they or SQLite keep their own data."""
    found = connection.execute("SELECT name, rootpage FROM sqlite_master WHERE type = 'table' ORDER BY 1").fetchall()
    if sqlite3.sqlite_version_info >= (3, 37):
        internal = {row[1] for row in connection.execute("PRAGMA main.table_list") if row[2] == "shadow"}
    else:
        prefixes = tuple(f"{name}_" for name, page in found if not page)
        internal = {name for name, _ in found if name.startswith(prefixes)}
    return [name for name, page in found if page and name not in internal and not name.startswith("sqlite_")]


def _find_table(connection: sqlite3.Connection, wanted: str, tables: list[str]) -> str:
    others = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]
    if match_name(wanted, others) and not match_name(wanted, tables):
        raise SweeperError(
            f"{wanted!r} is a view, or a virtual or internal table; set table to an ordinary one, "
            "with a `where` that selects only the rows that are meant"
        )
    return _find("table", wanted, tables, "the database has no table")


def _find(setting: str, wanted: str, known: Collection[str], lack: str) -> str:
    if (found := match_name(wanted, known)) is not None:
        return found
    # No guess: a similar name, such as created_at for updated_at or log_2025 for log_2024, would delete other rows.
    raise SweeperError(f"{lack} {wanted!r}, so correct `{setting}`; it has: {', '.join(known) or 'none'}")


def match_name(wanted: str, known: Collection[str]) -> str | None:
    """Finds a name as SQLite would, which ignores the case of ASCII letters only."""
    folded = wanted.encode(errors="surrogateescape").lower()
    return next((name for name in known if name.encode(errors="surrogateescape").lower() == folded), None)


def _check_deletable(connection: sqlite3.Connection, table: str) -> None:
    """Compiles a deletion without running it, so that a dry run fails where the real one would."""
    try:
        connection.execute(f"EXPLAIN DELETE FROM main.{quoted(table)} WHERE random()").close()
    except sqlite3.OperationalError as error:
        if not error_name(error).startswith("SQLITE_ERROR"):
            raise
        raise SweeperError(
            f"SQLite cannot delete from {table!r} ({error}); repair the foreign key, trigger or index behind this, "
            "or leave the table to its application"
        ) from None


def _checked_condition(connection: sqlite3.Connection, table: str, where: str) -> str:
    text = condition(where)
    try:
        connection.execute(f"SELECT 1 FROM main.{quoted(table)} WHERE {text} LIMIT 0")
    except sqlite3.Error as error:
        raise SweeperError(f"`where` is not a valid condition: {explain(error)}") from None
    return text


def _references(connection: sqlite3.Connection, child: str, tables: list[str]) -> list[Reference]:
    parts: dict[tuple[int, str, str], list[tuple[str, str]]] = {}
    for number, parent, action, source, target in connection.execute(
        "SELECT id, `table`, on_delete, `from`, `to` FROM pragma_foreign_key_list(?) ORDER BY id, seq", [child]
    ):
        if known := match_name(parent, tables):
            parts.setdefault((number, known, action), []).append((source, target))
    references = []
    for (_, parent, action), pairs in parts.items():
        if pairs[0][1] is None:
            key = Columns(connection, parent).primary_key
            pairs = [(source, column.name) for (source, _), column in zip(pairs, key, strict=False)]
        references.append(Reference(child, parent, action, tuple(pairs), frozenset([child]), frozenset([parent])))
    return references
