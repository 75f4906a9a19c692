"""The entries of one root, as columns: all that a rule may know about them."""

import heapq
import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from enum import Enum, auto
from functools import cache, cached_property, lru_cache
from itertools import chain, compress, groupby, pairwise, repeat, starmap
from math import inf
from operator import eq, ge, gt, lt, not_
from os.path import commonprefix

from sweeper._dataclass import dataclass
from sweeper.config.name_format import Readings
from sweeper.core.ties import Tie, lasting_name
from sweeper.core.weight import Weight

_MOST_SORTED = 50_000
_RANGES = 64
_MOST_KEYS = 10_000
ANY_DIGIT = str.maketrans("123456789", "0" * 9)
_ONES = re.compile(b"\1+")
_NUMBER = re.compile(r"0*([0-9]+)")


class Role(Enum):
    """What an entry is to the rules. Only an `ITEM` can fill a slot or satisfy a floor."""

    ITEM = auto()
    LINK = auto()
    COMPANION = auto()
    OWN = auto()
    """It is or contains a file that sweeper needs, or a place where it works, so its age says nothing."""


class Health(Enum):
    """The state of an entry, whatever its role."""

    VALID = auto()
    INVALID = auto()
    UNREADABLE = auto()
    UNDATED = auto()
    UNRANKED = auto()
    """Its name has no version to order it by."""
    UNFINISHED = auto()
    """An earlier run left it half removed."""


