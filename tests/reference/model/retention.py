"""The section "Retention": keep rules, floors and limits."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime

from tests.reference.case import DAY
from tests.reference.model.values import amount, zone

PERIODS = {"keep_hourly": "%F %H%z", "keep_daily": "%F", "keep_weekly": "%G %V", "keep_monthly": "%Y %m"}
PERIODS |= {"keep_yearly": "%Y"}
KEEP_RULES = ("max_age", "keep_last", "keep_chains", *PERIODS)
_BATCH, _LINE = 8192, 256
"""What the trash needs for a batch, and for each entry in its manifest."""


@dataclass(eq=False)
class Entry:
    path: str
    time: float
    group: str = ""
    size: int = 0
    """Allocated bytes, with those of its companions."""
    companions: list[str] = field(default_factory=list)
    valid: bool = True
    link: bool = False
    leads_to: "Entry | None" = None
    own: bool = False
    outlived: bool = False
    """It is `own`, and so never due, but no rule asks for it either."""
    set_aside: bool = False
    """Marked, on hold, undated or dated over a day ahead."""
    asked: bool = False
    """Held by a guard that the user asked for."""
    obstacle: bool = False
    due: bool = False
    floor: bool = False
    marked: bool = False
    rank: tuple | None = None
    """What `order_by` sorts by, unless that is the time."""
    members: list["Entry"] = field(default_factory=list)
    """For the entry that stands for a set."""
    set: "Entry | None" = None
    later: "Entry | None" = None
    """The next in its chain."""
    chain: list["Entry"] = field(default_factory=list, repr=False)
    starts: bool = False
    goes_whole: bool = False
    """Its chain does so, or else stays."""
    limit: str | None = None
    """The limit that takes it."""
    # What the doubts look at.
    name: str = ""
    """Its path from the root."""
    app: str = ""
    mtime: float = 0
    renewed: float | None = None
    """The time that the rules went by, if a marker has made that later than the rest of the directory."""
    length: int | None = None
    """None for anything but a file."""
    began: float | None = None
    being_written: bool = False
    needed: bool = False
    """Held for another policy's sake."""

    @property
    def place(self):
        return self.rank or self.time

    @property
    def goes(self):
        return self.goes_among(None)

    def goes_among(self, root):
        """Given a root's entries, it takes no notice of links to other roots, as a limit does not."""
        if self.set:
            return self.set.goes_among(root)
        others = (self.later, *(each.leads_to for each in self.members or [self]))
        waits_for = [each for each in others if each and (root is None or each in root)]
        return self.due and not (self.asked or self.obstacle) and all(each.goes_among(root) for each in waits_for)


def copies(entries):
    """Returns entries that can be judged without changing these."""
    twins = {entry: replace(entry) for entry in entries}
    for twin in twins.values():
        for name in ("leads_to", "set", "later"):
            setattr(twin, name, twins.get(getattr(twin, name)))
        twin.members, twin.chain = [twins[each] for each in twin.members], [twins[each] for each in twin.chain]
    return list(twins.values())


def natural(name):
    return re.sub(r"\d+", lambda number: number[0].zfill(30), name), name


def newest_first(entries):
    return sorted(entries, key=lambda entry: (entry.place, natural(entry.path)), reverse=True)


def kept_by_rules(ranked, keys, now, marked=(), by_time=None):
    if not any(rule in keys for rule in KEEP_RULES):
        return set(ranked)
    is_borg = keys.get("calendar") == "borg"
    kept = {entry for entry in ranked if younger(entry, keys.get("max_age"), now)} | set(marked)

    def first(count, entries):
        return [entry for entry in entries if not (is_borg and entry in kept)][: None if count == "all" else count]

    kept.update(first(keys.get("keep_last", 0), ranked))
    by_time = by_time or in_time([*ranked, *marked])
    for rule in [rule for rule in PERIODS if rule in keys]:
        periods, count = {}, keys[rule]
        for entry in by_time:
            periods.setdefault(datetime.fromtimestamp(entry.time, zone(keys)).strftime(PERIODS[rule]), []).append(entry)
        taken = first(count, [period[0] for period in periods.values()])
        for period in periods.values():
            kept.update([each for each in period if each not in marked][:1])
            if len(taken) == count and period[0] is taken[-1]:
                break
        kept.update(by_time[-1:] if (not is_borg if count == "all" else len(taken) < count) else [])
    return kept - set(marked)


