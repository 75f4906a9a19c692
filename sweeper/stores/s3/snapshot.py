"""What a listing showed, sorted and packed."""

import heapq
import marshal
import struct
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, islice
from typing import NamedTuple

from sweeper.config.policy import S3Policy
from sweeper.core.batch import JournalData
from sweeper.core.listing import DirectoryPart, Listing, paths_by_directory
from sweeper.core.weight import Weight

_ROWS_PER_PAGE = 1000
_TAIL = struct.Struct("dq")
RECORD = struct.Struct("dqqQ")
"""A `Summary`."""
_Page = bytes | list[bytes]


class Object(NamedTuple):
    key: str
    etag: str
    time: float
    size: int


class Summary(NamedTuple):
    """Of one object, or of all in a directory. It differs after any write, even of the same bytes."""

    newest: float
    objects: int
    size: int
    digest: int


class KeyEntry(NamedTuple):
    name: str
    span: range
    is_directory: bool


class _SortedRows:
    """Byte strings in order. Full pages are compressed, since sorted keys differ only in their ends."""

    def __init__(self, rows: Iterator[bytes]) -> None:
        runs = self._store(rows)
        if len(runs) > 1:  # not every server lists in byte order
            self._store(heapq.merge(*(chain.from_iterable(map(_unpacked, run)) for run in runs)))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: int) -> bytes:
        number, offset = divmod(position, _ROWS_PER_PAGE)
        return _unpacked(self._pages[number])[offset]

    def count_before(self, row: bytes) -> int:
        number = bisect_left(self._last_rows, row)
        if number == len(self._pages):
            return self._count
        return number * _ROWS_PER_PAGE + bisect_left(_unpacked(self._pages[number]), row)

    def _store(self, rows: Iterator[bytes]) -> list[list[_Page]]:
        """Sorts each page by itself. Returns the runs of pages that follow each other in order."""
        runs: list[list[_Page]] = []
        self._last_rows: list[bytes] = []
        self._count = 0
        while page := sorted(islice(rows, _ROWS_PER_PAGE)):
            if not runs or page[0] < self._last_rows[-1]:
                runs.append([])
            runs[-1].append(zlib.compress(marshal.dumps(page), 1) if len(page) == _ROWS_PER_PAGE else page)
            self._last_rows.append(page[-1])
            self._count += len(page)
        self._pages = list(chain.from_iterable(runs))
        return runs


def _unpacked(page: _Page) -> list[bytes]:
    return page if isinstance(page, list) else _decompressed(page)


@lru_cache(maxsize=16)
def _decompressed(page: bytes) -> list[bytes]:
    rows: list[bytes] = marshal.loads(zlib.decompress(page))
    return rows


class KeySnapshot:
    """An object is known by its position. Those with one prefix form a range, in whatever order the server lists."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self._rows = _SortedRows(
            f"{key}\0{etag}".encode() + _TAIL.pack(time, size) for key, etag, time, size in objects
        )

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: int) -> Object:
        row = self._rows[position]
        key, _, etag = row[: -_TAIL.size].decode().rpartition("\0")
        return Object(key, etag, *_TAIL.unpack(row[-_TAIL.size :]))

    def key(self, position: int) -> str:
        return self._rows[position][: -_TAIL.size].rpartition(b"\0")[0].decode()

    def starting_with(self, prefix: str) -> range:
        start = prefix.encode()
        return range(self._rows.count_before(start), self._rows.count_before(start + b"\xff"))

    def exactly(self, key: str) -> range:
        """Returns a range of one object, or of none."""
        return self.starting_with(key + "\0")[:1]

    def entry(self, key: str) -> tuple[range, bool]:
        """Returns the object with a key, or else the objects beneath it, and whether it is a directory."""
        return (found, False) if (found := self.exactly(key)) else (self.starting_with(key + "/"), True)

    def children(self, directory: str, lead: str = "") -> Iterator[KeyEntry]:
        """Yields each entry of a directory whose name starts with `lead`.

        `directory` is empty or ends in a slash. Its own placeholder is left out.
        """
        span = self.starting_with(directory + lead)
        position, previous = span.start, ""
        while position < span.stop:
            name, slash, _ = self.key(position)[len(directory) :].partition("/")
            end = self.starting_with(f"{directory}{name}/").stop if slash else position + 1
            if slash or name not in ("", previous):  # a key that is written during a listing may come twice
                yield KeyEntry(name, range(position, end), bool(slash))
            position, previous = end, "" if slash else name

    def summary(self, span: range) -> Summary:
        newest, size, digest = float("-inf"), 0, 0
        for position in span:
            row = self._rows[position]
            time, its_size = _TAIL.unpack(row[-_TAIL.size :])
            newest, size = max(newest, time), size + its_size
            digest += int.from_bytes(blake2b(row, digest_size=8).digest())
        return Summary(newest, len(span), size, digest % 2**64)


@dataclass(kw_only=True)
class ObjectListing(Listing):
    """Objects and directories, whose names are paths from the root."""

    records: bytearray = field(default_factory=bytearray)
    directories: set[int] = field(default_factory=set)

    def by_directory(self) -> Iterator[DirectoryPart]:
        return paths_by_directory(self)

    def weigh(self, positions: Sequence[int]) -> Weight:
        summaries = list(map(self.fingerprint, positions))
        return Weight(sum(each.size for each in summaries), sum(each.objects for each in summaries))

    def is_directory(self, position: int) -> bool:
        return position in self.directories

    def fingerprint(self, position: int) -> Summary:
        return Summary(*RECORD.unpack_from(self.records, position * RECORD.size))


class Leftover(NamedTuple):
    """A half-removed directory, or a companion without its item. As a dict, it is an entry of `Outcome.unfinished`."""

    key: str
    is_directory: bool
    newest: float
    """The time of its newest object when it was planned. Any later object is not a part of it."""

    def is_in(self, snapshot: KeySnapshot) -> bool:
        span = snapshot.starting_with(self.key + "/") if self.is_directory else snapshot.exactly(self.key)
        return any(snapshot[position].time <= self.newest for position in span)


def leftovers_in(snapshot: KeySnapshot, policy: S3Policy, notes: Sequence[JournalData]) -> dict[str, Leftover]:
    """Returns those that are still there, by their path from the root."""
    leftovers = (Leftover(**note) for note in notes)
    return {each.key.removeprefix(policy.prefix): each for each in leftovers if each.is_in(snapshot)}


def directories_above(path: str) -> list[str]:
    """Returns the top, which is empty, and each directory down to an entry's own, with its final slash."""
    return ["", *(path[: end + 1] for end, character in enumerate(path) if character == "/")] if "/" in path else [""]