@dataclass
class Items:
    """Entries are known by their index. The sparse columns leave out plain, valid items."""

    times: "array[float]"
    name_of: Callable[[int], str]
    root: str = ""
    roles: dict[int, Role] = field(default_factory=dict)
    health: dict[int, Health] = field(default_factory=dict)
    split: set[int] = field(default_factory=set)
    """What an earlier run left of a set. It is invalid, and cannot be a build that is still running."""
    owners: dict[int, int] = field(default_factory=dict)
    """From each companion to its item."""
    link_targets: dict[int, int] = field(default_factory=dict)
    """From each link to the entry that it leads to, where there is one."""
    groups: Mapping[str, Sequence[int]] | None = None
    """Each group is judged as a series of its own. None for a single series."""
    read_paths: Callable[[Sequence[str]], Readings] = Readings.of({}, ()).only
    """Reads some paths from the root by `name_format`, and returns a row for each."""
    own_mtime: Callable[[int], float | None] = lambda index: None
    """Returns an entry's mtime, whatever is inside it."""
    birth: Callable[[int], float | None] | None = None
    """For files: returns when an entry was created, or None if its filesystem does not say."""
    file_size: Callable[[int], int | None] = lambda index: None
    """Returns None for anything but a regular file or an object."""
    is_being_written: Callable[[int], bool] = lambda index: False
    """Whether an entry is a file that a process has open for writing."""
    time_before_marking: Callable[[int], float | None] | None = None
    """Where some entries are directories: returns the time that one with a keep marker in it has without that."""
    uploaded: Callable[[int], Weight | None] | None = None
    """In a bucket, where nothing shows whether more is on its way: returns what a directory has so far."""
    rejected: Sequence[tuple[str, float]] = ()
    """The newest names that `name_format` rejects, each with its mtime."""

    time_bounds: list[tuple[range, float, float]] = field(default_factory=list, init=False)
    """Runs of entries, in order, whose earliest and latest times are known. `replace` drops them."""
    listed: Callable[[], Iterable[tuple[str, Sequence[str], range]]] | None = field(default=None, init=False)
    """`Inventory.by_directory`, which is quicker than `name_of` for each. `replace` drops it too."""
    beginnings: dict[int, float] = field(default_factory=dict, init=False)
    """The cache of `Naming.began`, which may have to read a birth time from the disk."""
    _paths: list[str] = field(default_factory=list, init=False, repr=False)

    # `rules.arrange` fills in the rest, in a copy.
    is_arranged: bool = False
    ranks: "array[float] | None" = None
    """Each entry's place under `order_by`, unless that is its time."""
    sets: dict[int, list[int]] = field(default_factory=dict)
    """From the head of each set to all its entries, companions included. In `owners`, the head owns the others."""
    chains: list[list[int]] = field(default_factory=list)
    """Each from its start onwards, with a set given by its head."""
    starts: set[int] = field(default_factory=set)
    """The first member of each chain, unless its start is missing."""

    def __len__(self) -> int:
        return len(self.times)

    def path_of(self, index: int) -> str:
        """Returns an entry's path from the root."""
        if self._paths:
            return self._paths[index]
        return self.name_of(index).removeprefix(self.root).removeprefix("/")

    def by_directory(self) -> Iterator[tuple[str, Sequence[str]]]:
        """Yields the names of all entries in runs, each with its directory's path from the root and a slash."""
        if self.listed:
            return ((prefix.removeprefix(self.root).removeprefix("/"), names) for prefix, names, _ in self.listed())
        paths = (self.path_of(index).rpartition("/") for index in range(len(self)))
        return ((directory + slash, [name]) for directory, slash, name in paths)

    @property
    def paths(self) -> list[str]:
        """Each entry's `path_of`. They are kept once asked for."""
        self._paths = self._paths or [directory + name for directory, names in self.by_directory() for name in names]
        return self._paths

    @cached_property
    def readings(self) -> Readings:
        """What `name_format` reads in each entry."""
        return self.read_paths(self.paths)

    def readings_of(self, indexes: Iterable[int]) -> Readings:
        return self.read_paths(list(map(self.path_of, indexes)))

    def dated_up_to(self, moment: float) -> bytearray:
        """Returns 1 for each entry whose time is not after a moment."""
        mask = bytearray()
        for times, bounds in self._runs():
            is_alike = bounds and not bounds[0] <= moment < bounds[1]
            mask.extend(bytes([times[0] <= moment]) * len(times) if is_alike else map(ge, repeat(moment), times))
        return mask

    def latest_time(self) -> float:
        """Returns minus infinity if there is no entry."""
        return max(bounds[1] if bounds else max(times, default=-inf) for times, bounds in self._runs())

    def _runs(self) -> Iterator[tuple[Sequence[float], tuple[float, float] | None]]:
        """Yields all times in portions, each with its bounds if they are known."""
        times, reached = memoryview(self.times), 0
        for span, earliest, latest in self.time_bounds:
            yield times[reached : span.start], None
            yield times[span.start : span.stop], (earliest, latest)
            reached = span.stop
        yield times[reached:], None

    @property
    def order(self) -> "array[float]":
        """What counts and floors go by."""
        return self.times if self.ranks is None else self.ranks

    @cached_property
    def places(self) -> dict[int, tuple[list[int], int]]:
        """From each member of a chain to that chain and its position there."""
        return {head: (each, position) for each in self.chains for position, head in enumerate(each)}

    def untied(self) -> set[int]:
        """Returns the entries that are in no set or chain. A link to another entry is only a second name for that."""
        unfinished = (index for index, health in self.health.items() if health is Health.UNFINISHED)
        return {*self.companions(), *self.link_targets, *unfinished}

    @cached_property
    def ties(self) -> dict[int, Tie]:
        """For each entry of a set, and each member of a chain that has others."""
        named = ((str(each[0]), each) for each in self.chains if len(each) > 1)
        ties = {head: Tie(name, at) for name, each in named for at, head in enumerate(each)}
        of_sets = [(ties.get(head) or Tie(str(head), 0), entries) for head, entries in self.sets.items()]
        return ties | {index: tie for tie, entries in of_sets for index in entries}

    def lasting_ties(self, indexes: Iterable[int]) -> list[Tie]:
        """Returns ties for a manifest. Each is named after the member that goes last, which every run names alike."""

        @cache
        def name_after(first: int) -> str:
            return lasting_name(self.name_of(max(self.sets.get(first) or [first])))

        ties, places = [], self.places
        for head, run in groupby(self.owners.get(index, index) for index in indexes):
            members, place = places.get(head) or ([head], 0)
            ties += [Tie(name_after(members[0]), place)] * len(list(run))
        return ties

    def left_by(self, going: Collection[int]) -> list[tuple[str, Tie]]:
        """Returns the lasting names and ties of the other entries in the chains of some that go."""
        places = filter(None, (self.places.get(self.owners.get(index, index)) for index in going))
        heads = {head for members in {each[0]: each for each, _ in places}.values() for head in members}
        left = sorted(heads.union(index for index, head in self.owners.items() if head in heads).difference(going))
        return list(zip(map(lasting_name, map(self.name_of, left)), self.lasting_ties(left), strict=True))

    def with_role(self, role: Role) -> list[int]:
        return [index for index, its_role in self.roles.items() if its_role is role]

    def companions(self) -> list[int]:
        """Returns those in `owners`, and any whose item an earlier run removed."""
        return self.with_role(Role.COMPANION)

    def count_links_as_items(self) -> None:
        """For a root of nothing but links. One that leads to another entry is still only a second name for it."""
        for index in self.with_role(Role.LINK):
            if index not in self.link_targets:
                del self.roles[index]

    def series(self) -> Iterable[tuple[str | None, Sequence[int]]]:
        return [(None, range(len(self)))] if self.groups is None else sorted(self.groups.items())

    def ranked(self, indexes: Iterable[int], *, newest_first: bool) -> Iterator[int]:
        """Sorts by `order`, then by natural name order. Names are only read for the ties that are reached."""
        listed = indexes if isinstance(indexes, Sequence) else array("q", indexes)
        parts = _sorted(listed, self.order, reverse=newest_first)
        yield from chain.from_iterable(run for part in parts for run in self._without_ties(part, newest_first))

    @cached_property
    def name_ranks(self) -> "array[int]":
        """Each entry's place in natural name order. It reads every name, while `ranked` reads only a few."""
        in_order = _natural_order(self.paths)
        return array("I", sorted(range(len(self)), key=in_order.__getitem__))

    def by_time(self, indexes: Iterable[int], *, newest_first: bool) -> Iterator[int]:
        """Sorts by time, whatever `order_by` says. Equal times are ranked."""
        if self.ranks is None:
            return self.ranked(indexes, newest_first=newest_first)
        ranked = self.ranked(indexes, newest_first=newest_first)
        return iter(sorted(ranked, key=self.times.__getitem__, reverse=newest_first))

    def _without_ties(self, ordered: Sequence[int], reverse: bool) -> Iterator[Iterable[int]]:
        """Yields a sorted list in runs, with those of equal places sorted by name."""
        are_equal, reached = bytes(starmap(eq, pairwise(map(self.order.__getitem__, ordered)))), 0
        for tie in _ONES.finditer(are_equal):
            yield ordered[reached : tie.start()]
            yield self._by_name(ordered[tie.start() : (reached := tie.end() + 1)], reverse)
        yield ordered[reached:]

    def _by_name(self, indexes: Sequence[int], reverse: bool) -> Iterable[int]:
        """Sorts a long list in parts and merges them, since each name's key takes hundreds of bytes."""
        if len(indexes) > _MOST_KEYS:
            starts = range(0, len(indexes), _MOST_KEYS)
            parts = [array("q", self._by_name(indexes[at : at + _MOST_KEYS], reverse)) for at in starts]
            return heapq.merge(*parts, key=lambda index: natural_key(self.name_of(index)), reverse=reverse)
        in_order = _natural_order(list(map(self.name_of, indexes)), reverse)
        return map(indexes.__getitem__, in_order)


