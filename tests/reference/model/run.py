"""One policy's run, from the disk to what goes."""

import math
from datetime import UTC, datetime
from itertools import takewhile

from tests.reference.case import DAY, DISK_SIZE, parents, within
from tests.reference.model import chains, guards, names, order, others, selection
from tests.reference.model.doubts.problems import no_valid_item
from tests.reference.model.doubts.series import Series
from tests.reference.model.doubts.table import keep_what_is_in_doubt
from tests.reference.model.retention import (
    KEEP_RULES,
    Entry,
    bypassing_the_trash,
    copies,
    judge_series,
    make_room,
    take_bytes,
)
from tests.reference.model.values import amount, zone

_BLOCK = 4096  # room for any archive of a drawn log


def predict(disk, name):
    """Returns the paths that are deleted, those that are pruned, the rotated logs, and the two parts of the first that
    are not gone for good: what is trashed, and what is compressed or moved.
    """
    case, keys = disk.case, disk.policies[name]
    margins = guards.SizeMargins(keys, disk)
    marked = others.marked_paths(_other_policies(keys, keys["roots"], disk)[0], disk) if "max_size" in keys else ()
    roots, logs = _scan(keys, disk, margins, marked)
    near, unknown = _other_policies(keys, roots, disk)
    for root, entries in roots.items() if {"max_total_size", "min_free"} & keys.keys() else ():
        for entry in entries:
            entry.asked |= any(others.is_protected(entry, entries, root, keys, o, disk, False) for o in near)
        _keep_what_no_limit_can_take(entries, root, keys, near, disk)
    scanned = {root: copies(entries) for root, entries in roots.items()}

    for root, entries in roots.items():
        judged = _judge(entries, root, keys, disk)
        if judged and not any(judged.values()):
            logs[root] = set()
    wanted = DISK_SIZE if keys.get("min_free") == "100%" else amount(keys.get("min_free", "0B"))
    roots = {} if wanted > DISK_SIZE else roots
    is_short = wanted > case.free and make_room(list(roots.values()), wanted - case.free, case.free, case.now)
    has_trash = "trash" in keys and keys.get("type") != "empty_dir" and not is_short  # a move frees nothing
    outright = (
        bypassing_the_trash(list(roots.values()), case.free - wanted) if has_trash and 0 < wanted <= case.free else []
    )
    for root, entries in roots.items() if keys["kind"] == "paths" else ():
        keep_what_is_in_doubt(entries, scanned[root], root, keys, disk, is_short)
    for entry in (entry for entries in roots.values() for entry in entries):
        if keys.get("action") == "compress" and not entry.members and f"{entry.path}.gz" in disk:
            others.keep(entry)
    _yield_to_others(roots, scanned, keys, near, unknown, disk, wanted - case.free if is_short else 0)
    _keep_what_is_tied(roots, keys, near, disk)
    _keep_others_valid(roots, margins)
    _keep_what_is_tied(roots, keys, near, disk)
    if case.needs_approval(name):
        _hold_what_only_the_edit_takes(roots, logs, name, disk)
    for root in [root for root, entries in roots.items() if _too_many(entries, keys)]:
        for entry in roots.pop(root):
            entry.due = False
    _keep_what_is_tied(roots, keys, near, disk)

    going = [entry for entries in roots.values() for entry in entries if entry.goes and not entry.members]
    deleted = {path for entry in going for path in (entry.path, *entry.companions)}
    pruned = _emptied(deleted, roots, keys, disk) if keys.get("prune_empty_dirs") else set()
    trashed = deleted - {path for entry in outright for path in (entry.path, *entry.companions)} if has_trash else set()
    return (
        deleted,
        pruned,
        {log for root in roots for log in logs[root]},
        trashed,
        deleted if "action" in keys else set(),
    )


