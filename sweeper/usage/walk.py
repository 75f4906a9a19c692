"""The one `du`: adds up a tree on one mount, and remembers only the parts that are large enough to show."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, filterfalse
from typing import NamedTuple

from sweeper.errors import SweeperError, cause
from sweeper.linux.cursor import Cursor, MountError, list_directory, open_directory
from sweeper.linux.pool import Crash, Pool
from sweeper.linux.statuses import NEVER, Statuses, distinct
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity

SMALLEST_SHARE = 0.0001
"""A subtree with less than this share of both the bytes and the inodes is counted, but not remembered."""
_FEW = 12

Parts = tuple[str, ...]
_TASK_SECONDS = 0.05
_CHUNK = 4096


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
class Tally:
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

    def merge(self, part: "Tally") -> None:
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


def survey_files(files: Statuses) -> Tally:
    """Returns a plain survey of some entries that are no directories."""
    found = Tally(is_plain=True)
    _add_many(files, (), Usage(), found, Usage())
    return found


def _add_few(cursor: Cursor, names: list[str], usage: Usage, found: Tally, seen: Usage) -> None:
    """Adds entries of the cursor's directory to `usage` and `found`. `seen` is at most the final total."""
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


def _add_many(files: Statuses, parts: Sequence[str], usage: Usage, found: Tally, seen: Usage) -> None:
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


class _Task(NamedTuple):
    """Some entries of one directory."""

    parts: Parts
    directories: list[str]
    others: list[str]


class _Harvest(NamedTuple):
    found: Tally
    begun: list[tuple[_Task, Usage]]
    """For each unfinished directory, what is left of it and what was counted."""


class Counted:
    """What earlier walks have counted, and later ones pass over. A directory is known under any of its names."""

    def __init__(self) -> None:
        self.directories: set[Identity] = set()
        self._names: dict[Identity, Collection[str]] = {}

    def without(self, directory: Identity, names: list[str]) -> list[str]:
        return list(filterfalse(self._known(directory).__contains__, names)) if directory in self._names else names

    def add(self, directory: Identity, names: Sequence[str]) -> None:
        if directory in self._names:
            self._known(directory).update(names)
        else:
            self._names[directory] = names  # most directories never come up again, and need no set

    def _known(self, directory: Identity) -> set[str]:
        if not isinstance(names := self._names[directory], set):
            names = self._names[directory] = set(names)
        return names


def survey(
    top: str, mount_points: Iterable[Parts], stop: Stop, progress: Callable[[int], None], earlier: Counted | None = None
) -> Tally:
    """Never looks at `mount_points`, so a dead server cannot stall it. With `earlier`, the survey is a plain one."""
    with Cursor(open_directory(top)) as cursor:
        walker, found = _Walker(cursor.descriptor, mount_points, stop, earlier), Tally(is_plain=earlier is not None)
        seen = found.add_directory(cursor)
        counted: dict[Parts, Usage] = {(): Usage(cursor.blocks, 1)}
        pending: list[_Task] = []
        with Pool(walker.work, bundled=False) as pool:
            first = walker.work(seen, _Task((), *walker.list_entries(cursor, found)))
            later = pool.run(
                lambda: pending.pop() if pending and not stop.requested else None,
                lambda: Usage(seen.blocks, seen.inodes),
            )
            for harvest in chain([first], (result for _, result in later)):
                if isinstance(harvest, Crash):
                    raise SweeperError(f"the measurement is incomplete, because {harvest.reason}; run it again")
                found.merge(harvest.found)
                for rest, usage in harvest.begun:
                    counted.setdefault(rest.parts, Usage()).add(usage)
                    seen.add(usage)
                    pending += _shares(rest)
                progress(int(seen.inodes))
    stop.check()
    for parts in sorted(counted, key=len, reverse=True)[:-1]:
        counted[parts[:-1]].add(counted[parts])
    everything = (found.subtrees | counted).items()
    found.subtrees = {parts: usage for parts, usage in everything if not parts or usage.is_notable_in(seen)}
    return found


