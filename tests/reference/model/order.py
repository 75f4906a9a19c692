"""The sections "Order", "Sets" and "Chains"."""

import math
import os
import re
from itertools import pairwise

from tests.reference.case import basename, listed, parent
from tests.reference.model.retention import Entry, natural, newest_first
from tests.reference.model.selection import read_name
from tests.reference.model.values import matches


def arrange(entries, root, keys, disk):
    """Ranks a root's entries, and adds one that stands for each set."""
    as_text = keys.get("order_by") == "name" and _are_hexadecimal(entries)
    for entry in entries:
        entry.marked = entry.set_aside and entry.time <= disk.case.now + 86400
        if keys.get("order_by", "time") != "time":
            key = entry.path if as_text else _rank_key(entry.path, keys["order_by"], disk)
            entry.rank = (key is not None, key or (), entry.time, natural(entry.path))
            if key is None:
                entry.set_aside, entry.marked = True, False
    for group in {entry.group for entry in entries}:
        members = [each for each in entries if each.group == group and each.leads_to not in entries]
        if "set_by" in keys:
            members = _sets(members, keys)
            entries += members
        if "chain_start" in keys:
            _chains([each for each in members if not each.rank or each.rank[0]], keys)


def _are_hexadecimal(entries):
    """Whether like names have one width, and some differ only in a hexadecimal number."""
    alike = {}
    for path in (path for entry in entries for path in (entry.path, *entry.companions)):
        stem, _, extension = basename(path).partition(".")
        alike.setdefault((parent(path), extension), []).append(stem)
    ends = ["".join(stem.removeprefix(os.path.commonprefix(stems)) for stem in stems) for stems in alike.values()]  # noqa: RUF071
    has_one_width = all(len(stem) == len(stems[0]) for stems in alike.values() for stem in stems)
    return has_one_width and any(re.fullmatch("[0-9a-f]+", end.lower()) and not end.isdigit() for end in ends)


def _rank_key(path, order_by, disk):
    if order_by == "own_mtime":
        return (disk[path].mtime,)
    return natural(path)[0] if order_by == "name" else _version(basename(path))


def _version(name):
    """Drawn names have no pre-release."""
    found = re.search(r"(\d+(?:\.\d+)+)(.*)", name := name.lower())
    found = found or re.search(r"(?:^|(?<=[-:._]))v?(\d+)(?![a-z\d])(.*)", name)
    if not found:
        return None
    rest = found[2]
    numbers = [int(number) for number in found[1].split(".")]
    return numbers, 1 if re.match(r"[-_]\d", rest) else -1 if rest.startswith("-") else 0, natural(rest)[0]


def _sets(entries, keys):
    found = {}
    for entry in newest_first(entries):
        values = dict(zip(("app", "end", "stamp"), read_name(basename(entry.path), keys), strict=True))
        found.setdefault(tuple(values[key] for key in listed(keys["set_by"])), []).append(entry)
    sets = list(map(_merged, found.values()))
    usable = [each for each in sets if each.valid and not (each.link or each.own or _is_unranked(each))]
    failures = {each: sum(not member.valid for member in each.members) for each in usable}
    for each in usable:
        each.link = failures[each] > min(failures.values())
    return sets


def _is_unranked(entry):
    return any(member.rank and not member.rank[0] for member in entry.members)


def _merged(members):
    newest, real = members[0], [each for each in members if not each.link]
    merged = Entry(newest.path, max(each.time for each in members), newest.group, rank=newest.rank, members=members)
    merged.name, merged.app, merged.mtime, merged.needed = newest.name, newest.app, newest.mtime, newest.needed
    merged.link, merged.valid = not real, not real or any(each.valid for each in real)
    for name in ("own", "set_aside", "asked", "obstacle"):
        setattr(merged, name, any(getattr(each, name) for each in members))
    merged.marked = merged.set_aside and all(each.marked or not each.set_aside for each in members)
    for member in members:
        member.set = merged
    return merged


def is_full(entry, keys):
    return any(
        matches(glob, entry.name if "/" in glob else basename(entry.name)) for glob in listed(keys["chain_start"])
    )


def _chains(entries, keys):
    began, chains = {}, []
    for entry in entries:
        fulls = [each for each in entry.members or [entry] if is_full(each, keys)]
        entry.starts = bool(fulls) and all(each.valid and (not each.rank or each.rank[0]) for each in fulls)
        began[entry] = min((each.began or each.time for each in fulls), default=None)
    for entry in sorted(entries, key=lambda entry: (entry.place, not entry.starts, natural(entry.path))):
        is_further_part = chains and chains[-1][-1].starts and chains[-1][-1].time == entry.time
        if not chains or (entry.starts and not is_further_part):
            chains.append([])
        chains[-1].append(entry)
    for earlier, chain in pairwise(chains):  # what was written during a full backup belongs to it
        fulls = [entry for entry in chain if entry.starts]
        since = began[chain[0]] if began[chain[0]] < chain[0].time else math.inf
        while earlier and not earlier[-1].starts and earlier[-1].time >= since:
            chain.insert(len(fulls), earlier.pop())
    for chain in chains:
        for entry, later in pairwise([*chain, None]):
            entry.chain, entry.later, entry.goes_whole = chain, later, keys.get("action") == "move"
