"""Keeps a policy from deleting what a `review` policy selects.

It looks at the config and the disk, not at other runs, so the result is the same when each policy runs alone.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from sweeper._text import escape
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.core.problem import Problem
from sweeper.errors import SweeperError, cause
from sweeper.linux.trace import with_parents
from sweeper.planning.draft import Draft, Vetoes
from sweeper.stores.registry import kind_named


def reviewed(draft: Draft) -> Iterator[tuple[Inventory, Vetoes]]:
    """Vetoes each entry that is, contains or lies in an item of a `review` policy, and each such log."""
    context, inventories = draft.context, draft.scan.result.inventories
    if context.policy.review or not inventories:
        return  # a person confirms what this policy deletes
    roots = [inventory.root for inventory in inventories]
    for name, policy in context.config.review_policies.items():
        problems = []
        try:
            selected = set(kind_named(policy.package).selection(replace(context, name=name, unfinished=()), roots))
            objection = Objection("review", f"policy {name} selects it")
        except (OSError, SweeperError) as error:
            selected = set(roots)
            objection = Objection("review", f"cannot tell what policy {name} selects: {cause(error)}")
            # A review policy may never run by itself, so nothing else would show the fault.
            fault = f"nothing is cleaned until policy {name} can be read, as it may select these items for review"
            problems.append(Problem("nothing-selected", f"{fault}: {escape(cause(error))}"))
        if any(os.path.realpath(each) in selected for each in context.policy.databases):
            selected.update(each.root for each in inventories if not each.has_paths)  # rows are parts of their file
        if selected:
            around = _directories_above(selected)
            for inventory in inventories:
                objections = dict.fromkeys(_overlapping(inventory, selected, around), objection)
                rotations = partial(_if_selected, selected, objection)
                yield inventory, Vetoes(objections, rotations=rotations, problems=problems)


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
