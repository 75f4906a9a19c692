"""A set that takes eight bytes a member, for the paths of a million items."""

from array import array
from bisect import bisect_left
from collections.abc import Hashable, Iterable

_PARTS = 64


class Digests:
    """Keeps only 64-bit hashes, so it cannot list its members, and means nothing to another process.

    Among a million members, one look-up in 10**13 finds what is not there. So it may only narrow what rules allow.
    """

    def __init__(self, members: Iterable[Hashable]) -> None:
        self._parts = [array("q") for _ in range(_PARTS)]
        for digest in map(hash, members):
            self._parts[digest % _PARTS].append(digest)
        for part in self._parts:
            part[:] = array("q", sorted(part))

    def __contains__(self, member: object) -> bool:
        part = self._parts[(digest := hash(member)) % _PARTS]
        at = bisect_left(part, digest)
        return at < len(part) and part[at] == digest