def _scan(keys, disk, margins, marked=()):
    if keys["kind"] == "rows":
        roots, logs = {keys["database"]: _rows(keys, disk)}, {keys["database"]: set()}
    else:
        roots = {root: _entries(root, keys, disk) for root in keys["roots"]}
        logs = {root: _rotate(entries, root, keys, disk, margins, marked) for root, entries in roots.items()}
    roots = {root: entries for root, entries in roots.items() if not guards.aborts(root, keys, disk)}
    _connect_links(roots, disk)
    return roots, logs


def _judge(entries, root, keys, disk):
    """Applies all but `min_free` and the doubts. Returns for each series whether it goes on."""
    order.arrange(entries, root, keys, disk)
    series = {entry.group: [each for each in entries if each.group == entry.group] for entry in entries}
    judged = {group: judge_series(members, keys, disk.case.now) for group, members in series.items()}
    if "max_total_size" in keys:
        take_bytes(entries, amount(keys["max_total_size"]), disk.case.now)
    return judged


def _other_policies(keys, roots, disk):
    """Returns the other policies' roots nearby, each judged alone, and the policies that cannot be read."""
    near, unknown = [], []
    versions = [each for each in disk.policies.values() if each is not keys]
    for name in [each["name"] for each in versions if disk.case.needs_approval(each["name"])]:
        versions.append(_before_the_edit(name, disk).policies[name])
    for name in (name for name, each in disk.policies.items() if each is not keys):
        if followed := others.afterwards(disk.case.policies[name]):
            case = disk.case.copy()
            case.policies[name] = followed
            versions.append(selection.Disk(disk, case).policies[name])
    for other in versions:
        is_rows = other["kind"] == "rows"
        places = [other["database"]] if is_rows else other["roots"]
        places = [place for place in places if any(others.overlap(place, root) for root in roots)]
        if is_rows != (keys["kind"] == "rows") or not places or (other.get("review") and not keys.get("review")):
            continue
        alone = {key: value for key, value in other.items() if key not in ("current", "require_in_use_check")}
        alone |= {"roots": places, "review": True}  # so nothing is under review for it
        if any(guards.aborts(place, alone, disk) for place in places):
            unknown.append(alone)
            continue
        for root, entries in _scan(alone, disk, guards.SizeMargins(alone, disk))[0].items():
            scanned, judged = copies(entries), _judge(entries, root, alone, disk)
            free = [entry for entry in entries if not entry.asked]
            if alone["kind"] == "paths":
                for group in judged:  # without a valid item a series aborts, which keeps more than is due
                    judged[group] &= not no_valid_item(Series(group, entries, root, alone, disk))
                keep_what_is_in_doubt(entries, scanned, root, alone, disk, False)
            doubted = {e.set or e for e in free if e.asked} | {e for e in entries if not judged[e.group]}
            logs = [each.path for each in _entries(root, alone, disk) if not each.group] if "max_size" in alone else []
            marked_logs = [log for log in logs if selection.is_marked(log, root, alone, disk)]
            near.append(others.Other(alone, root, entries, doubted, scanned, marked_logs))
    return near, unknown


def _keep_what_no_limit_can_take(entries, root, keys, near, disk):
    """Keeps what the other policies' ties would keep even if a limit took all that it may."""
    while near:
        trial = copies(entries)
        _judge(trial, root, keys, disk)
        take_bytes(trial, -math.inf, disk.case.now)
        free = [entry for entry in trial if not (entry.asked or entry.members)]
        _keep_what_others_need({root: trial}, keys, near, disk)
        if not (needed := {entry.path for entry in free if entry.asked}):
            return
        for entry in entries:
            entry.asked |= entry.path in needed


