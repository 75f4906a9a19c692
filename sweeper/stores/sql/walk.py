"""Follows foreign keys from row to row, forwards and backwards, without changing the database."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, Protocol

from sweeper.core.objection import Objection
from sweeper.stores.sql.cascades import UPDATES, WRITES, Effect, Reached, Reference, Tables, children

LARGE_TABLE = 10_000
"""From this many rows on, a foreign key without an index is worth a warning."""
ROWS_IN_MEMORY = 100_000
_MOST_ORIGINS = 2000
Row = tuple[Any, str]
"""One of `Tables`, and what finds a row in it. That may hold only within one snapshot."""
Kept = Callable[[Collection[Row]], Mapping[Row, Objection]]
"""Returns those of some rows that must stay as they are."""
_Origins = frozenset[int]
_Rows = dict[Row, _Origins]


class Links(Protocol):
    """A database's SQL for the foreign keys that deleting a policy's rows can set off."""

    own: Tables
    """Those that have the policy's rows."""
    references: Sequence[Reference]

    def snapshot(self) -> AbstractContextManager[None]:
        """Surrounds questions that must see one state of the database."""

    def find(self, names: Sequence[str]) -> Mapping[str, Row]:
        """Returns some of the policy's rows, by name."""

    def names_of(self, rows: Collection[Row]) -> Mapping[Row, str]:
        """Returns the names of some of the policy's rows."""

    def children(self, reference: Reference, parents: Collection[Row], most: int) -> Iterable[tuple[Row, Row]]:
        """Returns each parent with each row that refers to it, up to `most` pairs."""

    def count_children(self, reference: Reference, parents: Collection[Row]) -> Iterable[tuple[Row, int]]:
        """Returns each parent that has any, with their number."""

    def parents(self, reference: Reference, tables: Tables, rows: Collection[Row] | None) -> set[Row]:
        """Returns the rows that some rows of some tables refer to. None stands for all of them."""


class _TooManyRowsError(Exception):
    """The walk must be repeated from fewer origins."""


