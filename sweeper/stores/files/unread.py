"""The files in the directories that a scan skipped. Their times are noted, and the rest is read if somebody asks."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate, chain, count
from typing import Any

from sweeper.core.inventory import SEPARATOR, DirectoryPart
from sweeper.errors import StaleIndexError
from sweeper.guards.facts import Root
from sweeper.records.index_file import Notes
from sweeper.stores.files.index import Trail
from sweeper.stores.files.listing import RECORD, PathListing

_FILES_PER_LISTING = 4096
_FEW_DIRECTORIES = 64

Reader = Callable[[Root, str], Sequence[PathListing]]
"""Lists the items in one directory of a root. Raises `OSError`."""


def can_be_noted(listing: PathListing) -> bool:
    """Whether its times are all that the rules would learn from it."""
    return not (listing.has_directories or listing.roles or listing.health or listing.owners or listing.objections)


def unread_listings(root: Root, trail: Trail, notes: Notes, read: Reader) -> Iterator["UnreadListing"]:
    rows = trail.skipped
    ends = array("Q", accumulate(map(notes.counts.__getitem__, rows)))
    paths = cache(lambda: SEPARATOR.join(trail.packed_paths).split(SEPARATOR))
    reads = count(1)

    def read_a_few(root: Root, path: str) -> Sequence[PathListing]:
        """A full scan is several times as quick as reading directory by directory."""
        if next(reads) > max(len(rows) // 8, _FEW_DIRECTORIES):
            raise StaleIndexError(root.path)
        return read(root, path)

    start = done = 0
    while rows and done < ends[-1]:
        end = min(bisect_right(ends, done + _FILES_PER_LISTING) + 1, len(rows))
        yield UnreadListing(root, rows[start:end], partial(_part, paths, start, end), notes, read_a_few)
        start, done = end, ends[end - 1]


def _part(paths: Callable[[], list[str]], start: int, end: int) -> list[str]:
    return paths()[start:end]


class UnreadListing(PathListing):
    """Its prefix is the root, and its names are paths from there.

    Asking for a name or a status reads that entry's directory, and raises `StaleIndexError` unless that is as noted.
    """

    def __init__(
        self, root: Root, rows: Sequence[int], paths: Callable[[], list[str]], notes: Notes, read: Reader
    ) -> None:
        place: dict[str, Any] = {"prefix": root.path + "/", "root": root, "parts": (), "directory": root.identity}
        super().__init__(**place, packed_names="", records=b"", times=notes.times_of(rows))
        del self.packed_names, self.records
        self.unread = range(len(self.times))
        self._rows, self._list_paths, self._notes, self._read = rows, paths, notes, read
        self._directories: dict[int, tuple[list[str], bytes]] = {}

    @cached_property
    def packed_names(self) -> str:  # type: ignore[override]
        return SEPARATOR.join(self._paths[at] + name for at in self._with_items() for name in self._directory(at)[0])

    @cached_property
    def records(self) -> bytes:  # type: ignore[override]
        return b"".join(self._directory(at)[1] for at in self._with_items())

    def name_at(self, position: int) -> str:
        at = bisect_right(self._starts, position) - 1
        return self._paths[at] + self._directory(at)[0][position - self._starts[at]]

    def record(self, position: int) -> tuple[float, int, int, int, int, int]:
        at = bisect_right(self._starts, position) - 1
        return RECORD.unpack_from(self._directory(at)[1], (position - self._starts[at]) * RECORD.size)

    def by_directory(self) -> Iterator[DirectoryPart]:
        for at in self._with_items():
            names = _Names(self._starts[at + 1] - self._starts[at], partial(self._directory, at))
            yield self.prefix + self._paths[at], names, self._starts[at]

    @cached_property
    def _paths(self) -> list[str]:
        return self._list_paths()

    @cached_property
    def _starts(self) -> "array[int]":
        return array("Q", accumulate(map(self._notes.counts.__getitem__, self._rows), initial=0))

    def _with_items(self) -> Iterator[int]:
        return (at for at, row in enumerate(self._rows) if self._notes.counts[row])

    def _directory(self, at: int) -> tuple[list[str], bytes]:
        """Returns the names and the records of one directory's items."""
        if at not in self._directories:
            path = self._paths[at]
            try:
                found = self._read(self.root, path)
            except OSError:
                found = []
            times = array("d", chain.from_iterable(each.times for each in found))
            if times != self._notes.times_of([self._rows[at]]) or not all(map(can_be_noted, found)):
                raise StaleIndexError(self.prefix + path)
            names = [name for each in found for name in each.names()]
            self._directories[at] = names, b"".join(each.records for each in found)
        return self._directories[at]


class _Names(Sequence[str]):
    """Known by their number until one is asked for."""

    def __init__(self, length: int, read: Callable[[], tuple[list[str], bytes]]) -> None:
        self._length, self._read = length, read

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: Any) -> Any:
        return self._read()[0][position]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read()[0])
