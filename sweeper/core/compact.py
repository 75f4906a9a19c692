"""Stand-ins for a set or a list where there can be a million members."""

import json
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence

_PARTS = 2048


class Digests:
    """Keeps only 64-bit hashes, so it cannot list its members, and means nothing to another process.

    Among a million members, one look-up in 10**13 finds what is not there. So it may only narrow what rules allow.
    """

    def __init__(self, groups: Iterable[Iterable[Hashable]] = ()) -> None:
        self._groups: dict[int, array[int]] = {}
        """Each group's digests, by a hash of them all. `_sort` moves them away, and leaves the keys."""
        self._parts: list[array[int]] = []
        """The sorted digests, by remainder. Empty until a member is first looked up on its own."""
        for group in groups:
            self.add(group)

    def add(self, group: Iterable[Hashable]) -> None:
        """Adds some thousand members, before any look-up. `lacking` is quickest for this very sequence."""
        assert not self._parts
        if digests := array("q", map(hash, group)):
            self._groups[hash(digests.tobytes())] = digests

    def __bool__(self) -> bool:
        return bool(self._groups) or any(self._parts)

    def __contains__(self, member: Hashable) -> bool:
        return not self.lacking([member])

    def lacking(self, members: Iterable[Hashable]) -> Sequence[int]:
        """Returns the places of those that are not here."""
        digests = array("q", map(hash, members))
        if not digests or hash(digests.tobytes()) in self._groups:
            return ()
        parts, places = self._parts or self._sort(), []
        for place, digest in enumerate(digests):
            part = parts[digest % _PARTS]
            if (at := bisect_left(part, digest)) == len(part) or part[at] != digest:
                places.append(place)
        return places

    def take_in(self, members: Iterable[Hashable]) -> bytearray:
        """Adds members at any time. Returns 1 for each that is new."""
        parts, are_new = self._parts or self._sort(), bytearray()
        for digest in map(hash, members):
            part = parts[digest % _PARTS]
            if is_new := (at := bisect_left(part, digest)) == len(part) or part[at] != digest:
                part.insert(at, digest)
            are_new.append(is_new)
        return are_new

    def _sort(self) -> "list[array[int]]":
        self._parts = parts = [array("q") for _ in range(_PARTS)]
        for group in self._groups.values():
            for digest in group:
                parts[digest % _PARTS].append(digest)
            del group[:]
        for part in parts:
            part[:] = array("q", sorted(part))
        return parts


class Packed:
    """Some thousand paths, compressed."""

    def __init__(self, paths: list[str]) -> None:
        self._count, self._data = len(paths), zlib.compress(json.dumps(paths).encode(), 1)

    def __len__(self) -> int:
        return self._count

    def unpack(self) -> list[str]:
        paths: list[str] = json.loads(zlib.decompress(self._data))
        return paths
