"""All that a run needs to know about a policy's table."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any, NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Inventory
from sweeper.databases.postgres import PostgresError, PostgresSession, oids, quoted
from sweeper.databases.sql import KeyedTable, with_shortcuts
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.stores.sql import listing
from sweeper.stores.sql.cascades import UPDATES, WRITES, Reference, children
from sweeper.stores.sql.postgres.catalog import Catalog, Relation
from sweeper.stores.sql.postgres.key import INTEGERS, PrimaryKey, TimeColumn

# In tgtype, 8 is DELETE and 16 is UPDATE.
_HAS_TRIGGERS = """
    SELECT EXISTS (
        SELECT FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D'
            AND (tgrelid = ANY($1::oid[]) AND tgtype & 8 > 0 OR tgrelid = ANY($2::oid[]) AND tgtype & 16 > 0)
    ) OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = ANY($1::oid[] || $2::oid[]) AND ev_type IN ('2', '4'))
"""
# Not timestamp(3): Prisma declares its columns so, with such a default, and then writes UTC itself.
_DEFAULTS_TO_LOCAL_TIME = """
    SELECT FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = $1::oid AND attname::text = $2 AND atttypmod <> 3
        AND pg_get_expr(adbin, adrelid) ~* '^(now|localtimestamp|current_date|[a-z]+_timestamp)([(][0-9]*[)])?$'
"""
# A foreign key shows as triggers on the table that it refers to.
_LAYOUT = """
    SELECT md5(concat_ws('/', to_regclass($1)::oid,
        ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = ANY($2::oid[]) AND attnum > 0 ORDER BY attrelid, attnum),
        ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = ANY($2::oid[]) AND contype = 'p' ORDER BY 1),
        ARRAY(SELECT (oid, tgenabled) FROM pg_trigger WHERE tgrelid = ANY($3::oid[]) ORDER BY oid),
        ARRAY(SELECT oid FROM pg_rewrite WHERE ev_class = ANY($3::oid[]) ORDER BY 1),
        ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY($4::oid[]) ORDER BY 1)))
"""
# A page's keys, times and last key, as one row. Reading that takes a quarter of the CPU time that its rows would.
_AS_COLUMNS = "SELECT string_agg(sweeper_0::text, ','), array_agg(sweeper_time), max(sweeper_0)::int8 FROM ({}) AS page"
_OWN_QUOTING = re.compile(r"[\\$`\[]|/\*|--")
"""What PostgreSQL may split into other words than `with_shortcuts` does."""
_OWN_FUNCTIONS = """
    SELECT DISTINCT proname::text FROM pg_proc WHERE provolatile <> 'i' AND strpos($1, proname) > 0
        AND (pronamespace <> 'pg_catalog'::regnamespace OR proname ~ '_to_xml')
"""


class Where(NamedTuple):
    sql: str = "true"
    recheck: str = "true"
    """The same, but cheaper to ask about a single row."""
    has_subquery: bool = False
    """It reads tables, so evaluating it for one row may cost as much as for all."""
    changed_inputs: tuple[str, ...] = ()
    """The tables that it reads and a deletion may change, and the functions that may read any."""


class Member(NamedTuple):
    """A table as a backup saves it."""

    relation: Relation
    saved: tuple[str, ...]
    """The `inserted` columns, and the key's even if they are generated. All names are quoted."""
    inserted: tuple[str, ...]
    """Those that are not generated."""
    key: tuple[str, ...]
    """Empty without a primary key."""
    key_types: tuple[str, ...]

    def text(self, alias: str) -> str:
        """Returns an expression for a row as it is saved."""
        return f"ROW({', '.join(f'{alias}.{name}' for name in self.saved)})::text"


