"""Finds the items of loaded policies that a path is or lies in, whatever their size and owner."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

from sweeper._text import with_parents
from sweeper.config.keep_marker import DEFAULT_MARKER, KeepMarker
from sweeper.config.policy import PathsPolicy, RootedPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.veto import Vetoes
from sweeper.host.context import RunContext
from sweeper.host.neighbours import PolicyRoot
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import read_tree_at
from sweeper.stores.files.filters import EmptyTrees
from sweeper.stores.files.listing import PathListing
from sweeper.stores.selection.misleading import OuterItem, SizeMargins
from sweeper.stores.selection.names import item_depth


class EnclosingItems:
    def __init__(self, context: RunContext, roots: Sequence[PolicyRoot]) -> None:
        self._config, self._stop, self._empty_trees = context.config, context.stop, EmptyTrees(Stop())
        self._policies: dict[str, list[tuple[str, RootedPolicy]]] = {}
        for name, path in roots:
            if isinstance(policy := self._config.policies[name], RootedPolicy):
                self._policies.setdefault(path, []).append((name, policy))
        named = (each for policies in self._policies.values() for each in policies)
        self._sized = {name for name, policy in named if policy.valid_min_size and name != context.name}
        self.margins = SizeMargins(self._sized_around, lambda outer: self._tree_size(outer.path))

    def __bool__(self) -> bool:
        return bool(self._policies)

    def can_hold_files(self) -> bool:
        """Whether a file can lie in one of these policies' items, or be the marker of one."""
        return any(
            policy.keep_marker != DEFAULT_MARKER or (isinstance(policy, PathsPolicy) and policy.type in ("any", "dir"))
            for named in self._policies.values()
            for _, policy in named
        )

    def marker_of(self, name: str) -> KeepMarker:
        policy = self._config.policies[name]
        assert isinstance(policy, RootedPolicy)
        return policy.keep_marker

    def of_directory(self, path: str) -> list[OuterItem]:
        """Returns the items that a resolved directory is or lies in."""
        return list(self._find(path, is_directory=True))

    def of_file(self, path: str) -> list[OuterItem]:
        """Returns the items that a file in a resolved directory is or lies in."""
        return list(self._find(path, is_directory=False))

    def policies_over(self, path: str) -> list[tuple[str, RootedPolicy]]:
        """Returns the policies that have a root at or above a resolved directory."""
        return [each for root in with_parents(path) for each in self._policies.get(root, ())]

    def keeping_valid(self, inventory: Inventory, mask: bytes) -> Vetoes:
        """Vetoes those of the entries to go that an item around them needs for its `valid_min_size`."""
        return self.margins.vetoes(inventory, mask, partial(self._entry_size, inventory)) if self._sized else {}

    def _sized_around(self, directory: str) -> list[OuterItem]:
        return [outer for outer in self.of_directory(directory) if outer.name in self._sized]

    def _entry_size(self, inventory: Inventory, index: int) -> int:
        listing, position = inventory.locate(index)
        assert isinstance(listing, PathListing)
        if not listing.is_directory(position):
            return listing.fingerprint(position).size
        size = self._tree_size(listing.prefix + (listing.remnant or listing.name_at(position)))
        return sys.maxsize if size is None else size

    def _tree_size(self, path: str) -> int | None:
        """Returns None unless all of it can be read."""
        try:
            tree = read_tree_at(path, self._stop)
        except OSError:
            return None
        return None if tree.unreadable else tree.size

    def _find(self, path: str, is_directory: bool) -> Iterator[OuterItem]:
        if not self._policies:
            return
        inner_roots: dict[str, str] = {}
        for root in with_parents(path)[1:]:
            for name, policy in self._policies.get(root, ()):
                if not isinstance(policy, PathsPolicy):
                    continue
                parts = tuple(path[len(root) :].strip("/").split("/"))
                depth = item_depth(policy, parts, is_directory, partial(self._empty_trees.is_empty_in, root))
                item = "/".join((root, *parts[:depth]))
                # A scan does not enter another root of its policy, so it finds no item there.
                if depth and len(item) <= len(inner_roots.get(name, path)):
                    yield OuterItem(name, policy, item, root)
                inner_roots[name] = root
