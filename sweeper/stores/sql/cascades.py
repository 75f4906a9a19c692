"""What foreign keys and triggers make of the deletions: which rows they hold, what they take, and in what order."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import compress
from typing import Any, NamedTuple

from sweeper._text import escape, plural
from sweeper.core.batch import SideEffect
from sweeper.core.inventory import Inventory
from sweeper.core.veto import Veto

UPDATES = ("SET NULL", "SET DEFAULT")
WRITES = ("CASCADE", *UPDATES)
"""What a foreign key can do to other rows. Any other action blocks the deletion."""
Triggered = Mapping[str, Iterable[str]]
"""The tables that triggers may touch, each with its verbs: "delete", "insert", "update" and so on."""
Tables = frozenset[Any]
"""Tables that store rows: by name in SQLite, and by oid in PostgreSQL, where each partition is one."""
_TIED = Veto("foreign-key", "a row of the same table that stays depends on it")
_STAYS = -1
"""Stands for every row that stays. It waits for itself, so nothing that waits for it gets its turn."""


class RowEffect(NamedTuple):
    table: str
    action: str
    """CASCADE, one of `UPDATES`, or TRIGGER."""


class Reference(NamedTuple):
    """A foreign key. Its ends are named as in the log."""

    child: str
    parent: str
    on_delete: str
    columns: tuple[tuple[str, str], ...]
    """Each of the child's with the parent's."""
    child_tables: Tables
    parent_tables: Tables

    @property
    def effect(self) -> RowEffect:
        return RowEffect(self.child, self.on_delete)

    def joins(self, parent: str, child: str) -> str:
        """Returns the condition under which a child refers to a parent, given the aliases of their tables."""
        pairs = ((column.replace('"', '""'), target.replace('"', '""')) for column, target in self.columns)
        return " AND ".join(f'{parent}."{target}" = {child}."{column}"' for column, target in pairs)

    @property
    def slowness(self) -> str:
        """The warning if no index serves it."""
        index = f"index {self.child} ({', '.join(column for column, _ in self.columns)})"
        return escape(f"deleting is slow, as each row of {self.parent} needs a pass over {self.child}; {index}")


Chain = Sequence[Reference]
"""Foreign keys of which each refers to the child of the one before."""


def join_along(chain: Chain) -> tuple[dict[str, str], str]:
    """Returns the tables by alias, from the first parent `p` to the last child `c`, and the condition to join them."""
    aliases = ["p", *(f"between_{number}" for number in range(1, len(chain))), "c"]
    tables = [chain[0].parent, *(each.child for each in chain)]
    conditions = map(Reference.joins, chain, aliases, aliases[1:])
    return dict(zip(aliases, tables, strict=True)), " AND ".join(conditions)


def reachable(tables: Tables, references: Sequence[Reference]) -> list[Reference]:
    """Returns the foreign keys that deleting rows of some tables can set off, through cascades too."""
    reached = [each for each in references if each.parent_tables & tables]
    more = children(reached, ["CASCADE"]) - tables
    return reachable(tables | more, references) if more else reached


def children(references: Iterable[Reference], actions: Sequence[str]) -> Tables:
    """Returns the tables on which foreign keys take one of some actions."""
    return frozenset(table for each in references if each.on_delete in actions for table in each.child_tables)


def trigger_lines(database: str, triggered: Triggered) -> list[SideEffect]:
    """Returns what a dry run says of triggers. Which rows they touch shows only once they run."""
    return [
        SideEffect(f"trigger: may {' or '.join(sorted(verbs))}", f"{database}#{table}")
        for table, verbs in sorted(triggered.items())
    ]


def as_lines(database: str, counts: Iterable[tuple[RowEffect, int]]) -> list[SideEffect]:
    return [
        SideEffect(f"{effect.action.lower()}: {plural(count, 'row')}", f"{database}#{effect.table}")
        for effect, count in sorted(counts)
        if count
    ]


@dataclass
class Cascades:
    """Rows are known by their index in the inventory."""

    vetoes: dict[int, Veto] = field(default_factory=dict)
    counts: dict[RowEffect, "array[int]"] = field(default_factory=dict)
    last: list[int] = field(default_factory=list)
    """Rows on which others of the table depend, in an order that deletes those first."""


class Reached(NamedTuple):
    """What deleting some rows, the origins, would reach. An origin is known by its index in the inventory."""

    blocked: dict[int, Veto]
    """The origins that a row of another table holds. The other fields leave them out."""
    dependents: list[tuple[str, int]]
    """The name of each row of the policy's table that must go before an origin, with that origin."""
    counts: list[tuple[RowEffect, int, int]]
    """Each effect, origin and number of rows. A row that several origins reach counts for the first."""


def origins_of(inventory: Inventory, delete_mask: bytes) -> Iterator[tuple[int, str]]:
    """Yields the index and the name of each row that is to go."""
    for listing, span in inventory.spans():
        if 1 in (mask := delete_mask[span.start : span.stop]):
            yield from compress(zip(span, listing.names(), strict=True), mask)


def gather(walks: Iterable[Reached], inventory: Inventory, delete_mask: bytes) -> Cascades:
    cascades = Cascades()
    dependents: dict[str, list[int]] = {}
    for walk in walks:
        cascades.vetoes.update(walk.blocked)
        for name, index in walk.dependents:
            dependents.setdefault(name, []).append(index)
        for effect, index, count in walk.counts:
            if effect not in cascades.counts:
                cascades.counts[effect] = array("I", [0]) * len(inventory)
            cascades.counts[effect][index] += count
    if dependents:
        _order(cascades, dependents, inventory, delete_mask)
    return cascades


def _order(cascades: Cascades, dependents: dict[str, list[int]], inventory: Inventory, delete_mask: bytes) -> None:
    """Orders rows after those that depend on them, so that each gets its own line. Rows in a cycle stay."""
    vetoes, waiting = cascades.vetoes, {index for indexes in dependents.values() for index in indexes}
    going = {
        name: index for index, name in origins_of(inventory, delete_mask) if name in dependents and index not in vetoes
    }
    sorter = TopologicalSorter({_STAYS: [_STAYS]})
    for name, indexes in dependents.items():
        for index in indexes:
            sorter.add(index, going.get(name, _STAYS))
    with suppress(CycleError):  # it still hands out all that waits for no cycle
        sorter.prepare()
    while ready := sorted(sorter.get_ready()):
        cascades.last += [index for index in ready if index in waiting and index not in vetoes]
        waiting.difference_update(ready)
        sorter.done(*ready)
    for index in waiting:
        vetoes.setdefault(index, _TIED)
