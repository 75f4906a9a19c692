"""The section "Selection": which paths are a policy's entries, and how old they are."""

import math
import re
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

from tests.reference.case import DAY, USERS, basename, listed, parent, parents, within
from tests.reference.model import names
from tests.reference.model.retention import Entry
from tests.reference.model.values import amount, matches, with_defaults, zone

USUAL_MARKER = ".sweeper-keep"
ARCHIVE = re.compile(r"(.+)\.(\d{8}T\d{6}Z)\.gz")


class Disk(dict):
    """From each path to its status, with the case and its policies' keys."""

    def __init__(self, statuses, case, is_bucket=False):
        super().__init__(statuses)
        self.case, self.is_bucket, self._trees = case, is_bucket, {}
        for path in sorted(statuses):
            for top in (path, *parents(path)):
                self._trees.setdefault(top, []).append(path)
        self.policies = {name: with_defaults(keys) for name, keys in case.policies.items()}
        for name, keys in self.policies.items():
            keys.update(name=name, roots=_roots(keys, self), markers=[p for p in self if _is_marker(p, keys)])
            keys["matched"] = {root: _selected(root, keys, self) for root in keys["roots"]}
            keys["selected"] = {
                root: {path: companions for path, companions in found.items() if _passes_filters(path, keys, self)}
                for root, found in keys["matched"].items()
            }

    def tree(self, top):
        """Returns a path and all beneath it, parents first."""
        return self._trees.get(top, [])

    def follow(self, path):
        """Returns the symlinks on the way to a path, and where it ends, which need not exist. None for a loop."""
        links, here, steps = [], "@", path.split("/")[1:]
        while steps:
            name = steps.pop(0)
            step = parent(here) if name == ".." else "@" if name == "@" else here if name == "." else f"{here}/{name}"
            if len(links) > 40:
                return links, None
            if step in self and self[step].type == "link":
                links.append(step)
                steps = self.case.nodes[step].target.split("/") + steps
            else:
                here = step
        return links, here


def _roots(keys, disk):
    """Returns the policy's roots that exist."""
    found = [
        path for glob in listed(keys.get("root")) for path in disk.tree(parent(glob)) or [glob] if matches(glob, path)
    ]
    return [path for path in found if path in disk and disk[path].type == "dir"]


def is_excluded(path, root, keys):
    """Letter case makes no difference. A glob without a slash matches at any depth, but not inside an item."""
    if "exclude" not in keys:
        return False
    items = keys.get("matched", {}).get(root, ())
    for each in (each for each in (path, *parents(path)) if each != root and within(each, root)):
        is_in_item = any(within(parent(each), item) for item in items)
        for glob in listed(keys["exclude"]):
            subject = each[len(root) + 1 :] if "/" in glob or is_in_item else basename(each)
            if matches(glob.removeprefix("./").lower(), subject.lower(), dots=True):
                return True
    return False


def read_name(name, keys):
    """Returns the field `app`, the date's last second and its first, or None if the name does not fit `name_format`."""
    name = name.removesuffix(".gz") if keys.get("afterwards") else name
    readings = [_read_as(text, name, keys) for text in listed(keys["name_format"])]
    return max(filter(None, readings), key=lambda reading: reading[1], default=None)


def _read_as(text, name, keys):
    app, _, rest = name.rpartition("-v") if text == "{app}-v*" else name.partition("-")
    text = text.removeprefix("{app}-").replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%-", "%")
    if text == "v*":
        return (app, None, None) if app else None
    if text == "%s":
        return (app, int(rest), int(rest)) if re.fullmatch(r"\d{10}", rest) else None
    stamps, text = (rest.partition("_")[::2], text.partition("_")[0]) if "_" in text else ([rest], text)
    try:
        first = max(datetime.strptime(f"{stamp} 1", f"{text} %u") for stamp in stamps)  # a week begins on Monday
    except ValueError:
        return None
    last = first + timedelta(seconds=0 if "%H" in text else (7 if "%V" in text else 1) * DAY - 1)
    return app, *(each.replace(tzinfo=zone(keys)).timestamp() for each in (last, first))


def _is_marker(path, keys):
    name = basename(path).lower()
    return name == USUAL_MARKER or fnmatchcase(name, keys["keep_marker"].lower().replace("{name}", "?*"))


def is_marked(path, root, keys, disk):
    marker = keys["keep_marker"]
    around = [each for each in parents(path) if within(each, root)]
    if "{name}" not in marker:
        owners = (0, disk[path].uid) if keys.get("keep_marker_scope") == "owner" else USERS
        return any(
            within(each, path) or (parent(each) in around and disk[each].uid in owners) for each in keys["markers"]
        )
    usual = [each for each in keys["markers"] if basename(each).lower() == USUAL_MARKER]
    return any(within(each, path) or parent(each) in around for each in usual) or any(
        parent(each) == parent(named)
        and fnmatchcase(basename(each).lower(), marker.replace("{name}", basename(named)).lower())
        for each in keys["markers"]
        for named in [*disk.tree(path), *around[:-1]]
    )


def has_wanted_owner(path, keys, disk):
    uid = disk[path].uid
    return uid in listed(keys.get("owner", uid)) and uid not in listed(keys.get("exclude_owner"))


def _passes_filters(path, keys, disk):
    size = sum(disk[each].size for each in disk.tree(path) if disk[each].type != "dir")
    return (
        has_wanted_owner(path, keys, disk)
        and ("larger_than" not in keys or size > amount(keys["larger_than"]))
        and ("smaller_than" not in keys or size < amount(keys["smaller_than"]))
    )


