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
_NONE: _Origins = frozenset()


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

    def children(self, reference: Reference, parents: Collection[Row], most: int) -> Sequence[tuple[Row, Row]]:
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
                walk.follow(waiting[:count], links.references, leaves)
                reached = walk.summary(kept)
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
        self._links, self._room = links, room
        self.reached: dict[Reference, dict[Row, _Origins]] = {}
        self._going: dict[Row, _Origins] = {}
        self._counted: dict[Reference, dict[Row, int]] = {}

    def follow(
        self, origins: Sequence[tuple[int, str]], references: Sequence[Reference], leaves: Collection[Reference] = ()
    ) -> None:
        rows = self._links.find([name for _, name in origins])
        losing = {rows[name]: frozenset([index]) for index, name in origins if name in rows}
        while losing:
            for row, its_origins in losing.items():
                _add(self._going, row, its_origins)
            taken: dict[Row, _Origins] = {}
            for reference in references:
                parents = {row: each for row, each in losing.items() if row[0] in reference.parent_tables}
                if parents and reference in leaves:
                    self._counted.setdefault(reference, {}).update(self._links.count_children(reference, parents))
                elif parents:
                    self._step(reference, parents, taken)
            losing = taken

    def summary(self, kept: Kept) -> Reached:
        blocked = self._blocked(kept)
        dependents = {
            (row, index)
            for reference, row, origins in self._rows()
            if row[0] in self._links.own and reference.on_delete not in UPDATES
            for index in self._staying(row, origins).difference(blocked)
        }
        names = self._links.names_of({row for row, _ in dependents})
        return Reached(blocked, [(names[row], index) for row, index in dependents], self._counts(blocked))

    def touched(self) -> Iterator[tuple[Row, _Origins]]:
        """Yields the rows that would go or change. One of the policy's own goes by its own turn, or stops a cascade."""
        for reference, row, origins in self._rows():
            if reference.on_delete in UPDATES or (reference.on_delete == "CASCADE" and row[0] not in self._links.own):
                yield row, origins

    def _step(self, reference: Reference, parents: Mapping[Row, _Origins], taken: dict[Row, _Origins]) -> None:
        """Notes the rows that refer to some rows. Adds those to `taken` that go with an origin for the first time."""
        pairs = self._links.children(reference, parents, self._room)
        self._room -= len(pairs)
        if not self._room:
            raise _TooManyRowsError
        reached, is_cascade = self.reached.setdefault(reference, {}), reference.on_delete == "CASCADE"
        for parent, child in pairs:
            _add(reached, child, parents[parent])
            # The walk ends at the policy's own rows: they are never left to a cascade.
            if is_cascade and child[0] not in self._links.own and self._staying(child, parents[parent]):
                _add(taken, child, parents[parent])

    def _rows(self) -> Iterator[tuple[Reference, Row, _Origins]]:
        return ((reference, *each) for reference, rows in self.reached.items() for each in rows.items())

    def _staying(self, row: Row, origins: _Origins) -> _Origins:
        """Returns those of some origins with which a row does not go."""
        return origins - self._going.get(row, _NONE)

    def _blocked(self, kept: Kept) -> dict[int, Objection]:
        blocked: dict[int, Objection] = {}
        touched = list(self.touched())
        if objections := kept({row for row, _ in touched}):
            for row, origins in sorted(each for each in touched if each[0] in objections):
                blocked |= dict.fromkeys(origins, objections[row])
        for reference in self._links.references:
            if reference.on_delete not in WRITES:
                objection = Objection("foreign-key", f"a row of {reference.child} refers to it")
                for parent in self._counted.get(reference, ()):
                    blocked |= dict.fromkeys(self._going[parent], objection)
                for row, origins in self.reached.get(reference, {}).items():
                    if row[0] not in self._links.own:
                        blocked |= dict.fromkeys(self._staying(row, origins), objection)
        return blocked

    def _counts(self, blocked: Mapping[int, Objection]) -> list[tuple[Effect, int, int]]:
        counts, by_effect = Counter[tuple[Effect, int]](), dict[Effect, dict[Row, _Origins]]()
        for reference, parents in self._counted.items():
            effect = reference.effect
            for parent, count in parents.items():
                if origins := self._going[parent].difference(blocked):  # there are none if the key blocks
                    counts[effect, min(origins)] += count
        for reference, row, origins in self._rows():
            _add(by_effect.setdefault(reference.effect, {}), row, origins.difference(blocked) if blocked else origins)
        for effect, rows in by_effect.items():
            if effect.action in UPDATES:
                counts.update((effect, index) for row, each in rows.items() for index in self._staying(row, each))
            elif effect.action == "CASCADE":
                own = self._links.own
                counts.update((effect, min(each)) for row, each in rows.items() if each and row[0] not in own)
        return [(effect, index, count) for (effect, index), count in counts.items()]


def _add(rows: dict[Row, _Origins], row: Row, origins: _Origins) -> None:
    """Most rows share their parent's set, which keeps a large walk small."""
    rows[row] = rows[row] | origins if row in rows else origins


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
