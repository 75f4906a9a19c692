"""Disk usage, with each hard-linked inode counted once, and the space that is still to be freed."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from sweeper._text import human_size, plural


class Weight(NamedTuple):
    """What some items occupy."""

    bytes: int = 0
    """Allocated to inodes with a single name."""
    inodes: int = 0
    links: Sequence[tuple[Hashable, int, int]] = ()
    """For each name of a hard-linked file: its identity, its number of links and its allocated bytes."""

    @property
    def occupied(self) -> int:
        if not self.links:
            return self.bytes
        return self.bytes + sum({inode: size for inode, _, size in self.links}.values())


def combined(weights: Iterable[Weight]) -> Weight:
    size = inodes = 0
    links: list[tuple[Hashable, int, int]] = []
    for weight in weights:
        size, inodes = size + weight.bytes, inodes + weight.inodes
        links += weight.links
    return Weight(size, inodes, links)


class Freed:
    """A running total in which an inode counts only when its last link goes."""

    def __init__(self) -> None:
        self.bytes = 0
        self.inodes = 0
        self._pending: dict[Hashable, tuple[int, int]] = {}

    def add(self, weight: Weight) -> int:
        """Returns the bytes that this frees."""
        before = self.bytes
        self.bytes += weight.bytes
        self.inodes += weight.inodes
        for inode, link_count, size in weight.links:
            # Link counts fall as siblings go, so the highest one seen is the true one.
            removed, most = self._pending.pop(inode, (0, 0))
            removed, most = removed + 1, max(most, link_count)
            if removed < most:
                self._pending[inode] = (removed, most)
            else:
                self.bytes += size
                self.inodes += 1
        return self.bytes - before

    def gains_nothing_from(self, weight: Weight) -> bool:
        """Whether all the space of something that was added stays in use, through names that were not."""
        return bool(weight.links) and not weight.bytes and all(inode in self._pending for inode, _, _ in weight.links)


class Shortfall(NamedTuple):
    """What is missing. A number is negative when there is more than enough."""

    bytes: int
    inodes: int = 0

    def __bool__(self) -> bool:
        return self.bytes > 0 or self.inodes > 0

    def __str__(self) -> str:
        return human_size(self.bytes) if self.bytes > 0 else plural(self.inodes, "inode")


class Need(Freed):
    """What one filesystem lacks, less all that is planned to go there."""

    def __init__(self, wanted: Shortfall, line_bytes: int = 0) -> None:
        """`line_bytes` is what each deletion costs, when the audit log shares the filesystem."""
        super().__init__()
        self.wanted, self.line_bytes = wanted, line_bytes
        self.cost = 0
        """The bytes that the run will write there."""

    def take(self, weight: Weight, lines: int) -> None:
        self.add(weight)
        self.cost += lines * self.line_bytes

    def exceeds(self, weight: Weight) -> bool:
        """Whether more is missing than freeing that weight would make up for."""
        wanted = self.wanted
        return wanted.bytes + self.cost - self.bytes > weight.bytes or wanted.inodes - self.inodes > weight.inodes

    @property
    def missing(self) -> Shortfall:
        return Shortfall(self.wanted.bytes + self.cost - self.bytes, self.wanted.inodes - self.inodes)
