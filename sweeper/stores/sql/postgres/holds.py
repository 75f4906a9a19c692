"""Finds the held rows of a PostgreSQL table, and those whose deletion would reach a held row.

A row has a name in its partition and another in each table above that, so holds are compared by place.
"""

from collections.abc import Iterator, Mapping, Sequence

from sweeper.config.policy import RowsPolicy
from sweeper.core.holds import Holds, Terms
from sweeper.databases.postgres import PostgresError, Session, oids
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.stores.sql.cascades import UPDATES
from sweeper.stores.sql.postgres.catalog import Catalog, Relation
from sweeper.stores.sql.postgres.key import Key, RowAddress, at_places, place_parameters
from sweeper.stores.sql.postgres.names import splits
from sweeper.stores.sql.postgres.schema import TableInfo, connect, describe
from sweeper.stores.sql.protection import TableHoldGuard, held_child

_Held = dict[tuple[Relation, Terms], list[str | None]]
"""The keys that are held in a table. None stands for every row."""


class PostgresHoldGuard(TableHoldGuard):
    def __init__(self, holds: Holds, context: RunContext) -> None:
        super().__init__(holds, context)
        policy = context.policy_as(RowsPolicy)
        database = str(policy.server)
        self._whole = holds.paths.get(database)
        if not self._whole and (held := holds.rows.get(database)):
            with connect(context) as session, session.reading():
                table = describe(session, policy)
                self._prefix = f"{database}#{table.relation.label}/"
                for (relation, terms), keys in by_table(table.catalog, held).items():
                    self._add(session, table, relation, keys, terms)

    @staticmethod
    def lacks(name: str, context: RunContext) -> bool:
        with connect(context) as session, session.reading():
            catalog = Catalog(session)
            return not any(
                None in keys or any(look_up(catalog, relation, keys))
                for (relation, _), keys in by_table(catalog, {name: Terms("", 0)}).items()
            )

    def _add(
        self, session: Session, table: TableInfo, relation: Relation, keys: list[str | None], terms: Terms
    ) -> None:
        family, key = table.catalog.family(relation), table.key
        if family.isdisjoint(table.reached):
            return
        if None in keys and family >= table.own:
            self._whole = terms
            return
        if relation == table.relation:
            self._rows |= {f"{self._prefix}{each}": terms for each in keys}
        if None in keys:
            places, condition, parameters = set[RowAddress](), "c.tableoid = ANY($1::oid[])", [oids(family)]
            own = key.names(session.rows(f"SELECT {key.values} FROM {key.source} c WHERE {condition}", *parameters))
        else:
            places = {place for _, place in look_up(table.catalog, relation, keys)}
            condition, parameters = at_places("c"), [*place_parameters(places)]
            own = list(key.names_at(session, places).values())
        self._rows |= {self._prefix + name: terms for name in own}
        parents = key.names_at(session, _origins(session, table, condition, parameters, places))
        self._parents |= {self._prefix + name: held_child(relation.label, terms) for name in parents.values()}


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
        key = Key(catalog, relation)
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


def _origins(
    session: Session, table: TableInfo, condition: str, parameters: Sequence[str], seen: set[RowAddress]
) -> set[RowAddress]:
    """Follows foreign keys backwards from the rows that meet a condition, and returns the policy's rows that it finds.

    Cascades into the policy's table need no help: a row that stays stops them.
    """
    cascades = [each for each in table.references if each.on_delete == "CASCADE"]
    others = f"c.tableoid <> ALL('{oids(table.own)}'::oid[])"
    # Only the held rows themselves must not change.
    updates = [f"{each.joined} WHERE true" for each in table.references if each.on_delete in UPDATES]
    origins: set[RowAddress] = set()
    while True:
        sources, updates = [*updates, *(f"{each.joined} WHERE {others}" for each in cascades)], []
        queries = (f"SELECT DISTINCT p.tableoid, p.ctid::text FROM {each} AND {condition}" for each in sources)
        found = {row for query in queries for row in session.rows(query, *parameters)} - seen
        if not found:
            return origins
        seen |= found
        origins |= {place for place in found if place[0] in table.own}
        condition, parameters = at_places("c"), place_parameters(found)


GUARD = PostgresHoldGuard
