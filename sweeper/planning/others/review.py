"""Keeps a policy from deleting what a `review` policy selects.

It looks at the config and the disk, not at other runs, so the result is the same when each policy runs alone.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sweeper._text import escape
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.core.problem import Problem
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.linux.trace import with_parents
from sweeper.planning.rotations import cancel_rotations
from sweeper.stores.interface import Scan
from sweeper.stores.registry import kind_named


def hold_reviewed_items(scan: Scan, context: RunContext) -> None:
    """Holds each entry that is, contains or lies in an item of a `review` policy, and each such log."""
    inventories = scan.result.inventories
    if context.policy.review or not inventories:
        return  # a person confirms what this policy deletes
    roots = [inventory.root for inventory in inventories]
    for name, policy in context.config.policies.items():
        if not policy.review:
            continue
        try:
            selected = set(kind_named(policy.package).selection(replace(context, name=name, unfinished=()), roots))
            objection = Objection("review", f"policy {name} selects it")
        except (OSError, SweeperError) as error:
            selected = set(roots)
            objection = Objection("review", f"cannot tell what policy {name} selects: {cause(error)}")
            # A review policy may never run by itself, so nothing else would show the fault.
            fault = f"nothing is cleaned until policy {name} can be read, as it may select these items for review"
            scan.result.problems.append(Problem("nothing-selected", f"{fault}: {escape(cause(error))}"))
        if any(os.path.realpath(each) in selected for each in context.policy.databases):
            selected.update(each.root for each in inventories if not each.has_paths)  # rows are parts of their file
        if selected:
            around = _directories_above(selected)
            for inventory in inventories:
                cancel_rotations(inventory, scan, partial(_if_selected, selected, objection))
                inventory.veto(dict.fromkeys(_overlapping(inventory, selected, around), objection))


def _if_selected(selected: set[str], objection: Objection, path: str) -> Objection | None:
    return None if selected.isdisjoint(with_parents(path)) else objection


def _directories_above(paths: Iterable[str]) -> set[str]:
    return {above for directory in set(map(os.path.dirname, paths)) for above in with_parents(directory)}


def _overlapping(inventory: Inventory, selected: set[str], around: set[str]) -> Iterable[int]:
    for prefix, names, span in inventory.by_directory():
        if not selected.isdisjoint(with_parents(prefix.removesuffix("/"))):
            yield from span
            continue
        if inventory.directory and prefix.removesuffix("/") not in around:
            continue
        for index, name in zip(span, names, strict=True):
            if (target := prefix + name) in selected or (target in around and inventory.has_paths):
                yield index