def _sorted(indexes: Sequence[int], places: Sequence[float], *, reverse: bool) -> Iterator[Sequence[int]]:
    """Cuts a long list into ranges of keys and sorts each when it is reached, as sorting takes 70 bytes an index."""
    key = places.__getitem__
    if len(indexes) <= _MOST_SORTED:
        yield sorted(indexes, key=key, reverse=reverse)
        return
    if all(map(key(indexes[0]).__eq__, map(key, indexes))):  # they would all fall into one range
        yield indexes
        return
    bounds = sorted(map(key, indexes[:: len(indexes) // _RANGES]))
    # Most callers want only the first few, and one range is far quicker to pick out than all are to cut.
    keys = places if indexes == range(len(places)) else map(key, indexes)
    is_first = bytes(map(lt if reverse else gt, repeat(bounds[-2] if reverse else bounds[1]), keys))
    yield sorted(compress(indexes, is_first), key=key, reverse=reverse)
    parts = [array("q") for _ in range(len(bounds) + 1)]
    for index in compress(indexes, map(not_, is_first)):
        parts[bisect_left(bounds, key(index))].append(index)
    for part in reversed(parts) if reverse else parts:
        yield sorted(part, key=key, reverse=reverse)


def grouped(indexes: Iterable[int], key: Callable[[int], str]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for index in indexes:
        groups.setdefault(key(index), []).append(index)
    return groups


def natural_key(name: str) -> tuple[str, str]:
    """Sorts 9 before 10, by putting each number's length in front of it."""
    directory, slash, last = name.rpartition("/")
    return _directory_key(directory) + slash + _with_lengths(last), name


def _with_lengths(text: str) -> str:
    pieces = _NUMBER.split(text)
    pieces[1::2] = [str(len(digits)).zfill(5) + digits for digits in pieces[1::2]]
    return "".join(pieces)


_directory_key = lru_cache(maxsize=256)(_with_lengths)


def _natural_order(names: Sequence[str], reverse: bool = False) -> list[int]:
    """Returns the positions of some names, sorted by `natural_key`."""
    in_order = sorted(range(len(names)), key=names.__getitem__, reverse=reverse)
    if not _numbers_line_up(names):
        in_order.sort(key=list(_converted(names, _with_lengths)).__getitem__, reverse=reverse)
    return in_order


def _converted(names: Sequence[str], convert: Callable[[str], str]) -> Iterator[str]:
    """Converts thousands of names as one text, which is quicker than each alone and smaller than all at once."""
    parts = ("\0".join(names[at : at + _MOST_KEYS]) for at in range(0, len(names), _MOST_KEYS))
    return chain.from_iterable(convert(part).split("\0") for part in parts)


def _numbers_line_up(names: Sequence[str]) -> bool:
    """Whether the numbers that get compared are equally wide, as in dates, so that plain order is natural order."""
    forms = sorted(set(_converted(names, lambda text: text.translate(ANY_DIGIT))))
    for form, following in pairwise(forms):
        shared = len(commonprefix([form, following]))  # noqa: RUF071 - these are no paths
        if form[:shared].endswith("0") and "0" in (form[shared : shared + 1], following[shared : shared + 1]):
            return False
    return True
