"""What `top` found, as data."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from sweeper._text import escape, utc_stamp
from sweeper.commands.top import ranking
from sweeper.commands.top.deleted import DeletedFiles, deleted_files
from sweeper.linux.cursor import open_directory
from sweeper.linux.mounts import filesystem_type, mount_points
from sweeper.linux.statuses import NEVER
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import describe_directory
from sweeper.linux.trace import is_within
from sweeper.linux.tree import BLOCK
from sweeper.usage.figures import Capacity, Reading, byte_capacity, mount_point_of
from sweeper.usage.totals import SMALLEST_SHARE, Parts, Usage
from sweeper.usage.walk import survey

_MOST_RECORDED = 500
_ENTRIES_FOR_A_ROW = 20
_NOTABLE_GROWTH = 0.01

Covering = Callable[[str, bool], tuple[list[str], list[str]]]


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


@dataclass
class Report:
    now: float
    mount_point: str
    type: str
    bytes: Capacity
    inodes: Capacity
    total: Subtree
    largest: list[Subtree]
    most_inodes: list[Subtree]
    oldest: list[Subtree]
    old_entries: list[Subtree]
    """More of the oldest, to be grouped by directory."""
    growing: list[Subtree]
    since: float | None
    """The time of the earlier figures."""
    reading: Reading
    """The figures to keep for next time."""
    deleted: DeletedFiles
    mounts: list[str]
    unreadable: dict[str, str]

    @property
    def deleted_bytes(self) -> int:
        return BLOCK * sum(file.blocks for file in self.deleted.files)

    @property
    def unexplained_bytes(self) -> int | None:
        """What is used but was not found. None unless the walk began at the mount point."""
        missing = self.bytes.used - self.total.bytes - self.deleted_bytes
        return max(missing, 0) if self.total.path == self.mount_point else None

    def as_dict(self) -> dict[str, Any]:
        return {
            "now": utc_stamp(self.now),
            "filesystem": {
                "mount_point": escape(self.mount_point),
                "type": self.type,
                "bytes": self.bytes.as_dict(),
                "inodes": self.inodes.as_dict(),
            },
            "total": self.total.as_dict(),
            **{key: [each.as_dict() for each in getattr(self, key)] for key in ("largest", "most_inodes", "oldest")},
            "growing": [each.as_dict() for each in self.growing],
            "growth_since": None if self.since is None else utc_stamp(self.since),
            "deleted_open": [
                {
                    "path": escape(file.path),
                    "bytes": file.blocks * BLOCK,
                    "processes": [{"pid": pid, "name": escape(name)} for pid, name in file.holders.items()],
                }
                for file in self.deleted.files
            ],
            "all_processes_seen": self.deleted.is_complete,
            "unexplained_bytes": self.unexplained_bytes,
            "not_entered": list(map(escape, self.mounts)),
            "errors": [f"cannot read {escape(path)} ({why})" for path, why in self.unreadable.items()],
        }


class Tree:
    """A measured directory, with the policies and the growth of its parts."""

    def __init__(
        self, top: str, covering: Covering, stop: Stop, progress: Callable[[int], None], earlier: Reading | None = None
    ) -> None:
        """`top` is resolved."""
        inner = (point for point in mount_points() if point != top and is_within(point, top))
        self.found = survey(top, (tuple(os.path.relpath(point, top).split("/")) for point in inner), stop, progress)
        self.top, self.earlier, self.subtrees = top, earlier, self.found.subtrees
        self._policies = cache(lambda parts: covering(self.path(parts), self.subtrees[parts].is_directory))

    def path(self, parts: Parts) -> str:
        return os.path.join(self.top, *parts)

    def size(self, parts: Parts) -> int:
        return round(self.subtrees[parts].blocks * BLOCK)

    def growth(self, parts: Parts) -> int | None:
        return self.earlier.growth(self.path(parts), self.size(parts)) if self.earlier else None

    def is_uncovered(self, parts: Parts) -> bool:
        return not any(self._policies(parts))

    def row(self, parts: Parts) -> Subtree:
        usage = self.subtrees[parts] if parts else self.found.total
        newest = None if usage.newest == NEVER else usage.newest
        amounts = round(usage.blocks * BLOCK), math.ceil(round(usage.inodes, 3))
        return Subtree(
            self.path(parts), usage.is_directory, *amounts, newest, *self._policies(parts), self.growth(parts)
        )


def make_report(tree: Tree, limit: int, only_uncovered: bool) -> Report:
    """Each ranking has up to `limit` rows."""
    descriptor = open_directory(tree.top)
    try:
        mount, (device, _), *_ = describe_directory(descriptor)
        kind, space = filesystem_type(descriptor), os.fstatvfs(descriptor)
    finally:
        os.close(descriptor)
    now, subtrees = time.time(), tree.subtrees

    def is_wanted(parts: Parts) -> bool:
        return not only_uncovered or tree.is_uncovered(parts)

    def rows(chosen: Iterable[Parts]) -> list[Subtree]:
        return list(map(tree.row, chosen))

    crowded = {parts: usage for parts, usage in subtrees.items() if usage.inodes > 1 or not parts}
    gains = ((parts, tree.growth(parts)) for parts in subtrees)
    grown = {parts: Usage(gain) for parts, gain in gains if gain and gain > tree.size(parts) * _NOTABLE_GROWTH}
    grown[()] = Usage(tree.size(()))
    return Report(
        now=now,
        mount_point=mount_point_of(tree.top),
        type=kind,
        bytes=byte_capacity(space),
        inodes=Capacity(space.f_files, space.f_files - space.f_ffree, space.f_favail),
        total=tree.row(()),
        largest=rows(ranking.largest(subtrees, attrgetter("blocks"), limit, is_wanted)),
        most_inodes=rows(ranking.largest(crowded, attrgetter("inodes"), limit, is_wanted)),
        oldest=rows(ranking.oldest(subtrees, now, limit, is_wanted)),
        old_entries=rows(ranking.oldest(subtrees, now, limit * _ENTRIES_FOR_A_ROW, is_wanted)),
        growing=rows(ranking.largest(grown, attrgetter("blocks"), limit, is_wanted)),
        since=tree.earlier.time if tree.earlier else None,
        reading=_reading(tree.top, {tree.path(parts): tree.size(parts) for parts in subtrees}, now),
        deleted=deleted_files(device, mount),
        mounts=sorted(map(tree.path, tree.found.mounts)),
        unreadable={tree.path(parts): why for parts, why in sorted(tree.found.unreadable.items())},
    )


def _reading(top: str, sizes: dict[str, int], now: float) -> Reading:
    ordered = sorted(sizes, key=sizes.__getitem__, reverse=True)
    left_out = [sizes[path] for path in ordered[_MOST_RECORDED:]]
    floor = max([int(sizes[top] * SMALLEST_SHARE), *left_out])
    return Reading(now, {path: sizes[path] for path in ordered[:_MOST_RECORDED]}, top, floor)
