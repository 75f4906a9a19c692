"""The doubts that can make a policy unhealthy."""

from itertools import pairwise
from statistics import median_high

from tests.reference.case import DAY, HOUR, basename, listed
from tests.reference.model import names, order, selection
from tests.reference.model.doubts.series import Doubt, is_being_written, parts_of
from tests.reference.model.pace import lateness
from tests.reference.model.retention import natural, younger
from tests.reference.model.values import amount, zone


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

    items = parts_of(*series.all)
    votes = sum(was_written_then(item, swapped) - was_written_then(item, keys) for item in items)
    impossible = sum(name.endswith(("-02-30", "-02-31")) for name in rejected) if "{app}-%F" in formats else 0
    is_misread = (
        sum(selection.read_name(name, swapped) is not None for name in rejected) >= 2
        or votes >= max(2, len(items) / 2)
        or impossible > max(1, len(series.in_the_root))
    )
    return Doubt(series.all) if is_misread else None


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
            shapes = {names.read(part.name).shape for part in parts_of(each)}
            if complete and shapes < (set.intersection(*complete[-2:]) or complete[-1]):
                lacking.append(each)
            else:
                complete.append(shapes)
        for each in (each for each in sets[-2:] if each in lacking and sets[-1] in lacking):
            written = max(part.mtime for part in parts_of(each))
            is_problem |= series.now - written >= 6 * HOUR and not is_being_written(each)
    return Doubt(uncounted=parts_of(*lacking), is_problem=is_problem)


def far_smaller(series):
    keys, small, is_problem = series.keys, [], False
    if not series.needs_good_items or "valid_min_size" in keys:
        return None
    for entries in series.producers:
        parts = parts_of(*(entry for entry in entries if not is_being_written(entry)))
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


def producer_stopped(series):
    keys = series.keys
    if "max_age" not in keys or "min_keep" in keys or "expect_every" in keys:
        return None
    times = {entry: entry.time for entry in series.valid + series.marked}
    oldest = min((entry.time for entry in times if entry.renewed is None), default=0)
    since = {entry: time for entry, time in times.items() if time >= oldest}
    as_judged = {entry: entry.renewed or entry.time for entry in times}
    return _stopped_by(times, series) or _stopped_by(since, series) or _stopped_by(as_judged, series)


def _stopped_by(times, series):
    keys, items = series.keys, [entry for entry in times if entry not in series.strays]
    items.sort(key=lambda entry: (times[entry], natural(entry.path)), reverse=True)
    max_age = amount(keys["max_age"])
    if not (late := lateness([times[item] for item in items], max_age, series.now, zone(keys))):
        return None
    young = [item for item in items if times[items[0]] - times[item] < max_age]
    is_overdue, fifth = late
    if not is_overdue and not any(times[item] == fifth for item in young):
        return None
    young = young[: keys.get("max_count")]
    return Doubt([item for item in young if not item.limit and (is_overdue or times[item] >= fifth)])
