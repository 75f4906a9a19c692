"""The doubts that need nobody's attention."""

import re
from collections import Counter
from datetime import datetime
from itertools import pairwise, takewhile
from statistics import median_high

from tests.reference.case import DAY, HOUR, basename
from tests.reference.model import names, order, selection
from tests.reference.model.doubts.series import Doubt, is_being_written, parts_of
from tests.reference.model.retention import in_time
from tests.reference.model.values import zone


def strays(series):
    if not (series.needs_good_items and series.going) or series.keys.get("group_by") == "none":
        return None
    shapes = Counter(names.read(entry.name).shape for entry in series.evidence)
    needed = [each for each in series.evidence if each.needed and shapes[names.read(each.name).shape] == 1]
    odd = [each for each in series.strays + needed if not any(each in members for members in series.chain_producers)]
    fulls = list(filter(series.has_full, series.evidence))
    if len(fulls) == 1 and names.read(fulls[0].name).rank and fulls[0] not in needed:  # a job's first
        odd = [each for each in odd if each not in fulls]
    return Doubt(uncounted=parts_of(*odd))


def being_written(series):
    if not (series.needs_good_items and series.going):
        return None
    return Doubt(uncounted=parts_of(*filter(is_being_written, series.all), *_being_uploaded(series)))


def _being_uploaded(series):
    disk = series.disk
    if not disk.is_bucket or "valid_marker" in series.keys or not series.evidence:
        return
    for *earlier, newest in series.producers or [in_time(series.evidence)[::-1]]:
        for part in parts_of(newest):
            peers = parts_of(*earlier[-3:])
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


def open_chain(series):
    chain = series.chains[-1] if series.chains else []
    going = [entry for entry in chain if entry in series.going]  # always the end of the chain
    if going == chain:
        return None
    failed = takewhile(lambda each: (each.link or not each.valid) and not all(p.valid for p in parts_of(each)), going)
    return Doubt(list(failed))


def during_a_full_backup(series, staying):
    """Returns what the full backups need, whether the rules keep them or they are among `staying`."""
    if not series.going or series.keys.get("order_by", "time") != "time":
        return []
    kept = []
    for at, chain in enumerate(series.chains):
        if chain[0].starts and (chain[0] in staying or chain[0] not in series.going):
            kept += [entry for entry in chain if entry.time < chain[0].time]
            before = [entry for earlier in series.chains[:at] for entry in earlier if not series.has_full(entry)]
            guess = _guessed_start(chain[0], [earlier[0] for earlier in series.chains[:at] if earlier[0].starts])
            kept += [each for each in before if each in series.going and _may_need(chain[0], each, guess, series.keys)]
    return kept


def _guessed_start(full, earlier):
    """Returns a function from a part's end: two days before, or its job's last full backup that is 12 hours older."""
    jobs = {each: (names.read(each.name).shape, names.host(each)) for each in (full, *earlier)}
    times = [each.time for each in earlier if jobs[each] == jobs[full]]
    return lambda ended: max([ended - 2 * DAY, *(time for time in times if time <= ended - 12 * HOUR)])


def _may_need(full, entry, guess, keys):
    """What was written since its name's date or time, or else since the guess, but no lower-numbered `inc`."""
    number = names.read(entry.name).rank
    if selection.clocks(keys) == ["name"]:
        return False
    if re.search(r"\b(inc|diff)\b", basename(entry.name)) and not (number and number >= names.read(full.name).rank):
        return False
    for part in (part for part in parts_of(full) if order.is_full(part, keys)):
        named = [time for time in selection.times_in_name(part.name, keys) if time <= part.time]
        if entry.time > (named[0] if named else guess(part.time)):
            return True
    return False
