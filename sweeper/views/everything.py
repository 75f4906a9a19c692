"""`scan --all`: each entry of a policy's roots with its fate and its rule, and what lies there and is no item."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any

from sweeper._text import escape, utc_stamp, with_parents
from sweeper.core.decision import Reason
from sweeper.core.inventory import Inventory
from sweeper.core.items import natural_key
from sweeper.core.plan import ItemVerdict, RootPlan
from sweeper.core.veto import Veto
from sweeper.linux.cursor import list_directory, open_directory
from sweeper.terminal.screen import Screen, Style, columns_of
from sweeper.views.plan_json import guard_as_dict
from sweeper.views.preview import ItemRow, Preview
from sweeper.views.wording import age_in_words, reason_in_words, size_cell

Row = tuple[str, ...]
_Group = tuple[RootPlan, str | None, Sequence[int]]

_HEADER = ("GROUP", "FATE", "AGE", "SIZE", "RULE", "PATH")
_OTHERS_HEADER = ("BECAUSE OF", "PATH")


def fate_of(reason: Reason, goes: int, veto: Veto | None) -> tuple[str, str]:
    """Returns goes, skipped or stays, and the rule. A guard that holds it comes before a rule that lets it go."""
    rule = ItemVerdict("", 0, reason, bool(goes), veto).rule
    if not reason.is_candidate:
        return "stays", rule
    return ("goes", rule) if goes else ("skipped", veto.guard if veto else rule)


def _in_order(preview: Preview) -> Iterator[_Group]:
    """Yields each group with its entries, oldest first."""
    for root in preview.roots:
        for series in root.decision.series:
            made = filterfalse(root.inventory.unmade.__contains__, series.members)
            yield root, series.group, array("q", root.inventory.items.ranked(made, newest_first=False))


def _entries(preview: Preview, groups: Iterable[_Group]) -> Iterator[tuple[ItemRow, int, str | None, str | None]]:
    """Yields each entry with whether it goes, its group, and a companion's item."""
    lookups = {id(root): root.veto_lookup() for root in preview.roots}
    for root, group, indexes in groups:
        owners = root.inventory.items.owners
        for index, item in zip(indexes, preview.items(root, indexes, lookups[id(root)]), strict=True):
            yield (
                item,
                root.delete_mask[index],
                group,
                root.inventory.target(owners[index]) if index in owners else None,
            )


def show_everything(screen: Screen, preview: Preview) -> None:
    """If the rows are too wide, a single root and then each group go above them."""
    groups, fates = list(_in_order(preview)), cache(fate_of)
    starts: list[Row] = []
    distinct: dict[Row, Row] = {}  # a million rows have few starts, and their paths are read again when needed
    for item, goes, group, _ in _entries(preview, groups):
        fate, rule = fates(item.reason, goes, item.veto)
        age = age_in_words(item.time, preview.plan.now).removesuffix(" old")
        start = escape(group) if group else "", fate, age, size_cell(item.size), rule
        starts.append(distinct.setdefault(start, start))

    def all_paths() -> Iterator[str]:
        return (escape(root.inventory.target(index)) for root, _, indexes in groups for index in indexes)

    paths, fits = _without_root(screen, preview, _widths(_HEADER, distinct), all_paths)
    if fits and any(start[0] for start in distinct):
        _show_rows(screen, _HEADER, "<<>><", starts, paths)
    else:
        without_group = {start: start[1:] for start in distinct}
        for group, its_starts in groupby(starts, itemgetter(0)):
            if group:
                screen.line(f"  Group {group}", Style.BOLD)
            _show_rows(screen, _HEADER[1:], "<>><", [without_group[start] for start in its_starts], paths)
    if others := list(_unselected(preview)):
        screen.line()
        screen.line(f"  Not selected: {len(others)}")
        starts = [(rule,) for _, _, rule in others]
        names = [escape(path) + ("/" if is_directory else "") for path, is_directory, _ in others]
        paths, _ = _without_root(screen, preview, _widths(_OTHERS_HEADER, starts), lambda: iter(names))
        _show_rows(screen, _OTHERS_HEADER, "<", starts, paths)


