"""Tells from their names which items of a series come from one producer, and which are strays."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from functools import cache, lru_cache, partial
from itertools import compress, filterfalse, pairwise
from statistics import median_low

from sweeper._dataclass import dataclass
from sweeper.config.policy import TreePolicy
from sweeper.core.items import Items, grouped, natural_key
from sweeper.core.naming import Naming
from sweeper.core.rules.incrementals import join_incrementals
from sweeper.core.shapes import MASK, Name, host_in, hosts_and_parts_in, read_name, shape_of

POOL = 200
"""From this many shapes or directories on, undated items are one pool, as a cache is."""
HUGE = 50_000
"""A larger series is no single job's output. Only its shapes are told apart, as each name takes 500 bytes to keep."""
_MOST_READ = 5000
_SAMPLE = 1000
_FEWEST_HASH_DIRECTORIES = 8
_HASH_DIRECTORY = re.compile(r"(?:[0-9a-f]{1,3}/)+", re.IGNORECASE)
_HASHED_PATH = re.compile(r"(?:[0-9a-f]{1,3}/)+[0-9a-f]{16}", re.IGNORECASE)


@dataclass
class Producers:
    """Empty for a pool."""

    series: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Each producer's items, oldest first, by a label such as `db-*.sql`."""
    strays: list[int] = field(default_factory=list)
    names: dict[int, Name] = field(default_factory=dict)
    """Empty for a huge series."""


def find_producers(items: Items, heads: Sequence[int]) -> Producers:
    """`heads` are the items of one series, with a set given by its head."""
    if is_pool(items, heads):
        return Producers()
    if len(heads) > HUGE:
        return _by_shape_alone(items, heads)
    read = cache(lambda index: read_name(items.path_of(index)))
    if _is_hashed(items, heads, read):
        return Producers()
    heads = list(items.by_time(heads, newest_first=False))
    names = {index: read(index) for index in heads}
    by_shape = grouped(heads, _shapes_of_sets(items, heads, read) if items.sets else lambda i: names[i].shape)
    recurring = _recurring(by_shape, names, heads)
    counted = [index for shape in recurring for index in by_shape[shape]]
    dated = [index for index in heads if names[index].is_dated]
    if 2 * len(counted) <= len(heads) and 4 * sum(names[index].is_dated for index in counted) <= len(dated):
        # Builds with unlike names are one series. Beside dated names, an undated one is still a stray.
        strays = [index for index in heads if not names[index].is_dated] if dated else []
        return Producers({MASK: dated or heads}, strays, names)
    series = {
        label: members
        for shape in sorted(recurring)
        for label, members in _told_apart(items, shape, by_shape[shape], names).items()
    }
    if len(series) >= POOL and 2 * len(dated) <= len(heads):
        return Producers()
    return Producers(series, [by_shape[shape][0] for shape in by_shape if shape not in recurring], names)


def _by_shape_alone(items: Items, heads: Sequence[int]) -> Producers:
    if not _has_a_few_shapes(_sample(items, heads).values()):
        return Producers()
    by_shape: dict[str, array[int]] = defaultdict(partial(array, "I"))
    for head in heads:
        by_shape[min(shape_of(items.path_of(part)) for part in items.sets.get(head, [head]))].append(head)
    strays = [members[0] for members in by_shape.values() if len(members) == 1]
    recurring = sorted(shape for shape, members in by_shape.items() if len(members) > 1)
    return Producers(
        {shape: array("I", items.by_time(by_shape[shape], newest_first=False)) for shape in recurring}, strays
    )


def group_by_shape(items: Items, policy: TreePolicy) -> None:
    """Under `group_by = "shape"`, makes each producer a group, and each stray too."""
    if not policy.groups_by_shape:
        return
    found = split_by_shape(items, filterfalse(items.owners.__contains__, range(len(items))))
    series = found.series
    if (keys := policy.arrangement) and keys.chain_start:
        series = join_incrementals(items, series, found.names, Naming(items, keys).starts_chain) or series
    found.names.clear()  # makes room for the labels
    labels = {index: label for label, members in series.items() for index in members}
    groups: dict[str, array[int]] = defaultdict(partial(array, "q"))
    for index in range(len(items)):
        groups[labels[items.owners.get(index, index)]].append(index)
    items.groups = dict(groups)


