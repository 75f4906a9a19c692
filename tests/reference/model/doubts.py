"""The page "Doubts": what stays although the rules would take it."""

from collections import Counter
from datetime import datetime
from itertools import pairwise, takewhile
from statistics import median_high, median_low
from typing import NamedTuple

from tests.reference.case import DAY, HOUR, basename, listed
from tests.reference.model import names, order, selection
from tests.reference.model.pace import lateness
from tests.reference.model.retention import PERIODS, copies, in_time, judge_series, natural, take_bytes, younger
from tests.reference.model.values import amount, zone

KEPT = Counter()
"""By doubt, in how many series it has kept something, to show that the generator reaches each."""


class Doubt(NamedTuple):
    keeps: list = ()
    uncounted: list = ()
    apart: list = ()
    places: dict | None = None
    is_problem: bool = False


class Series:
    """One group of a root, as the rules have judged it."""

    def __init__(self, group, entries, root, keys, disk):
        self.root, self.keys, self.disk, self.now = root, keys, disk, disk.case.now
        self.all = [entry for entry in entries if entry.group == group and not entry.set]
        self.going = [entry for entry in self.all if entry.goes_among(entries)]
        counted = [entry for entry in self.all if not (entry.set_aside or entry.own)]
        self.valid = [entry for entry in counted if entry.valid and not entry.link]
        self.invalid = [entry for entry in counted if not entry.valid and not entry.link]
        self.marked = [each for each in self.all if each.marked and each.valid and not (each.link or each.own)]
        damaged = [entry for entry in counted if entry.link and entry.members and not entry.members[0].link]
        self.evidence = self.valid + self.invalid + self.marked + damaged
        self.producers, self.strays = names.producers(self.evidence)
        self.chain_producers = self._chain_producers(entries) if "chain_start" in keys else []
        self.chains = [entry.chain for entry in self.all if entry.chain and entry.chain[0] is entry]
        self.chains.sort(key=lambda chain: chain[0].place)
        limits_go_to_the_floor = keys.get("min_keep") and {"max_total_size", "min_free"} & keys.keys()
        self.has_count = bool(
            {"keep_last", "keep_chains", "max_count", *PERIODS} & keys.keys() or limits_go_to_the_floor
        )
        self.needs_good_items = self.has_count or keys.get("min_keep") or keys.get("preset") == "backups"
        self.needs_good_items = self.needs_good_items or "chain_start" in keys

    def _chain_producers(self, everything):
        found, has_sets = self.producers, any(len(entry.members) > 1 for entry in everything)
        if not has_sets and len(found) == 1 and len({names.read(e.name).shape for e in found[0]}) > 1:
            found = names.by_shape(found[0])
        regular = tuple(names.read(entries[0].name).shape for entries in found if len(entries) > 1)
        lone = [[entry] for entry in self.strays if self.has_full(entry) or names.read(entry.name).rank]
        no_job = [[e] for [e] in lone if (name := names.read(e.name)).shape.startswith(regular) or not name.rank]
        joined = [each for each in names.with_incrementals(found + lone, self.has_full) if each not in no_job]
        return joined if len(joined) > 1 else []

    def has_full(self, entry):
        return "chain_start" in self.keys and any(order.is_full(part, self.keys) for part in _parts(entry))


def keep_what_is_in_doubt(entries, scanned, root, keys, disk, is_short):
    """`scanned` are the root's entries before any rule has seen them. `is_short` is whether `min_free` wants more."""
    as_judged = {entry: (entry.time, entry.mtime) for entry in [*entries, *scanned]}
    if "chain_start" not in keys:
        _date_the_marked(entries, root, keys, disk)
        _date_the_marked(scanned, root, keys, disk)
    _ask_the_doubts(entries, scanned, root, keys, disk, is_short)
    for entry, times in as_judged.items():
        entry.time, entry.mtime = times


