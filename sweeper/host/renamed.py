"""Finds held files and directories that no longer have the name under which they were held."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence

from sweeper.core.holds import Hold, Target
from sweeper.linux.cursor import Cursor, open_directory
from sweeper.linux.syscalls import AT_FDCWD, birth_time
from sweeper.linux.trace import with_parents


def is_the_file(target: Target, path: str) -> bool:
    """Whether a path is what a hold was placed on. A new file can get the same inode, but not the same btime."""
    try:
        status = os.lstat(path)
        if status.st_ino != target.inode:
            return False
        born = birth_time(AT_FDCWD, path)
        return born == target.born if born and target.born else status.st_dev == _device_of(target)
    except OSError:
        return False


def new_names(holds: Iterable[Hold], directories: Sequence[str]) -> Iterator[tuple[Hold, str]]:
    """Yields where renamed targets are now: beside their old name, or else above or in some resolved directories."""
    lost = [hold for hold in holds if hold.target.inode and not is_the_file(hold.target, hold.target.path)]
    if not lost:
        return
    beside = {os.path.dirname(hold.target.path) for hold in lost}
    yield from (found := list(_among(lost, (each for top in beside for each in _entries(top, deep=False)))))
    missing = {*lost} - {hold for hold, _ in found}
    for top in directories:
        # No rename leaves its filesystem.
        if nearby := [hold for hold in missing if _device_of(hold.target) == _device(top)]:
            yield from ((hold, path) for hold in nearby for path in with_parents(top) if is_the_file(hold.target, path))
            yield from _among(nearby, _entries(top, deep=True))


def _among(holds: Sequence[Hold], entries: Iterable[tuple[int, str, str]]) -> Iterator[tuple[Hold, str]]:
    by_inode: dict[int, list[Hold]] = {}
    for hold in holds:
        by_inode.setdefault(hold.target.inode, []).append(hold)
    for inode, directory, name in entries:
        for hold in by_inode.get(inode, ()):
            if is_the_file(hold.target, path := os.path.join(directory, name)):
                yield hold, path


def _entries(top: str, deep: bool) -> Iterator[tuple[int, str, str]]:
    """Yields the inode, the directory and the name of each entry. What cannot be read cannot be deleted either."""
    with contextlib.suppress(OSError), Cursor(open_directory(top)) as cursor:
        pending: list[tuple[str, ...]] = [()]
        while pending:
            with contextlib.suppress(OSError):
                cursor.go_to(parts := pending.pop())
                directory = os.path.join(top, *parts)
                with os.scandir(cursor.descriptor) as entries:
                    for entry in entries:
                        yield entry.inode(), directory, entry.name
                        if deep and entry.is_dir(follow_symlinks=False):
                            pending.append((*parts, entry.name))


def _device_of(target: Target) -> int | None:
    """Device numbers change with a reboot, so it is read from what is left of the old path."""
    return next(filter(None, map(_device, with_parents(target.path))), None)


def _device(path: str) -> int | None:
    try:
        return os.lstat(path).st_dev
    except OSError:
        return None
