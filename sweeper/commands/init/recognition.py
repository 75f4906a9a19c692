"""Finds the depth at which a directory's items lie, and what they are."""

import fnmatch
import os
import re
from contextlib import suppress
from pathlib import PurePath
from typing import cast

from sweeper.commands.init import layout, pools, stores
from sweeper.commands.init.layout import Layout, Level
from sweeper.commands.init.series import find_series, split_root
from sweeper.commands.init.spelling import has_day, read_name
from sweeper.config.keys import Keys
from sweeper.config.load import load_rules
from sweeper.config.policy import TreePolicy
from sweeper.errors import SweeperError, UsageError
from sweeper.importing.roots import exclude_for
from sweeper.stores.selection.names import PathVerdict, verdict_on

_DEEPEST = 6
_DEEPEST_STORE = 4
_YEAR_OR_MONTH = re.compile(r"(?:.*/)?(?:[a-z]+=)?(?:19|20)\d\d(?:[-_/](?:[a-z]+=)?\d\d?)?")


def recognise(top: str) -> Layout:
    """`top` is resolved. Raises `UsageError` for what no policy should clean."""
    stores.refuse_store(top)
    levels, refusals = _look(top)
    found = pools.hashed(top, levels) or _shallowest_series(top, levels)
    rotated = pools.logs(levels)
    if rotated and (not found or (found.sort is layout.UNKNOWN and len(found.items) < len(rotated.items))):
        found = rotated
    for path, refusal in refusals.items():
        if not found or _reaches(found, path):
            raise UsageError(refusal)
    found = found or pools.anything(levels[0])
    if not found.items:
        raise SweeperError(f"{top} has no items to learn from; run this again once it has some")
    found.strays += refusals
    _exclude_strays(found)
    pieces = (each.path for level in levels for each in level.entries if each.name.lower().endswith(".bkp"))
    items = {each.path for each in found.items}
    found.has_pieces = any(not items.isdisjoint(map(str, (path, *PurePath(path).parents))) for path in pieces)
    if found.roots != [""]:
        used = {root.split("/")[0] for root in found.roots}
        found.strays += [each.path for each in levels[0].entries if each.path not in used]
    return found


def _look(top: str) -> tuple[list[Level], dict[str, str]]:
    """Returns the levels without the stores in them, and the refusal for each store."""
    levels, refusals = [layout.top_level(top)], {}
    while True:
        level = levels[-1]
        stores.refuse_owned(top, (each for each in level.entries if not has_day(os.path.dirname(each.path))))
        directories = [each for each in level.entries if each.is_directory and len(levels) <= _DEEPEST_STORE]
        for entry in directories:
            # A dated store is a copy, and a numbered checkout is a release.
            name = read_name(entry.path)
            path = os.path.join(top, entry.path)
            if not name.is_dated and (refusal := stores.store_in(path, with_checkouts=not name.values)):
                refusals[entry.path] = refusal
        level.entries = [each for each in level.entries if each.path not in refusals]
        if len(levels) == _DEEPEST or not (below := layout.next_level(top, level)).entries:
            return levels, refusals
        levels.append(below)


def _shallowest_series(top: str, levels: list[Level]) -> Layout | None:
    links = []
    with suppress(OSError), os.scandir(os.path.dirname(top)) as beside:
        links = [each.path for each in beside if each.is_symlink()]
    for depth, level in enumerate(levels):
        links += level.links[:1000]
        found = find_series(top, level, {link: os.path.relpath(os.path.realpath(link), top) for link in links})
        if found and depth and found.sort is layout.UNKNOWN:
            continue  # numbered files deep in a tree are parts of something
        if found and not (depth + 1 < len(levels) and _only_hold_items(found, levels[depth + 1])):
            return found
    return None


def _only_hold_items(found: Layout, below: Level) -> bool:
    """Whether the supposed items are directories for years, months or hosts, with the real items in them."""
    paths = {each.path for each in found.items}
    if any(map(has_day, paths)) or found.sort is layout.RELEASES:
        return False
    children = [each.path for each in below.entries if os.path.dirname(each.path) in paths]
    dated = list(filter(has_day, children))
    if all(map(_YEAR_OR_MONTH.fullmatch, paths)):
        return 2 * sum(has_day(each) or bool(_YEAR_OR_MONTH.fullmatch(each)) for each in children) > len(children)
    days = {(os.path.dirname(each), read_name(each).stamp[:1]) for each in dated}
    return 2 * len(dated) > len(children) and len(days) > len(paths)


def _exclude_strays(found: Layout) -> None:
    """Names the strays that the patterns would select all the same."""
    naming: Keys = {key: found.keys[key] for key in ("name_format", "match", "exclude") if key in found.keys}
    # With any other type, a directory that fits a pattern would hide the strays in it.
    keys = {"root": "/", "keep_last": 1, "type": "file", **naming}
    policy = cast(TreePolicy, load_rules("the proposed policy", "proposed", keys))
    paths = (split_root(path)[1] if found.roots != [""] else path for path in found.strays)
    caught = {path for path in paths if _is_item(policy, tuple(path.split("/")))}
    caught -= {split_root(each.path)[1] for each in found.items}
    if caught:
        found.keys["exclude"] = [*cast(list[str], found.keys.get("exclude", [])), *sorted(map(exclude_for, caught))]


def _is_item(policy: TreePolicy, parts: tuple[str, ...]) -> bool:
    return verdict_on(policy, parts, False, lambda *_: False) == PathVerdict(len(parts), None)


def _reaches(found: Layout, path: str) -> bool:
    """Whether a directory lies in an item, or could become a root."""
    if found.root_glob and all(map(fnmatch.fnmatchcase, path.split("/"), found.root_glob.split("/"))):
        return True
    return any(path.startswith(item.path + "/") for item in found.items)