def _date_the_marked(entries, root, keys, disk):
    """By its other contents, or a usual step after the item before it, if names rise with time and that is newer."""
    items = [entry for entry in entries if not entry.members]
    times = {each: min(each.time, selection.time_before_marking(each.path, root, keys, disk)) for each in items}
    marked = [entry for entry in items if times[entry] < entry.time]
    numbered = [entry for entry in items if marked and names.read(entry.name).rank]
    numbered.sort(key=lambda entry: (names.read(entry.name).rank, times[entry]))
    for alike in names.grouped(numbered, lambda entry: (entry.group, names.read(entry.name).shape)).values():
        steps = [b.time - a.time for a, b in pairwise(entry for entry in alike if entry not in marked)]
        for before, entry in pairwise(alike):
            if entry in marked and times[entry] < times[before] and min(steps, default=-1) >= 0:
                times[entry] = min(times[before] + median_low(steps), entry.time)
    for entry in marked:
        entry.time, entry.mtime = times[entry], min(entry.mtime, times[entry])
    for entry in (entry for entry in entries if entry.members):
        if (time := max(each.time for each in entry.members)) < entry.time:
            entry.time, entry.mtime = time, min(entry.mtime, time)


def _ask_the_doubts(entries, scanned, root, keys, disk, is_short):
    everything = [Series(group, entries, root, keys, disk) for group in sorted({entry.group for entry in entries})]
    so_far, reread, other_chains, wanted = [], {}, [], []
    for ask in DOUBTS:
        found = [(series, doubt) for series in everything if (doubt := ask(series))]
        so_far += found
        for series, doubt in found:
            kept = list(doubt.keeps)
            if series.going and (doubt.uncounted or doubt.apart or doubt.places):
                other, chains = read_again(scanned, so_far, root, keys, disk)
                ours = {entry.path: entry for entry in series.all}
                other_chains += [(ask, [ours[path] for path in chain]) for chain in chains if chain[0] in ours]
                for entry in series.valid + series.invalid:
                    twin = other.get(entry.path)
                    is_spared = not is_short or (doubt.is_problem and entry.limit != "min_free")
                    kept += [entry] if twin and not twin.due and (twin.floor or is_spared) else []
            wanted += kept
            kept = [entry for entry in kept if entry in series.going and not entry.asked]
            KEPT[ask.__name__] += bool(kept)
            if kept and (doubt.uncounted or doubt.apart or doubt.places):
                reread[series] = reread.get(series) or bool(doubt.apart)
            for entry in kept:
                entry.asked = True
    staying = wanted + [entry for entry in entries if not entry.due or entry.asked or entry.obstacle]
    for ask, chain in other_chains:  # "Whatever keeps an item keeps all before it in its chain"
        for at, entry in enumerate(chain):
            if entry not in staying and any(later in staying for later in chain[at:]):
                KEPT[ask.__name__] += entry.goes_among(entries)
                entry.asked |= any(entry in series.going for series in everything)
    if "chain_start" in keys:
        return
    staying = [each for series in everything for each in series.evidence if each.asked or each not in series.going]
    for series, is_mixed in reread.items():
        if is_mixed or not is_short:
            left = [entry for entry in staying if entry in series.evidence]
            _keep_the_evidence(series.producers, left, lambda entries: names.producers(entries)[0], is_mixed)
    if keys.get("group_by") == "shape":
        groups = [in_time(series.evidence)[::-1] for series in everything if series.evidence]
        for alike in names.grouped(groups, lambda entries: names.read(entries[0].name).shape).values():
            left = [entry for entries in alike for entry in entries if entry in staying]
            _keep_the_evidence(alike, left, names.by_shape, is_mixed=False)


def _keep_the_evidence(producers, staying, tell_apart, is_mixed):
    """A producer keeps a further item if a later run could not tell it without: its second, or else its oldest."""
    seconds, oldest = [], []
    for entries in producers:
        going = [entry for entry in entries if entry not in staying]
        seconds += going[-1:] if len(entries) - len(going) == 1 else []
        oldest += going[:1] if going != entries else []

    def shows_them(more):
        left = {frozenset(each for each in entries if each in staying + more) for entries in producers}
        return {*map(frozenset, tell_apart(list({*staying, *more})))} == left - {frozenset()}

    choices = [seconds, seconds + oldest] if is_mixed else [[], seconds, oldest]
    for entry in next(filter(shows_them, choices), seconds):
        entry.asked = True


