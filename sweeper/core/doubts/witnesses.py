"""Witnesses are due items that stay because a later run needs them to tell the producers apart.

Without them, it would count several producers as one, and take the last item of one that has stopped.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, filterfalse

from sweeper.core.doubts.evidence import Evidence
from sweeper.core.rules.producers import Producers, find_producers, split_by_shape
from sweeper.core.shapes import hosts_in


def witnesses(everything: Sequence[Evidence], mixed: dict[str | None, bool], stays: Callable[[int], bool]) -> set[int]:
    """Returns the witnesses of a root. `mixed` says of each group where a reading keeps more whether it is mixed."""
    items, found = everything[0].items, set[int]()
    for each in (each for each in everything if each.series.group in mixed):
        found.update(_needed(each.producers, stays, partial(find_producers, items), mixed[each.series.group]))
    if everything[0].policy.groups_by_shape:
        for producers in _sharing_a_shape(everything, stays):
            found.update(_needed(producers, stays, partial(split_by_shape, items)))
    return found


def _sharing_a_shape(everything: Iterable[Evidence], stays: Callable[[int], bool]) -> Iterator[Producers]:
    """Yields the groups that have one shape, and so differ only in their numbers."""
    by_shape: dict[tuple[str, ...], list[Evidence]] = {}
    for each in (each for each in everything if each.heads):
        first = each.heads[0]
        # A host that keeps several items is known by its name. With one, it could pass for a counter.
        hosts = hosts_in(each.items.path_of(first)) if sum(map(stays, each.heads)) > 1 else ()
        by_shape.setdefault((each.read(first).shape, *hosts), []).append(each)
    for alike in (alike for alike in by_shape.values() if len(alike) > 1):
        yield Producers({each.where: list(each.items.by_time(each.heads, newest_first=False)) for each in alike})


def _needed(
    producers: Producers,
    stays: Callable[[int], bool],
    tell_apart: Callable[[list[int]], Producers],
    is_mixed: bool = False,
) -> list[int]:
    """Returns the fewest further items with which `tell_apart` still finds the same producers in what stays.

    It tries a second item for each producer that would have only one, and each producer's oldest.
    """
    series = producers.series.values()
    split = [([*filter(stays, heads)], [*filterfalse(stays, heads)]) for heads in series]
    seconds = [going[-1] for left, going in split if going and len(left) == 1]
    # If one has stopped, the others' oldest show that they once ran side by side.
    if not (oldest := [going[0] for left, going in split if going and left]):
        return []
    # Among mixed series, a single item would be a stray after the first night on which its job fails.
    for more in (seconds, seconds + oldest) if is_mixed else ([], seconds, oldest):
        staying = {*more, *filter(stays, chain(producers.strays, *series))}
        as_now = {frozenset(staying.intersection(heads)) for heads in series} - {frozenset()}
        if {*map(frozenset, tell_apart([*staying]).series.values())} == as_now:
            return more
    return seconds