def _shares(task: _Task) -> Iterator[_Task]:
    """Divides what is left of a directory among tasks, most of which a worker can finish without handing any back."""
    parts, directories, others = task
    for start in range(0, len(others), 2 * _CHUNK):
        yield _Task(parts, [], others[start : start + 2 * _CHUNK])
    size = min(len(directories) // 2, _CHUNK) or 1
    for start in range(0, len(directories), size):
        yield _Task(parts, directories[start : start + size], [])


class _Walker:
    def __init__(self, top: int, mount_points: Iterable[Parts], stop: Stop, earlier: Counted | None) -> None:
        self._top, self._stop, self._earlier = top, stop, earlier
        self._mounts: dict[Parts, set[str]] = {}
        for parts in mount_points:
            self._mounts.setdefault(parts[:-1], set()).add(parts[-1])
        self._deepest_mount = max(map(len, self._mounts), default=-1)

    def work(self, seen: Usage, task: _Task) -> _Harvest:
        """Goes depth first for a moment. `seen` is at most the final total, so what is small beside it stays so."""
        found, stack = Tally(is_plain=self._earlier is not None), [(Usage(), task.directories, task.others)]
        with Cursor(open_directory(".", self._top)) as cursor:
            try:
                began = time.monotonic()
                cursor.go_to(task.parts)
                # In a deep tree, getting here must not be most of what a task does.
                deadline = began + max(_TASK_SECONDS, 8 * (time.monotonic() - began))
                self._descend(cursor, stack, found, seen, deadline)
            except OSError as error:
                if not isinstance(error, FileNotFoundError):
                    found.unreadable[task.parts] = cause(error)
                stack = [(usage, [], []) for usage, _, _ in stack]
            parts = max(tuple(cursor.parts), task.parts, key=len)
        levels = enumerate(stack, len(task.parts))
        return _Harvest(found, [(_Task(parts[:depth], *rest), usage) for depth, (usage, *rest) in levels])

    def _descend(
        self, cursor: Cursor, stack: list[tuple[Usage, list[str], list[str]]], found: Tally, seen: Usage, until: float
    ) -> None:
        stopped = self._stop.flag
        while not stopped[0]:
            usage, directories, others = stack[-1]
            if others:
                names, others[-_CHUNK:] = others[-_CHUNK:], []
                try:
                    if len(names) <= _FEW and not found.is_plain:
                        _add_few(cursor, names, usage, found, seen)
                    else:
                        _add_many(Statuses(cursor.descriptor, names), cursor.parts, usage, found, seen)
                except OSError as error:
                    found.unreadable[tuple(cursor.parts)] = cause(error)
            elif directories:
                if self._enter(cursor, directories.pop(), found):
                    stack.append((found.add_directory(cursor), *self.list_entries(cursor, found)))
            elif len(stack) == 1:
                return
            else:
                name = cursor.leave()
                stack.pop()
                stack[-1][0].add(usage)
                whole = seen if seen.inodes > found.unlinked.inodes else found.unlinked
                if not found.is_plain and usage.is_notable_in(whole):
                    found.subtrees[(*cursor.parts, name)] = usage
            if time.monotonic() > until:
                return

    def _enter(self, cursor: Cursor, name: str, found: Tally) -> bool:
        try:
            cursor.enter(name)
        except MountError:  # a btrfs subvolume, or a mount that is new
            found.mounts.append((*cursor.parts, name))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            found.unreadable[(*cursor.parts, name)] = cause(error)
        else:
            if not self._earlier or cursor.identity not in self._earlier.directories:
                return True
            cursor.leave()
        return False

    def list_entries(self, cursor: Cursor, found: Tally) -> tuple[list[str], list[str]]:
        try:
            directories, others = list_directory(cursor.descriptor)
        except OSError as error:
            found.unreadable[tuple(cursor.parts)] = cause(error)
            return [], []
        if self._earlier:
            directories, others = (self._earlier.without(cursor.identity, names) for names in (directories, others))
        if len(cursor.parts) <= self._deepest_mount and (mounts := self._mounts.get(tuple(cursor.parts))):
            found.mounts += [(*cursor.parts, name) for name in directories if name in mounts]
            return [name for name in directories if name not in mounts], [name for name in others if name not in mounts]
        return directories, others
