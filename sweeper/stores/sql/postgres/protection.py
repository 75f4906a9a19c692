"""Finds the rows that holds and other policies keep, and those whose deletion would reach one.

A row has a name in its partition and another in each table above that, so rows are compared by place.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from typing import Any, NamedTuple

from sweeper.config.policy import RowsPolicy
from sweeper.core.holds import Terms
from sweeper.core.veto import Veto
from sweeper.databases.postgres import DENIED, PostgresError, PostgresSession, oids
from sweeper.databases.sql import splits
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.stores.sql.listing import Lister
from sweeper.stores.sql.postgres.catalog import Catalog, Relation
from sweeper.stores.sql.postgres.key import PrimaryKey, RowAddress, at_places, place_parameters
from sweeper.stores.sql.postgres.links import PostgresLinks
from sweeper.stores.sql.postgres.schema import PostgresTableInfo, connect, describe, list_rows, lister
from sweeper.stores.sql.protection import (
    Floors,
    Marks,
    TableHoldGuard,
    awaits_review,
    held_child,
    protected_by_policies,
)
from sweeper.stores.sql.walk import origins_reaching

_Held = dict[tuple[Relation, Terms], list[str | None]]
"""The keys that are held in a table. None stands for every row."""
_Judge = Callable[[list[Any]], list[Veto | None]]


class PostgresHoldGuard(TableHoldGuard):
    @staticmethod
    def lacks(name: str, context: RunContext) -> bool:
        with connect(context) as session, session.reading():
            catalog = Catalog(session)
            return not any(
                None in keys or any(look_up(catalog, relation, keys))
                for (relation, _), keys in by_table(catalog, {name: Terms("", 0)}).items()
            )

    @staticmethod
    def table_ids(names: Collection[str], context: RunContext) -> dict[str, set[str]]:
        with connect(context) as session, session.reading():
            catalog = Catalog(session)
            tables = {name: by_table(catalog, {name: Terms("", 0)}) for name in names}
            families = {name: {oid for each, _ in its for oid in catalog.family(each)} for name, its in tables.items()}
            marks = _marks(session, set[int]().union(*families.values()))
        return {name: {mark for oid in family for mark in marks.get(oid, ())} for name, family in families.items()}

    def _look_up(self, held: Mapping[str, Terms], context: RunContext) -> Marks:
        with connect(context) as session, session.reading():
            table = describe(session, context.policy_as(RowsPolicy))
            for (relation, terms), keys in by_table(table.catalog, held).items():
                if not table.catalog.family(relation).isdisjoint(table.reached):
                    self._add(session, table, relation, keys, terms)
            families = ((each, table.catalog.family(each)) for each in table.catalog.relations.values())
            labels = {each.oid: each.label for each, its in families if its & table.own or _can_reach(table, its)}
            return {labels[oid]: marks for oid, marks in _marks(session, labels).items()}

    def _add(
        self,
        session: PostgresSession,
        table: PostgresTableInfo,
        relation: Relation,
        keys: list[str | None],
        terms: Terms,
    ) -> None:
        family, key, label = table.catalog.family(relation), table.key, table.relation.label
        if None in keys and family >= table.own:
            self._whole = terms
            return
        if relation == table.relation:
            self._keep(label, filter(None, keys), terms)
        if None in keys:
            places, query = None, f"SELECT {key.values} FROM {key.source} WHERE tableoid = ANY($1::oid[])"
            self._keep(label, key.names(session.rows(query, oids(family))), terms)
        else:
            places = {place for _, place in look_up(table.catalog, relation, keys)}
            self._keep(label, key.names_at(session, places).values(), terms)
        parents = origins_reaching(PostgresLinks(session, table), family, places)
        self._keep_parents(label, parents, relation.label, terms)


def _marks(session: PostgresSession, tables: Collection[int]) -> dict[int, set[str]]:
    """A restored dump gives the oids to other tables, so one counts only in the same cluster or with the same columns.

    The first mark outlasts a change of the columns, and the second pg_upgrade.
    """
    query = """
        SELECT attrelid, (SELECT system_identifier FROM pg_control_system()),
            left(md5(string_agg(attname::text, ',' ORDER BY attnum)), 8)
        FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped GROUP BY attrelid
    """
    rows = session.rows(query, oids(tables))
    return {oid: {f"{oid}-{cluster}", f"{oid}-{columns}"} for oid, cluster, columns in rows}


def by_table(catalog: Catalog, held: Mapping[str, Terms]) -> _Held:
    found: _Held = {}
    for text, terms in held.items():
        for name, key in splits(text):
            for relation in catalog.matching(name, ["public"]):
                found.setdefault((relation, terms), []).append(key)
    return found


def look_up(catalog: Catalog, relation: Relation, keys: list[str | None]) -> Iterator[tuple[str, RowAddress]]:
    """Yields the name and the place of each row that one of some keys finds."""
    try:
        key = PrimaryKey(catalog, relation)
    except PostgresError:
        raise
    except SweeperError:  # without a key, no row has a name
        return
    waiting = [[each for each in keys if each is not None]]
    while waiting:
        part = waiting.pop()
        try:
            with catalog.session.savepoint():
                found = key.places(catalog.session, part)
        except (ValueError, PostgresError) as error:
            if isinstance(error, PostgresError) and not error.code.startswith(("22", "23", "42P01", "42602")):
                raise
            # One of them is a key that no row of this table can have.
            waiting += [part[: len(part) // 2], part[len(part) // 2 :]] if len(part) > 1 else []
        else:
            yield from found.items()


class Keeper(NamedTuple):
    """Protects some rows of one table."""

    relation: Relation
    tables: frozenset[int]
    query: str
    """Selects each row's place, and then what `judge` needs. It ends in a condition."""
    zone: tzinfo | None
    judge: _Judge

    def at(self, places: Collection[RowAddress]) -> tuple[str, str, str]:
        """Returns the query for some rows, and its parameters."""
        return f"{self.query} AND {at_places(self.relation.sql)}", *place_parameters(places)

    def kept(self, rows: list[Any]) -> dict[RowAddress, Veto]:
        verdicts = self.judge([row[2:] for row in rows]) if rows else []
        return {row[:2]: verdict for row, verdict in zip(rows, verdicts, strict=True) if verdict}