def _widths(header: Row, starts: Iterable[Row]) -> list[int]:
    return [max(map(len, column)) for column in zip(header[:-1], *set(starts), strict=True)]


def _show_rows(screen: Screen, header: Row, align: str, starts: list[Row], paths: Iterator[str]) -> None:
    """Takes one of `paths` for each of `starts`."""
    rows = ((*start, path) for start, path in zip(starts, paths, strict=False))
    screen.stream(header, align, _widths(header, starts), rows)


def _without_root(
    screen: Screen, preview: Preview, widths: list[int], paths: Callable[[], Iterator[str]]
) -> tuple[Iterator[str], bool]:
    """Shows the root of rows that are too wide, if they share one. Returns the paths without it, and if they fit."""
    longest = max(map(columns_of, paths()), default=0) if screen.width else 0
    width = sum(widths) + 2 * (len(widths) + 1) + longest
    if not longest or screen.fits(width):
        return paths(), True
    base = escape(preview.roots[0].inventory.root) + "/"
    if not all(path.startswith(base) for path in paths()):
        return paths(), False
    screen.line(f"  In {base}", Style.DIM)
    return (path[len(base) :] for path in paths()), screen.fits(width - columns_of(base))


def everything_as_dict(preview: Preview) -> dict[str, Any]:
    fates, words = cache(fate_of), {reason: reason_in_words(reason, preview.policy) for reason in Reason}
    return {
        "entries": (
            {
                "path": escape(item.target),
                "fate": fates(item.reason, goes, item.veto)[0],
                "time": utc_stamp(item.time),
                "bytes": item.size,
                "group": group and escape(group),
                "rule": fates(item.reason, True, item.veto)[1],
                "reason": words[item.reason],
                "companion_of": owner and escape(owner),
                **guard_as_dict(item.veto),
            }
            for item, goes, group, owner in _entries(preview, _in_order(preview))
        ),
        "not_selected": (
            {"path": escape(path), "is_directory": is_directory, "rule": rule}
            for path, is_directory, rule in _unselected(preview)
        ),
    }


def _unselected(preview: Preview) -> Iterator[tuple[str, bool, str]]:
    """Yields each path in name order, whether it is a directory, and the key that leaves it out or what it is instead.

    A directory with no item in it stands for all that it holds.
    """
    roots = {root.inventory.root for root in preview.roots}
    for inventory in (root.inventory for root in preview.roots if root.inventory.has_paths):
        orphans = set(inventory.orphans)
        others = inventory.others() if inventory.others else _others(inventory)
        for path, is_directory in sorted(others, key=lambda entry: natural_key(entry[0])):
            if path in orphans:
                yield path, is_directory, "orphaned companion"
            elif path not in roots:
                parts = os.path.relpath(path, inventory.root).split("/")
                yield path, is_directory, preview.description.rule_against(inventory.root, parts, is_directory)


def _others(inventory: Inventory) -> Iterator[tuple[str, bool]]:
    """Yields each entry beside the items, or beside the directories above them, and whether it is a directory."""
    taken: dict[str, set[str]] = {inventory.root: set()}
    for prefix, names, _ in inventory.by_directory():
        taken.setdefault(prefix.rstrip("/"), set()).update(names)
    for path in inventory.orphans:
        taken.setdefault(os.path.dirname(path), set())
    for directory in list(taken):
        for path in with_parents(directory)[: directory.count("/") - inventory.root.count("/")]:
            taken.setdefault(os.path.dirname(path), set()).add(os.path.basename(path))
    for directory, known in taken.items():
        try:
            descriptor = open_directory(directory)
        except OSError:  # it has gone since the scan
            continue
        try:
            directories, others = list_directory(descriptor)
        finally:
            os.close(descriptor)
        for names, is_directory in ((directories, True), (others, False)):
            yield from ((f"{directory}/{name}", is_directory) for name in names if name not in known)
