"""Tells which policies cover a path, without scanning any of them."""

import os

from sweeper.config.model import Config
from sweeper.host.snapshot import Host
from sweeper.linux.trace import is_within
from sweeper.linux.tree import TRASH_NAME
from sweeper.stores.registry import describe


class Coverage:
    def __init__(self, config: Config, top: str) -> None:
        self._descriptions = {name: describe(policy) for name, policy in config.policies.items()}
        self._places = [(root.name, root.path) for root in Host(config).neighbours([top]).roots_near([top])]
        self._with_trash = {name for name, policy in config.policies.items() if policy.trash_period is not None}
        for name, description in self._descriptions.items():
            if file := description.data_file():
                self._places.append((name, os.path.realpath(file)))

    def of(self, path: str, is_directory: bool) -> tuple[list[str], list[str]]:
        """Returns the policies that work on the path, and those that work only somewhere beneath it."""
        covering = {
            name
            for name, place in self._places
            if path == place
            or (name in self._with_trash and is_within(path, os.path.join(place, TRASH_NAME)))
            or (
                is_within(path, place) and self._descriptions[name].may_select(place, _parts(path, place), is_directory)
            )
        }
        return sorted(covering), sorted({name for name, place in self._places if is_within(place, path)} - covering)


def _parts(path: str, root: str) -> list[str]:
    return os.path.relpath(path, root).split("/")
