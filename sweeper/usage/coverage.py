"""Tells which policies cover a path, without scanning any of them."""

import os

from sweeper.config.model import Config
from sweeper.host.snapshot import Host
from sweeper.linux.trace import is_within
from sweeper.stores.files.trash.directory import trash_path
from sweeper.stores.registry import describe


class Coverage:
    def __init__(self, config: Config, top: str) -> None:
        self._descriptions = {name: describe(policy) for name, policy in config.policies.items()}
        self._places = [(root.name, root.path) for root in Host(config).neighbours([top]).roots_near([top])]
        roots = self._places.copy()
        for name, description in self._descriptions.items():
            if file := description.data_file():
                self._places.append((name, os.path.realpath(file)))
        with_trash = {name: each for name, each in config.policies.items() if each.trash_period is not None}
        self._trashes = [(name, trash_path(root, None)) for name, root in roots if name in with_trash]
        for name, policy in with_trash.items():
            if policy.trash_dir:
                self._trashes.append((name, trash_path("/", policy.trash_dir)))

    def of(self, path: str, is_directory: bool) -> tuple[list[str], list[str]]:
        """Returns the policies that work on the path, and those that work only somewhere beneath it."""
        covering = {name for name, trash in self._trashes if is_within(path, trash)}
        for name, place in self._places:
            if is_within(path, place):
                parts = os.path.relpath(path, place).split("/")
                if path == place or self._descriptions[name].may_select(place, parts, is_directory):
                    covering.add(name)
        beneath = {name for name, place in (*self._places, *self._trashes) if is_within(place, path)}
        return sorted(covering), sorted(beneath - covering)
