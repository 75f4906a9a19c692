"""Some entries of a root or of its trash, packed: a million items are a few thousand objects."""

import stat
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from itertools import accumulate, groupby
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.core.items import Health, Role
from sweeper.core.ties import Tie
from sweeper.core.veto import Veto, Vetoes, stronger
from sweeper.core.weight import Weight, combined

SEPARATOR = "\0"
DirectoryPart = tuple[str, Sequence[str], int]
"""Some entries of one directory: its prefix, their names, and the position of the first."""
ENTRY_BYTES = 256
"""What an entry adds to the trash, with its share of a large batch."""
BATCH_BYTES = 8192
"""A directory and a manifest."""


@dataclass(kw_only=True)
class Listing:
    """Up to a few thousand entries with one prefix. The sparse columns are keyed by position."""

    prefix: str
    """An entry is shown as `prefix + name`."""
    packed_names: str
    """Joined by `SEPARATOR`."""
    start: int = 0
    """The index of its first entry, once it is in an inventory."""
    indexes: "array[int] | None" = None
    """In place of `start`, for a listing that was put together from others for one batch."""
    times: "array[float]" = field(default_factory=lambda: array("d"))
    """Moves into the inventory when the listing is added."""
    time_bounds: tuple[float, float] | None = None
    """The earliest and the latest of them, if that is known without a look at each."""
    groups: Sequence[str] | None = None
    has_directories: bool = False
    awaiting_a_time: int = 0
    """How many entries are undated for an ordinary reason: rows whose time is NULL."""
    roles: dict[int, Role] = field(default_factory=dict)
    health: dict[int, Health] = field(default_factory=dict)
    owners: dict[int, int] = field(default_factory=dict)
    """From each companion to its item, which it directly follows."""
    vetoes: dict[int, Veto] = field(default_factory=dict)
    unread: Sequence[int] = ()
    """The entries whose times come from the directory index. They cannot go, and prove nothing for a floor."""
    _offsets: "array[int] | None" = field(default=None, init=False, repr=False, compare=False)

    def names(self) -> list[str]:
        return self.packed_names.split(SEPARATOR)

    def add_vetoes(self, vetoes: Vetoes) -> None:
        """Adds vetoes, by position."""
        for position, veto in vetoes.items():
            self.vetoes[position] = stronger(self.vetoes.get(position, veto), veto)

    def name_at(self, position: int) -> str:
        if not self._offsets:  # far smaller than the names would be
            self._offsets = array("Q", accumulate(map(len, self.names()), initial=0))
        separators = position * len(SEPARATOR)
        return self.packed_names[self._offsets[position] + separators : self._offsets[position + 1] + separators]

    def by_directory(self) -> Iterator[DirectoryPart]:
        """Yields the entries by directory. The names in `names` can be longer paths."""
        yield self.prefix, self.names(), 0

    def weigh(self, positions: Sequence[int]) -> Weight:
        return Weight()

    def is_directory(self, position: int) -> bool:
        return any(stat.S_ISDIR(int(mode)) for mode in self.fingerprint(position)[3:4])

    def fingerprint(self, position: int) -> tuple[float, ...]:
        """Returns the mtime, inode, size or tree digest, and mode. Empty for an entry that has only its time."""
        return ()

    def fingerprints(self, positions: Sequence[int]) -> list[tuple[float, ...]]:
        return list(map(self.fingerprint, positions))


def paths_by_directory(listing: Listing) -> Iterator[DirectoryPart]:
    """Does `by_directory` for a listing whose names are paths from its prefix."""
    start = 0
    for directory, paths in groupby(listing.names(), lambda path: path[: path.rfind("/") + 1]):
        names = [path[len(directory) :] for path in paths]
        yield listing.prefix + directory, names, start
        start += len(names)


class Trashed(NamedTuple):
    """One batch in the trash."""

    time: float
    expires: float
    read: Callable[[], "TrashListing | None"]
    """Returns its entries, or None if they cannot be read. May be slow."""


Positions = Iterator[tuple[Listing, Sequence[int]]]
"""Some positions in each of some listings."""


@dataclass(kw_only=True)
class TrashListing(Listing):
    """Entries of one batch in the trash. The prefix is the batch's directory, and the names are numbers."""

    root: str = ""
    """That the entries came from. It may have gone since."""
    run: str
    trashed: float
    expires: float
    is_half_deleted: bool
    origins: Sequence[str]
    """The path that each entry had."""
    weights: Sequence[Weight]
    inodes: Sequence[int] = ()
    ties: Mapping[int, Tie] = field(default_factory=dict)
    """By position. They give the order in which the entries go, and which go together."""
    all_ties: Mapping[int, Sequence[Tie]] = field(default_factory=dict)
    """Each entry's place in the sets and chains of every policy. They tell what it needs."""
    left_behind: Sequence[tuple[str, Tie]] = ()
    """The lasting names and ties of the members of its chains that stayed in the root."""
    keeper: str = ""
    """For another policy's batch, that policy, unless it has gone or given up its trash."""

    def weigh(self, positions: Sequence[int]) -> Weight:
        return combined(map(self.weights.__getitem__, positions))

    def families(self) -> list[list[int]]:
        """Returns the positions of each item and its companions."""
        found: dict[int, list[int]] = {}
        for position in range(len(self.origins)):
            found.setdefault(self.owners.get(position, position), []).append(position)
        return list(found.values())
