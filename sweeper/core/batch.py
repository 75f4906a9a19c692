"""Units of work, and what became of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeVar

from sweeper._dataclass import dataclass
from sweeper.core.listing import SEPARATOR, Listing
from sweeper.core.ties import Tie
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.core.weight import Weight

_T = TypeVar("_T")
JournalData = dict[str, Any]
"""Plain JSON that goes into the journal, so later releases must still read it."""


class SideEffect(NamedTuple):
    """What goes with an item, or makes way for it."""

    what: str
    target: str


class Ties(dict[int, Tie]):
    """A large batch's ties. The type marks them as shared with the workers by the fork, so they are not pickled."""


@dataclass(kw_only=True)
class Batch:
    """The unit of work: some items of one listing."""

    verb: Verb = Verb.DELETE
    listing: Listing
    positions: Sequence[int]
    also: Sequence[SideEffect] = ()
    """What a dry run announces. A real run reports `Outcome.also`."""
    veto: Veto | None = None
    """If set, the batch is reported and never performed."""
    frees_space: bool = True
    """False if its items only change places on one disk, or what they free is not known beforehand."""
    ties: Mapping[int, Tie] = field(default_factory=dict)
    """By position, for all of its entries or none. If there are any, the entries go in the order of `positions`."""

    def names(self) -> list[str]:
        return list(self.pick(_unpack(self.listing.packed_names)))

    def targets(self) -> list[str]:
        return [self.listing.prefix + name for name in self.names()]

    def freed(self) -> Weight:
        """Returns what it is expected to free."""
        return self.listing.weigh(self.positions) if self.frees_space and not self.verb.is_undoable else Weight()

    def index_of(self, position: int) -> int:
        """Returns an entry's index in its inventory."""
        return self.listing.start + position if self.listing.indexes is None else self.listing.indexes[position]

    def indexes(self) -> Sequence[int]:
        """Returns `index_of` each position."""
        if self.listing.indexes is None:
            return list(map(self.listing.start.__add__, self.positions))
        return self.pick(self.listing.indexes)

    def pick(self, column: Sequence[_T]) -> Sequence[_T]:
        """This batch's part of a column of the listing."""
        positions = self.positions
        if isinstance(positions, range) and positions.step == 1:
            return tuple(column[positions.start : positions.stop])
        return itemgetter(*positions)(column) if len(positions) > 1 else [column[each] for each in positions]

    def sets(self) -> Iterator[tuple[Tie, list[int]]]:
        """For a batch with ties: yields the positions that have each, in order."""
        return ((tie, list(run)) for tie, run in groupby(self.positions, self.ties.__getitem__))

    def families(self) -> Iterator[list[int]]:
        """Yields the positions of each item with its companions."""
        owners = self.listing.owners
        return (list(run) for _, run in groupby(self.positions, lambda position: owners.get(position, position)))

    def part(self, positions: Sequence[int]) -> Self:
        ties = {position: self.ties[position] for position in positions} if self.ties else {}
        return replace(self, positions=positions, ties=ties)

    def sift(self, screen: "Screen") -> Iterator[Self]:
        """Yields its parts in order, those that must stay with their `veto`. Companions stay with their item."""
        if self.veto:
            yield self
            return
        owners, vetoes = self.listing.owners, dict[int, Veto]()
        for position, target in zip(self.positions, self.targets(), strict=True):
            if veto := screen(self.verb, self.listing, position, target):
                vetoes.setdefault(owners.get(position, position), veto)
        if not vetoes:
            yield self
            return
        found = ((vetoes.get(owners.get(position, position)), position) for position in self.positions)
        for veto, run in groupby(found, itemgetter(0)):
            yield replace(self.part([position for _, position in run]), veto=veto)

    def split(self, count: int, *, within_sets: bool = False) -> tuple[Self, Self | None]:
        """About `count` items and the rest. Companions stay with their item."""
        positions, ties = self.positions, {} if within_sets else self.ties
        while count < len(positions) and (
            positions[count] in self.listing.owners or (ties and ties[positions[count]] == ties[positions[count - 1]])
        ):
            count += 1
        if count >= len(self.positions):
            return self, None
        first = replace(self, positions=self.positions[:count])
        return first, replace(self, positions=self.positions[count:], also=())


Screen = Callable[[Verb, Listing, int, str], Veto | None]
"""Says whether something may be done to one entry, given its listing, its position there and its target."""


@lru_cache(maxsize=8)  # ordered stages cut a few listings into thousands of batches
def _unpack(packed_names: str) -> Sequence[str]:
    return packed_names.split(SEPARATOR)


class ExtraSteps(NamedTuple):
    """The work around the deletions in one root, in order."""

    before: Sequence[Batch] = ()
    """Such as a backup. If one is skipped or fails when performed, nothing in the root is deleted."""
    after: Sequence[Batch] = ()


@dataclass
class Outcome:
    """What became of a batch, by name. Items that it does not mention were not reached."""

    done: list[str] = field(default_factory=list)
    skipped: list[tuple[str, Veto]] = field(default_factory=list)
    failed: list[tuple[str, str]] = field(default_factory=list)
    also: list[SideEffect] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    freed: Weight = field(default_factory=Weight)
    unfinished: list[JournalData] = field(default_factory=list)
    """Half-done work, which later runs get back in `RunContext.unfinished`."""
    again: list[Batch] = field(default_factory=list)
    """To be journalled and performed anew."""
    crash: str | None = None
    """Why the outcome is unknown. The executor then asks `Kind.recover`."""
