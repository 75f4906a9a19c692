"""Reports an `exclude` or a keep marker that keeps something only if letter case and Unicode form are ignored."""

import os
from collections.abc import Iterator, Sequence
from functools import reduce

from sweeper._text import escape
from sweeper.config.globs import Matcher, Pattern
from sweeper.config.keep_marker import KeepMarker
from sweeper.config.policy import SelectingPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Cause
from sweeper.core.problem import Problem

_FAULT = "only if letter case and Unicode form are ignored"
_EXACT = 'If the difference is meant, put a letter of the name in brackets, as in "[k]eep"'


def nearly_excluded(exclude: Sequence[Pattern], parts: Sequence[str], names: list[str]) -> list[str]:
    """Returns those of some excluded names in a directory that no pattern matches as it is written."""
    if not names:
        return []
    test = reduce(Matcher.enter, parts, Matcher.for_exclude(exclude, loose=False)).test
    return [name for name in names if not test(name)]


def near_miss_problems(policy: SelectingPolicy, inventory: Inventory, left_out: Sequence[str]) -> Iterator[Problem]:
    """`left_out` has the paths, from the root, that are not selected because `exclude` nearly matches them."""
    if paths := [*left_out, *_inside_items(policy, inventory)]:
        fault = f"exclude matches {_example(inventory, paths)} {_FAULT}"
        yield Problem("near-miss", f"{fault}. It stays; add its spelling to exclude. {_EXACT}")
    if paths := list(_markers(policy.keep_marker, inventory)):
        fault = f"{_example(inventory, paths)} is a keep marker {_FAULT}"
        fix = f'correct its name (keep_marker is "{escape(policy.keep_marker.text)}")'
        yield Problem("near-miss", f"{fault}. What it marks stays; {fix}. {_EXACT}")


def _markers(marker: KeepMarker, inventory: Inventory) -> Iterator[str]:
    """Yields the markers that are misspelt, or that misspell their item."""
    objections = ((index, inventory.objections.get(index)) for index in inventory.items.marked)
    examples = {each.path: index for index, each in objections if each and each.cause is Cause.MARKER}
    for path, index in examples.items():
        directory, _, name = path.rpartition("/")
        if marker.nearly_matches(name):
            item = inventory.target(index).removeprefix(inventory.root + "/")
            # One inside a directory is named from there.
            is_inside = inventory.directory and not os.path.lexists(f"{inventory.root}/{path}")
            yield os.path.join(os.path.dirname(item), path) if is_inside else path
        elif named := marker.by_item([name]):
            above, _, item = inventory.target(index).removeprefix(inventory.root + "/").rpartition("/")
            if above == directory and item not in named and item in marker.by_item([name, item]):
                yield path


def _inside_items(policy: SelectingPolicy, inventory: Inventory) -> Iterator[str]:
    """Yields the near misses for which a directory stays."""
    for index, objection in inventory.objections.items() if policy.exclude else ():
        if objection.cause is not Cause.EXCLUDED_CONTENT:
            continue
        item = inventory.target(index).removeprefix(inventory.root + "/")
        # A bucket's objection names the path from the root, and a directory's from the item.
        start = os.path.dirname(item) if inventory.directory else ""
        path = os.path.join(start, objection.path)
        is_excluded = path.startswith(item + "/") and _excludes(policy, item, path, loose=True)
        if is_excluded and not _excludes(policy, item, path, loose=False):
            yield path


def _excludes(policy: SelectingPolicy, item: str, path: str, loose: bool) -> bool:
    matcher = reduce(Matcher.enter, item.split("/")[:-1], Matcher.for_exclude(policy.exclude, loose)).for_contents()
    for name in path.split("/")[item.count("/") :]:
        if matcher.test(name):
            return True
        matcher = matcher.enter(name)
    return False


def _example(inventory: Inventory, paths: Sequence[str]) -> str:
    more = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
    return escape(f"{inventory.root}/{min(paths)}") + more
