"""Tells whether a number in like names stands for a producer, as a host's does, or only counts or tells the time."""

import re
from collections.abc import Sequence
from itertools import pairwise, starmap
from statistics import median_high, median_low
from time import gmtime, strftime

from sweeper.core.items import Items, grouped, natural_key
from sweeper.core.shapes import Name, hosts_and_parts_in, hosts_in, is_machine, releases_in

_FEW_HOSTS = 10
"""Lower numbers are taken for hosts even if they rise: each may have its own night."""
_PROCESS_ID = 1000
_A_DAYS_BUILDS = 100
"""A lower number after a date or a counter may count the builds of that day or version, and so recur."""
_TIME_OR_OFFSET = re.compile(r"(?:[01]\d|2[0-3])[0-5][05]")
_TIME = re.compile(r"(?:[01]\d|2[0-3])(?:[0-5]\d){1,2}")
_NUMBER_OR_ADDRESS = re.compile(r"\d{1,30}(?:(?:\.\d+){3})?")
_NEIGHBOURS = 20
"""Hosts are numbered about this closely, while process ids scatter."""
_HOUR, _DAY, _WEEK = 3600, 86400, 7 * 86400


def split_by_numbers(
    items: Items, members: list[int], names: dict[int, Name], by_field: dict[str, list[int]], parts: list[Name]
) -> dict[str, list[int]]:
    """Groups the items of one shape, oldest first, beyond `by_field`. A set's `parts` are no hosts."""
    if len({part.labels for part in parts}) > 1:
        return by_field
    by_label = grouped(members, lambda index: " ".join(names[index].labels))
    groups = by_field or _in_step(items, members, _with_shards(items, members, names))
    if len(groups) < 2 <= len(by_label) and (take_turns(items, by_label) or _came_together(items, by_label, names)):
        groups = by_label
    # A host that has stopped no longer comes with the others, so only its name or its past shows it.
    host_of = _hosts(items, list(by_label.values()), names) if len(by_label) > 1 else dict.fromkeys(members, "")
    scopes = [members] if names[members[0]].is_dated else groups.values()  # a run's number recurs across its shards
    for at in range(min(len(names[index].values) for index in members)):
        is_whole = len({part.values[at : at + 1] for part in parts}) < 2
        if is_whole and any(_recurs(items, alike, names, at) for alike in scopes):
            host_of = {index: f"{host} {names[index].values[at]}" for index, host in host_of.items()}
    split: dict[str, list[int]] = {}
    for value, alike in groups.items():
        for host, its in (by_host := grouped(alike, host_of.__getitem__)).items():
            split[" ".join(dict.fromkeys(f"{value} {host}".split())) if len(by_host) > 1 else value] = its
    return split


def _recurs(items: Items, members: list[int], names: dict[int, Name], at: int) -> bool:
    """Whether the numbers at one place come again as those of hosts do."""
    groups, first = grouped(members, lambda index: names[index].values[at]), names[members[0]]
    path = items.path_of(members[0])
    if len(groups) < 2 or not all(map(_NUMBER_OR_ADDRESS.fullmatch, groups)) or first.values[at] in releases_in(path):
        return False
    if not all(map(str.isdigit, groups)):  # addresses, or else versions
        return take_turns(items, groups)
    if first.is_dated:
        leads = first.values[at] in first.labels
    else:
        leads = all(names[index].values[:at] == first.values[:at] for index in members)
    if not leads and min(map(int, groups)) < _A_DAYS_BUILDS:
        return False
    # Where they could be versions or times, only their use side by side shows them to be hosts.
    if not first.is_dated:
        if not take_turns(items, groups):
            return False
        if not leads:
            return not all(map(_TIME.fullmatch, groups))
        are_weekdays = _are_weekdays(items, groups) and _count_together(members, names, at)  # a host may have its night
        return not (are_weekdays or _are_dates(items, groups) or _are_times(items, groups))
    return not all(map(_TIME_OR_OFFSET.fullmatch, groups)) and _recur_for_days(items, members, names, groups, at)


