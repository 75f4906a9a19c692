"""What holds an item or aborts a root, including the section "Several policies"."""

import gzip
from fnmatch import fnmatchcase

from tests.reference.case import basename, listed, parent, within
from tests.reference.model import compressing, selection
from tests.reference.model.values import amount, matches


def _overlap(one, other):
    return within(one, other) or within(other, one)


def _closed_areas(keys, disk):
    return [area for tier, areas in disk.case.areas.items() if tier != keys.get("allow_tier") for area in areas]


def _current_links(keys, roots):
    return [link.replace("{root}", root) for link in listed(keys.get("current")) for root in roots]


def _kept_links(keys, roots, disk):
    globs = [glob.replace("{root}", root) for glob in listed(keys.get("keep_links")) for root in roots]
    return [
        path for glob in globs for path in disk if matches(glob, path) and (path == glob or disk[path].type == "link")
    ]


def aborts(root, keys, disk):
    """A root with no items and no `current` link yet reports no abort, but is left alone just the same."""
    return (
        any(within(root, area) for area in _closed_areas(keys, disk))
        or ("require_file" in keys and f"{root}/{keys['require_file']}" not in disk)
        or ("move_to_require_file" in keys and f"{keys['move_to']}/{keys['move_to_require_file']}" not in disk)
        or (keys.get("require_in_use_check") and disk.case.has_hidden_processes)
        or any(disk.follow(link)[1] not in disk for link in _current_links(keys, [root]))
    )


def is_own(path, root, keys, disk):
    case = disk.case
    own = [case.config_file, *case.settings.values(), *case.rows, *case.active]
    own += [each["backup_dir"] for each in disk.policies.values() if "backup_dir" in each and each.get("backup", True)]
    own += (
        [f"{each}/{keys['require_file']}" for each in keys["roots"] if within(each, root)]
        if "require_file" in keys
        else []
    )
    return any(_overlap(each, path) for each in own if each in disk)


def holds_a_place(path, keys, disk):
    """Whether an entry is or contains where a policy works, and stays for that."""
    places = list(keys["roots"])
    for other in (each for each in disk.policies.values() if each["name"] != keys["name"]):
        places += [] if other.get("missing_ok") else [root.removesuffix("/*") for root in listed(other.get("root"))]
        places += listed(other.get("move_to"))
    return any(each in disk.tree(path) for each in places)


def is_asked_for(path, root, keys, disk):
    """The guards `current`, `active`, `tier` and `policy`."""
    names = disk.case.active[keys["active"]["database"]] if "active" in keys else []
    return (
        is_current(path, root, keys, disk)
        or _is_kept_by_jenkins(path, disk)
        or any(name in (basename(path), path[len(root) + 1 :]) or _overlap(name, path) for name in names)
        or any(_overlap(area, path) for area in _closed_areas(keys, disk))
        or is_needed(path, keys, disk)
    )


def is_current(path, root, keys, disk):
    for policy in disk.policies.values():
        roots = policy["roots"] or listed(policy.get("root"))
        for link in _current_links(policy, roots) + _kept_links(policy, roots, disk):
            way, target = disk.follow(link)
            way += [target] if target else []  # a dangling link keeps the item that it leads into
            target = target if target in disk else None
            if any(within(each, path) for each in way):
                return True
            if target and _overlap(target, path) and not within(root, target):
                return True
            if target and disk.follow(path)[1] == target:
                return True
    return _is_linked_from_beside(path, keys, disk)


def is_needed(path, keys, disk):
    """The guard `policy`."""
    return (
        any(_would_renew(path, outer) for outer in disk.policies.values())
        or (keys.get("action") == "compress" and compressing.would_harm(path, keys, disk))
        or any(
            _other_needs(path, keys, other, disk) for other in disk.policies.values() if other["name"] != keys["name"]
        )
    )


def _is_linked_from_beside(path, keys, disk):
    above = {parent(root) for root in keys["roots"]}
    own = {f"{root}/current" for root in keys["roots"]}
    for link in (each for each in disk if disk[each].type == "link" and (parent(each) in above or each in own)):
        way, target = disk.follow(link)
        way += [target] if target else []
        roots = [root for root in keys["roots"] if not within(link, root)]
        roots += [parent(link)] if link in own and target in disk else []
        if not target or not any(within(parent(each), root) for each in way for root in roots):
            continue
        if any(within(each, path) for each in way) or (target in disk and disk.follow(path)[1] == target):
            return True
    return False


