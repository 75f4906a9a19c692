"""The section "Several policies": what one policy keeps from another."""

import re
from typing import NamedTuple

from tests.reference.case import basename, listed, within
from tests.reference.model import guards, selection
from tests.reference.model.chains import built_on
from tests.reference.model.retention import KEEP_RULES, newest_first, younger
from tests.reference.model.values import amount, matches, with_defaults


class Other(NamedTuple):
    """One root of another policy, judged alone."""

    keys: dict
    root: str
    entries: list
    doubted: set
    scanned: list
    marked_logs: list


def afterwards(keys):
    """Returns a policy for what one with ties has compressed, or None. No drawn policy works where another moves to."""
    if keys.get("action") != "compress" or not keys.keys() & {"set_by", "chain_start"}:
        return None
    unneeded = ("action", "review", "require_file", "active", "min_age", "keep_first")
    unneeded += () if "chain_start" in keys else ("valid_min_size",)
    found = {key: value for key, value in with_defaults(keys).items() if key not in unneeded}
    for key, default in (("match", "*"), ("exclude", None), ("chain_start", None)):
        if globs := listed(keys.get(key, default)):
            found[key] = [*globs, *(f"{glob}.gz" for glob in globs if not glob.endswith("**"))]
    return found | {"exclude": [*found.get("exclude", ()), "*.zip"], "min_keep": 0, "afterwards": True}


def family(entry):
    return [entry.path, *entry.companions]


def overlap(one, other):
    return within(one, other) or within(other, one)


def meetings(entry, entries, root, other, disk):
    """Yields the other policy's entries that one of ours meets, and how."""
    for theirs in (each for each in other.entries if not each.members):
        for path, its in ((path, its) for path in family(entry) for its in family(theirs)):
            if path == its:
                yield theirs, its, "same"
            elif within(its, path):
                yield theirs, its, "around"
            elif within(path, its):
                is_all = within(its, root) and _covers(entries, its, other, disk)
                yield theirs, its, "all of it" if is_all else "part"


def _covers(entries, item, other, disk):
    ours = [path for entry in entries for path in family(entry)]
    files = [path for path in disk.tree(item) if disk[path].type == "file" and "/." not in path[len(item) :]]
    marker = f"{item}/{other.keys.get('valid_marker')}"
    return all(path == marker or any(within(path, each) for each in ours) for path in files)


def is_protected(entry, entries, root, keys, other, disk, with_doubts=True):
    """Whether a marker, a floor or a doubt of the other policy keeps one of our entries."""
    if any(within(log, path) for log in other.marked_logs for path in family(entry)):
        return True
    for theirs, its, how in meetings(entry, entries, root, other, disk):
        item, floor = theirs.set or theirs, _floor(theirs.set or theirs, other, disk.case.now)
        is_unsaved = not keys.get("discard_unsaved") and _is_unsaved(theirs, other, disk)
        if _is_marked(theirs, other, disk) or (how != "part" and (is_unsaved or _is_active(theirs, other, disk))):
            return True
        if how == "part" and keys.get("action") != "compress" and not theirs.set_aside and _serves_marked(item):
            return True
        if other.keys.get("afterwards"):
            continue
        if how == "part" or (keys.get("action") == "compress" and not (how == "same" and _is_lost(its, other))):
            continue
        if floor == "written":
            return True
        series = [each for each in other.entries if each.group == item.group and not each.members]
        is_own_series = within(other.root, entry.path) or other.keys.get("group_by", "none") != "none"
        is_own_series |= other.keys["kind"] == "logfile"
        if how == "around" and is_own_series and all(within(each.path, entry.path) for each in series):
            continue
        is_cleaner = how == "all of it" and _selects_within(keys, root, other.keys, other.root, parts=True)
        if floor == "default" and "action" not in other.keys and not is_cleaner:
            return True
        if with_doubts and item in other.doubted:
            return True
    return False


def _is_lost(path, other):
    """Whether compressing may take a file out of the other policy's series."""
    keys, compressed = other.keys, f"{path}.gz"
    if compressed.endswith(tuple(each.removeprefix("{name}") for each in listed(keys.get("companions")))):
        return False
    return "larger_than" in keys or not selection.would_select_file(compressed, other.root, keys)


def _serves_marked(item):
    return any(each.set_aside for each in item.members or [item]) or bool(item.later and _serves_marked(item.later))


def marked_paths(near, disk):
    """Returns what the markers of some other policies keep."""
    entries = (each for other in near for each in other.entries if not each.members and _is_marked(each, other, disk))
    return [path for entry in entries for path in family(entry)] + [log for each in near for log in each.marked_logs]


