"""Chooses the few subtrees that are worth a row."""

from collections.abc import Callable, Mapping
from itertools import islice

from sweeper.linux.statuses import NEVER
from sweeper.usage.totals import SMALLEST_SHARE, Parts, Usage

_NEARLY_ALL = 0.9
_WORTHWHILE_SHARE = 0.001
_DAY = 86400

Wanted = Callable[[Parts], bool]


def largest(
    subtrees: Mapping[Parts, Usage], size: Callable[[Usage], float], limit: int, is_wanted: Wanted
) -> list[Parts]:
    """Returns the largest, each followed by those within it. One that is nearly all in one entry gives way to that."""
    least = size(subtrees[()]) * SMALLEST_SHARE
    sizes = {parts: round(size(usage)) for parts, usage in subtrees.items() if parts and size(usage) > least}
    passages = {parts[:-1] for parts, each in sizes.items() if each >= _NEARLY_ALL * sizes.get(parts[:-1], 0)}
    by_size = sorted(sizes.keys() - passages, key=lambda parts: (-sizes[parts], parts))
    chosen = islice(filter(is_wanted, by_size), limit)

    def place_in_tree(parts: Parts) -> list[tuple[float, str]]:
        return [(-sizes.get(parts[:depth], 0), name) for depth, name in enumerate(parts, 1)]

    return sorted(chosen, key=place_in_tree)


def oldest(subtrees: Mapping[Parts, Usage], now: float, limit: int, is_wanted: Wanted) -> list[Parts]:
    """Returns those that have gone unwritten for the most days, and at least one. None lies in another.

    Those that would free little only fill the rows that are left.
    """
    least, worthwhile = (subtrees[()].blocks * share for share in (SMALLEST_SHARE, _WORTHWHILE_SHARE))
    days = {
        parts: (now - usage.newest) // _DAY
        for parts, usage in subtrees.items()
        if parts and usage.blocks > least and NEVER < usage.newest <= now - _DAY
    }
    chosen: set[Parts] = set()
    above: set[Parts] = set()
    by_age = sorted(days, key=lambda parts: (-days[parts], -round(subtrees[parts].blocks), parts))
    for parts in sorted(by_age, key=lambda parts: subtrees[parts].blocks < worthwhile):
        if len(chosen) == limit:
            break
        parents = [parts[:depth] for depth in range(len(parts))]
        if parts not in above and chosen.isdisjoint(parents) and is_wanted(parts):
            chosen.add(parts)
            above.update(parents)
    return [parts for parts in by_age if parts in chosen]
