"""Adds up a directory tree on one mount, and remembers only the parts that are large enough to show."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from sweeper.errors import SweeperError, cause
from sweeper.linux.cursor import Cursor, MountError, list_directory, open_directory
from sweeper.linux.pool import Crash, Pool
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity
from sweeper.usage.totals import Parts, Survey, Usage, add_files

_TASK_SECONDS = 0.05
_CHUNK = 4096


class _Task(NamedTuple):
    """Some entries of one directory."""

    parts: Parts
    directories: list[str]
    others: list[str]


class _Harvest(NamedTuple):
    found: Survey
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
) -> Survey:
    """Never looks at `mount_points`, so a dead server cannot stall it. With `earlier`, the survey is a plain one."""
    with Cursor(open_directory(top)) as cursor:
        walker, found = _Walker(cursor.descriptor, mount_points, stop, earlier), Survey(is_plain=earlier is not None)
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
        found, stack = Survey(is_plain=self._earlier is not None), [(Usage(), task.directories, task.others)]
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
        self, cursor: Cursor, stack: list[tuple[Usage, list[str], list[str]]], found: Survey, seen: Usage, until: float
    ) -> None:
        stopped = self._stop.flag
        while not stopped[0]:
            usage, directories, others = stack[-1]
            if others:
                names, others[-_CHUNK:] = others[-_CHUNK:], []
                try:
                    add_files(cursor, names, usage, found, seen)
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

    def _enter(self, cursor: Cursor, name: str, found: Survey) -> bool:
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

    def list_entries(self, cursor: Cursor, found: Survey) -> tuple[list[str], list[str]]:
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
