"""A measured directory, the policies that cover its parts, and the few subtrees that are worth a row."""

import math
import os
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from sweeper._text import escape, utc_stamp
from sweeper.config.model import Config
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import mount_points
from sweeper.linux.statuses import NEVER
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import is_within
from sweeper.linux.tree import BLOCK, TRASH_NAME
from sweeper.stores.files.trash.directory import trash_path
from sweeper.stores.registry import describe
from sweeper.usage.state import Reading
from sweeper.usage.walk import SMALLEST_SHARE, Parts, survey

_NEARLY_ALL = 0.9
_WORTHWHILE_SHARE = 0.001
_NOTABLE_SHARE = 0.01
_LOOKED_AT = 50  # some lie in others
_MOST_RECORDED = 500
_DAY = 86400


class PolicyCover:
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


class Subtree(NamedTuple):
    path: str
    is_directory: bool
    bytes: int
    inodes: int
    newest: float | None
    policies: list[str]
    policies_beneath: list[str]
    growth: int | None
    """In bytes, since the earlier figures."""

    def as_dict(self) -> dict[str, Any]:
        newest = None if self.newest is None else utc_stamp(self.newest)
        return {**self._asdict(), "path": escape(self.path), "newest": newest}


class DiskTree:
    def __init__(
        self,
        top: str,
        stop: Stop,
        progress: Callable[[str, int, None], None],
        coverage: PolicyCover | None,
        only_uncovered: bool,
        earlier: Reading | None = None,
    ) -> None:
        """`top` is resolved. With `only_uncovered`, the rankings leave out what a policy works on."""
        inner = (point for point in mount_points() if point != top and is_within(point, top))
        mounts = [tuple(os.path.relpath(point, top).split("/")) for point in inner]
        self.found = survey(top, mounts, stop, lambda count: progress("Measuring", count, None))
        self.top, self.earlier, self._subtrees = top, earlier, self.found.subtrees
        self._only_uncovered = only_uncovered
        self._policies = cache(
            lambda parts: coverage.of(self.path(parts), self._subtrees[parts].is_directory) if coverage else ([], [])
        )

    def path(self, parts: Parts) -> str:
        return os.path.join(self.top, *parts)

    def row(self, parts: Parts) -> Subtree:
        usage = self._subtrees[parts] if parts else self.found.total
        newest = None if usage.newest == NEVER else usage.newest
        amounts = round(usage.blocks * BLOCK), math.ceil(round(usage.inodes, 3))
        return Subtree(
            self.path(parts), usage.is_directory, *amounts, newest, *self._policies(parts), self._growth(parts)
        )

    def largest(self, limit: int) -> list[Subtree]:
        return self._ranked({parts: usage.blocks for parts, usage in self._subtrees.items()}, limit)

    def most_inodes(self, limit: int) -> list[Subtree]:
        return self._ranked({parts: each.inodes for parts, each in self._subtrees.items() if each.inodes > 1}, limit)

    def growing(self, limit: int) -> list[Subtree]:
        gains = ((parts, self._growth(parts)) for parts in self._subtrees)
        grown = {parts: gain for parts, gain in gains if gain and gain > self._size(parts) * _NOTABLE_SHARE}
        return self._ranked(grown | {(): self._size(())}, limit)

    def oldest(self, now: float, limit: int) -> list[Subtree]:
        """Returns those that have gone unwritten for the most days, and at least one. None lies in another.

        Those that would free little only fill the rows that are left.
        """
        subtrees = self._subtrees
        least, worthwhile = (subtrees[()].blocks * share for share in (SMALLEST_SHARE, _WORTHWHILE_SHARE))
        days = {
            parts: (now - usage.newest) // _DAY
            for parts, usage in subtrees.items()
            if parts and usage.blocks > least and NEVER < usage.newest <= now - _DAY
        }
        chosen: set[Parts] = set()
        above: set[Parts] = set()
        by_age = sorted(days, key=lambda parts: (-days[parts], -round(subtrees[parts].blocks), parts))
        for parts in sorted(by_age, key=lambda parts: subtrees[parts].blocks < worthwhile):
            if len(chosen) == limit:
                break
            parents = [parts[:depth] for depth in range(len(parts))]
            if parts not in above and chosen.isdisjoint(parents) and self._is_wanted(parts):
                chosen.add(parts)
                above.update(parents)
        return [self.row(parts) for parts in by_age if parts in chosen]

    def largest_apart(self, limit: int) -> tuple[list[Subtree], list[Subtree]]:
        """Returns directories of which none lies in another, and large files outside those. The trash is left out."""
        found = {parts: usage for parts, usage in self._subtrees.items() if TRASH_NAME not in parts}
        ranked = self._ranking(
            {parts: usage.blocks for parts, usage in found.items() if usage.is_directory}, _LOOKED_AT
        )
        outermost = [parts for parts in ranked if not any(parts[:depth] in ranked for depth in range(len(parts)))]
        least = found[()].blocks * _NOTABLE_SHARE
        files = [parts for parts, usage in found.items() if not usage.is_directory and usage.blocks > least]
        loose = [
            parts for parts in files if self._is_wanted(parts) and not (parts[:-1] and self._is_wanted(parts[:-1]))
        ]

        def rows(chosen: list[Parts]) -> list[Subtree]:
            return list(map(self.row, sorted(chosen, key=self._size, reverse=True)[:limit]))

        return rows(outermost), rows(loose)

    def reading(self, now: float) -> Reading:
        """Returns the figures to keep for next time."""
        ordered = sorted(self._subtrees, key=self._size, reverse=True)
        floor = max([int(self._size(()) * SMALLEST_SHARE), *map(self._size, ordered[_MOST_RECORDED:])])
        return Reading(
            now, {self.path(parts): self._size(parts) for parts in ordered[:_MOST_RECORDED]}, self.top, floor
        )

    def _ranked(self, amounts: Mapping[Parts, float], limit: int) -> list[Subtree]:
        return list(map(self.row, self._ranking(amounts, limit)))

    def _ranking(self, amounts: Mapping[Parts, float], limit: int) -> list[Parts]:
        """Returns the largest, each followed by those within it. One that is nearly all in one entry yields to it."""
        least = amounts.get((), 0) * SMALLEST_SHARE
        sizes = {parts: round(amount) for parts, amount in amounts.items() if parts and amount > least}
        passages = {parts[:-1] for parts, each in sizes.items() if each >= _NEARLY_ALL * sizes.get(parts[:-1], 0)}
        by_size = sorted(sizes.keys() - passages, key=lambda parts: (-sizes[parts], parts))

        def place_in_tree(parts: Parts) -> list[tuple[float, str]]:
            return [(-sizes.get(parts[:depth], 0), name) for depth, name in enumerate(parts, 1)]

        return sorted(islice(filter(self._is_wanted, by_size), limit), key=place_in_tree)

    def _is_wanted(self, parts: Parts) -> bool:
        return not (self._only_uncovered and any(self._policies(parts)))

    def _size(self, parts: Parts) -> int:
        return round(self._subtrees[parts].blocks * BLOCK)

    def _growth(self, parts: Parts) -> int | None:
        return self.earlier.growth(self.path(parts), self._size(parts)) if self.earlier else None