def in_time(entries):
    return sorted(newest_first(entries), key=lambda entry: entry.time, reverse=True)


def younger(entry, duration, now):
    return duration is not None and now - entry.time < amount(duration)


def _in_newest_chains(entries, count):
    """A chain without a valid full backup, or with a marked one, stays on top."""
    kept = set()
    for first in newest_first(entry for entry in entries if entry.chain and entry.chain[0] is entry):
        if count:
            kept.update(first.chain)
            count -= first.starts and not (first.set_aside or first.link or first.own)
    return kept


def judge_series(entries, keys, now):
    """Sets `due` and `floor` on the entries of one series. Returns False if the series aborts."""
    chained = _in_newest_chains(entries, keys.get("keep_chains"))
    for entry in (entry for entry in entries if entry.own and not entry.set_aside and entry not in chained):
        ages = keys.get("max_age"), keys.get("min_age", None if entry.valid else "24h")
        entry.outlived = any(rule in keys for rule in KEEP_RULES) and not any(younger(entry, age, now) for age in ages)
    entries = [entry for entry in entries if not (entry.set or entry.own)]
    marked = [
        each for each in entries if each.marked and each.valid and not each.link and keys.get("calendar") == "borg"
    ]
    entries = [entry for entry in entries if not entry.set_aside]
    links = [entry for entry in entries if entry.link]
    invalid = newest_first(entry for entry in entries if not entry.link and not entry.valid)
    items = newest_first(entry for entry in entries if not entry.link and entry.valid)
    min_keep, trims = keys.get("min_keep", 1), keys.get("on_min_keep") == "trim"

    first = items[::-1][: keys.get("keep_first", 0)]
    counted = kept_by_rules(items, keys, now, marked) | set(first) | chained
    for item in items:
        item.floor = item in first or younger(item, keys.get("min_age"), now)
        item.due = not item.floor and item not in counted
    for item in invalid:
        item.floor = younger(item, keys.get("min_age", "24h"), now)
        item.due = not item.floor and not younger(item, keys.get("max_age"), now) and item not in chained
    for link in links:
        newer, older = [i for i in items if i.place > link.place], [i for i in items if i.place < link.place]
        link.floor = younger(link, keys.get("min_age"), now) or len(older) < keys.get("keep_first", 0)
        link.floor |= len(newer) < min_keep
        ranked = [*newer, link, *items[len(newer) :]]
        orders = ([link, *in_time(items + marked)], [*in_time(items + marked), link])  # it wins a tie either way
        orders = [sorted(order, key=lambda entry: entry.time, reverse=True) for order in orders]
        link.due = not link.floor and not any(link in kept_by_rules(ranked, keys, now, marked, each) for each in orders)
        link.due &= link not in chained

    remaining = [item for item in items if not item.due]
    if "min_keep" in keys and not trims and len(remaining) < min_keep and any(each.due for each in items + invalid):
        for entry in entries:
            entry.due, entry.floor = False, True
        return False
    for item in (items or [item for item in invalid if item.due])[: min_keep if trims else min(min_keep, 1)]:
        if item.due:
            item.due, item.floor = False, True

    if "max_count" in keys:
        places = [item for item in items if item in counted or (item.due and item.obstacle and not item.asked)]
        offered = [item for item in items if item in counted][min_keep:]
        offered = [item for item in offered if item not in first and (item.asked or not item.obstacle)]
        taken = [item for item in offered[::-1][: max(len(places) - keys["max_count"], 0)] if not item.floor]
        passed = [link for link in links if any(item.place > link.place and not item.asked for item in taken)]
        for entry in (entry for entry in taken + passed if not entry.floor):
            entry.due, entry.limit = True, "max_count"
    for item in [item for item in items or invalid if not item.due][:min_keep]:
        item.floor = True
    return True