def _yield_to_others(roots, scanned, keys, near, unknown, disk, missing):
    """`missing` is what `min_free` lacks."""
    going = [(root, entry) for root, entries in roots.items() for entry in entries if entry.goes and not entry.members]
    protected, ruled = [], []
    for root, entry in going:
        paths = others.family(entry)
        if any(others.is_protected(entry, roots[root], root, keys, other, disk) for other in near) or any(
            others.may_select(path, other, its, disk) for other in unknown for its in other["roots"] for path in paths
        ):
            protected.append(entry)
        elif any(others.is_kept_by_rules(entry, roots[root], root, keys, other, disk) for other in near):
            ruled.append(entry)
    for root in roots if ruled and {"max_count", "max_total_size"} & keys.keys() else ():
        alone = copies(scanned[root])
        _judge(alone, root, {key: value for key, value in keys.items() if key not in KEEP_RULES}, disk)
        over = {entry.path for entry in alone if entry.goes}
        ruled = [entry for entry in ruled if entry.path not in over]
    ruled = [entry for entry in ruled if not (entry.set or entry).limit]
    missing -= sum(entry.size for _, entry in going if entry not in ruled and entry not in protected)
    for entry in sorted(ruled, key=lambda each: each.time):
        protected += [entry] if missing <= 0 else []
        missing -= entry.size
    for entry in protected:
        others.keep(entry)
    kept, needed = [entry.set or entry for entry in protected], []
    for root, entries in roots.items():
        if kept:
            needed += chains.built_on(entries, scanned[root], root, keys, disk, lambda e: e.goes, kept.__contains__)
        if keys.get("action") != "compress":
            needed += [entry for other in near for entry in others.needed_in_doubt(entries, root, other, disk)]
    for entry in needed:
        others.keep(entry)


def _keep_what_is_tied(roots, keys, near, disk):
    """A chain moves whole or not at all, and the other policies may need what stays for that."""
    entries, going = [entry for its in roots.values() for entry in its], None
    while going != (going := [entry for entry in entries if entry.goes]):
        _keep_what_others_need(roots, keys, near, disk)
        for entry in going:
            if entry.goes_whole and not entry.chain[0].goes:
                others.keep(entry)


def _keep_what_others_need(roots, keys, near, disk):
    for root, entries in roots.items() if keys.get("action") != "compress" else ():
        for other in near:
            others.keep_what_they_need(entries, root, other, disk, is_moving=keys.get("action") == "move")


def _keep_others_valid(roots, margins):
    for entries in roots.values():
        going = [entry for entry in entries if entry.goes and not entry.members]
        for entry in sorted(going, key=lambda each: (each.time, each.path)):
            if not margins.take([entry.path, *entry.companions]):
                others.keep(entry)


def _before_the_edit(name, disk):
    earlier = disk.case.copy()
    earlier.policies[name] |= {**earlier.last_run, "on_change": "proceed"}
    if not earlier.last_run.items() <= disk.case.policies[name].items():  # else there was no edit
        earlier.policies[name].pop("expect_every", None)  # it is no rule, so nothing says that the last run had it
    return selection.Disk(disk, earlier)


def _hold_what_only_the_edit_takes(roots, logs, name, disk):
    deleted, _, rotated, *_ = predict(_before_the_edit(name, disk), name)
    for root, entries in roots.items():
        logs[root] &= rotated
        for entry in entries:
            for member in entry.members or [entry]:
                entry.asked |= not any(within(member.path, each) for each in deleted)


def _entries(root, keys, disk):
    entries = []
    for path, companions in keys["selected"][root].items():
        entry, family = selection.describe(path, companions, root, keys, disk), [path, *companions]
        entry.set_aside |= any(guards.is_on_hold(each, disk) for each in family)
        entry.own = any(
            guards.is_own(each, root, keys, disk) or guards.holds_a_place(each, keys, disk) for each in family
        )
        entry.asked = any(guards.is_asked_for(each, root, keys, disk) for each in family)
        entry.asked |= any(guards.is_under_review(each, keys, disk) for each in family)
        entry.obstacle = any(guards.has_obstacle(each, root, keys, disk) for each in family)
        entry.needed = guards.is_needed(path, keys, disk) and not guards.is_current(path, root, keys, disk)
        written = [each for each in family if each in disk.case.open_files and disk[each].type == "file"]
        entry.being_written = bool(written) and not (disk.case.only_reads or entry.set_aside)
        entries.append(entry)
    if keys.get("group_by") == "shape":
        names.group_by_shape(entries, lambda entry: "chain_start" in keys and order.is_full(entry, keys))
    order_by = keys.get("order_by", "time")
    by_file_times = order_by == "own_mtime" or (order_by == "time" and selection.clocks(keys) != ["name"])
    if "chain_start" in keys and by_file_times:
        families = [[each.path, *each.companions] for each in entries]
        marked = [family for family in families if any(selection.is_marked(each, root, keys, disk) for each in family)]
        for entry in entries if any(disk[family[0]].type == "dir" for family in marked) else ():
            entry.obstacle = True
    return entries


