"""What lies in a policy's roots and is not one of its items."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from sweeper.core.inventory import Inventory
from sweeper.core.items import natural_key
from sweeper.linux.cursor import list_directory, open_directory
from sweeper.linux.trace import with_parents
from sweeper.stores.registry import describe
from sweeper.views.preview import Preview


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
