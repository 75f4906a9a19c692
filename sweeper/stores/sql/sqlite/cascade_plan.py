"""What foreign keys make of the deletions: which rows they hold, what they take, and in what order."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Protocol

from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.stores.sql.sqlite.effects import Effect

_TIED = Objection("foreign-key", "a row of the same table that stays depends on it")


@dataclass
class Cascades:
    """Rows are known by their index in the inventory."""

    held: dict[int, Objection] = field(default_factory=dict)
    counts: dict[Effect, "array[int]"] = field(default_factory=dict)
    last: Sequence[int] = ()
    """Rows on which others of the table depend, in an order that deletes those first."""


class Walk(Protocol):
    """The rows that deleting some rows, the origins, would reach."""

    def blocked(self) -> dict[int, Objection]:
        """Returns the origins that a row of another table holds, and drops them from the walk."""

    def dependents(self) -> Iterator[tuple[str, int]]:
        """Yields the name of each row of the policy's table that must go before an origin, with that origin."""

    def counts(self) -> Iterator[tuple[Effect, int, int]]:
        """Yields each effect, origin and number of rows. A row that several origins reach counts for the first."""


def origins_of(inventory: Inventory, delete_mask: bytearray) -> Iterator[tuple[int, str]]:
    """Yields the index and the name of each row that is to go."""
    for listing, span in inventory.spans():
        if 1 in (mask := delete_mask[span.start : span.stop]):
            yield from compress(zip(span, listing.names(), strict=True), mask)


def gather(walks: Iterable[Walk], inventory: Inventory, delete_mask: bytearray) -> Cascades:
    cascades = Cascades()
    dependents: dict[str, list[int]] = {}
    for walk in walks:
        cascades.held.update(walk.blocked())
        for name, index in walk.dependents():
            dependents.setdefault(name, []).append(index)
        for effect, index, count in walk.counts():
            if effect not in cascades.counts:
                cascades.counts[effect] = array("I", [0]) * len(inventory)
            cascades.counts[effect][index] += count
    if dependents:
        _order(cascades, dependents, inventory, delete_mask)
    return cascades


def _order(cascades: Cascades, dependents: dict[str, list[int]], inventory: Inventory, delete_mask: bytearray) -> None:
    """Orders rows after those that depend on them, so that each gets its own line. Rows in a cycle are held."""
    waiting = Counter(index for indexes in dependents.values() for index in indexes)
    frees = {
        index: dependents[name]
        for listing, span in inventory.spans()
        for index, name in zip(span, listing.names(), strict=True)
        if name in dependents and delete_mask[index] and index not in cascades.held
    }
    last: list[int] = []
    ready = [index for index in frees if index not in waiting]
    while ready:
        freed = [parent for index in ready for parent in frees.get(index, ())]
        waiting.subtract(freed)
        ready = sorted({index for index in freed if not waiting[index] and index not in cascades.held})
        last += ready
    cascades.last = last
    for index, count in waiting.items():
        if count:
            cascades.held.setdefault(index, _TIED)
