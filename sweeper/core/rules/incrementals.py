"""Tells from their names which producer's full backups an incremental builds on."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from sweeper.core.items import Items, grouped
from sweeper.core.shapes import Name, words_in

_COMMON = 200
"""A word that so many share tells none apart."""


class _Alike(NamedTuple):
    """The full backups, or the incrementals, of one series that may be one host's."""

    label: str
    host: str
    members: list[int]
    words: list[str]
    """Those that the first and the last name share, which leaves out counters."""


def join_incrementals(
    items: Items, series: Mapping[str, Sequence[int]], names: Mapping[int, Name], is_full: Callable[[int], bool]
) -> dict[str, list[int]]:
    """Returns each producer's full backups, with the incrementals whose names are most like theirs.

    A series of full backups can hide several hosts, if each has too few to show it. A host is split off if its
    incrementals are, or once one of them has followed another host's full backup, which never happens with a counter.
    """
    starts = {label: list(filter(is_full, members)) for label, members in series.items()}
    rest = {label: list(filterfalse({*starts[label]}.__contains__, members)) for label, members in series.items()}
    constant_numbers = {
        value
        for members in rest.values()
        if names and len(members) > 1
        for value in names[members[0]].values
        if value.isdigit() and all(value in names[index].values for index in members)
    }

    def host_of(index: int) -> str:
        """A number that a series of incrementals has throughout can name a host, wherever it stands."""
        if not (name := names.get(index)):
            return ""
        return " ".join(dict.fromkeys((*name.labels, *filter(constant_numbers.__contains__, name.values))))

    fulls = list(_by_host(items, starts, host_of))
    if len(fulls) < 2:
        return {full.label: list(chain.from_iterable(series.values())) for full in fulls}
    by_word: dict[str, list[int]] = {}
    for at, full in enumerate(fulls):
        for word in full.words:
            by_word.setdefault(word, []).append(at)
    commonest = max(range(len(fulls)), key=lambda at: len(fulls[at].members))
    joined, apart = [[*full.members] for full in fulls], set[int]()
    shapes = [names[members[0]].shape for members in rest.values() if members and names]
    for each in _by_host(items, rest, host_of):
        sharing = {at for word in each.words if len(found := by_word.get(word, ())) < _COMMON for at in found}
        likeness = {at: _likeness(each, fulls[at]) for at in sorted(sharing) or [commonest]}
        # In a tie, a backup comes before its checksum, whose name is longer.
        best = max(likeness, key=lambda at: (likeness[at], -sum(map(str.isalpha, fulls[at].words))))
        joined[best] += each.members
        label = fulls[best].label
        is_clear = sum(fulls[at].label == label and likeness[at] == likeness[best] for at in sharing) == 1
        is_known = each.members == rest[each.label] and names and shapes.count(names[each.members[0]].shape) > 1
        if is_clear and (is_known or _has_others_between(items, fulls[best].members, each.members[-1], starts[label])):
            apart.add(best)
    jobs: dict[str, list[int]] = {}
    for at, full in enumerate(fulls):
        jobs.setdefault(f"{full.label} ({full.host})" if at in apart else full.label, []).extend(joined[at])
    return jobs


def _by_host(items: Items, series: Mapping[str, Sequence[int]], host_of: Callable[[int], str]) -> Iterator[_Alike]:
    for label in sorted(series):
        for host, members in sorted(grouped(series[label], host_of).items()):
            first, last = (words_in(items.path_of(index)) for index in (members[0], members[-1]))
            words = [word for word in first if word in last]
            if len(members) == 1:  # any of its numbers may be a counter
                words = [word for word in words if word.isalpha() or re.sub(r"\D", "", word) in host.split()]
            yield _Alike(label, host, members, words)


def _likeness(incrementals: _Alike, fulls: _Alike) -> tuple[int, list[bool]]:
    """Returns a sort key: the number of shared words, and then how early they come, so that the directory decides."""
    shared = [word in fulls.words for word in incrementals.words]
    return sum(shared), shared


def _has_others_between(items: Items, own: Sequence[int], incremental: int, fulls: Sequence[int]) -> bool:
    """Whether another's full backup lies between the first of `own` and an incremental. Both lists are oldest first."""
    time_of = items.times.__getitem__

    def count(among: Sequence[int]) -> int:
        return bisect_right(among, time_of(incremental), key=time_of) - bisect_left(among, time_of(own[0]), key=time_of)

    return count(fulls) > count(own)