@dataclass(frozen=True)
class PostgresTableInfo:
    catalog: Catalog
    relation: Relation
    own: frozenset[int]
    """The oids of the tables that have its rows."""
    losing: frozenset[int]
    """Those, and the ones that a cascade can reach."""
    updated: frozenset[int]
    """The ones in which a foreign key can set a column."""
    members: list[Member]
    """The table, and those that inherit from it and may have more columns."""
    key: PrimaryKey
    time: TimeColumn
    group: str
    """An expression, which is NULL without `group_by`."""
    where: Where
    references: list[Reference]
    is_triggered: bool
    """A deletion can set off a trigger or a rule, which may change any table."""

    @property
    def reached(self) -> frozenset[int]:
        return self.losing | self.updated

    @cached_property
    def affected(self) -> frozenset[int]:
        """The tables in which a foreign key can remove or change a row. Its own rows are never left to a cascade."""
        return (self.losing - self.own) | self.updated

    @property
    def has_effects(self) -> bool:
        """Whether a deletion can remove or change other rows."""
        return self.is_triggered or any(each.on_delete in WRITES for each in self.references)

    @property
    def facts(self) -> str:
        """What to select for a `Lister`."""
        return f"{self.time.value} AS sweeper_time, {self.group} AS sweeper_group, {self.key.values}"

    @property
    def saved_row(self) -> str:
        """An expression for a row as it is saved. Only an heir's own columns need a grant on that heir."""
        table, cases = self.relation.sql, []
        for each in self.members[1:]:
            text = each.text(table)
            if not set(each.saved) <= set(self.members[0].saved):
                source = f"{each.relation.only} sweeper_heir WHERE sweeper_heir.ctid = {table}.ctid"
                text = f"(SELECT {each.text('sweeper_heir')} FROM {source})"
            cases.append(f"WHEN '{each.relation.oid}' THEN {text}")
        own = self.members[0].text(table)
        return f"CASE {table}.tableoid {' '.join(cases)} ELSE {own} END" if cases else own

    def layout(self, session: PostgresSession) -> str:
        """Returns a text that differs once the table, its columns, its foreign keys or its triggers do.

        So does a new partition that a foreign key can reach, since its rows would go uncounted and unchecked.
        """
        cascaded = oids(children(self.references, WRITES))
        members = oids(each.relation.oid for each in self.members)
        return str(session.rows(_LAYOUT, self.relation.sql, members, oids(self.reached), cascaded)[0][0])


def connect(context: RunContext) -> PostgresSession:
    policy = context.policy_as(RowsPolicy)
    return PostgresSession(policy.database, context.stop, policy.timezone)


def describe(session: PostgresSession, policy: RowsPolicy) -> PostgresTableInfo:
    """Looks the policy's table up. Raises `SweeperError` for anything in the policy that the database lacks."""
    catalog = Catalog(session)
    relation = catalog.find(policy.table)
    key, own, references = PrimaryKey(catalog, relation), catalog.family(relation), catalog.references(relation)
    losing, updated = own | children(references, ["CASCADE"]), children(references, UPDATES)
    ((is_triggered,),) = session.rows(_HAS_TRIGGERS, oids(losing), oids(updated))
    is_triggered = is_triggered or _updates_go_on(catalog, references)
    where = Where()
    if policy.where:
        changed = frozenset(catalog.relations) if is_triggered else losing | updated
        where = _examine_where(catalog, relation, key, policy.where, changed)
    group = "NULL::int"
    if policy.group_by and policy.grouped:
        group = quoted(catalog.column(relation, "group_by", policy.group_by))
        group += "" if session.types(f"SELECT {group} FROM {key.source}")[0] in INTEGERS else "::text"
    members = [member(catalog, each) for each in (relation, *key.heirs)]
    time = time_column(catalog, relation, catalog.column(relation, "time_column", policy.time_column), policy.timezone)
    return PostgresTableInfo(
        catalog, relation, own, losing, updated, members, key, time, group, where, references, is_triggered
    )


def lister(table: PostgresTableInfo, context: RunContext) -> listing.Lister:
    policy = table.time.reading(context.policy_as(RowsPolicy))
    root = f"{policy.server}#{table.relation.label}"
    return listing.Lister(root, table.key.naming, policy, context, has_instants=table.time.is_instant)


def list_rows(session: PostgresSession, table: PostgresTableInfo, context: RunContext) -> Inventory:
    rows = lister(table, context)
    return rows.inventory(_pages(session, table, context.policy_as(RowsPolicy), rows))


def _pages(
    session: PostgresSession, table: PostgresTableInfo, policy: RowsPolicy, reader: listing.Lister
) -> Iterator[listing.Page]:
    """Reads each page in a transaction of its own, where that is safe.

    A row that is rewritten under a new key may then be seen twice, so rules that count rows need one snapshot.
    """
    key, size = table.key, listing.ROWS_PER_LISTING
    query = f"SELECT {table.facts} FROM {key.source} WHERE {table.where.sql}"
    if policy.ranks_items or policy.floor > 1 or table.where.has_subquery or key.heirs:
        with session.reading():
            yield from map(reader.page, session.pages(query, size))
        return
    last: Sequence[object] = ()
    while True:
        part = f"{query} {f'AND {key.after}' if last else ''} ORDER BY {key.columns} LIMIT {size}"
        with session.reading():
            if key.is_integer and not policy.grouped:
                ((names, times, *last),) = session.rows(_AS_COLUMNS.format(part), *map(str, last))
                page = listing.Page(names.split(",") if names else [], times, ())
            else:
                rows = session.rows(part, *map(str, last))
                page, last = reader.page(rows), rows[-1][-key.width :] if rows else ()
        if page.names:
            yield page
        if len(page.names) < size:
            return