def _is_kept_by_jenkins(path, disk):
    def content(file):
        return disk.case.nodes[file].content if file in disk and disk[file].type == "file" else b""

    if basename(path) == "permalinks":
        return any(f"{parent(path)}/{word.decode()}" in disk for word in content(path).split() if word.isdigit())
    return (
        basename(path).isdigit()
        and disk[path].type == "dir"
        and (
            b"<keepLog>true</keepLog>" in content(f"{path}/build.xml")
            or basename(path).encode() in content(f"{parent(path)}/permalinks").split()
        )
    )


def _other_needs(path, keys, other, disk):
    fixed_parts = [root.removesuffix("/*") for root in listed(other.get("root"))]
    if not other.get("missing_ok") and any(within(each, path) for each in fixed_parts):
        return True
    for root in other["roots"]:
        if "require_file" in other and path == f"{root}/{other['require_file']}":
            return True
        if within(parent(path), root) and disk[path].type != "dir" and path in other["markers"]:
            return True
        if "valid_marker" in other and any(
            path == f"{item}/{other['valid_marker']}" for item in other["matched"][root]
        ):
            return True
        if other["kind"] != "logfile" and any(within(parent(path), item) for item in other["matched"][root]):
            tree = disk.tree(path)
            if any(selection.is_excluded(each, root, other) for each in tree):
                return True
            if keys.get("keep_marker") != other.get("keep_marker") and set(tree) & set(other["markers"]):
                return True
    return False


def is_on_hold(path, disk):
    """A row lies in its table, and a table in its database."""
    held = [each for each, seconds in disk.case.holds.items() if seconds is None or seconds > 0]
    return any(_overlap(each.replace("#", "/"), path.replace("#", "/")) for each in held)


def is_under_review(path, keys, disk):
    reviewers = [other for other in disk.policies.values() if other.get("review") and not keys.get("review")]
    families = [family for other in reviewers for found in other["selected"].values() for family in found.items()]
    return any(_overlap(each, path) for item, companions in families for each in (item, *companions))


def _would_renew(path, outer):
    """Whether a policy ranks an item around the path by a clock that cannot be put back."""
    if outer.get("order_by") == "own_mtime" and any(parent(path) in found for found in outer["matched"].values()):
        return True
    return (
        outer["kind"] != "logfile"
        and {"ctime", "atime", "btime"}.intersection(listed(outer.get("age_from")))
        and compressing.is_ranking(outer)
        and any(within(parent(path), item) for found in outer["matched"].values() for item in found)
    )


class SizeMargins:
    """What each item of another policy can lose, and still have its `valid_min_size`."""

    def __init__(self, keys, disk):
        self._disk = disk
        self._left = {
            (other["name"], item): margin
            for other in disk.policies.values()
            if other["name"] != keys["name"] and "valid_min_size" in other
            for found in other["matched"].values()
            for item in found
            if (margin := self._size([item]) - amount(other["valid_min_size"])) >= 0
        }

    def take(self, family, less=0):
        """Returns whether some paths can go, and then counts them as gone."""
        around = [key for key in self._left if within(parent(family[0]), key[1])]
        size = max(self._size(family) - less, 0) if around else 0
        if any(size > self._left[key] for key in around):
            return False
        for key in around:
            self._left[key] -= size
        return True

    def take_log(self, path):
        node = self._disk.case.nodes.get(path)
        return self.take([path], less=len(gzip.compress(node.content if node else b"")))

    def _size(self, paths):
        disk = self._disk
        return sum(disk[each].size for path in paths for each in disk.tree(path) if disk[each].type == "file")


def has_obstacle(path, root, keys, disk, ignore_open_files=False):
    """The guards `in-use`, `excluded` and `unsaved`, and `destination` where a limit must look past it."""
    tree, has_limit = disk.tree(path), {"max_count", "max_total_size", "min_free"}.intersection(keys)
    return (
        (not ignore_open_files and any(each in disk.case.open_files for each in tree))
        or any(selection.is_excluded(each, root, keys) for each in tree)
        or not all(selection.has_wanted_owner(each, keys, disk) for each in tree)
        or any(each in tree for each in keys["roots"])
        or (bool(has_limit) and keys.get("action") == "compress" and f"{path}.gz" in disk)
        or (keys["kind"] == "worktrees" and has_unsaved_work(path, keys, disk))
    )


def has_unsaved_work(path, keys, disk):
    return any(_is_unsaved(disk.case.work.get(each), keys) for each in disk.tree(path))


def _is_unsaved(work, keys):
    unsaved = {
        "untracked": True,
        "ignored": keys.get("disposable") != "node_modules",
        "branch": fnmatchcase("agents/one", keys.get("delete_branch", "")),
    }
    return unsaved.get(work, False) and not keys.get("discard_unsaved")