def _are_dates(items: Items, groups: dict[str, list[int]]) -> bool:
    """Whether most numbers are the day, or else the month, of their items' writing, and some have come round again."""
    times = {int(value): (items.times[its[0]], items.times[its[-1]]) for value, its in groups.items()}

    def agrees(clock: str, number: int, time: float) -> bool:
        return any(int(strftime(clock, gmtime(max(time + shift, 0)))) == number for shift in (0, -_DAY, _DAY))

    agreeing = (sum(all(agrees(clock, n, each) for each in its) for n, its in times.items()) for clock in ("%d", "%m"))
    return any(last - first > _WEEK for first, last in times.values()) and 3 * max(agreeing) > 2 * len(times)


def _are_times(items: Items, groups: dict[str, list[int]]) -> bool:
    """Whether numbers such as `13`, `1330` or `133000` are the time of day of their items' writing."""
    if not all(_TIME.fullmatch(value.ljust(4, "0")) and len(value) % 2 == 0 for value in groups):
        return False
    readings = ((int(value[:2]) * _HOUR + int(value[2:4] or 0) * 60, its) for value, its in groups.items())
    return _follow_a_clock(items, list(readings), _DAY, slack=1.5 * _HOUR)  # summer time, and a slow run


def _are_weekdays(items: Items, groups: dict[str, list[int]]) -> bool:
    readings = [(int(value) * _DAY, its) for value, its in groups.items()]
    return max(map(int, groups)) <= _WEEK // _DAY and _follow_a_clock(items, readings, _WEEK, slack=_DAY / 2)


def _follow_a_clock(items: Items, readings: list[tuple[int, list[int]]], period: int, slack: float) -> bool:
    """Whether most items were written at their reading of one clock, in whatever zone.

    The readings must go at least half way round it, since a few hosts may well run an hour or a night apart.
    """
    dial = sorted(reading % period for reading, _ in readings)
    if 2 * max(later - earlier for earlier, later in pairwise([*dial, dial[0] + period])) > period:
        return False
    lags = [(items.times[index] - reading) % period for reading, its in readings for index in its]
    usual = median_low(lags)
    agreeing = sum(min((lag - usual) % period, (usual - lag) % period) <= slack for lag in lags)
    return 3 * agreeing > 2 * len(lags)


def _count_together(members: list[int], names: dict[int, Name], at: int) -> bool:
    """Whether what follows one place in the names rises from each item to the next, as a single job's counter does."""
    counts = (natural_key(" ".join(names[index].values[at + 1 :])) for index in members)
    return all(earlier < later for earlier, later in pairwise(counts))


def _recur_for_days(
    items: Items, members: list[int], names: dict[int, Name], groups: dict[str, list[int]], at: int
) -> bool:
    """Whether numbers come again on other days, and do not just succeed each other as versions and process ids do."""
    again = {value for value, its in groups.items() if names[its[0]].stamp[:1] != names[its[-1]].stamp[:1]}
    if len(again) < 2 or 2 * sum(len(groups[value]) for value in again) <= len(members):
        return False

    def succeeds(old: str, new: str) -> bool:
        times = [items.times[index] for index in groups[old]]
        pause = items.times[groups[new][0]] - times[-1]
        usual = max(later - earlier for earlier, later in pairwise(times))
        # Weeks start again with the year, and minor versions with the major one.
        is_carried = names[groups[old][-1]].values[:at] != names[groups[new][0]].values[:at]
        starts_again = int(new) < 2 and (int(old) > _FEW_HOSTS or is_carried)
        if int(new) < int(old) < _PROCESS_ID and not starts_again:  # only a restart that misses no run explains it
            return int(old) - int(new) > _NEIGHBOURS and 0 <= pause <= 1.5 * usual
        return 0 <= pause <= max(_WEEK, 4 * usual)

    return 2 * sum(old in again and not succeeds(old, new) for old, new in pairwise(groups)) >= len(groups) - 1


def _hosts(items: Items, by_label: Sequence[list[int]], names: dict[int, Name]) -> dict[int, str]:
    """Returns the numbers of the hosts that each item names. The groups are in the order of their oldest items."""
    hosts = [hosts_in(items.path_of(members[0])) for members in by_label]
    counters = {at for at, column in enumerate(zip(*hosts, strict=False)) if _is_counter(column, by_label, names)}
    host_of: dict[int, str] = {}
    for found, members in zip(hosts, by_label, strict=True):
        numbers = (re.sub(r"\D", "", host) for at, host in enumerate(found) if at not in counters)
        host_of |= dict.fromkeys(members, " ".join(numbers))
    return host_of


