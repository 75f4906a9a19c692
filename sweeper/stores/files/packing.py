"""Packs the ordinary files of many small directories into shared listings, and notes those in the index."""

from array import array
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import accumulate, chain, compress, pairwise, repeat
from operator import attrgetter
from typing import TypeVar

from sweeper.config.policy import RootedPolicy
from sweeper.core.listing import SEPARATOR
from sweeper.guards.facts import Root
from sweeper.linux.statuses import Statuses
from sweeper.linux.stopping import Stop
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.index import DirectoryIndex, ReadDirectory
from sweeper.stores.files.listing import PathListing, pack_records, times_of
from sweeper.stores.files.visit import Findings

_ENTRIES_PER_LISTING = 2048
_FILES = attrgetter("files")
_T = TypeVar("_T")


class Packer:
    """Adds to the findings of one root."""

    def __init__(
        self, policy: RootedPolicy, wanted: Filter, stop: Stop, index: DirectoryIndex, root: Root, findings: Findings
    ) -> None:
        self._clocks, self._filter, self._stop = policy.clocks, wanted, stop
        self._index, self._root, self._findings = index, root, findings
        self._read: list[ReadDirectory] = []
        self._statuses: list[Statuses] = []
        self._entries = 0

    def add(self, read: Sequence[ReadDirectory], found: Statuses) -> None:
        """`found` has the files of each directory in turn."""
        self._read += read
        self._statuses.append(found)
        self._entries += len(read) + len(found)
        if self._entries >= _ENTRIES_PER_LISTING:
            self.flush()

    def flush(self) -> None:
        """Makes a listing of the files so far."""
        if not self._read:
            return
        read, found = _in_order_of_a_walk(self._read, Statuses.joined(self._statuses))
        self._read, self._statuses, self._entries = [], [], 0
        paths = SEPARATOR.join([each.path + (SEPARATOR + each.path).join(each.files) for each in filter(_FILES, read)])
        inodes = array("Q", once_for_each([each.identity[1] for each in read], map(_FILES, read)))
        if self._filter:  # such a policy has no index
            passes = self._filter.passing(-1, found, self._stop)  # none is a directory
            found, inodes = found.where(passes), array("Q", compress(inodes, passes))
            paths = SEPARATOR.join(compress(paths.split(SEPARATOR), passes))
        listing = PathListing.spanning(self._root, paths, pack_records(found), inodes)
        columns = [times_of(found, listing.records, clock) for clock in self._clocks]
        listing.times = columns[0] if len(columns) == 1 else array("d", map(max, *columns))
        if found:
            self._findings.listings.append(listing)
        self._index.note(self._findings.index_update, self._root, read, listing.times)


def once_for_each(values: Iterable[_T], lists: Iterable[Sized]) -> Iterator[_T]:
    """Repeats each value once for every entry of its list."""
    return chain.from_iterable(map(repeat, values, map(len, lists)))


def spans(read: Sequence[ReadDirectory]) -> Iterator[tuple[int, int]]:
    """Yields where each directory's files start and end among those of all."""
    return pairwise(accumulate(map(len, map(_FILES, read)), initial=0))


def _in_order_of_a_walk(read: list[ReadDirectory], found: Statuses) -> tuple[list[ReadDirectory], Statuses]:
    """Sorts directories that were read level by level, with their files, as a depth-first walk would meet them."""
    paths = [each.path.replace("/", SEPARATOR) for each in read]
    if paths == sorted(paths):
        return read, found
    order, places = sorted(range(len(read)), key=paths.__getitem__), list(spans(read))
    return [read[at] for at in order], Statuses.joined([found.span(*places[at]) for at in order if read[at].files])
