"""Recognises the series among the entries at one depth: backups, releases, builds and versions."""

import glob
import os
import re
from array import array
from collections import Counter
from collections.abc import Sequence

from sweeper._text import some_of
from sweeper.commands.init import chains, layout, pools, spelling
from sweeper.commands.init.layout import Content, Layout, Level, SeenEntry
from sweeper.commands.init.originals import SAYS_BACKUP, SAYS_BUILD, are_records, are_works
from sweeper.commands.init.spelling import read_name
from sweeper.config.name_format import parse_name_formats
from sweeper.core.items import Items
from sweeper.core.rules.producers import find_producers
from sweeper.core.shapes import MASK
from sweeper.errors import UsageError

_COMPANION = re.compile(
    r"(.+?)((?:\.(?:md5|sha\d*|b2|(?:md5|sha\d+|check)?sum|asc|sig|minisig|sigstore|zsync|torrent|log|notes|info|"
    r"json|txt|meta|metadata|manifest|lst|list|idx|ok|done))+)",
    re.IGNORECASE,
)
_SET_ASIDE = re.compile(r"[-_.](?:tmp|temp|part|partial|incomplete|inprogress|lock|keep)$", re.IGNORECASE)
_VOLUME = re.compile(
    r"(?<![a-z])(?:vol|part)[-_.]?\d+|\.(?:7z|zip|tar|gz|tgz|zst)\.\d{2,3}$|\.\d+(?=\.dar$)", re.IGNORECASE
)
_ARCHIVE = re.compile(
    r"\.(?:sql|dump|dmp|pgdump|bak|backup|tar|t[gbx]z2?|zip|7z|rdb|db|sqlite3?|vma|img|qcow2|snap|archive|gpg|age|enc|"
    r"ldif|bundle|dar|dif|trn|vbk|vib|bkp|zfs|unf)\b",
    re.IGNORECASE,
)
_LIVE_DATA = re.compile(r"\.(?:db|sqlite3?|rdb|img|qcow2)$", re.IGNORECASE)
_CALENDAR_PART = re.compile(r"(?:[a-z]+=)?(?:19|20)\d\d(?:[-_]\d\d)?")
_TRANSACTION_LOGS = re.compile("LOG")  # beside FULL and DIFF, for SQL Server
_VERSION = re.compile(r"(?<![\d.])\d{1,4}\.\d{1,4}(?!\d)")
_DUMP = re.compile(r"\.(?:sql|dump|dmp|pgdump|bak|trn|dif|archive)\b", re.IGNORECASE)
_COLLECTION = re.compile(r"(?<![a-z])(?:archived?s?|logs?|migrat[a-z]+|invoices?|statements?)(?![a-z])", re.IGNORECASE)
_MOST_ROOTS_LISTED = 20
_LIVE = ("current", "live", "active")


