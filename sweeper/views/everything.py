"""`scan --all`: each entry of a policy's roots with its fate and its rule, and what lies there and is no item."""

import os
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from sweeper._text import escape, human_size, utc_stamp
from sweeper.core.inventory import Inventory
from sweeper.core.items import natural_key
from sweeper.core.plan import ItemVerdict
from sweeper.linux.cursor import list_directory, open_directory
from sweeper.linux.trace import with_parents
from sweeper.stores.registry import describe
from sweeper.terminal.screen import Screen, Style, columns_of
from sweeper.views.preview import Preview, guard_as_dict
from sweeper.views.wording import age_in_words, reason_in_words

Row = tuple[str, ...]

_HEADER = ("GROUP", "FATE", "AGE", "SIZE", "RULE", "PATH")
_OTHERS_HEADER = ("BECAUSE OF", "PATH")


class Entry(NamedTuple):
    verdict: ItemVerdict
    group: str | None
    size: int | None
    owner: str | None
    """The item of a companion."""

    @property
    def fate(self) -> str:
        verdict = self.verdict
        return "goes" if verdict.goes else "skipped" if verdict.reason.is_candidate else "stays"

    @property
    def rule(self) -> str:
        """A guard that holds it comes before the rule that would let it go."""
        objection = self.verdict.objection
        return objection.guard if objection and self.verdict.reason.is_candidate else self.verdict.rule


def entries(preview: Preview) -> Iterator[Entry]:
    """Yields each group's entries, oldest first."""
    for root in preview.roots:
        inventory, verdicts = root.inventory, list(root.verdicts())
        for series in root.decision.series:
            for index in inventory.items.ranked(series.members, newest_first=False):
                if (objection := inventory.objections.get(index)) and objection.guard == "new":
                    continue  # an archive that a rotation has yet to make
                size, owner = inventory.weigh(index).occupied, inventory.items.owners.get(index)
                item = None if owner is None else inventory.target(owner)
                yield Entry(verdicts[index], series.group, size if preview.has_sizes else None, item)


def show_everything(screen: Screen, preview: Preview) -> None:
    """If the rows are too wide, a single root and then each group go above them."""
    if not preview.plan:
        return
    now = preview.plan.now
    rows: list[Row] = [
        (
            escape(each.group or ""),
            each.fate,
            age_in_words(each.verdict.time, now).removesuffix(" old"),
            "-" if each.size is None else human_size(each.size),
            escape(each.rule),
            escape(each.verdict.target),
        )
        for each in entries(preview)
    ]
    rows = _without_root(screen, preview, _HEADER, rows)
    if any(row[0] for row in rows) and _fits(screen, _HEADER, rows):
        screen.table(_HEADER, "<<>><", rows)
    else:
        for group, its_rows in groupby(rows, itemgetter(0)):
            if group:
                screen.line(f"  Group {group}", Style.BOLD)
            screen.table(_HEADER[1:], "<>><", [row[1:] for row in its_rows])
    others: list[Row] = [
        (each.rule, escape(each.path) + ("/" if each.is_directory else "")) for each in unselected(preview)
    ]
    if others:
        screen.line()
        screen.line(f"  Not selected: {len(others)}")
        screen.table(_OTHERS_HEADER, "<", _without_root(screen, preview, _OTHERS_HEADER, others))


def everything_as_dict(preview: Preview) -> dict[str, Any]:
    return {
        "entries": [
            {
                "path": escape(each.verdict.target),
                "fate": each.fate,
                "time": utc_stamp(each.verdict.time),
                "bytes": each.size,
                "group": each.group and escape(each.group),
                "rule": each.verdict.rule,
                "reason": reason_in_words(each.verdict.reason, preview.policy),
                "companion_of": each.owner and escape(each.owner),
                **guard_as_dict(each.verdict.objection),
            }
            for each in entries(preview)
        ],
        "not_selected": [{**each._asdict(), "path": escape(each.path)} for each in unselected(preview)],
    }


def _fits(screen: Screen, header: Row, rows: list[Row]) -> bool:
    return screen.fits(sum(2 + max(map(columns_of, column)) for column in zip(header, *rows, strict=True)))


def _without_root(screen: Screen, preview: Preview, header: Row, rows: list[Row]) -> list[Row]:
    """Shows the root of rows that are too wide, if they share one, and returns them without it."""
    base = escape(preview.roots[0].inventory.root) + "/" if rows else ""
    if not rows or _fits(screen, header, rows) or not all(row[-1].startswith(base) for row in rows):
        return rows
    screen.line(f"  In {base}", Style.DIM)
    return [(*row[:-1], row[-1][len(base) :]) for row in rows]


class Unselected(NamedTuple):
    path: str
    is_directory: bool
    rule: str
    """The key that leaves it out, or what it is instead of an item."""


def unselected(preview: Preview) -> Iterator[Unselected]:
    """Yields them in name order. A directory with no item in it stands for all that it holds."""
    description, roots = describe(preview.policy), {root.inventory.root for root in preview.roots}
    for inventory in (root.inventory for root in preview.roots if root.inventory.has_paths):
        orphans = set(inventory.orphans)
        others = inventory.others() if inventory.others else _others(inventory)
        for path, is_directory in sorted(others, key=lambda entry: natural_key(entry[0])):
            if path in orphans:
                yield Unselected(path, is_directory, "orphaned companion")
            elif path not in roots:
                parts = os.path.relpath(path, inventory.root).split("/")
                yield Unselected(path, is_directory, description.rule_against(inventory.root, parts, is_directory))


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
