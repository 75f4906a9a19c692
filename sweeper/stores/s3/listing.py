"""A listing of objects and directories, whose names are paths from the root."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from sweeper.core.inventory import Listing, Run
from sweeper.core.weight import Weight
from sweeper.stores.s3.snapshot import Summary

RECORD = struct.Struct("dqqQ")
"""A `Summary`."""


@dataclass(kw_only=True)
class ObjectListing(Listing):
    records: bytearray = field(default_factory=bytearray)
    directories: set[int] = field(default_factory=set)

    def by_directory(self) -> Iterator[Run]:
        position = 0
        for directory, paths in groupby(self.names(), lambda path: path[: path.rfind("/") + 1]):
            names = [path[len(directory) :] for path in paths]
            yield self.prefix + directory, names, position
            position += len(names)

    def weigh(self, positions: Sequence[int]) -> Weight:
        summaries = list(map(self.fingerprint, positions))
        return Weight(sum(each.size for each in summaries), sum(each.objects for each in summaries))

    def is_directory(self, position: int) -> bool:
        return position in self.directories

    def fingerprint(self, position: int) -> Summary:
        return Summary(*RECORD.unpack_from(self.records, position * RECORD.size))
