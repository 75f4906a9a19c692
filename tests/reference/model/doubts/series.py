"""What a doubt sees, and what it answers."""

from typing import NamedTuple

from tests.reference.model import names, order
from tests.reference.model.retention import PERIODS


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
        self.in_the_root = parts_of(*(entry for entry in entries if not entry.set))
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
        lone = names.by_shape([entry for entry in self.strays if self.has_full(entry) or names.read(entry.name).rank])
        no_job = [its for its in lone if (name := names.read(its[0].name)).shape.startswith(regular) or not name.rank]
        joined = [each for each in names.with_incrementals(found + lone, self.has_full) if each not in no_job]
        return joined if len(joined) > 1 else []

    def has_full(self, entry):
        return "chain_start" in self.keys and any(order.is_full(part, self.keys) for part in parts_of(entry))


def parts_of(*entries):
    return [part for entry in entries for part in entry.members or [entry] if not (part.link or part.own)]


def is_being_written(entry):
    return any(member.being_written for member in entry.members or [entry])