def _is_unsaved(entry, other, disk):
    return other.keys["kind"] == "worktrees" and guards.has_unsaved_work(entry.path, other.keys, disk)


def _is_marked(entry, other, disk):
    is_file = other.keys["kind"] != "rows" and entry.path in disk
    return is_file and any(selection.is_marked(each, other.root, other.keys, disk) for each in family(entry))


def _is_active(entry, other, disk):
    names = disk.case.active[other.keys["active"]["database"]] if "active" in other.keys else []
    return any(
        name in (basename(path), path[len(other.root) + 1 :]) or overlap(name, path)
        for name in names
        for path in family(entry)
    )


def _floor(item, other, now):
    keys = other.keys
    series = [e for e in other.entries if e.group == item.group and not (e.set or e.own or e.set_aside or e.link)]
    valid = newest_first(each for each in series if each.valid)
    if younger(item, keys.get("min_age"), now) or item in valid[::-1][: keys.get("keep_first", 0)]:
        return "written"
    if item in (valid or newest_first(series))[: keys.get("min_keep", 1)]:
        return "written" if "min_keep" in keys else "default"
    return None


def is_kept_by_rules(entry, entries, root, keys, other, disk):
    """Whether the other policy keeps one of our entries, and ours is not the narrower."""
    if "action" in keys or other.keys.keys() & {"action", "afterwards"} or keys.get("review"):
        return False
    for theirs, _, how in meetings(entry, entries, root, other, disk):
        if how in ("same", "all of it") and (_stays(theirs) or _is_unsaved(theirs, other, disk)):
            if _is_narrower(other.keys, other.root, keys, root):
                return True
            is_cleaner = how != "same" and _selects_within(keys, root, other.keys, other.root, parts=True)
            has_wish = any(key in other.keys for key in (*KEEP_RULES, "max_count"))
            if has_wish and not is_cleaner and not _is_narrower(keys, root, other.keys, other.root):
                return True
    return False


def _stays(entry):
    """A guard's veto is not the policy's wish, but a tie to what stays is."""
    item = entry.set or entry
    return not (item.due or item.outlived) or (not (item.asked or item.obstacle) and not item.goes)


def keep_what_they_need(entries, root, other, disk, is_moving):
    """Keeps our entries without which an item, a set or a chain of the other policy would be broken."""
    going = [entry for entry in entries if entry.goes and not entry.members]
    met = [(entry, *each) for entry in going for each in meetings(entry, entries, root, other, disk)]
    taken = {its for _, _, its, how in met if how != "part"}
    left = [path for entry in entries if not (entry.goes or entry.members) for path in family(entry)]
    keys = other.keys.keys() & {"set_by", "chain_start"} or any(len(family(each)) > 1 for each in other.scanned)
    for _, theirs, its, how in met:  # a tied directory is emptied, or stays whole
        if keys and how == "all of it" and (theirs.set_aside or any(within(path, its) for path in left)):
            taken.discard(its)

    # A companion that is merely left over needs nothing, but one that a guard keeps needs its item.
    guarded = {each.path for each in other.scanned if each.asked or each.obstacle}

    def goes(item):
        first, *rest = item.members or [item]
        if rest:
            is_taken = all(path in taken for each in item.members for path in family(each))
        else:
            is_taken = taken >= {*family(first)} if first.path in guarded else first.path in taken
        return is_taken and (not item.later or goes(item.later))

    for entry, theirs, _, how in met:
        item = theirs.set or theirs
        if how != "part" and not goes(item.chain[0] if is_moving and item.chain else item):
            keep(entry)


def needed_in_doubt(entries, root, other, disk):
    """Returns our entries that the other policy's remaining items build on, as its doubts read its chains."""
    going = [entry for entry in entries if entry.goes and not entry.members]
    met = [
        (entry, *each) for entry in going for each in meetings(entry, entries, root, other, disk) if each[2] != "part"
    ]
    taken = {its for _, _, its, _ in met}

    def stays(item):
        return not taken >= ({path for each in item.members for path in family(each)} or {item.path})

    def goes(item):
        return any(path in taken for each in item.members or [item] for path in family(each))

    needed = built_on(other.entries, other.scanned, other.root, other.keys, disk, goes, stays)
    return [entry for entry, theirs, _, _ in met if (theirs.set or theirs) in needed]


def keep(entry):
    entry.asked = (entry.set or entry).asked = True