def _fits(path, root, keys, disk):
    name, relative, kind = basename(path), path[len(root) + 1 :], disk[path].type
    if keys["kind"] == "logfile":
        archive = ARCHIVE.fullmatch(relative)
        return kind == "file" and any(
            matches(glob, archive[1] if archive else relative) for glob in listed(keys["match"])
        )
    if keys.get("action") == "compress" and name.lower().endswith((".gz", ".zip")):
        return False
    types = [kind] if kind != "link" else ["symlink"] if disk.follow(path)[1] in disk else ["symlink", "dangling"]
    if keys.get("type") == "empty_dir" and all(disk[each].type == "dir" for each in disk.tree(path)):
        types.append("empty_dir")
    return (
        keys.get("type", "any") in ("any", *types)
        and any(matches(glob, relative) for glob in listed(keys.get("match", "*")))
        and ("name_format" not in keys or read_name(name, keys) is not None)
    )


def would_select_file(path, root, keys):
    """For a compressed file that is not there yet."""
    return (
        keys.get("action") != "compress"
        and keys.get("type", "any") in ("any", "file")
        and any(matches(glob, path[len(root) + 1 :]) for glob in listed(keys.get("match", "*")))
        and ("name_format" not in keys or read_name(basename(path), keys) is not None)
        and not is_excluded(path, root, keys)
    )


def _selected(root, keys, disk):
    """Returns the outermost paths that the policy selects in a root, each with its companions."""
    found, per_item = [], "{name}" in keys["keep_marker"]
    inner_roots = [each for each in keys["roots"] if each != root and within(each, root)]
    suffixes = [each.removeprefix("{name}") for each in listed(keys.get("companions"))]
    for path in disk.tree(root)[1:]:
        name = basename(path)
        if any(within(parent(path), each) for each in found + inner_roots) or name.endswith(tuple(suffixes)):
            continue
        if name.startswith(".sweeper-") or name == "lost+found" or (per_item and path in keys["markers"]):
            continue
        if _fits(path, root, keys, disk) and not is_excluded(path, root, keys):
            found.append(path)
    return {path: [path + suffix for suffix in suffixes if path + suffix in disk] for path in found}


def rejected(root, keys, disk):
    """Returns the paths that only `name_format` keeps from being items."""
    unformatted = {key: value for key, value in keys.items() if key != "name_format"}
    found = _selected(root, unformatted, disk).keys() - keys["matched"][root].keys()
    return [path for path in found if _passes_filters(path, keys, disk)]


def clocks(keys):
    return list(listed(keys.get("age_from", "name" if "%" in str(keys.get("name_format")) else "mtime")))


def _time(path, keys, disk):
    times = []
    for clock in clocks(keys):
        if clock == "name":
            _, last, first = read_name(basename(path), keys)
            times.append(max(first, min(last, disk.case.now + DAY)))  # a day is in the future only if its start is
        else:
            times += [_clock(disk[each], clock) for each in disk.tree(path)]
    return max(times)


def time_before_marking(path, root, keys, disk):
    """A marker, and the directory that it was put in, say nothing of when an item came."""
    markers = [each for each in keys["markers"] if within(each, path) and each != path]
    rest = [each for each in disk.tree(path) if not any(within(each, one) or each == parent(one) for one in markers)]
    if not (markers and rest and is_marked(path, root, keys, disk)) or "name" in clocks(keys):
        return math.inf
    return max(_clock(disk[each], clock) for each in rest for clock in clocks(keys))


def _clock(status, clock):
    return getattr(status, "mtime" if clock == "atime" and status.type != "file" else clock)


def _is_valid(path, keys, disk):
    size = sum(disk[each].size for each in disk.tree(path) if disk[each].type == "file")
    has_marker = "valid_marker" not in keys or f"{path}/{keys['valid_marker']}" in disk
    return has_marker and size >= amount(keys.get("valid_min_size", "0B"))


def times_in_name(name, keys):
    """Returns the moments that a name may mean, the likelier first. A date alone means its midnight."""
    date, zones = names.read(name).date, [UTC] if re.search(r"\dZ|\d{10}", name) else [zone(keys), UTC]
    try:
        return [datetime(*date, tzinfo=each).timestamp() for each in zones if date]
    except ValueError:
        return []


def _began(entry, keys, disk):
    """Returns when a backup began, if it goes by the time at which it ended, and that is under two days later."""
    if clocks(keys) == ["name"] or keys.get("order_by", "time") != "time":
        return None
    times = [*(times_in_name(entry.name, keys) if names.read(entry.name).date[3:] else ()), disk[entry.path].btime]
    return next((time for time in times if time and 0 <= entry.time - time < 2 * DAY), None)


def describe(path, companions, root, keys, disk):
    """Returns the entry for a selected path. Guards and links' targets are left to the caller."""
    entry = Entry(path, 0, companions=companions, link=disk[path].type == "link")
    if keys["kind"] != "logfile":
        entry.time, entry.valid = _time(path, keys, disk), entry.link or _is_valid(path, keys, disk)
    elif archive := ARCHIVE.fullmatch(path):
        entry.group = archive[1]
        entry.time = datetime.strptime(archive[2], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp()
    if keys.get("group_by") == "parent":
        entry.group = parent(path)
    elif keys.get("group_by") == "app":
        entry.group = read_name(basename(path), keys)[0]
    family = [path, *companions]
    entry.name, entry.mtime = path[len(root) + 1 :], disk[path].mtime
    entry.length = disk[path].size if disk[path].type == "file" else None
    entry.app = read_name(basename(path), keys)[0] if "name_format" in keys else ""
    entry.began = _began(entry, keys, disk) if "chain_start" in keys else None
    entry.size = sum(disk[each].allocated for member in family for each in disk.tree(member))
    entry.set_aside = entry.time > disk.case.now + DAY or any(is_marked(each, root, keys, disk) for each in family)
    return entry