def walks(links: Links, origins: Iterator[tuple[int, str]], guarded: Tables, kept: Kept) -> Iterator[Reached]:
    """Each walk is for as many origins as fit into memory with all that they reach, or for a single one.

    Only rows of the `guarded` tables can be `kept`.
    """
    leaves = [each for each in links.references if _is_leaf(each, links, guarded)]
    waiting: list[tuple[int, str]] = []
    count = _MOST_ORIGINS
    while waiting := waiting + list(islice(origins, max(count - len(waiting), 0))):
        count = min(count, len(waiting))
        try:
            with links.snapshot():
                walk = Walk(links, ROWS_IN_MEMORY if count > 1 else sys.maxsize)
                walk.follow(waiting[:count], [each for each in links.references if each not in leaves])
                walk.count(leaves)
                reached = walk.summary(guarded, kept)
        except _TooManyRowsError:
            count = max(count // 4, 1)
        else:
            yield reached
            waiting, count = waiting[count:], min(count + count // 8 + 1, _MOST_ORIGINS)


def _is_leaf(reference: Reference, links: Links, guarded: Tables) -> bool:
    """Whether nothing depends on which rows a foreign key reaches, so that it is enough to count them."""
    tables = reference.child_tables
    if reference.on_delete not in WRITES:  # its rows block, unless they go too
        return tables.isdisjoint(links.own | children(links.references, ["CASCADE"]))
    others = [each for each in links.references if each is not reference]
    is_shared = any(tables & (each.child_tables | each.parent_tables) for each in others)
    return not is_shared and tables.isdisjoint(links.own | guarded)


class Walk:
    """Collects the rows that deleting some rows, the origins, would reach. Each comes with its origins' indexes."""

    def __init__(self, links: Links, room: int = sys.maxsize) -> None:
        """There is `room` for that many rows."""
        self._links, self._own, self._room = links, links.own, room
        self.reached: dict[Reference, _Rows] = {}
        self._going: _Rows = {}
        self._counted: dict[Reference, Counter[_Origins]] = {}
        """For each leaf, how many rows it reaches from each set of origins."""

    def follow(self, origins: Sequence[tuple[int, str]], references: Sequence[Reference]) -> None:
        rows = self._links.find([name for _, name in origins])
        losing = {rows[name]: frozenset([index]) for index, name in origins if name in rows}
        while losing:
            _merge(self._going, losing)
            taken: _Rows = {}
            for reference in references:
                found = self._children(reference, losing)
                _merge(self.reached.setdefault(reference, {}), found)
                if reference.on_delete == "CASCADE":  # it ends at the policy's own rows, which are never left to it
                    _merge(taken, {row: each for row, each in self._staying(found) if row[0] not in self._own})
            losing = taken

    def count(self, leaves: Iterable[Reference]) -> None:
        """Call it after `follow`."""
        for reference in leaves:
            counts = self._counted[reference] = Counter()
            if parents := [row for row in self._going if row[0] in reference.parent_tables]:
                for parent, count in self._links.count_children(reference, parents):
                    counts[self._going[parent]] += count

    def summary(self, guarded: Tables, kept: Kept) -> Reached:
        blocked = self._blocked(guarded, kept)
        dependents = {
            (row, index)
            for reference, rows in self.reached.items()
            if reference.child_tables & self._own and reference.on_delete not in UPDATES
            for row, origins in self._staying(rows)
            if row[0] in self._own
            for index in origins.difference(blocked)
        }
        names = self._links.names_of({row for row, _ in dependents})
        return Reached(blocked, [(names[row], index) for row, index in dependents], list(self._counts(blocked)))

    def touched(self, tables: Tables) -> _Rows:
        """Returns the rows of some tables that would go or change. The policy's own go by their turn, or not at all."""
        found: _Rows = {}
        for reference, rows in self.reached.items():
            among = reference.child_tables & (tables if reference.on_delete in UPDATES else tables - self._own)
            if among and reference.on_delete in WRITES:
                _merge(found, {row: origins for row, origins in rows.items() if row[0] in among})
        return found

    def _children(self, reference: Reference, losing: _Rows) -> _Rows:
        found: _Rows = {}
        if parents := [row for row in losing if row[0] in reference.parent_tables]:
            for parent, child in self._links.children(reference, parents, self._room):
                found[child] = found[child] | losing[parent] if child in found else losing[parent]
                self._room -= 1
        if not self._room:
            raise _TooManyRowsError
        return found

    def _staying(self, rows: _Rows) -> Iterator[tuple[Row, _Origins]]:
        """Yields each of some rows with those of its origins with which it does not go, if there are any."""
        for row, origins in rows.items():
            if others := origins - self._going[row] if row in self._going else origins:
                yield row, others

    def _blocked(self, guarded: Tables, kept: Kept) -> dict[int, Objection]:
        blocked, touched = dict[int, Objection](), self.touched(guarded)
        for row, objection in sorted(kept(touched).items()):
            blocked |= dict.fromkeys(touched[row], objection)
        for reference in self._links.references:
            if reference.on_delete not in WRITES:
                objection = Objection("foreign-key", f"a row of {reference.child} refers to it")
                staying = self._staying(self.reached.get(reference, {}))
                others = (origins for row, origins in staying if row[0] not in self._own)
                for origins in (*self._counted.get(reference, ()), *others):
                    blocked |= dict.fromkeys(origins, objection)
        return blocked

    def _counts(self, blocked: Mapping[int, Objection]) -> Iterator[tuple[Effect, int, int]]:
        counted = {reference.effect: counts for reference, counts in self._counted.items()}
        for effect in {reference.effect for reference in self.reached if reference.on_delete in WRITES}:
            rows: _Rows = {}
            for reference in (each for each in self.reached if each.effect == effect):
                _merge(rows, self.reached[reference])
            if effect.action in UPDATES:  # each origin sets a column of its own
                counted[effect] = Counter(frozenset([index]) for _, each in self._staying(rows) for index in each)
            else:
                counted[effect] = Counter(origins for row, origins in rows.items() if row[0] not in self._own)
        for effect, counts in counted.items():
            for origins, count in counts.items():
                if going := origins.difference(blocked):  # there are none if the key blocks
                    yield effect, min(going), count


def _merge(rows: _Rows, more: _Rows) -> None:
    """Most rows keep the very set of their parent, which keeps a large walk small."""
    both = {row: rows[row] | more[row] for row in rows.keys() & more.keys()}
    rows.update(more)
    rows.update(both)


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
