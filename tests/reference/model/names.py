"""The section "Producers and strays". It knows the names that are drawn: none has a hash, and no series is a pool."""

import re
from collections import Counter
from itertools import chain, filterfalse, pairwise
from statistics import mean, median_high, median_low
from time import gmtime
from typing import NamedTuple

from tests.reference.case import DAY
from tests.reference.model.retention import in_time, natural

_DAY = r"(20\d\d)[-.]?(0[1-9]|1[0-2])[-.]?([0-3]\d)(?!\d)"
_DATE = re.compile(rf"{_DAY}(?:[-T](\d\d):?(\d\d)(?::?(\d\d))?Z?)?")
_EPOCH = re.compile(r"1\d{9}")
_WEEKDAY = re.compile(r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b")
_HOST = re.compile(r"\b(?:web|db)\d{1,5}\b")
_NUMBER = re.compile(r"\d+(?:\.\d+)*")


class Name(NamedTuple):
    shape: str
    day: str
    """Empty if the name has no date."""
    date: tuple[int, ...]
    """From the year on, as far as the name goes. Empty unless the year comes first, or it is in seconds."""
    numbers: list[str]
    labels: list[str]
    """The numbers that may name a host."""

    @property
    def stamp(self):
        return self.day or " ".join(self.numbers)

    @property
    def rank(self):
        date = (*self.date, 0, 0, 0)[:6] if self.date else ()
        return (*date, *(int(part) for number in self.numbers for part in number.split(".")))


def read(path):
    path = path.removesuffix(".gz").replace("sha256", "checksum")
    dated, epoch = _DATE.search(path), _EPOCH.search(path)
    date = tuple(int(part) for part in dated.groups() if part) if dated else ()
    date = gmtime(int(epoch[0]))[:6] if epoch else date
    day = epoch[0] if epoch else str(date[:3]) if date else ""
    rest = _DATE.sub("*", _EPOCH.sub("*", path))
    numbers = _NUMBER.findall(rest)
    counted = _WEEKDAY.sub("0", rest)  # a weekday tells the runs apart as a counter does
    attached = re.findall(r"(?<=[a-zA-Z])\d+(?:\.\d+)*(?=[^\d.]\D*\d|\.\D+\d)", counted)
    attached += re.findall(r"\d.*\b(?:web|db)(\d+)\D*$", counted)
    before, _, after = rest.partition("*")
    labels = _NUMBER.findall(before) + re.findall(r"(?<=[a-zA-Z])\d+", after) if day else attached
    shape = re.sub(r"\*([-_.]*\*)+", "*", _WEEKDAY.sub("*", _NUMBER.sub("*", rest)))
    return Name(shape, day, date, numbers, labels)


def grouped(entries, key):
    groups = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


def by_shape(entries):
    alike = grouped(in_time(entries)[::-1], lambda entry: read(entry.name).shape)
    return [members for each in alike.values() for members in _split(each)]


def group_by_shape(entries, is_full):
    found = by_shape(entries)
    for number, members in enumerate(with_incrementals(found, is_full) or found):
        for entry in members:
            entry.group = f"{read(members[0].name).shape} {number}"


def with_incrementals(found, is_full):
    """Returns the producers of full backups, each with the incrementals whose names are most like its own.

    A host that passed for a version is split off if its incrementals are, or one has followed another's full backup.
    """
    found = sorted(filter(None, found), key=lambda members: (read(members[0].name).shape, host(members[0])))
    starts = [list(filter(is_full, members)) for members in found]
    fulls = [its for members in starts for _, its in sorted(grouped(members, host).items())]
    rest = [its for members in found for its in grouped(filterfalse(is_full, members), host).values()]

    def likeness(full, members):
        """In a tie, a word counts for more the earlier it comes, so the directory decides. Then the shorter name."""
        shared = [word in _words(full) for word in _words(members)]
        return sum(shared), shared, -sum(map(str.isalpha, _words(full))) if any(shared) else len(full)

    best = [max(fulls, key=lambda full: likeness(full, members), default=None) for members in rest]
    whole = [its for members in found if (its := list(filterfalse(is_full, members)))]
    shapes = Counter(read(members[0].name).shape for members in whole)
    jobs, known = {}, [members for members in whole if shapes[read(members[0].name).shape] > 1]
    for full in fulls:
        at = next(at for at, members in enumerate(starts) if full[0] in members)
        own, others = [each for each, its in zip(rest, best, strict=True) if its is full], {*starts[at]} - {*full}
        named = [each for each in own if host(each[0]) == host(full[0])]
        is_apart = any(full[0].time <= other.time <= each[-1].time for each in named for other in others)
        is_apart |= any(each in known for each in named) and len({*map(host, starts[at])}) > 1
        jobs.setdefault((at, is_apart and host(full[0])), []).extend(chain(full, *own))
    return list(jobs.values())


def _words(members):
    """Returns what the first and the last name share: `web1` gives itself, `web` and `1`."""
    first, last = ([], [])
    for words, entry in ((first, members[0]), (last, members[-1])):
        name = _WEEKDAY.sub("*", _DATE.sub("*", _EPOCH.sub("*", entry.name.removesuffix(".gz"))))
        for each in re.findall(r"[a-zA-Z]+(?:[-_.]?\d+)?|\d+", name):
            words += [each, *re.findall(r"[a-zA-Z]+|\d+", each)]
    if len(members) == 1:  # a number is a counter, unless it may name a host
        last = [word for word in last if word.isalpha() or re.sub(r"\D", "", word) in read(members[0].name).labels]
    return [word for word in dict.fromkeys(first) if word in last]


def producers(entries):
    """Returns each producer's entries, oldest first, and the strays."""
    entries = in_time(entries)[::-1]
    names = {entry: read(entry.name) for entry in entries}
    shaped = grouped(entries, lambda entry: min(_shapes_tied_to(entry, entries)))
    stamps = [name.stamp for name in names.values() if name.stamp]
    tonight = [shape for shape, alike in shaped.items() if any([names[each].stamp] == stamps[-1:] for each in alike)]
    one_offs = [shape for shape, alike in shaped.items() if len(alike) == 1 and names[alike[0]].day]
    is_first_night = len(tonight) > max(1, len({*one_offs} - {*tonight}))
    made = [alike for shape, alike in sorted(shaped.items()) if len(alike) > 1 or (shape in tonight and is_first_night)]
    dated = [entry for entry in entries if names[entry].day]
    if 2 * sum(map(len, made)) <= len(entries) and 4 * sum(len(each) for each in made if each[0] in dated) <= len(
        dated
    ):
        found = [dated or entries]
    else:
        found = [members for alike in made for members in _split(alike)]
    return found, [entry for entry in entries if not any(entry in members for members in found)]


def mostly_share_dates(found):
    stamps = Counter(stamp for members in found for stamp in {read(entry.name).stamp for entry in members})
    return sum(count for count in stamps.values() if count > 1) > stamps.total() / 2


def _shapes_tied_to(entry, entries):
    """Sets are of one producer if they share the shape of any part."""
    shapes = {read(entry.name).shape}
    sets = [{read(member.name).shape for member in each.members} for each in entries]
    for _ in sets:
        shapes = shapes.union(*(each for each in sets if each & shapes))
    return shapes


def host(entry):
    return " ".join(read(entry.name).labels)


def _split(alike):
    parts = max((entry.members for entry in alike), key=len)  # what differs within a set names no producer
    by_app, by_host = (
        grouped(alike, key) if len({*map(key, parts)}) < 2 else {"": alike} for key in (lambda entry: entry.app, host)
    )
    groups = next(filter(_take_turns, (by_app, by_host)), {"": alike})
    if groups is not by_app and len(shards := _undated_shards(alike)) > 1 and len({*map(host, parts)}) < 2:
        groups = shards
    is_bare = len(by_host) > 1 and read(alike[0].name).day and all(read(each.name).numbers for each in alike)
    if is_bare and (_recur(grouped(alike, _number)) or _arrive_together(alike)):
        return [its for each in groups.values() for its in grouped(each, _number).values()]
    if len(groups) == 1 and len(parts) < 2 and (by_number := _undated_hosts(alike)):
        return by_number
    if len(by_host) == 1 or _count_up(alike):
        return list(groups.values())
    return [its for each in groups.values() for its in grouped(each, lambda e: (*_HOST.findall(e.name),)).values()]


def _undated_hosts(alike):
    """Without dates, the first number that varies is a host's if its values take turns."""
    numbers = {entry: read(entry.name).numbers for entry in alike}
    varying = [at for at, column in enumerate(zip(*numbers.values(), strict=False)) if len({*column}) > 1]
    if read(alike[0].name).day or not varying:
        return []
    groups = grouped(alike, lambda entry: numbers[entry][varying[0]])
    return list(groups.values()) if all(map(str.isdigit, groups)) and _take_turns(groups) else []


def _undated_shards(alike):
    """Without dates, the other numbers name the run. Half of the runs repeat a shard's number, in a burst."""
    numbers = {entry: read(entry.name).numbers for entry in alike}

    def repeats(at, earlier, later):
        old, new = ({numbers[entry][at] for entry in run} for run in (earlier, later))
        began, pause = later[0].time, 4 * (later[-1].time - later[0].time)
        before = [entry.time for entry in earlier]
        is_burst = median_low(before) < began - pause and not began < median_high(before) <= began + pause
        return is_burst and (len(old & new) > 1 or (old < new and min(new, key=natural) not in old))

    def arrives_together(at):
        runs = list(grouped(alike, lambda entry: (*numbers[entry][:at], *numbers[entry][at + 1 :])).values())
        return len(runs) > 1 and sum(repeats(at, *pair) for pair in pairwise(runs)) >= (len(runs) - 1) / 2

    places = [] if read(alike[0].name).day else list(filter(arrives_together, range(min(map(len, numbers.values())))))
    return grouped(alike, lambda entry: tuple(numbers[entry][at] for at in places))


def _number(entry):
    return int(read(entry.name).numbers[0].partition(".")[0])


def _arrive_together(alike):
    """Whether half of the days repeat several numbers of the day before, or add a lower one to them."""
    days = list(grouped(alike, lambda entry: read(entry.name).day or entry).values())
    shared = [each for each in days if len(each) > 1]
    days = [{*map(_number, each)} for each in (shared if len(shared) > len(days) / 2 else days)]
    repeats = sum(len(old & new) > 1 or (old < new and min(new) not in old) for old, new in pairwise(days))
    return len(days) > 1 and repeats >= (len(days) - 1) / 2


def _recur(by_host):
    """Whether numbers recur, and no version explains them: each would follow a lower one, without a long pause."""
    again = [its for its in by_host.values() if read(its[0].name).day != read(its[-1].name).day]
    if len(again) < 2 or sum(map(len, again)) <= sum(map(len, by_host.values())) / 2:
        return False
    hosts = 0
    for old, new in pairwise(by_host.values()):
        gaps, pause = [b.time - a.time for a, b in pairwise(old)], new[0].time - old[-1].time
        falls = _number(new[0]) < _number(old[0]) and (_number(new[0]) > 1 or _number(old[0]) <= 10)
        falls &= _number(old[0]) - _number(new[0]) <= 20 or pause > 1.5 * max(gaps, default=0)  # or it is a process id
        hosts += old in again and (falls or pause < 0 or pause > max(7 * DAY, 4 * max(gaps)))
    return hosts >= (len(by_host) - 1) / 2


def _count_up(alike):
    """Whether `db17` and `db18` count the runs. It leaves out that other shapes may show them to be hosts."""
    numbers = [int(re.sub(r"\D", "", host)) for entry in alike for host in _HOST.findall(entry.name)]
    is_high = max(numbers, default=0) >= (10 if numbers == sorted(numbers) else 1000)
    return is_high and len({*numbers}) > len(alike) * 2 / 3


def _take_turns(groups):
    shared = sum(len(members) for members in groups.values() if len(members) > 1)
    pairs = list(pairwise(groups[value] for value in sorted(groups, key=natural)))
    turns = 0
    for low, high in pairs:  # items within a quarter of the usual gap are of one run
        gaps = [b.time - a.time for a, b in pairwise(low)] or [0]
        turns += low[-1].time > high[0].time and low[0].time - high[-1].time <= mean(gaps) / 4
    return bool(pairs) and shared > sum(map(len, groups.values())) / 2 and turns >= len(pairs) / 2