@dataclass
class Protection:
    whole: dict[int, Veto] = field(default_factory=dict)
    """The tables in which no row may go or change, by oid."""
    keepers: list[Keeper] = field(default_factory=list)

    def __or__(self, other: "Protection") -> "Protection":
        """Where both protect a row, the reason is the other's."""
        return Protection(self.whole | other.whole, other.keepers + self.keepers)

    @property
    def tables(self) -> frozenset[int]:
        return frozenset(self.whole).union(*(keeper.tables for keeper in self.keepers))

    def covers(self, oid: int) -> bool:
        return any(oid in keeper.tables for keeper in self.keepers)

    def kept(self, session: PostgresSession, places: Collection[RowAddress]) -> dict[RowAddress, Veto]:
        """Returns those of some rows that must stay as they are."""
        found = {place: self.whole[place[0]] for place in places if place[0] in self.whole}
        for keeper in self.keepers:
            if own := [place for place in places if place[0] in keeper.tables]:
                with session.in_zone(keeper.zone):
                    found |= keeper.kept(session.rows(*keeper.at(own)))
        return found


def by_holds(session: PostgresSession, table: PostgresTableInfo, held: Mapping[str, Terms]) -> Protection:
    found, catalog = Protection(), table.catalog.using(session)
    for (relation, terms), keys in by_table(catalog, held).items():
        family, veto = catalog.family(relation), held_child(relation.label, terms)
        if not _can_reach(table, family):
            continue
        try:
            with session.savepoint():
                names = set() if None in keys else {name for name, _ in look_up(catalog, relation, keys)}
        except PostgresError as error:
            if error.code != DENIED:
                raise
            keys, names = [None], set()  # its rows cannot be told apart
        if None in keys:
            found.whole |= dict.fromkeys(family, veto)
        elif names:
            key = PrimaryKey(catalog, relation)
            query = f"SELECT tableoid, ctid::text, {key.values} FROM {key.source} WHERE true"
            found.keepers.append(Keeper(relation, family, query, None, partial(_by_name, key, names, veto)))
    return found


def by_policies(context: RunContext, table: PostgresTableInfo, held: Mapping[str, Terms]) -> Protection:
    """Reads the tables of the other policies that a deletion can reach. Call it outside a transaction."""
    policy, catalog = context.policy_as(RowsPolicy), table.catalog

    def reached(other: RowsPolicy) -> dict[str, frozenset[int]]:
        # Another role may have another search path.
        schemas = {each.schema for each in catalog.relations.values()} if other.database != policy.database else ()
        families = {each.label: catalog.family(each) for each in catalog.matching(other.table, schemas)}
        return {label: family for label, family in families.items() if _can_reach(table, family)}

    return Protection(*protected_by_policies(context, table.own, reached, partial(_keeper, policy, held)))


def _can_reach(table: PostgresTableInfo, family: frozenset[int]) -> bool:
    return table.is_triggered or not family.isdisjoint(table.affected)


def _keeper(asking: RowsPolicy, held: Mapping[str, Terms], context: RunContext, needs_review: bool) -> Keeper:
    policy = context.policy_as(RowsPolicy)
    with connect(context) as session:
        with session.reading():
            table = describe(session, policy)
            relation, rows = table.relation, lister(table, context)
            on_hold = {
                name
                for (each, _), keys in by_table(table.catalog, held).items()
                if each == relation
                for name, _ in look_up(table.catalog, relation, keys)
            }
        judge: _Judge = partial(_all, awaits_review(relation.label))
        if not needs_review:
            floors = Floors(list_rows(session, table, context), context, relation.label, on_hold)
            judge = partial(_by_floors, floors, rows)
    query = f"SELECT tableoid, ctid::text, {table.facts} FROM {table.key.source} WHERE {table.where.sql}"
    if asking.database != policy.database:  # the role that deletes must be able to ask it too
        with PostgresSession(asking.database, context.stop) as session, session.reading():
            session.rows(f"{query} LIMIT 0")
    return Keeper(relation, table.own, query, policy.timezone, judge)


def _all(veto: Veto, rows: list[Any]) -> list[Veto | None]:
    return [veto] * len(rows)


def _by_name(key: PrimaryKey, names: Collection[str], veto: Veto, rows: list[Any]) -> list[Veto | None]:
    return [veto if name in names else None for name in key.names(rows)]


def _by_floors(floors: Floors, reader: Lister, rows: list[Any]) -> list[Veto | None]:
    listing = reader.listing(reader.page(rows))
    return [
        floors.on(name, None if at in listing.health else time, listing.groups[at] if listing.groups else None)
        for at, (name, time) in enumerate(zip(listing.names(), listing.times, strict=True))
    ]


GUARD = PostgresHoldGuard
