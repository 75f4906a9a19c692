"""The files that compressing skips: those whose `.gz` another policy would misjudge, lose to a wider one, or part from
its set, chain or companions.
"""

from tests.reference.case import basename, listed, parent, within
from tests.reference.model import selection
from tests.reference.model.retention import PERIODS
from tests.reference.model.values import amount, matches

_RANKING = {"keep_last", "keep_first", *PERIODS, "max_count", "max_total_size", "min_free", "set_by", "chain_start"}


def is_ranking(keys):
    return bool(_RANKING & keys.keys()) or keys.get("order_by", "time") != "time"


class _Sight:
    """What one root of another policy makes of a file, now and once it is compressed. Sizes and owners do not count."""

    def __init__(self, path, keys, root, disk):
        self.path, self.keys, self.root, self.disk = path, keys, root, disk
        self.is_part = any(within(parent(path), item) for item in keys["matched"][root])
        self.is_item = path in keys["matched"][root]
        self.will_be_item = not self.is_part and selection.would_select_file(f"{path}.gz", root, keys)
        self.suffixes = [each.removeprefix("{name}") for each in listed(keys.get("companions"))]
        self.will_be_item &= not f"{path}.gz".endswith(tuple(self.suffixes))

    def misjudges(self):
        keys, marker = self.keys, self.keys["keep_marker"]
        own_marker = f"{parent(self.path)}/{marker.replace('{name}', basename(self.path))}"
        if self.will_be_item and "{name}" in marker and any(matches(own_marker, each) for each in self.disk):
            return True
        if not (self.is_part or (self.is_item and self.will_be_item)):
            return False
        limit = amount(keys.get("smaller_than", "0B"))
        return (
            "valid_min_size" in keys
            or bool(is_ranking(keys) and {"ctime", "btime"}.intersection(selection.clocks(keys)))
            or (limit > 0 if self.is_part else self.disk[self.path].size >= limit > 0)
        )

    def parts_it(self):
        path = self.path
        if self.is_item and any(path + each in self.disk for each in self.suffixes):
            return True
        for suffix in filter(path.endswith, self.suffixes):
            has_item = path.removesuffix(suffix) in self.keys["matched"][self.root]
            if self.will_be_item or (has_item and f"{suffix}.gz" not in self.suffixes):
                return True
        is_tied = self.is_item and bool({"set_by", "chain_start"} & self.keys.keys())
        return is_tied and (not self.will_be_item or self._place(path) != self._place(f"{path}.gz"))

    def _place(self, path):
        """Returns what a name says of its set and its chain."""
        name, globs = path[len(self.root) + 1 :], listed(self.keys.get("chain_start"))
        is_full = any(matches(glob, name if "/" in glob else basename(name)) for glob in globs)
        return is_full, "name_format" in self.keys and selection.read_name(basename(name), self.keys)


def would_harm(path, keys, disk):
    others = (each for each in disk.policies.values() if each["name"] != keys["name"] and each["kind"] != "logfile")
    sights = [_Sight(path, it, root, disk) for it in others for root in it["roots"] if within(parent(path), root)]
    deleting = [each for each in sights if each.keys["kind"] == "paths" and "action" not in each.keys]
    return any(each.misjudges() or each.parts_it() for each in sights) or _is_left_to_a_wider_policy(deleting)


def _is_left_to_a_wider_policy(sights):
    """Whether one deleting policy loses the file, while another can delete it under both names."""
    losing = [each.keys for each in sights if each.is_item and not each.will_be_item]
    has_floor = any(keys.get(key) for keys in losing for key in ("min_keep", "keep_first", "min_age"))
    return any((losing and each.is_item and each.will_be_item) or (has_floor and each.is_part) for each in sights)
