"""Finds the items of loaded policies that a path is or lies in, whatever their size and owner."""

from collections.abc import Iterator, Sequence
from functools import partial

from sweeper.config.keep_marker import DEFAULT_MARKER, KeepMarker
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy, RootedPolicy
from sweeper.host.neighbours import PolicyRoot
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import with_parents
from sweeper.stores.files.empty_trees import EmptyTrees
from sweeper.stores.selection.misleading import OuterItem
from sweeper.stores.selection.names import item_depth


class EnclosingItems:
    def __init__(self, config: Config, roots: Sequence[PolicyRoot]) -> None:
        self._config, self._empty_trees = config, EmptyTrees(Stop())
        self._policies: dict[str, list[tuple[str, RootedPolicy]]] = {}
        for name, path in roots:
            if isinstance(policy := config.policies[name], RootedPolicy):
                self._policies.setdefault(path, []).append((name, policy))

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

    def _find(self, path: str, is_directory: bool) -> Iterator[OuterItem]:
        if not self._policies:
            return
        inner_roots: dict[str, str] = {}
        for root in with_parents(path)[1:]:
            for name, policy in self._policies.get(root, ()):
                if not isinstance(policy, PathsPolicy):
                    continue
                parts = tuple(path[len(root) :].strip("/").split("/"))
                depth = item_depth(policy, parts, is_directory, partial(_is_empty, self._empty_trees, root))
                item = "/".join((root, *parts[:depth]))
                # A scan does not enter another root of its policy, so it finds no item there.
                if depth and len(item) <= len(inner_roots.get(name, path)):
                    yield OuterItem(name, policy, item, root)
                inner_roots[name] = root


def _is_empty(trees: EmptyTrees, root: str, parts: tuple[str, ...], name: str) -> bool:
    return trees.is_empty_at("/".join((root, *parts, name)))
