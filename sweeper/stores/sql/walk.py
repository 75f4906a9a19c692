"""Follows foreign keys from row to row, forwards and backwards, without changing the database."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import compress, islice
from operator import itemgetter
from typing import Any, Protocol

from sweeper.core.compact import Digests
from sweeper.core.veto import Veto
from sweeper.stores.sql.cascades import UPDATES, WRITES, Chain, Reached, Reference, RowEffect, Tables, children

LARGE_TABLE = 10_000
"""From this many rows on, a foreign key without an index is worth a warning."""
ROWS_IN_MEMORY = 100_000
_FIRST_ORIGINS, _MOST_ORIGINS = 100, 2000
_JUDGED_AT_ONCE = 20_000
Row = tuple[Any, str]
"""A table, and a row's key or address in it. An address is valid only within one snapshot."""
Kept = Callable[[Collection[Row]], Mapping[Row, Veto]]
"""Returns those of some rows that must stay as they are."""
KeptAlong = Callable[[Chain, Collection[Row]], Mapping[Row, Veto]]
"""Returns those of some parents from which a chain leads to such a row."""
_Origins = frozenset[int]
_Rows = dict[Row, _Origins]


class Links(Protocol):
    """A database's SQL for the foreign keys that deleting a policy's rows can set off."""

    own: Tables
    """The policy's table, with its partitions and heirs."""
    references: Sequence[Reference]

    def snapshot(self) -> AbstractContextManager[None]:
        """Surrounds questions that must see one state of the database."""

    def find(self, names: Sequence[str]) -> Mapping[str, Row]:
        """Returns some of the policy's rows, by name."""

    def names_of(self, rows: Collection[Row]) -> Mapping[Row, str]:
        """Returns the names of some of the policy's rows."""

    def children(self, reference: Reference, parents: Collection[Row], most: int) -> Iterable[tuple[Row, Row]]:
        """Returns each parent with each row that refers to it, up to `most` pairs."""

    def count_along(self, chain: Chain, parents: Collection[Row]) -> Iterable[tuple[Row, int]]:
        """Returns each parent from which a chain leads to any rows of its last table, with their number."""

    def parents(self, reference: Reference, tables: Tables, rows: Collection[Row] | None) -> set[Row]:
        """Returns the rows that some rows of some tables refer to. None stands for all of them."""


class _TooManyRowsError(Exception):
    """The walk must be repeated from fewer origins."""