def find_series(top: str, level: Level, links: dict[str, str]) -> Layout | None:
    """`links` leads from each link to its target, given from `top`."""
    owners = _companions(level.entries)
    candidates = [each for each in level.entries if each.path not in owners and not _SET_ASIDE.search(each.name)]
    candidates = [each for each in candidates if not pools.is_rotated_log(each) or read_name(each.name).is_dated]
    items, formats, labels = _choose(candidates)
    if not items or all(map(pools.is_rotated_log, items)):
        return None
    inner = [each._replace(path=split_root(each.path)[1]) for each in items]
    if len({each.path.count("/") for each in inner}) > 1:
        raise UsageError(f"the items of {top} lie at different depths; run init on each of its directories")
    paths = {each.path for each in items}
    found = Layout(layout.DATED, items, level.scale, sorted({split_root(path)[0] for path in paths}))
    found.strays = [each.path for each in level.entries if owners.get(each.path, each.path) not in paths]
    if formats:
        found.keys["name_format"] = spelling.merged(formats, always=labels == [MASK] and len(formats) > 2)
    else:
        found.keys["match"] = sorted({each for alike in _by_shape(inner) for each in spelling.globs_for(alike)})
    if len(types := {each.is_directory for each in items}) == 1:
        found.keys["type"] = "dir" if types.pop() else "file"
    if suffixes := sorted({path.removeprefix(owner) for path, owner in owners.items() if owner in paths}):
        found.keys["companions"] = ["{name}" + each for each in suffixes]
        found.seen.append(f"Each item takes its {some_of(suffixes, layout.MOST_NAMED)} with it.")
    if any("/" in each.path for each in inner):
        found.keys["prune_empty_dirs"] = True
    live = sorted(link for link, target in links.items() if _leads_into(target, paths))
    found.sort = _sort_of(top, found.roots[0], inner, bool(formats), live)
    _arrange(found, inner, labels)
    if found.sort is layout.BACKUPS:
        found.unnamed_increments = chains.sign_of_increments(top, items, found.strays)
    if found.sort in (layout.BACKUPS, layout.CHAINS):
        _admit_new_series(found, inner)
    found.has_links = bool(live)
    found.root_glob = _root_glob(top, found)
    found.keys |= _link_keys(top, live, found)
    if live:
        found.seen.append(f"What {some_of(live, layout.MOST_NAMED)} leads to stays.")
    return found


def split_root(path: str) -> tuple[str, str]:
    """Splits a path into its root and the rest. Directories for years, months and full backups are not roots."""
    *above, name = path.split("/")
    inside = (_CALENDAR_PART, chains.FULL, chains.INCREMENTAL, _TRANSACTION_LOGS)
    start = next((at for at, part in enumerate(above) if any(each.fullmatch(part) for each in inside)), len(above))
    return "/".join(above[:start]), "/".join([*above[start:], name])


def _companions(entries: Sequence[SeenEntry]) -> dict[str, str]:
    """Returns the item of each file that is named after one."""
    paths, owners = {each.path for each in entries}, {}
    for entry in entries:
        if not entry.is_directory and (found := _COMPANION.fullmatch(entry.path)):
            ends = (at for at in range(found.end(1), len(entry.path)) if entry.path[at] == ".")
            if owner := next((entry.path[:end] for end in ends if entry.path[:end] in paths), None):
                owners[entry.path] = owner
    return owners


def _choose(entries: Sequence[SeenEntry]) -> tuple[list[SeenEntry], list[str], list[str]]:
    """Returns the items, their formats if they are dated, and their producers."""
    outer = [each for each in entries if MASK in read_name(split_root(each.path)[1]).shape]
    inner = [each._replace(path=split_root(each.path)[1]) for each in outer]
    producers = find_producers(
        Items(array("d", (each.mtime for each in inner)), lambda i: inner[i].path), range(len(inner))
    )
    chosen = set(range(len(inner))) - set(producers.strays)
    if any(chains.INCREMENTAL.search(each.path) for each in inner):
        # The only full backup has no other of its shape, and neither has the first incremental.
        words = (chains.FULL, chains.INCREMENTAL)
        chosen |= {index for index, each in enumerate(inner) if any(word.search(each.path) for word in words)}
    formats, dated = [], set[SeenEntry]()
    for alike in _by_shape([inner[index] for index in sorted(chosen)]):
        with_day = [each for each in alike if spelling.has_day(each.path)]
        members = with_day if 2 * len(with_day) > len(alike) else alike
        if its_formats := spelling.formats_for(members):
            formats += its_formats
            dated.update(members)
    if dated and 4 * len(dated) >= len(chosen):
        chosen = {index for index in chosen if inner[index] in dated}
    else:
        formats = []
        sizes = Counter(read_name(inner[index].path).shape for index in chosen)
        chosen = {index for index in chosen if sizes[read_name(inner[index].path).shape] > 1}
        if 3 * len(chosen) < len(entries) and len(chosen) < 5:
            chosen = set()
    labels = [label for label, members in producers.series.items() if not chosen.isdisjoint(members)]
    return [outer[index] for index in sorted(chosen)], formats, labels