def take_bytes(entries, limit, now):
    """Takes the oldest entries of one root until those that stay fit in `limit`."""
    for _, entry in _turns(entries):
        if sum(each.size for each in entries) - _made_up_for(entries, now) > limit:
            _take(entry, entries, "max_total_size")


def make_room(roots, missing, free, now):
    """Takes the oldest entries of all roots until `missing` bytes go. Returns False if it is not worth starting."""
    turns = [[(time, entry, entries) for time, entry in _turns(entries)] for entries in roots]
    most = 0
    for entries in roots:
        trial = copies(entries)
        for _, entry in list(_turns(trial)):
            _take(entry, trial, "min_free")
        most += sum(each.size for each in trial if each.goes_among(trial))
    if most < min(missing / 10, free):
        return False
    while any(turns) and sum(_made_up_for(entries, now) for entries in roots) < missing:
        _, entry, entries = min(filter(None, turns), key=lambda its_turns: its_turns[0][0]).pop(0)
        _take(entry, entries, "min_free")
    return True


def bypassing_the_trash(roots, spare):
    """Returns the oldest due entries, which are deleted outright if the manifests would not fit in `spare` bytes."""
    due = [[each for each in entries if each.goes_among(entries) and not each.members] for entries in roots]
    missing = sum(_BATCH + _LINE * sum(1 + len(each.companions) for each in its) for its in due if its) - spare
    turns = [list(_in_turn([e for e in es if e.goes_among(es) and not e.set])) for es in roots]
    found = []
    while any(turns) and missing > 0:
        _, entry = min(filter(None, turns), key=lambda its_turns: its_turns[0][0]).pop(0)
        found += entry.members or [entry]
        missing -= sum(each.size + _LINE * (1 + len(each.companions)) for each in entry.members or [entry])
    return found


def _made_up_for(entries, now):
    """Returns the bytes that go, and those that are dated in the future, which push nothing out."""
    return sum(each.size for each in entries if each.goes_among(entries) or (each.set or each).time > now + DAY)


def _take(entry, entries, limit):
    staying = [each for each in entries if not each.goes_among(entries)]
    for each in entry.chain if entry.goes_whole else [entry]:
        each.due = True
    for each in staying:
        each.limit = limit if each.goes_among(entries) else each.limit


def _turns(entries):
    """Returns what a limit in bytes may take from one root, in order, each with the time of its turn."""

    def can_go(entry):
        is_free = entry.due or not (entry.floor or entry.set_aside or entry.own)
        return is_free and not (entry.asked or entry.obstacle) and (not entry.later or can_go(entry.later))

    def stands_for_its_chain(entry):
        return can_go(entry.chain[0]) and entry is [each for each in entry.chain if not each.due][-1]

    offered = (entry for entry in entries if not entry.set and not entry.due and can_go(entry))
    return _in_turn([entry for entry in offered if not entry.goes_whole or stands_for_its_chain(entry)])


def _in_turn(offered):
    def turn(entry):
        """A chain has the turn of the newest member that the limit can take."""
        later = entry
        while later := later.later:
            entry = later if later in offered else entry
        return entry

    def behind(entry):
        return 1 + behind(entry.later) if entry.later else 0

    in_order = sorted(offered, key=lambda entry: (turn(entry).place, natural(turn(entry).path), behind(entry)))
    while in_order:
        lowest = {entry.group: entry for entry in reversed(in_order)}.values()
        oldest = min(lowest, key=lambda entry: (turn(entry).time, natural(turn(entry).path)))
        in_order.remove(oldest)
        yield turn(oldest).time, oldest