def read_again(scanned, doubts, root, keys, disk):
    """Judges a root as some doubts see it. Returns the entries that count there, by path, and the chains."""
    uncounted = {part.path for _, doubt in doubts for part in doubt.uncounted}
    places = {entry.path: time for _, doubt in doubts for entry, time in (doubt.places or {}).items()}
    labels = {
        member.path: f" {number}"
        for _, doubt in doubts
        for number, heads in enumerate(doubt.apart[1:])
        for head in heads
        for member in head.members or [head]
    }
    for its_keys in (keys, keys | {"on_min_keep": "trim"}):  # in place of an abort, the floor holds
        entries = copies(scanned)
        for entry in entries:
            entry.valid &= entry.path not in uncounted
            entry.group += labels.get(entry.path, "")
        order.arrange(entries, root, keys, disk)
        for entry in entries if places else ():
            entry.rank = (True, places.get(entry.path, entry.time))
        groups = names.grouped(entries, lambda entry: entry.group).values()
        if all([judge_series(group, its_keys, disk.case.now) for group in groups]):  # noqa: C419 - each must be judged
            break
    if "max_total_size" in keys:
        take_bytes(entries, amount(keys["max_total_size"]), disk.case.now)
    chains = [[each.path for each in entry.chain] for entry in entries if entry.chain and entry.chain[0] is entry]
    return {entry.path: entry for entry in entries if not entry.set and entry.path not in uncounted}, chains


def _parts(*entries):
    return [part for entry in entries for part in entry.members or [entry] if not (part.link or part.own)]


def _is_being_written(entry):
    return any(member.being_written for member in entry.members or [entry])


def no_valid_item(series):
    keys, now = series.keys, series.now
    if series.valid or series.marked or (keys.get("min_keep") == 0 and "max_age" in keys and not series.has_count):
        return None
    ages = (keys.get("max_age"), keys.get("min_age", "24h"))
    is_due = any(entry.due or not any(younger(entry, age, now) for age in ages) for entry in series.invalid)
    return Doubt(series.all) if is_due else None


def misread_dates(series):
    keys, disk = series.keys, series.disk
    if "name_format" not in keys or not series.evidence:
        return None
    formats = listed(keys["name_format"])
    swapped = keys | {"name_format": [each.replace("%m%d", "%d%m").replace("m.%-d", "d.%-m") for each in formats]}
    rejected = [basename(path) for path in selection.rejected(series.root, keys, disk)]

    def was_written_then(entry, reader):
        reading = selection.read_name(basename(entry.path), reader)
        return bool(reading and reading[2]) and abs(entry.mtime - reading[2]) < 2 * DAY

    items = _parts(*series.all)
    votes = sum(was_written_then(item, swapped) - was_written_then(item, keys) for item in items)
    impossible = sum(name.endswith(("-02-30", "-02-31")) for name in rejected) if "{app}-%F" in formats else 0
    selected = sum(1 + len(companions) for companions in keys["selected"][series.root].values())
    is_misread = (
        sum(selection.read_name(name, swapped) is not None for name in rejected) >= 2
        or votes >= max(2, len(items) / 2)
        or impossible > max(1, selected)
    )
    return Doubt(series.all) if is_misread else None


def strays(series):
    if not (series.needs_good_items and series.going) or series.keys.get("group_by") == "none":
        return None
    shapes = Counter(names.read(entry.name).shape for entry in series.evidence)
    needed = [each for each in series.evidence if each.needed and shapes[names.read(each.name).shape] == 1]
    odd = [each for each in series.strays + needed if not any(each in members for members in series.chain_producers)]
    fulls = list(filter(series.has_full, series.evidence))
    if len(fulls) == 1 and names.read(fulls[0].name).rank and fulls[0] not in needed:  # a job's first
        odd = [each for each in odd if each not in fulls]
    return Doubt(uncounted=_parts(*odd))