def _by_shape(entries: Sequence[SeenEntry]) -> list[list[SeenEntry]]:
    groups: dict[str, list[SeenEntry]] = {}
    for entry in entries:
        groups.setdefault(read_name(entry.path).shape, []).append(entry)
    return list(groups.values())


def _leads_into(target: str, paths: set[str]) -> bool:
    parts = target.split("/")
    return any("/".join(parts[:count]) in paths for count in range(1, len(parts) + 1))


def _admit_new_series(found: Layout, items: Sequence[SeenEntry]) -> None:
    """Widens the formats to the databases or hosts that are added later. Each is then counted on its own."""
    formats = found.keys.get("name_format")
    is_one_of_many = "group_by" in found.keys or len(found.roots) > 1 or all(_DUMP.search(each.name) for each in items)
    if isinstance(formats, list) and is_one_of_many and "set_by" not in found.keys:
        found.keys["name_format"] = list(dict.fromkeys(map(spelling.for_any_name, formats)))
        found.keys["group_by"] = "shape"


def _root_glob(top: str, found: Layout) -> str | None:
    """A few roots get one only if they hold backups, and it would add no other directory today."""
    paths = [root.split("/") for root in found.roots]
    if len(paths) < 2 or len(set(map(len, paths))) > 1:
        return None
    parts = [names[0] if len(set(names)) == 1 else "*" for names in zip(*paths, strict=True)]
    if len(paths) > _MOST_ROOTS_LISTED:
        return "/".join(parts)
    pattern = "/".join(part if part == "*" else glob.escape(part) for part in parts)
    reached = {os.path.normpath(each) for each in glob.glob(pattern + "/", root_dir=top)}
    is_fit = found.sort in (layout.BACKUPS, layout.CHAINS) and not found.has_links and reached == set(found.roots)
    return "/".join(parts) if is_fit else None


def _link_keys(top: str, links: list[str], found: Layout) -> dict[str, object]:
    """Only a link that must exist becomes `current`, as a missing one aborts."""
    needed = [link for link in links if os.path.basename(link) in _LIVE and len(found.roots) == 1]
    others = (_for_any_root(top, link, found.root_glob) for link in links if link not in needed)
    keys = {"current": needed, "keep_links": list(dict.fromkeys(others))}
    return {key: [each.replace("$", "$$") for each in values] for key, values in keys.items() if values}


def _for_any_root(top: str, link: str, root_glob: str | None) -> str:
    """Returns a link's glob. With a glob for the roots, it covers the links of those that are new or were not seen."""
    *above, name = map(spelling.as_glob, link.split("/"))
    if root_glob and link.startswith(top + "/"):
        for at, part in enumerate(root_glob.split("/"), top.count("/") + 1):
            if part == "*" and at < len(above):
                above[at] = part
    return "/".join([*above, name])


def _sort_of(top: str, root: str, items: Sequence[SeenEntry], is_dated: bool, live: Sequence[str]) -> Content:
    names = [each.path for each in items]
    are_directories = all(each.is_directory for each in items)
    is_backup = _are_backups(os.path.basename(top), items)
    is_live = any(os.path.basename(link) in _LIVE for link in live) or os.path.basename(top) == "releases"
    if chains.are_chained(names) and (is_backup or any(map(chains.FULL.search, names))):
        return layout.CHAINS
    if are_works(items) or (is_dated and are_records(items)):
        return layout.DATED if is_dated else layout.UNKNOWN
    if not is_dated and all(_VERSION.search(name) and not spelling.has_day(name) for name in names):
        return layout.VERSIONS
    if are_directories and is_live and not is_backup:
        return layout.RELEASES
    if is_dated or any(read_name(name).is_dated for name in names):
        return layout.BACKUPS if is_backup or (are_directories and live) else layout.DATED
    if is_backup and not any(map(str.isdigit, "".join(names))):  # named after weekdays or months
        return layout.BACKUPS
    if not live and any(map(_LIVE_DATA.search, names)):  # a number may tell disks or shards apart
        return layout.UNKNOWN
    where = os.path.join(os.path.basename(top), os.path.basename(root) if are_directories else "", names[0])
    if live or SAYS_BUILD.search(where):
        return layout.BUILDS
    return layout.NUMBERED_BACKUPS if is_backup and SAYS_BACKUP.search(where) else layout.UNKNOWN