def _is_narrower(one, one_root, other, other_root):
    if not _selects_within(one, one_root, other, other_root):
        return False
    return not _selects_within(other, other_root, one, one_root) or (_is_finer(one, other) > _is_finer(other, one))


def _selects_within(one, one_root, other, other_root, parts=False):
    """Tries the other policy on the least likely paths that the first one selects."""
    if one["kind"] == "rows":
        return "where" in one or "where" not in other
    larger, smaller = ([amount(k[key]) if key in k else None for k in (one, other)] for key in _SIZES)
    if larger[1] is not None and (larger[0] is None or larger[0] < larger[1]):
        return False
    if smaller[1] and not (smaller[0] and smaller[0] <= smaller[1]):
        return False
    if "owner" in other and not ("owner" in one and {*listed(one["owner"])} <= {*listed(other["owner"])}):
        return False

    def covered(globs, wider):
        samples = [glob.replace("**", deep).replace("//", "/") for glob in globs for deep in ("", "*", "*/*/*")]
        wider = [f"{glob}/**" if parts else glob for glob in wider]
        samples = [each.replace("*", "~") for each in samples]
        return all(any(matches(glob, _unspelt(each, glob), dots=True) for glob in wider) for each in samples)

    ours = _globs(one, one_root)
    return all(any(covered(each, wider) for each in ours) for wider in _globs(other, other_root))


_SIZES = ("larger_than", "smaller_than")


def _unspelt(path, glob):
    """Puts a glob's directives in place of the dates that a path spells out for them."""
    for codes in re.findall(r"(?:%\w[^*/%]*)+", glob):
        spelt = re.sub(r"%\w", lambda code: _SPELT.get(code[0], "[0-9]{1,2}"), re.escape(codes))
        path = re.sub(rf"(?<=[-/]){spelt}(?![0-9])", codes, path)
    return path


_SPELT = {"%Y": "[0-9]{4}", "%G": "[0-9]{4}", "%s": "[0-9]{9,10}", "%a": "[A-Z][a-z]{2}"}


def _globs(keys, root):
    suffix = ".*.gz" if keys["kind"] == "logfile" else ""
    found = [f"{root}/{glob}{suffix}" for glob in listed(keys.get("match", "*"))]
    formats = [re.sub(r"(\{.*?\}|\*)+", "*", text).replace("%-", "%") for text in listed(keys.get("name_format"))]
    formats = [each.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S") for each in formats]
    named = [f"{glob.rpartition('/')[0]}/{each}" for glob in found for each in formats]
    return [found, named] if named else [found]


def _is_finer(one, other):
    if {one["kind"], other["kind"]} & {"rows", "logfile"}:
        return True
    types = one.get("type", "any"), other.get("type", "any")

    def roots_within(inner, outer):
        return all(any(matches(glob, each) for glob in listed(outer["root"])) for each in listed(inner["root"]))

    return (
        (types[1] in ("any", types[0]) or types in (("empty_dir", "dir"), ("dangling", "symlink")))
        and all({*listed(other.get(key))} <= {*listed(one.get(key))} for key in ("exclude", "exclude_owner"))
        and ("name_format" in one or "name_format" not in other)
        and (roots_within(one, other) or not roots_within(other, one))
    )


def may_select(path, keys, root, disk):
    """For a policy that cannot be read: whether its names could lead to a path, whatever its other keys."""
    if within(root, path) or keys["kind"] == "rows":
        return True
    if not within(path, root):
        return False
    parts, is_log = path[len(root) + 1 :].split("/"), keys["kind"] == "logfile"
    suffixes = tuple(each.removeprefix("{name}") for each in listed(keys.get("companions")))
    for glob in listed(keys.get("match", "*")):
        above = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
        if not is_log and keys.get("type") != "file" and any(matches(glob, each) for each in above):
            return True
        name = "/".join((*parts[:-1], parts[-1].rsplit(".", 2)[0])) if is_log else "/".join(parts)
        if is_log and matches(glob, "/".join(parts)):
            return True
        if matches(glob, name) and ("name_format" not in keys or selection.read_name(parts[-1], keys)):
            return True
        starts = ["/".join(glob.split("/")[:depth]) for depth in range(1, glob.count("/") + 1)]
        if path.endswith(suffixes) and (len(parts) == 1 or any(matches(each, "/".join(parts[:-1])) for each in starts)):
            return True
        if path in disk and disk[path].type == "dir" and any(matches(each, "/".join(parts)) for each in starts):
            return True
    return False