def _is_counter(hosts: Sequence[str], by_label: Sequence[list[int]], names: dict[int, Name]) -> bool:
    """Whether nearly each run has a number of its own, which rises as in `db17` and `db18`, or is a process id."""
    numbers = [int(re.sub(r"\D", "", host)) for host in hosts]
    if is_machine(hosts[0]) or 3 * len({*numbers}) <= 2 * sum(map(len, by_label)):
        return False
    if max(numbers) < (_FEW_HOSTS if numbers == sorted(numbers) else _PROCESS_ID):
        return False
    # Other shapes count too: a host with one full backup still has its incrementals.
    labels = {names[members[0]].labels for members in by_label}
    runs = {(name.labels, name.stamp) for name in names.values() if name.labels in labels}
    return 3 * len(labels) > 2 * len(runs)


def _with_shards(items: Items, members: list[int], names: dict[int, Name]) -> dict[int, Name]:
    """Makes `hour_or_shard` one of the names' values, unless a day's items are about that many hours apart.

    If all are low, they may still be a few shards that take an hour each.
    """
    if not all(names[index].hour_or_shard for index in members):
        return names
    written = {(names[index].stamp[0], int(names[index].hour_or_shard)): items.times[index] for index in members}
    agree = [
        0.5 < (written[later] - written[earlier]) / (_HOUR * (later[1] - earlier[1])) < 2
        for earlier, later in pairwise(sorted(written))
        if earlier[0] == later[0]
    ]
    if 2 * sum(agree) >= len(agree) and max(hour for _, hour in written) >= _FEW_HOSTS:
        return names
    return {i: names[i]._replace(values=(names[i].hour_or_shard, *names[i].values)) for i in members}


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
    # A host is missing now and then, as from the incrementals on the day of its full backup.
    if names[members[0]].is_dated and 2 * len(shared := [run for run in runs if len(run) > 1]) > len(runs):
        runs = shared
    repeats = 0
    for earlier, later in pairwise(runs):
        old, new = ({names[index].values[at] for index in run} for run in (earlier, later))
        # An earlier cleaning may have left only one of a run. No counter starts lower than it was.
        is_repeat = len(old & new) > 1 or (old < new and min(new, key=natural_key) not in old)
        # Without dates, the builds 1 to 3 of each version look the same, but do not arrive together.
        began, before = items.times[later[0]], [items.times[index] for index in earlier]
        # One backdated item makes no pause before a run, and one that was touched does not hide it.
        pause = 4 * (items.times[later[-1]] - began)
        is_burst = median_low(before) < began - pause and not began < median_high(before) <= began + pause
        repeats += is_repeat and (names[later[0]].is_dated or is_burst)
    return 2 * repeats >= len(runs) - 1 > 0


def _came_together(items: Items, groups: dict[str, list[int]], names: dict[int, Name]) -> bool:
    """Whether each group looks like a host's, and there was a day on which all had an item."""
    days = ({names[index].stamp[0] for index in members if names[index].is_dated} for members in groups.values())
    hosts = (hosts_and_parts_in(items.path_of(members[0])) for members in groups.values())
    return bool(set.intersection(*days)) and len({*hosts}) == len(groups)


def take_turns(items: Items, groups: dict[str, list[int]]) -> bool:
    """A counter or a version does not come back once a higher one has appeared. A host's number does."""
    if 2 * sum(len(each) for each in groups.values() if len(each) > 1) <= sum(map(len, groups.values())):
        return False

    def overlap(lower: list[int], higher: list[int]) -> bool:
        first, last = items.times[lower[0]], items.times[lower[-1]]
        one_run = (last - first) / max(len(lower) - 1, 1) / 4  # a host's last item may come just before another's
        return last > items.times[higher[0]] and items.times[higher[-1]] >= first - one_run

    overlaps = sum(starmap(overlap, pairwise(groups[each] for each in sorted(groups, key=natural_key))))
    return 2 * overlaps >= len(groups) - 1 > 0
