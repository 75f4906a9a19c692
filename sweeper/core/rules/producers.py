"""Tells from their names which items of a series come from one producer, and which are strays."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cache, lru_cache, partial
from itertools import compress, filterfalse

from sweeper._dataclass import dataclass
from sweeper.config.policy import TreePolicy
from sweeper.core.items import Items, grouped
from sweeper.core.naming import Naming
from sweeper.core.rules.incrementals import join_incrementals
from sweeper.core.rules.numbers import split_by_numbers, take_turns
from sweeper.core.shapes import MASK, Name, read_name, shape_of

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
    series = dict(_told_apart(items, {shape: by_shape[shape] for shape in sorted(recurring)}, names))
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
    """Like `find_producers`, but each item gets a series: none is a stray, and there is no pool."""
    # Without their ranks, the names of one producer and day are equal, and can share one object.
    shared = lru_cache(maxsize=_MOST_READ)(lambda name: name)
    oldest_first = items.by_time(heads, newest_first=False)
    names = {index: shared(read_name(items.path_of(index))._replace(rank=())) for index in oldest_first}
    return Producers(dict(_told_apart(items, grouped(names, lambda index: names[index].shape), names)), [], names)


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


def _told_apart(items: Items, shaped: dict[str, list[int]], names: dict[int, Name]) -> Iterator[tuple[str, list[int]]]:
    """Splits the items of each shape by a field or a number that names their producer, and labels each series."""
    for shape, members in shaped.items():
        # What differs within a set names its parts, and any of those can be the head.
        largest = max((items.sets[head] for head in members if head in items.sets), key=len, default=())
        of_largest = items.readings_of(largest)
        parts = [read_name(items.path_of(index)) for index in compress(largest, of_largest.are_read())]
        whole = [key for key, values in of_largest.fields.items() if len({*values} - {None}) < 2]
        fields = items.readings_of(members).fields if whole else {}
        candidates = ({index: value or "" for index, value in zip(members, fields[key], strict=True)} for key in whole)
        by_field = (grouped(members, values.__getitem__) for values in candidates)
        groups = split_by_numbers(items, members, names, next(filter(partial(take_turns, items), by_field), {}), parts)
        for value, its_members in (groups or {"": members}).items():
            yield f"{shape} ({value})" if len(groups) > 1 else shape, its_members