def walks(
    links: Links, origins: Iterator[tuple[int, str]], guarded: Tables, kept: Kept, kept_along: KeptAlong | None = None
) -> Iterator[Reached]:
    """Each walk is for as many origins as fit into memory with all that they reach, or for a single one.

    Only rows of the `guarded` tables can be `kept`. Without `kept_along`, they all have to be fetched.
    """
    fetched = frozenset() if kept_along else guarded
    counted = [each for each in links.references if _can_be_counted(each, links, fetched)]
    earlier = Digests() if _cascades_meet(links) else None
    waiting: list[tuple[int, str]] = []
    count = _FIRST_ORIGINS
    while waiting := waiting + list(islice(origins, max(count - len(waiting), 0))):
        count = min(count, len(waiting))
        room = ROWS_IN_MEMORY if count > 1 else sys.maxsize
        try:
            with links.snapshot():
                walk = Walk(links, room, earlier)
                walk.follow(waiting[:count], [each for each in links.references if each not in counted])
                walk.count(counted, guarded, kept_along)
                reached = walk.summary(guarded, kept)
        except _TooManyRowsError:
            count = max(count // 4, 1)
        else:
            yield reached
            # The next walk aims to fill a third of its room, since some origins reach more rows than others.
            fitting = count * ROWS_IN_MEMORY // (3 * (room - walk.room) + 1)
            waiting, count = waiting[count:], max(min(fitting, 4 * count, _MOST_ORIGINS), 1)


def _cascades_meet(links: Links) -> bool:
    """Whether several keys cascade to one table, so that two walks can reach the same row."""
    ways = Counter(table for each in links.references if each.on_delete == "CASCADE" for table in each.child_tables)
    return any(count > 1 for table, count in ways.items() if table not in links.own)


def _can_be_counted(reference: Reference, links: Links, guarded: Tables) -> bool:
    """Whether it does not matter which rows a foreign key reaches, in its table and beyond, but only how many."""
    tables = reference.child_tables
    if reference.on_delete not in WRITES:  # its rows block, unless they go too
        return tables.isdisjoint(links.own | children(links.references, ["CASCADE"]))
    others = [each for each in links.references if each is not reference]
    if tables & (links.own | guarded) or any(tables & each.child_tables for each in others):
        return False
    beyond = [each for each in others if tables & each.parent_tables]
    return all(each.parent == reference.child and _can_be_counted(each, links, guarded) for each in beyond)


def _chain_to(reference: Reference, counted: Sequence[Reference]) -> Chain:
    """Returns the one way to a counted foreign key from the rows that the walk has fetched."""
    for each in counted:
        if each.on_delete == "CASCADE" and each.child == reference.parent:
            return [*_chain_to(each, counted), reference]
    return [reference]


class Walk:
    """Collects the rows that deleting some rows, the origins, would reach. Each comes with its origins' indexes."""

    def __init__(self, links: Links, room: int = sys.maxsize, earlier: Digests | None = None) -> None:
        """There is `room` for that many rows. `earlier` has those that other walks have counted, and gains its own."""
        self._links, self._own, self.room, self._earlier = links, links.own, room, earlier
        self._kept: dict[int, Veto] = {}
        """The origins from which a key that is only counted reaches a row that must stay."""
        self._going: _Rows = {}
        """The origins, and the rows of other tables that cascades take."""
        self.referring: dict[Reference, _Rows] = {}
        """The other rows that each foreign key reaches. A cascade ends at the policy's own, which it never takes."""
        self._counted: dict[Reference, dict[Row, int]] = {}
        """For each foreign key that is only counted, how many rows it reaches from each of `_going`."""

    def follow(self, origins: Sequence[tuple[int, str]], references: Sequence[Reference]) -> None:
        rows = self._links.find([name for _, name in origins])
        losing = {rows[name]: frozenset([index]) for index, name in origins if name in rows}
        going, own = self._going, self._own
        going |= losing
        while losing:
            taken: _Rows = {}
            for reference in references:
                referring, cascades = self.referring.setdefault(reference, {}), reference.on_delete == "CASCADE"
                leads_on = any(reference.child_tables & each.parent_tables for each in references)
                for parent, child in self._children(reference, losing):
                    origin = losing[parent]
                    if not cascades or child[0] in own:
                        _add(referring, child, origin)
                    elif _add(going, child, origin) and leads_on:
                        _add(taken, child, origin)
            losing = taken

    def count(self, references: Sequence[Reference], guarded: Tables, kept_along: KeptAlong | None) -> None:
        """Has the database count the rows that some foreign keys reach. Call it after `follow`."""
        for reference in references:
            chain = _chain_to(reference, references)
            if parents := [row for row in self._going if row[0] in chain[0].parent_tables]:
                self._counted[reference] = dict(self._links.count_along(chain, parents))
                if kept_along and reference.on_delete in WRITES and reference.child_tables & guarded:
                    for parent, veto in kept_along(chain, parents).items():
                        self._kept |= dict.fromkeys(self._going[parent], veto)

    def summary(self, guarded: Tables, kept: Kept) -> Reached:
        blocked = self._blocked(guarded, kept)
        dependents = {
            (row, index)
            for reference, rows in self.referring.items()
            if reference.child_tables & self._own and reference.on_delete not in UPDATES
            for row, origins in self._staying(rows)
            if row[0] in self._own
            for index in origins.difference(blocked)
        }
        names = self._links.names_of({row for row, _ in dependents})
        return Reached(blocked, [(names[row], index) for row, index in dependents], list(self._counts(blocked)))

    def touched(self, tables: Tables) -> Iterator[tuple[Row, _Origins]]:
        """Yields the rows of some tables that would go or change. The policy's own go by their turn, or not at all."""
        if others := tables - self._own:
            yield from _among(others, self._going)
        for reference, rows in self.referring.items():
            if reference.on_delete in UPDATES:
                yield from _among(tables, rows)

    def _children(self, reference: Reference, losing: _Rows) -> list[tuple[Row, Row]]:
        if not (parents := [row for row in losing if row[0] in reference.parent_tables]):
            return []
        pairs = list(self._links.children(reference, parents, self.room))
        self.room -= len(pairs)
        if not self.room:
            raise _TooManyRowsError
        return pairs

    def _staying(self, rows: _Rows) -> Iterator[tuple[Row, _Origins]]:
        """Yields each of some rows with those of its origins with which it does not go, if there are any."""
        for row, origins in rows.items():
            if others := origins - self._going[row] if row in self._going else origins:
                yield row, others

    def _blocked(self, guarded: Tables, kept: Kept) -> dict[int, Veto]:
        blocked, touched = self._kept, self.touched(guarded)
        while some := sorted(islice(touched, _JUDGED_AT_ONCE), key=itemgetter(0)):
            vetoes = kept({row for row, _ in some})
            for row, origins in some:
                if row in vetoes:
                    blocked |= dict.fromkeys(origins, vetoes[row])
        for reference in self._links.references:
            if reference.on_delete not in WRITES:
                veto = Veto("foreign-key", f"a row of {reference.child} refers to it")
                staying = self._staying(self.referring.get(reference, {}))
                others = (origins for row, origins in staying if row[0] not in self._own)
                for origins in (*map(self._going.__getitem__, self._counted.get(reference, ())), *others):
                    blocked |= dict.fromkeys(origins, veto)
        return blocked

    def _counts(self, blocked: Mapping[int, Veto]) -> Iterator[tuple[RowEffect, int, int]]:
        taken, counted = self._going, dict[RowEffect, Counter[_Origins]]()
        if blocked:  # this also drops the counts of keys such as RESTRICT, since they block all their origins
            taken = {row: origins for row, origins in taken.items() if not blocked.keys() >= origins}
        if self._earlier is not None and not all(are_new := self._earlier.take_in(taken)):
            taken = dict(compress(taken.items(), are_new))
        for reference, by_parent in self._counted.items():
            counts = counted[reference.effect] = Counter()
            for parent in filter(taken.__contains__, by_parent):
                counts[taken[parent]] += by_parent[parent]
        cascades, changing = dict[Any, RowEffect](), dict[RowEffect, _Rows]()
        for reference, rows in self.referring.items():
            if reference.on_delete == "CASCADE":
                cascades |= dict.fromkeys(reference.child_tables - self._own, reference.effect)
            elif reference.on_delete in UPDATES:
                for row, origins in self._staying(rows):
                    _add(changing.setdefault(reference.effect, {}), row, origins)
        for (table, origins), count in Counter(zip(map(itemgetter(0), taken), taken.values(), strict=True)).items():
            if table in cascades:
                counted.setdefault(cascades[table], Counter())[origins] += count
        for effect, rows in changing.items():  # each origin sets a column of its own
            counted[effect] = Counter(frozenset([index]) for origins in rows.values() for index in origins)
        for effect, counts in counted.items():
            for origins, count in counts.items():
                if going := origins.difference(blocked) if blocked else origins:
                    yield effect, min(going), count


def _add(rows: _Rows, row: Row, origins: _Origins) -> bool:
    """Returns whether the row has gained an origin. Most keep the very set of their parent, which saves memory."""
    known = rows.get(row)
    if known is not None and origins <= known:
        return False
    rows[row] = known | origins if known else origins
    return True


def _among(tables: Tables, rows: _Rows) -> Iterator[tuple[Row, _Origins]]:
    return ((row, origins) for row, origins in rows.items() if row[0] in tables)


def origins_reaching(links: Links, tables: Tables, rows: Collection[Row] | None) -> Iterable[str]:
    """Names the policy's rows whose deletion would remove or change some rows, or with None any, of some tables."""
    seen: set[Row] = set()
    actions: Sequence[str] = WRITES
    while tables:
        found: set[Row] = set()
        for reference in (each for each in links.references if each.on_delete in actions):
            # A cascade into the policy's table needs no help: a row that stays stops it.
            among = reference.child_tables & (tables - links.own if reference.on_delete == "CASCADE" else tables)
            some = None if rows is None else [row for row in rows if row[0] in among]
            if among and (some is None or some):
                found |= links.parents(reference, among, some)
        rows, actions = found - seen, ["CASCADE"]  # only the first rows must not change either
        tables = frozenset(table for table, _ in rows)
        seen |= found
    return links.names_of([row for row in seen if row[0] in links.own]).values()
