"""`scan --all`: each entry of a policy's roots with its fate and its rule, and what lies there and is no item."""

import os
import sys
from array import array
from collections.abc import Iterator
from functools import cache
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any

from sweeper._text import escape, utc_stamp
from sweeper.core.inventory import Inventory
from sweeper.core.items import natural_key
from sweeper.core.objection import Objection
from sweeper.core.plan import ItemVerdict
from sweeper.core.reasons import Reason
from sweeper.linux.cursor import list_directory, open_directory
from sweeper.linux.trace import with_parents
from sweeper.terminal.screen import Screen, Style, columns_of
from sweeper.views.plan_json import guard_as_dict
from sweeper.views.preview import Item, Preview
from sweeper.views.wording import age_in_words, reason_in_words, size_cell

Row = tuple[str, ...]

_HEADER = ("GROUP", "FATE", "AGE", "SIZE", "RULE", "PATH")
_OTHERS_HEADER = ("BECAUSE OF", "PATH")


def fate_of(reason: Reason, goes: int, objection: Objection | None) -> tuple[str, str]:
    """Returns goes, skipped or stays, and the rule. A guard that holds it comes before a rule that lets it go."""
    rule = ItemVerdict("", 0, reason, bool(goes), objection).rule
    if not reason.is_candidate:
        return "stays", rule
    return ("goes", rule) if goes else ("skipped", objection.guard if objection else rule)


def _entries(preview: Preview) -> Iterator[tuple[Item, int, str | None, str | None]]:
    """Yields each group's entries, oldest first, with whether they go, their group, and a companion's item."""
    for root in preview.roots:
        inventory, owners = root.inventory, root.inventory.items.owners
        objections = inventory.objections | root.kept_by_abort()
        unmade = {index for index, each in inventory.objections.items() if each.guard == "new"}  # a rotation's archives
        for series in root.decision.series:
            made = filterfalse(unmade.__contains__, series.members)
            indexes = array("q", inventory.items.ranked(made, newest_first=False))
            for index, item in zip(indexes, preview.items(root, indexes, objections), strict=True):
                owner = inventory.target(owners[index]) if index in owners else None
                yield item, root.delete_mask[index], series.group, owner


def show_everything(screen: Screen, preview: Preview) -> None:
    """If the rows are too wide, a single root and then each group go above them."""
    rows: list[Row] = []
    fates = cache(fate_of)
    for item, goes, group, _ in _entries(preview):
        fate, rule = fates(item.reason, goes, item.objection)
        age = sys.intern(age_in_words(item.time, preview.plan.now).removesuffix(" old"))
        rows.append((escape(group) if group else "", fate, age, size_cell(item.size), rule, escape(item.target)))
    rows = _without_root(screen, preview, _HEADER, rows)
    if any(row[0] for row in rows) and _fits(screen, _HEADER, rows):
        screen.table(_HEADER, "<<>><", rows)
    else:
        for group, its_rows in groupby(rows, itemgetter(0)):
            if group:
                screen.line(f"  Group {group}", Style.BOLD)
            screen.table(_HEADER[1:], "<>><", [row[1:] for row in its_rows])
    others: list[Row] = [
        (rule, escape(path) + ("/" if is_directory else "")) for path, is_directory, rule in _unselected(preview)
    ]
    if others:
        screen.line()
        screen.line(f"  Not selected: {len(others)}")
        screen.table(_OTHERS_HEADER, "<", _without_root(screen, preview, _OTHERS_HEADER, others))


def everything_as_dict(preview: Preview) -> dict[str, Any]:
    fates, words = cache(fate_of), {reason: reason_in_words(reason, preview.policy) for reason in Reason}
    return {
        "entries": (
            {
                "path": escape(item.target),
                "fate": fates(item.reason, goes, item.objection)[0],
                "time": utc_stamp(item.time),
                "bytes": item.size,
                "group": group and escape(group),
                "rule": fates(item.reason, True, item.objection)[1],
                "reason": words[item.reason],
                "companion_of": owner and escape(owner),
                **guard_as_dict(item.objection),
            }
            for item, goes, group, owner in _entries(preview)
        ),
        "not_selected": (
            {"path": escape(path), "is_directory": is_directory, "rule": rule}
            for path, is_directory, rule in _unselected(preview)
        ),
    }


def _fits(screen: Screen, header: Row, rows: list[Row]) -> bool:
    columns = ([row[number] for row in (header, *rows)] for number in range(len(header)))
    return screen.width is None or screen.fits(sum(2 + max(map(columns_of, column)) for column in columns))


def _without_root(screen: Screen, preview: Preview, header: Row, rows: list[Row]) -> list[Row]:
    """Shows the root of rows that are too wide, if they share one, and returns them without it."""
    base = escape(preview.roots[0].inventory.root) + "/" if rows else ""
    if not rows or _fits(screen, header, rows) or not all(row[-1].startswith(base) for row in rows):
        return rows
    screen.line(f"  In {base}", Style.DIM)
    return [(*row[:-1], row[-1][len(base) :]) for row in rows]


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
