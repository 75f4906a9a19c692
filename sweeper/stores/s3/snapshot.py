"""What a listing showed, sorted and packed: about 130 bytes for each object."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

_TAIL = struct.Struct("dq")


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


class Snapshot:
    """An object is known by its position. Those with one prefix form a range, in whatever order the server lists."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self._rows = [f"{key}\0{etag}".encode() + _TAIL.pack(time, size) for key, etag, time, size in objects]
        self._rows.sort()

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
        return range(bisect_left(self._rows, start), bisect_left(self._rows, start + b"\xff"))

    def exactly(self, key: str) -> range:
        """Returns a range of one object, or of none."""
        return self.starting_with(key + "\0")[:1]

    def children(self, directory: str, lead: str = "") -> Iterator[tuple[str, range, bool]]:
        """Yields each name in a directory that starts with `lead`, its objects, and whether it is a directory.

        `directory` is empty or ends in a slash. Its own placeholder is left out.
        """
        span = self.starting_with(directory + lead)
        position, previous = span.start, ""
        while position < span.stop:
            name, slash, _ = self.key(position)[len(directory) :].partition("/")
            end = self.starting_with(f"{directory}{name}/").stop if slash else position + 1
            if slash or name not in ("", previous):  # a key that is written during a listing may come twice
                yield name, range(position, end), bool(slash)
            position, previous = end, "" if slash else name

    def summary(self, span: range) -> Summary:
        newest, size, digest = float("-inf"), 0, 0
        for position in span:
            row = self._rows[position]
            time, its_size = _TAIL.unpack(row[-_TAIL.size :])
            newest, size = max(newest, time), size + its_size
            digest += int.from_bytes(blake2b(row, digest_size=8).digest())
        return Summary(newest, len(span), size, digest % 2**64)
