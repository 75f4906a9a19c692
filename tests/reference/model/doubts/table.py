"""Asks the doubts in their order, and keeps what their readings keep."""

from collections import Counter
from itertools import pairwise
from statistics import median_low

from tests.reference.model import names, order, selection
from tests.reference.model.doubts import problems, quiet
from tests.reference.model.doubts.series import Series
from tests.reference.model.retention import copies, in_time, judge_series, take_bytes
from tests.reference.model.values import amount

DOUBTS = [
    problems.no_valid_item,
    problems.misread_dates,
    quiet.strays,
    quiet.being_written,
    quiet.newest_by_name,
    problems.mixed_series,
    problems.mixed_chains,
    problems.lacks_a_part,
    problems.far_smaller,
    quiet.open_chain,
    problems.producer_stopped,
]
KEPT = Counter()
"""By doubt, in how many series it has kept something, to show that the generator reaches each."""


def keep_what_is_in_doubt(entries, scanned, root, keys, disk, is_short):
    """`scanned` are the root's entries before any rule has seen them. `is_short` is whether `min_free` wants more."""
    as_judged = {entry: (entry.time, entry.mtime) for entry in [*entries, *scanned]}
    if "chain_start" not in keys:
        _date_the_marked(entries, root, keys, disk)
        _date_the_marked(scanned, root, keys, disk)
    for entry, (time, _) in as_judged.items():
        entry.renewed = time if entry.time < time else None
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
    chains = [chain for _, chain in other_chains] + [chain for series in everything for chain in series.chains]
    needed = [entry for chain in chains for at, entry in enumerate(chain) if any(e in staying for e in chain[at:])]
    for series in everything:
        for entry in quiet.during_a_full_backup(series, needed):
            KEPT["during_a_full_backup"] += entry in series.going and not entry.asked
            entry.asked |= entry in series.going
            staying.append(entry)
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
