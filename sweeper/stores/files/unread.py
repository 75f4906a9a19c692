"""The files in the directories that a scan skipped. What the index lacks of them is read if somebody asks."""

import os
import stat
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate, chain, compress, count
from typing import Any

from sweeper.core.listing import SEPARATOR, DirectoryPart
from sweeper.errors import StaleIndexError
from sweeper.guards.facts import Root
from sweeper.records.index_file import Notes
from sweeper.stores.files.index import IndexUpdate, mask_of
from sweeper.stores.files.listing import RECORD, PathListing

_ROWS_PER_LISTING = 1024
_FEW_DIRECTORIES = 64

Reader = Callable[[Root, str], Sequence[PathListing]]
"""Lists the items in one directory of a root. Raises `OSError`."""


def can_be_noted(listing: PathListing) -> bool:
    """Whether its times are all that the rules would learn from it."""
    return not (listing.has_directories or listing.roles or listing.health or listing.owners or listing.vetoes)


def unread_listings(
    root: Root, update: IndexUpdate, notes: Notes, clocks: Sequence[str], read: Reader
) -> Iterator["UnreadListing"]:
    rows, reads = update.skipped, count(1)
    paths = cache(lambda: dict(zip(rows, SEPARATOR.join(update.packed_paths).split(SEPARATOR), strict=True)))

    def read_a_few(root: Root, path: str) -> Sequence[PathListing]:
        """A full scan is several times as quick as reading directory by directory."""
        if next(reads) > max(len(rows) // 8, _FEW_DIRECTORIES):
            raise StaleIndexError(root.path)
        return read(root, path)

    mask = mask_of(rows, len(notes))
    start = mask.find(1)
    while start >= 0:
        listing = UnreadListing(root, mask[start : start + _ROWS_PER_LISTING], start, paths, notes, clocks, read_a_few)
        if listing.times:
            yield listing
        start = mask.find(1, start + _ROWS_PER_LISTING)


class UnreadListing(PathListing):
    """Its prefix is the root, and its names are paths from there.

    A status is read from the file, since a write changes no directory. A name that is not noted is read from the
    directory. Either raises `StaleIndexError` if what it finds is not as noted.
    """

    def __init__(
        self,
        root: Root,
        mask: bytearray,
        first: int,
        paths: Callable[[], dict[int, str]],
        notes: Notes,
        clocks: Sequence[str],
        read: Reader,
    ) -> None:
        """`mask` picks its directories among the notes from `first` on. `paths` gives the path for each row."""
        place: dict[str, Any] = {"prefix": root.path + "/", "root": root, "parts": (), "directory": root.identity}
        super().__init__(**place, packed_names="", records=b"", times=notes.times_of(mask, first))
        del self.packed_names, self.records
        self.unread, rows = range(len(self.times)), slice(first, first + len(mask))
        self.time_bounds = min(compress(notes.oldest[rows], mask)), max(compress(notes.newest[rows], mask))
        self._mask, self._first, self._path_by_row, self._notes, self._read = mask, first, paths, notes, read
        self._clocks = [f"st_{clock}" for clock in clocks if clock != "name"]
        self._names: dict[int, list[str]] = {}
        self._records: dict[int, bytes] = {}

    @cached_property
    def packed_names(self) -> str:  # type: ignore[override]
        return SEPARATOR.join(path + name for at, path in enumerate(self._paths) for name in self._names_in(at))

    @cached_property
    def records(self) -> bytes:  # type: ignore[override]
        return b"".join(map(self._packed_record, self.unread))

    def name_at(self, position: int) -> str:
        at = bisect_right(self._starts, position) - 1
        return self._paths[at] + self._names_in(at)[position - self._starts[at]]

    def record(self, position: int) -> tuple[float, int, int, int, int, int]:
        return RECORD.unpack(self._packed_record(position))

    def by_directory(self) -> Iterator[DirectoryPart]:
        for at, path in enumerate(self._paths):
            names = _LazyNames(self._starts[at + 1] - self._starts[at], partial(self._names_in, at))
            yield self.prefix + path, names, self._starts[at]

    @cached_property
    def _rows(self) -> "array[int]":
        """Of the directories that have items."""
        return array("I", filter(self._notes.counts.__getitem__, compress(count(self._first), self._mask)))

    @cached_property
    def _paths(self) -> list[str]:
        return list(map(self._path_by_row().__getitem__, self._rows))

    @cached_property
    def _starts(self) -> "array[int]":
        return array("Q", accumulate(map(self._notes.counts.__getitem__, self._rows), initial=0))

    @cached_property
    def _noted_times(self) -> "array[float]":
        return self._notes.times_of(self._mask, self._first)

    def _names_in(self, at: int) -> list[str]:
        if at not in self._names:
            noted = self._notes.names[self._rows[at]]
            self._names[at] = noted.split("/") if noted else self._read_names(at)
        return self._names[at]

    def _read_names(self, at: int) -> list[str]:
        try:
            found = self._read(self.root, self._paths[at])
        except OSError:
            found = []
        times = array("d", chain.from_iterable(each.times for each in found))
        if times != self._notes.times_of(b"\1", self._rows[at]) or not all(map(can_be_noted, found)):
            raise StaleIndexError(self.prefix + self._paths[at])
        return [name for each in found for name in each.names()]

    def _packed_record(self, position: int) -> bytes:
        if position not in self._records:
            path = self.prefix + self.name_at(position)
            try:
                now = os.lstat(path)
            except OSError:
                raise StaleIndexError(path) from None
            is_renewed = any(getattr(now, clock) > self._noted_times[position] for clock in self._clocks)
            if is_renewed or stat.S_ISDIR(now.st_mode):
                raise StaleIndexError(path)
            fields = now.st_mtime, now.st_ino, now.st_size, now.st_mode, now.st_nlink, now.st_blocks
            self._records[position] = RECORD.pack(*fields)
        return self._records[position]


class _LazyNames(Sequence[str]):
    """Known by their number until one is asked for."""

    def __init__(self, length: int, read: Callable[[], list[str]]) -> None:
        self._length, self._read = length, read

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: Any) -> Any:
        return self._read()[position]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())