def _connect_links(roots, disk):
    owners = {
        path: entry for entries in roots.values() for entry in entries for path in (entry.path, *entry.companions)
    }
    for entries in roots.values():
        links = [entry for entry in entries if entry.link]
        for link in links:
            way, end = disk.follow(link.path)
            steps = [end, *way[:0:-1]] if end else []
            # What lies in a root is no part of an entry of a root around it.
            passed = [p for step in steps for p in (step, *takewhile(lambda each: each not in roots, parents(step)))]
            link.leads_to = next((owners[path] for path in passed if owners.get(path, link) is not link), None)
        if all(entry.link or entry.own for entry in entries):
            for link in links:
                link.link = link.leads_to in entries


def _rotate(entries, root, keys, disk, margins, marked):
    """Takes the logs out of the entries, puts their new archives in, and returns the logs that are rotated."""
    rotated, now = set(), disk.case.now
    for log in [entry for entry in entries if keys["kind"] == "logfile" and not entry.group]:
        entries.remove(log)
        is_held = log.set_aside or log.own or log.asked or any(within(log.path, each) for each in marked)
        is_held |= guards.has_obstacle(log.path, root, keys, disk, ignore_open_files=keys.get("copytruncate"))
        if disk[log.path].size > amount(keys["max_size"]) and not is_held and margins.take_log(log.path):
            rotated.add(log.path)
            earlier = [each.time + 1 for each in entries if each.group == log.path and each.time <= now + DAY]
            entries.append(Entry(f"{log.path}.new", max([now, *earlier]), log.path, size=_BLOCK, obstacle=True))
    return rotated


def _selects(keys, row):
    return "where" not in keys or row.status == "done"


def _rows(keys, disk):
    entries, case = [], disk.case
    reviewers = [other for other in disk.policies.values() if other.get("review") and not keys.get("review")]
    for row in case.rows[keys["database"]]:
        if _selects(keys, row):
            entry = Entry(f"{keys['database']}#events/{row.id}", case.now - (row.age or 0))
            if keys["time_format"] == "iso":
                entry.time = datetime.fromtimestamp(entry.time, UTC).replace(tzinfo=zone(keys)).timestamp()
            entry.group = row.app if keys.get("group_by") == "app" else ""
            entry.time = math.inf if row.age is None else entry.time  # an undated row lies in no period
            entry.set_aside = entry.time > case.now + DAY or guards.is_on_hold(entry.path, disk)
            entry.asked = any(other.get("database") == keys["database"] and _selects(other, row) for other in reviewers)
            entry.asked |= guards.is_under_review(keys["database"], keys, disk)
            entries.append(entry)
    return entries


def _too_many(entries, keys):
    limit, entries = keys.get("max_delete", math.inf), [entry for entry in entries if not entry.members]
    if isinstance(limit, str):
        limit = len(entries) * int(limit.removesuffix("%")) / 100
    return sum(entry.goes for entry in entries) > limit


def _emptied(deleted, roots, keys, disk):
    pruned = set()
    for directory in sorted({above for path in deleted for above in parents(path)}, reverse=True):
        is_empty = all(
            any(within(path, gone) for gone in deleted | pruned) for path in disk.tree(directory) if path != directory
        )
        root = max((root for root in roots if within(directory, root)), default=directory)
        holds = (guards.is_own, guards.is_asked_for)
        is_empty &= not guards.is_on_hold(directory, disk) and selection.has_wanted_owner(directory, keys, disk)
        if is_empty and directory != root and not any(guard(directory, root, keys, disk) for guard in holds):
            pruned.add(directory)
    return pruned
