"""All that a run needs to know about a policy's table."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.databases.postgres import Session, oids, quoted
from sweeper.errors import SweeperError
from sweeper.stores.sql.postgres.catalog import Catalog, Reference, Relation
from sweeper.stores.sql.postgres.key import INTEGERS, Key
from sweeper.stores.sql.postgres.times import TimeColumn
from sweeper.stores.sql.postgres.where import Where, examine
from sweeper.stores.sql.sqlite.effects import UPDATES

# In tgtype, 8 is DELETE and 16 is UPDATE.
_HAS_TRIGGERS = """
    SELECT EXISTS (
        SELECT FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D'
            AND (tgrelid = ANY($1::oid[]) AND tgtype & 8 > 0 OR tgrelid = ANY($2::oid[]) AND tgtype & 16 > 0)
    ) OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = ANY($1::oid[] || $2::oid[]) AND ev_type IN ('2', '4'))
"""
# A foreign key shows as triggers on the table that it refers to.
# Not timestamp(3): Prisma declares its columns so, with such a default, and then writes UTC itself.
_DEFAULTS_TO_LOCAL_TIME = """
    SELECT FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = $1::oid AND attname::text = $2 AND atttypmod <> 3
        AND pg_get_expr(adbin, adrelid) ~* '^(now|localtimestamp|current_date|[a-z]+_timestamp)([(][0-9]*[)])?$'
"""
_LAYOUT = """
    SELECT md5(concat_ws('/', to_regclass($1)::oid,
        ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = ANY($2::oid[]) AND attnum > 0 ORDER BY attrelid, attnum),
        ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = ANY($2::oid[]) AND contype = 'p' ORDER BY 1),
        ARRAY(SELECT (oid, tgenabled) FROM pg_trigger WHERE tgrelid = ANY($3::oid[]) ORDER BY oid),
        ARRAY(SELECT oid FROM pg_rewrite WHERE ev_class = ANY($3::oid[]) ORDER BY 1),
        ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY($4::oid[]) ORDER BY 1)))
"""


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
class Table:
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
    key: Key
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
        return self.is_triggered or any(each.on_delete in ("CASCADE", *UPDATES) for each in self.references)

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

    def layout(self, session: Session) -> str:
        """Returns a text that differs once the table, its columns, its foreign keys or its triggers do.

        So does a new partition that a foreign key can reach, since its rows would go uncounted and unchecked.
        """
        cascaded = oids(_children(self.catalog, self.references, ["CASCADE", *UPDATES]))
        members = oids(each.relation.oid for each in self.members)
        return str(session.rows(_LAYOUT, self.relation.sql, members, oids(self.reached), cascaded)[0][0])


def describe(session: Session, policy: RowsPolicy) -> Table:
    """Looks the policy's table up. Raises `SweeperError` for anything in the policy that the database lacks."""
    catalog = Catalog(session)
    relation = catalog.find(policy.table)
    key, own, references = Key(catalog, relation), catalog.family(relation), catalog.references(relation)
    losing, updated = own | _children(catalog, references, ["CASCADE"]), _children(catalog, references, UPDATES)
    ((is_triggered,),) = session.rows(_HAS_TRIGGERS, oids(losing), oids(updated))
    is_triggered = is_triggered or _updates_go_on(catalog, references)
    where = Where()
    if policy.where:
        changed = frozenset(catalog.relations) if is_triggered else losing | updated
        where = examine(catalog, relation, key.source, policy.where, changed)
    group = "NULL::int"
    if policy.group_by and policy.grouped:
        group = quoted(catalog.column(relation, "group_by", policy.group_by))
        group += "" if session.types(f"SELECT {group} FROM {key.source}")[0] in INTEGERS else "::text"
    members = [member(catalog, each) for each in (relation, *key.heirs)]
    time = time_column(catalog, relation, catalog.column(relation, "time_column", policy.time_column), policy.timezone)
    return Table(catalog, relation, own, losing, updated, members, key, time, group, where, references, is_triggered)


def time_column(catalog: Catalog, relation: Relation, name: str, zone: tzinfo | None) -> TimeColumn:
    """`zone` is the policy's."""
    (type_,) = catalog.session.types(f"SELECT {quoted(name)} FROM {relation.sql}")
    return TimeColumn(name, type_, not zone and not catalog.session.rows(_DEFAULTS_TO_LOCAL_TIME, relation.oid, name))


def check_deletable(session: Session, table: Table, backup: bool) -> None:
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
        catalog.stores(update.child) & catalog.stores(other.parent)
        and {column for column, _ in update.columns} & {target for _, target in other.columns}
        for other in catalog.foreign_keys()
        for update in updates
    )


def _children(catalog: Catalog, references: list[Reference], actions: Iterable[str]) -> frozenset[int]:
    return frozenset(oid for each in references if each.on_delete in actions for oid in catalog.stores(each.child))