def being_written(series):
    if not (series.needs_good_items and series.going):
        return None
    return Doubt(uncounted=_parts(*filter(_is_being_written, series.all), *_being_uploaded(series)))


def _being_uploaded(series):
    disk = series.disk
    if not disk.is_bucket or "valid_marker" in series.keys or not series.evidence:
        return
    for *earlier, newest in series.producers or [in_time(series.evidence)[::-1]]:
        for part in _parts(newest):
            peers = _parts(*earlier[-3:])
            peers = [each for each in peers if names.read(each.name).shape == names.read(part.name).shape] or peers
            own, *others = ([disk[path].size for path in disk.tree(each.path)] for each in (part, *peers))
            others = [sizes for sizes, each in zip(others, peers, strict=True) if each.length is None]
            if part.length is not None or not others or part.mtime <= series.now - 6 * HOUR:
                continue
            if len(own) < median_high(map(len, others)) or sum(own) < 0.9 * median_high(map(sum, others)):
                yield newest


def newest_by_name(series):
    keys, places = series.keys, {}
    if not (series.going and any(map(keys.get, ("keep_last", "max_count", "min_keep")))):
        return None
    if "order_by" in keys or "chain_start" in keys or selection.clocks(keys) == ["name"]:
        return None
    for entries in series.producers:
        by_time = [entry for entry in entries if names.read(entry.name).rank]
        by_name = sorted(by_time, key=lambda entry: names.read(entry.name).rank)
        steps = [later.mtime - earlier.mtime for earlier, later in pairwise(by_name)]
        rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
        is_rising = rises and rises >= falls * (1 if len(by_name) <= 6 else 2)
        ranks = [names.read(entry.name).rank for entry in by_name]
        if sum(_is_a_small_step(*pair) for pair in pairwise(ranks)) < len(steps) / 2:
            is_rising = len(by_name) > 6 and rises >= 3 * falls
        is_rising = is_rising and not (falls and _are_readings_of_a_clock(by_name, zone(keys)))
        if by_name != by_time and (is_rising or all(names.read(entry.name).date for entry in by_name)):
            places |= {entry: other.time for entry, other in zip(by_name, by_time, strict=True)}
    return Doubt(places=places)


def _is_a_small_step(lower, higher):
    differing = [(old, new) for old, new in zip(lower, higher, strict=False) if old != new]
    return all(new - old <= max(20, old / 20) for old, new in differing[:1])


def _are_readings_of_a_clock(entries, its_zone):
    varying = [each for each in zip(*(names.read(e.name).rank for e in entries), strict=False) if len({*each}) > 1]
    moments = [[datetime.fromtimestamp(each.mtime - late, its_zone) for late in (0, DAY)] for each in entries]
    return varying and any(
        all(number in {int(f"{each:{code}}") for each in its} for number, its in zip(varying[0], moments, strict=True))
        for code in ("%d", "%m", "%H", "%j", "%u", "%w", "%V", "%W", "%U")
    )


def mixed_chains(series):
    is_mixed = series.going and series.chain_producers and series.keys.get("group_by") not in ("none", "shape")
    return Doubt(apart=series.chain_producers, is_problem=True) if is_mixed else None


def mixed_series(series):
    group_by = series.keys.get("group_by")
    if not (series.has_count and series.going) or group_by in ("none", "shape") or "chain_start" in series.keys:
        return None
    if len(series.producers) < 2 or (group_by and not names.mostly_share_dates(series.producers)):
        return None
    return Doubt(apart=series.producers, is_problem=True)


