"""What a walk adds up: the space and inodes of subtrees and files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from sweeper.linux.cursor import Cursor
from sweeper.linux.statuses import NEVER, Statuses, distinct

SMALLEST_SHARE = 0.0001
"""A subtree with less than this share of both the bytes and the inodes is counted, but not remembered."""
_FEW = 12

Parts = tuple[str, ...]


@dataclass(slots=True)
class Usage:
    """A file with several hard links is divided evenly among its names, so the order of the walk does not matter."""

    blocks: float = 0
    inodes: float = 0
    newest: float = NEVER
    """The latest mtime of anything but a directory."""
    is_directory: bool = True

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Workers send thousands, and the default for a class with slots is several times slower."""
        return Usage, (self.blocks, self.inodes, self.newest, self.is_directory)

    def add(self, other: "Usage") -> None:
        self.blocks += other.blocks
        self.inodes += other.inodes
        if other.newest > self.newest:
            self.newest = other.newest

    def is_notable_in(self, whole: "Usage") -> bool:
        has_many_inodes = self.inodes > 1 and self.inodes > whole.inodes * SMALLEST_SHARE
        return has_many_inodes or self.blocks > whole.blocks * SMALLEST_SHARE


@dataclass
class Survey:
    subtrees: dict[Parts, Usage] = field(default_factory=dict)
    """By their path from the top, which is the empty one."""
    mounts: list[Parts] = field(default_factory=list)
    unreadable: dict[Parts, str] = field(default_factory=dict)
    linked: dict[int, int] = field(default_factory=dict)
    """The blocks of each inode that has several names."""
    unlinked: Usage = field(default_factory=Usage)
    """All that is not in `linked`."""
    is_plain: bool = False
    """No subtree is remembered, and the apparent sizes are added up too."""
    apparent: int = 0
    """Of all that is not in `linked`."""
    linked_apparent: dict[int, int] = field(default_factory=dict)

    @property
    def total(self) -> Usage:
        """Counts each inode once and in full, as du does."""
        blocks, inodes = self.unlinked.blocks + sum(self.linked.values()), self.unlinked.inodes + len(self.linked)
        return Usage(blocks, inodes, self.subtrees[()].newest)

    def merge(self, part: "Survey") -> None:
        self.subtrees |= part.subtrees
        self.mounts += part.mounts
        self.unreadable |= part.unreadable
        self.linked |= part.linked
        self.unlinked.add(part.unlinked)
        self.apparent += part.apparent
        self.linked_apparent |= part.linked_apparent

    def add_directory(self, cursor: Cursor) -> Usage:
        """Counts the directory that was entered last, and returns its usage so far."""
        self.unlinked.blocks += cursor.blocks
        self.unlinked.inodes += 1
        self.apparent += cursor.size
        return Usage(cursor.blocks, 1)


def add_files(cursor: Cursor, names: list[str], usage: Usage, found: Survey, seen: Usage) -> None:
    """Adds entries of the cursor's directory to `usage` and `found`. `seen` is at most the final total."""
    if len(names) <= _FEW and not found.is_plain:
        _add_few(cursor, names, usage, found, seen)
    else:
        add_statuses(Statuses(cursor.descriptor, names), cursor.parts, usage, found, seen)


def _add_few(cursor: Cursor, names: list[str], usage: Usage, found: Survey, seen: Usage) -> None:
    directory, unlinked = cursor.descriptor, found.unlinked
    least = max(seen.blocks, unlinked.blocks) * SMALLEST_SHARE
    total, count, newest = 0, 0, usage.newest
    for name in names:
        try:
            status = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            continue
        blocks, links, mtime = status.st_blocks, status.st_nlink or 1, status.st_mtime
        if links == 1:
            total += blocks
            count += 1
        else:
            found.linked[status.st_ino] = blocks
            usage.blocks += blocks / links
            usage.inodes += 1 / links
        if mtime > newest:
            newest = mtime
        if blocks > least:
            found.subtrees[(*cursor.parts, name)] = Usage(blocks / links, 1 / links, mtime, is_directory=False)
    usage.blocks, usage.inodes, usage.newest = usage.blocks + total, usage.inodes + count, newest
    unlinked.blocks, unlinked.inodes = unlinked.blocks + total, unlinked.inodes + count


def add_statuses(files: Statuses, parts: Sequence[str], usage: Usage, found: Survey, seen: Usage) -> None:
    """Does what `_add_few` does, a column at a time."""
    if not files:
        return
    blocks, times = files.blocks.tolist(), files.clock("mtime")[0]
    these, unlinked = Usage(sum(blocks), len(files), max(times)), found.unlinked
    unlinked.add(these)
    if found.is_plain:
        found.apparent += sum(files.sizes)
    if distinct(files.links) != {1}:
        for inode, links, size, apparent in zip(files.inodes, files.links, blocks, files.sizes, strict=True):
            if links > 1:
                if found.is_plain:
                    found.linked_apparent[inode] = apparent
                    found.apparent -= apparent
                found.linked[inode] = size
                unlinked.blocks -= size
                unlinked.inodes -= 1
                these.blocks -= size - size / links
                these.inodes -= 1 - 1 / links
    usage.add(these)
    least = max(seen.blocks, unlinked.blocks, these.blocks) * SMALLEST_SHARE
    if not found.is_plain and max(blocks) > least:
        for name, links, size, mtime in zip(files.names, files.links, blocks, times, strict=True):
            if size > least:
                share = 1 / (links or 1)
                found.subtrees[(*parts, name)] = Usage(size * share, share, mtime, is_directory=False)