def split_by_shape(items: Items, heads: Iterable[int]) -> Producers:
    """Knows no strays and no pool. Its names have no ranks, so that those of one producer and day are one object."""
    shared = lru_cache(maxsize=_MOST_READ)(lambda name: name)
    oldest_first = items.by_time(heads, newest_first=False)
    names = {index: shared(read_name(items.path_of(index))._replace(rank=())) for index in oldest_first}
    series = {
        label: members
        for shape, alike in grouped(names, lambda index: names[index].shape).items()
        for label, members in _told_apart(items, shape, alike, names).items()
    }
    return Producers(series, [], names)


def is_pool(items: Items, heads: Sequence[int]) -> bool:
    """Whether a sample shows a large series to be a cache or the like, whose names are not worth reading."""
    if len(heads) <= _MOST_READ:
        return False
    names = _sample(items, heads)
    if 2 * sum(name.is_dated for name in names.values()) > len(names):
        return False
    return not _has_a_few_shapes(names.values()) or _is_hashed(items, [*names], names.__getitem__)


def _sample(items: Items, heads: Sequence[int]) -> dict[int, Name]:
    return {index: read_name(items.path_of(index)) for index in heads[:: len(heads) // _SAMPLE]}


def _has_a_few_shapes(names: Iterable[Name]) -> bool:
    return 1 < len({name.shape for name in names}) < POOL


def _is_hashed(items: Items, heads: Sequence[int], read: Callable[[int], Name]) -> bool:
    """Whether the directories only spread the items out. Those of a tree of dates do not count."""
    directories = {path[: path.rfind("/") + 1] for path in map(items.path_of, heads)}
    if len(directories) < 2 or 2 * sum(read(index).is_dated for index in heads) > len(heads):
        return False
    if len(directories) < _FEWEST_HASH_DIRECTORIES:
        return all(_HASHED_PATH.match(items.path_of(index)) for index in heads)
    return len(directories) >= POOL or all(map(_HASH_DIRECTORY.fullmatch, directories - {""}))


def _shapes_of_sets(items: Items, heads: Sequence[int], read: Callable[[int], Name]) -> Callable[[int], str]:
    """Gives sets one shape if they share the shape of any part."""
    joined: dict[str, str] = {}

    def first_of(shape: str) -> str:
        while joined.setdefault(shape, shape) != shape:
            shape = joined[shape]
        return shape

    are_alike = len({read(head).shape for head in heads}) == 1  # then the parts only give the label
    for head in heads[-1:] if are_alike else heads:
        shapes = {first_of(read(index).shape) for index in items.sets.get(head, [head])}
        joined.update(dict.fromkeys(shapes, min(shapes)))
    return lambda head: first_of(read(head).shape)


def _recurring(by_shape: dict[str, list[int]], names: dict[int, Name], heads: Sequence[int]) -> set[str]:
    """On a job's first night each shape has one item. So those count too that share the newest stamp."""
    newest = next((names[index].stamp for index in reversed(heads) if names[index].stamp), None)
    latest = {shape for shape, members in by_shape.items() if any(names[each].stamp == newest for each in members)}
    recurring = {shape for shape, members in by_shape.items() if len(members) > 1}
    one_offs = sum(names[by_shape[shape][0]].is_dated for shape in by_shape.keys() - recurring - latest)
    return recurring | latest if len(latest) > max(one_offs, 1) else recurring


def _told_apart(items: Items, shape: str, members: list[int], names: dict[int, Name]) -> dict[str, list[int]]:
    """Splits the items of one shape by a field or a number that names their producer."""
    # What differs within a set names its parts, and any of those can be the head.
    largest = max((items.sets[head] for head in members if head in items.sets), key=len, default=())
    of_largest = items.readings_of(largest)
    fields = items.readings_of(members).fields if of_largest.fields else {}
    parts = list(compress(largest, of_largest.are_read()))
    whole = (key for key in fields if len({*of_largest.fields[key]} - {None}) < 2)
    candidates = ({index: value or "" for index, value in zip(members, fields[key], strict=True)} for key in whole)
    by_field = (grouped(members, values.__getitem__) for values in candidates)
    groups = next(filter(partial(_take_turns, items), by_field), {})
    if len({read_name(items.path_of(index)).labels for index in parts}) < 2:
        groups = _by_numbers(items, members, names, groups)
    if len(groups) < 2:
        return {shape: members}
    return {f"{shape} ({value})": its_members for value, its_members in groups.items()}


def _by_numbers(
    items: Items, members: list[int], names: dict[int, Name], by_field: dict[str, list[int]]
) -> dict[str, list[int]]:
    by_label = grouped(members, lambda index: " ".join(names[index].labels))
    groups = by_field or _in_step(items, members, names)
    if len(by_label) < 2:
        return groups
    if len(groups) < 2 and (_take_turns(items, by_label) or _came_together(items, by_label, names)):
        return by_label
    # A host that has stopped neither arrives nor takes turns.
    host_of = {
        index: host for each in by_label.values() for host in [host_in(items.path_of(each[0]))] for index in each
    }
    return {
        f"{value} {host}".strip() if len(hosts) > 1 else value: its_members
        for value, alike in groups.items()
        for hosts in [grouped(alike, host_of.__getitem__)]
        for host, its_members in hosts.items()
    }


def _in_step(items: Items, members: list[int], names: dict[int, Name]) -> dict[str, list[int]]:
    """Groups items by the values that arrive together run after run, as those of shards and volumes do."""
    first = names[members[0]]
    if first.is_dated and all(names[index].stamp[:1] == first.stamp[:1] for index in members):
        return grouped(members, lambda index: hosts_and_parts_in(items.path_of(index)))  # a first night has no history
    count = min(len(names[index].values) for index in members)
    places = [at for at in range(count) if _comes_back(items, members, names, at)]
    return grouped(members, lambda index: " ".join(names[index].values[at] for at in places))


def _comes_back(items: Items, members: list[int], names: dict[int, Name], at: int) -> bool:
    """Whether half of the runs repeat several of the last run's values at one place in the name."""

    def run_of(index: int) -> str:
        name = names[index]
        return name.stamp[0] if name.is_dated else " ".join(name.values[:at] + name.values[at + 1 :])

    runs = list(grouped(members, run_of).values())
    repeats = 0
    for earlier, later in pairwise(runs):
        old, new = ({names[index].values[at] for index in run} for run in (earlier, later))
        # An earlier cleaning may have left only one of a run. No counter starts lower than it was.
        is_repeat = len(old & new) > 1 or (old < new and min(new, key=natural_key) not in old)
        # Without dates, the builds 1 to 3 of each version look the same, but do not arrive together.
        began = items.times[later[0]]
        is_burst = 4 * (items.times[later[-1]] - began) < began - median_low(map(items.times.__getitem__, earlier))
        repeats += is_repeat and (names[later[0]].is_dated or is_burst)
    return 2 * repeats >= len(runs) - 1 > 0


def _came_together(items: Items, groups: dict[str, list[int]], names: dict[int, Name]) -> bool:
    """Whether each group looks like a host's, and there was a day on which all had an item."""
    days = ({names[index].stamp[0] for index in members if names[index].is_dated} for members in groups.values())
    if not set.intersection(*days):
        return False
    return len({hosts_and_parts_in(items.path_of(members[0])) for members in groups.values()}) == len(groups)


def _take_turns(items: Items, groups: dict[str, list[int]]) -> bool:
    """A counter or a version does not come back once a higher one has appeared. A host's number does."""
    if 2 * sum(len(each) for each in groups.values() if len(each) > 1) <= sum(map(len, groups.values())):
        return False
    spans = [(items.times[groups[each][0]], items.times[groups[each][-1]]) for each in sorted(groups, key=natural_key)]
    overlaps = sum(lower[1] > higher[0] and higher[1] >= lower[0] for lower, higher in pairwise(spans))
    return 2 * overlaps >= len(spans) - 1 > 0