def lacks_a_part(series):
    if not series.needs_good_items or "set_by" not in series.keys or "chain_start" in series.keys:
        return None
    lacking, is_problem = [], False
    for sets in series.producers:
        complete = []
        for each in sets:
            shapes = {names.read(part.name).shape for part in _parts(each)}
            if complete and shapes < (set.intersection(*complete[-2:]) or complete[-1]):
                lacking.append(each)
            else:
                complete.append(shapes)
        for each in (each for each in sets[-2:] if each in lacking and sets[-1] in lacking):
            written = max(part.mtime for part in _parts(each))
            is_problem |= series.now - written >= 6 * HOUR and not _is_being_written(each)
    return Doubt(uncounted=_parts(*lacking), is_problem=is_problem)


def far_smaller(series):
    keys, small, is_problem = series.keys, [], False
    if not series.needs_good_items or "valid_min_size" in keys:
        return None
    for entries in series.producers:
        parts = _parts(*(entry for entry in entries if not _is_being_written(entry)))
        parts = [each for each in parts if each.length is not None and ".log" not in basename(each.name)]
        parts = [each for each in parts if "chain_start" not in keys or order.is_full(each, keys)]
        for files in names.grouped(parts, lambda part: names.read(part.name).shape).values():
            for at, file in enumerate(files):
                good = [each.length for each in files[:at] if each not in small][-8:]
                if not at and file.length < 1024:  # the oldest is compared with the next
                    good = [each.length for each in files[1:2]]
                small += [file] if good and _is_far_smaller(file, good) else []
            recoveries = sum(earlier in small and later not in small for earlier, later in pairwise(files))
            a_week_ago, last_good = files[-1].time - 7 * DAY, max(each.time for each in files if each not in small)
            then = [each for each in files if each in small and abs(each.time - a_week_ago) < DAY / 2]
            is_problem |= files[-1] in small and recoveries < 3 and not (then and last_good > a_week_ago + DAY / 2)
    return Doubt(uncounted=small, is_problem=is_problem)


def _is_far_smaller(file, good):
    usual, name, factor = median_high(good), names.read(file.name), 2 if file.length < 1024 else 1.5
    is_steady = sum(usual / factor <= each <= usual * factor for each in good) >= 0.75 * len(good)
    if file.length < 1024:
        return file.length < usual / 10 and (is_steady or min(good) >= 10240)
    if len(good) <= 2:
        return is_steady and name.day and file.length < usual / 20
    return is_steady and (name.day or name.numbers) and file.length < usual / 10


def open_chain(series):
    chain = series.chains[-1] if series.chains else []
    going = [entry for entry in chain if entry in series.going]  # always the end of the chain
    if going == chain:
        return None
    failed = takewhile(lambda each: (each.link or not each.valid) and not all(p.valid for p in _parts(each)), going)
    return Doubt(list(failed))


def during_a_full_backup(series):
    if series.keys.get("order_by", "time") != "time":
        return None
    staying = [chain for chain in series.chains if chain[0].starts and chain[0] not in series.going]
    return Doubt([entry for chain in staying for entry in chain if entry.time < chain[0].time])


def producer_stopped(series):
    keys = series.keys
    if "max_age" not in keys or "min_keep" in keys or "expect_every" in keys:
        return None
    items = [entry for entry in series.valid + series.marked if entry not in series.strays]
    items.sort(key=lambda entry: (entry.time, natural(entry.path)), reverse=True)
    max_age = amount(keys["max_age"])
    if not (late := lateness([item.time for item in items], max_age, series.now, zone(keys))):
        return None
    young = [item for item in items if items[0].time - item.time < max_age]
    is_overdue, fifth = late
    if not is_overdue and not any(item.time == fifth for item in young):
        return None
    young = young[: keys.get("max_count")]
    return Doubt([item for item in young if not item.limit and (is_overdue or item.time >= fifth)])


DOUBTS = [no_valid_item, misread_dates, strays, being_written, newest_by_name, mixed_series, mixed_chains]
DOUBTS += [lacks_a_part, far_smaller, open_chain, during_a_full_backup, producer_stopped]