def _are_backups(directory: str, items: Sequence[SeenEntry]) -> bool:
    """Whether a later item replaces an earlier one. The archive of one month's mail replaces no other month's."""
    names = [each.path for each in items]
    read = list(map(read_name, names))
    are_one_offs = len({each.shape for each in read}) == len(read) and len({each.stamp[:1] for each in read}) > 2
    if are_one_offs:
        return False
    if SAYS_BACKUP.search(directory) or 2 * sum(bool(SAYS_BACKUP.search(name)) for name in names) >= len(names):
        return True
    is_collection = _COLLECTION.search(directory) or all(_COLLECTION.search(name.split(".")[0]) for name in names)
    if is_collection and not chains.are_chained(names):
        return False
    return 2 * sum(bool(_ARCHIVE.search(name)) for name in names) >= len(names)


def _arrange(found: Layout, items: Sequence[SeenEntry], labels: list[str]) -> None:
    """Adds the keys for order, sets, chains and series."""
    paths = [each.path for each in items]
    if found.sort is layout.VERSIONS:
        found.keys["order_by"] = "version"
    if found.sort is layout.CHAINS:
        paths, found.keys["chain_start"] = chains.split(paths)
    if _are_sets(found, paths):
        found.keys["set_by"] = "stamp"
        found.seen.append("The files of one stamp are one backup, which stays or goes whole.")
    elif found.sort is layout.CHAINS and any(map(_VOLUME.search, paths)):
        raise UsageError("the names do not say which volumes make one backup; write set_by and chain_start by hand")
    elif len(labels) > 1 and (found.sort is not layout.CHAINS or _has_several_jobs(paths)):
        found.keys["group_by"] = "shape"
        found.seen.append(f"Each series is counted on its own: {some_of(labels, layout.MOST_NAMED)}.")


def _has_several_jobs(paths: Sequence[str]) -> bool:
    return len({(name.shape, name.labels) for name in map(read_name, paths)}) > 1


def _are_sets(found: Layout, paths: Sequence[str]) -> bool:
    """Whether most stamps have several files that are parts of one backup, and not the dumps of several databases."""
    if not isinstance(texts := found.keys.get("name_format"), list) or len(set(paths)) < 2:
        return False
    formats = parse_name_formats(texts)
    stamps: dict[float | None, set[str]] = {}
    for path in paths:
        if parsed := formats.parse(path, None):
            stamps.setdefault(parsed.start, set()).add(path)
    if not (several := [each for each in stamps.values() if len(each) > 1]):
        return False
    names = [read_name(_VOLUME.sub("", path)) for path in paths]
    if len({name.labels for name in names}) > 1 and not all(name.shape.startswith(MASK) for name in names):
        return False  # several hosts
    if any(map(_VOLUME.search, paths)) or any(path.endswith(".manifest") for path in paths):
        return len({re.split(r"[^a-zA-Z]", name.shape)[0] for name in names}) == 1
    shapes = {name.shape for name in names}
    endings = {shape.rpartition(MASK)[2].partition(".")[2] for shape in shapes}
    starts = {shape.partition(MASK)[0] for shape in shapes}
    is_whole = 2 * sum(len(each) == len(shapes) for each in several) > len(stamps)
    return is_whole and (len(endings) == len(shapes) or (len(starts) == 1 and len(endings) > 1))