def time_column(catalog: Catalog, relation: Relation, name: str, zone: tzinfo | None) -> TimeColumn:
    """`zone` is the policy's."""
    (type_,) = catalog.session.types(f"SELECT {quoted(name)} FROM {relation.sql}")
    return TimeColumn(name, type_, not zone and not catalog.session.rows(_DEFAULTS_TO_LOCAL_TIME, relation.oid, name))


def check_deletable(session: PostgresSession, table: PostgresTableInfo, backup: bool) -> None:
    """Plans a deletion without running it, so that a dry run fails where the real one would."""
    session.rows(f"EXPLAIN SELECT FROM {table.key.source} FOR UPDATE")
    session.rows(f"EXPLAIN DELETE FROM {table.key.source} RETURNING {table.saved_row if backup else 1}")
    if (table.references or table.is_triggered) and session.rows("SHOW track_counts") != [("on",)]:
        raise SweeperError("the server does not count what a cascade or a trigger deletes; turn track_counts on")


def member(catalog: Catalog, relation: Relation) -> Member:
    key = catalog.primary_key(relation)
    saved = {each.name: each for each in catalog.columns(relation) if not each.is_generated or each.name in key}
    inserted = tuple(quoted(each.name) for each in saved.values() if not each.is_generated)
    types = tuple(saved[name].type for name in key)
    return Member(relation, tuple(map(quoted, saved)), inserted, tuple(map(quoted, key)), types)


def _updates_go_on(catalog: Catalog, references: list[Reference]) -> bool:
    """Whether a column that a foreign key sets is the target of another, whose ON UPDATE acts like a trigger."""
    updates = [each for each in references if each.on_delete in UPDATES]
    return bool(updates) and any(
        update.child_tables & other.parent_tables
        and {column for column, _ in update.columns} & {target for _, target in other.columns}
        for other in catalog.foreign_keys()
        for update in updates
    )


def _checked_where(session: PostgresSession, source: str, text: str) -> str:
    """Returns one expression in parentheses. Text that would reach out of them is an error in the second form."""
    sql = f"(\n{text}\n)"
    try:
        session.rows(f"SELECT FROM {source} WHERE {sql} LIMIT 0")
        session.rows(f"SELECT CASE WHEN\n{text}\nTHEN 1 END FROM {source} LIMIT 0")
    except PostgresError as error:
        if error.code[:2] not in ("42", "22", "0A", "08") or error.code == "42501":
            raise
        raise SweeperError(
            f"`where` is not a valid condition: {error.reason}; write one SQL condition, like status = 'done'"
        ) from None
    return sql


def _examine_where(catalog: Catalog, table: Relation, key: PrimaryKey, text: str, changed: Collection[int]) -> Where:
    """`changed` has the tables that a deletion may change."""
    session, source = catalog.session, key.source
    sql = _checked_where(session, source, text)
    ((plan,),) = session.rows(f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT {sql} FROM {source}")
    read = set(_subquery_tables(plan[0]["Plan"], False))
    inputs = sorted(each.label for each in map(catalog.relations.__getitem__, changed) if each[1:3] in read)
    shown = str(plan)  # with views expanded
    called = [name for (name,) in session.rows(_OWN_FUNCTIONS, shown) if re.search(rf'{re.escape(name)}"?\(', shown)]
    recheck = _with_shortcuts(catalog, table, key, sql) if inputs else sql
    return Where(sql, recheck, bool(read), (*inputs, *(f"what {name}() reads" for name in called)))


def _with_shortcuts(catalog: Catalog, table: Relation, key: PrimaryKey, sql: str) -> str:
    if not key.is_integer or _OWN_QUOTING.search(sql):
        return sql
    columns = {quoted(each.name) for each in catalog.columns(table)}

    def column(word: str) -> str | None:
        return name if (name := word if word[0] == '"' else quoted(word.lower())) in columns else None

    def is_named(word: str) -> bool:
        return bool(catalog.session.rows("SELECT WHERE to_regclass($1)::oid = $2::oid", word, table.oid))

    return with_shortcuts(sql, KeyedTable(table.sql, key.columns, column, is_named, "="))


def _subquery_tables(node: dict[str, Any], is_inside: bool) -> Iterator[tuple[str, str]]:
    is_inside = is_inside or node.get("Parent Relationship") in ("SubPlan", "InitPlan")
    if is_inside and "Relation Name" in node:
        yield node["Schema"], node["Relation Name"]
    for child in node.get("Plans", ()):
        yield from _subquery_tables(child, is_inside)
