"""What the manual says that a story's policies select and tie together. Knows nothing of sweeper's code.

Where the manual leaves room, these claim less: a property must never ask for more than is promised.
"""

from fnmatch import fnmatchcase
from itertools import permutations

from tests.reference.case import DAY, basename, listed, parent
from tests.reference.sequences.story import MATCHES


def seconds(keys, key):
    return int(keys.get(key, "0d").removesuffix("d")) * DAY


def afterwards(keys, policies):
    """Returns the keys, and those that tie the policy's items once they are compressed or moved."""
    both = keys | {"suffix": ".gz"} if keys.get("action") == "compress" else keys
    places = {each["move_to"] for each in policies.values() if "move_to" in each and each["root"] == keys["root"]}
    return [keys, *([] if both is keys else [both]), *(both | {"root": place} for place in places)]


def is_excluded(keys, path):
    name = basename(path).removesuffix(keys.get("suffix", ""))
    return parent(path) == keys["root"][2:] and fnmatchcase(name, keys.get("exclude", ""))


def matches(keys, entry, path):
    """Whether the policy selects the entry at that path, `exclude` aside. A companion is no item."""
    name = basename(path).removesuffix(keys.get("suffix", ""))
    return (
        parent(path) == keys["root"][2:]
        and fnmatchcase(name, keys.get("match", "*"))
        and not (keys.get("action") == "compress" and (entry.is_tree or name.endswith(".gz")))
        and not ("companions" in keys and name.endswith(".sum"))
    )


def selects(keys, entry, path):
    return matches(keys, entry, path) and not is_excluded(keys, path)


def is_narrower(keys, other):
    """For two policies on one root. None if only `exclude` could tell, and both have one."""
    asks, other_asks = (MATCHES[each.get("match", "*")] | (each.keys() & {"name_format"}) for each in (keys, other))
    if asks != other_asks:
        return asks > other_asks
    if "exclude" in keys and "exclude" in other and keys["exclude"] != other["exclude"]:
        return None
    return "exclude" in keys and "exclude" not in other


def ties(keys, entries, paths):
    """Returns each (kind, entry, the entry that it needs), by name. `paths` has those that are gone too."""
    items = [entries[name] for name, path in paths.items() if selects(keys, entries[name], path)]
    found = set()
    if "companions" in keys:
        for item in items:
            companion = f"{item.name}.sum"
            if paths.get(companion) == f"{paths[item.name]}.sum" and not is_excluded(keys, paths[companion]):
                found |= {("companion", item.name, companion), ("item", companion, item.name)}
    if "set_by" in keys:
        found |= {("set", one.name, other.name) for one, other in permutations(items, 2) if one.time == other.time}
    if globs := listed(keys.get("chain_start")):
        # What has been compressed or moved away may have been a start.
        names = ((entry, (entry.name, basename(paths[entry.name]))) for entry in entries.values())
        starts = {entry.time for entry, its in names if any(fnmatchcase(name, glob) for name in its for glob in globs)}
        for later, earlier in permutations(items, 2):
            is_same_job = later.name.split("-")[2] == earlier.name.split("-")[2]
            if is_same_job and earlier.time < later.time and not any(earlier.time < at <= later.time for at in starts):
                found.add(("chain", later.name, earlier.name))
    return found
