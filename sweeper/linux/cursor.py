"""Moves through a directory tree on descriptors: follows no link, crosses no mount, needs few descriptors."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, takewhile
from operator import eq, itemgetter
from typing import Self

from sweeper.config.limits import TREE_DEPTH
from sweeper.linux.syscalls import Identity, describe_directory, identity

DIRECTORY_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OPEN_LEVELS = 24
_CLOSED = -1
_MOST_SORTED = 50_000  # entries are large objects


class MountError(OSError):
    def __init__(self) -> None:
        super().__init__(errno.EXDEV, "is a mount point")


class MovedError(OSError):
    def __init__(self) -> None:
        super().__init__(errno.ESTALE, "the directory was moved or replaced")


def open_directory(name: str, parent: int | None = None) -> int:
    """Leaves the access time alone where the kernel allows, so that looking changes nothing."""
    try:
        return os.open(name, DIRECTORY_FLAGS | os.O_NOATIME, dir_fd=parent)
    except PermissionError:
        return os.open(name, DIRECTORY_FLAGS, dir_fd=parent)


@contextlib.contextmanager
def opened(name: str, parent: int | None = None) -> Iterator[int]:
    """Yields the descriptor of a directory. A symlink is not followed."""
    descriptor = open_directory(name, parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def list_directory(descriptor: int, by_inode: bool = False) -> tuple[list[str], list[str]]:
    """The names of subdirectories, and of everything else. ext4 unlinks a tenth faster in the order of inodes."""
    directories: list[str] = []
    others: list[str] = []
    with os.scandir(descriptor) as entries:
        for entry in chain.from_iterable(_sorted_runs(entries)) if by_inode else entries:
            if entry.is_dir(follow_symlinks=False):
                directories.append(entry.name)
            else:
                others.append(entry.name)
    return directories, others


def _sorted_runs(entries: Iterator[os.DirEntry[str]]) -> Iterator[list[os.DirEntry[str]]]:
    while run := sorted(islice(entries, _MOST_SORTED), key=os.DirEntry.inode):
        yield run


class Cursor:
    """Starts in the directory `top`. `close` closes that descriptor too, so end with `rewind` if it is only lent."""

    __slots__ = ("_above", "_mount", "blocks", "ctime", "descriptor", "identity", "mode", "parts", "size")

    def __init__(self, top: int) -> None:
        self.descriptor = top
        self._mount, self.identity, self.mode, self.size, self.blocks, self.ctime = describe_directory(top)
        """The mode, size, blocks and ctime are those of the directory that was entered last."""
        self._above: list[tuple[int, Identity]] = []
        self.parts: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.rewind()
        if self.descriptor != _CLOSED:
            os.close(self.descriptor)
        self.descriptor = _CLOSED

    def rewind(self) -> None:
        """Goes back to the top, even where the way up is lost."""
        while self._above:
            if self.descriptor != _CLOSED:
                os.close(self.descriptor)
            self.descriptor, self.identity = self._above.pop()
        self.parts = []

    @property
    def status(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    @property
    def lineage(self) -> tuple[Identity, ...]:
        """The identities from the top down to here."""
        return (*map(itemgetter(1), self._above), self.identity)

    def relative(self, name: str) -> str:
        return "/".join((*self.parts, name))

    def enter(self, name: str) -> None:
        above = self._above
        if len(above) >= TREE_DEPTH:
            raise OSError(errno.ENAMETOOLONG, f"deeper than the limit of {TREE_DEPTH} levels")
        former = self.descriptor, self.identity
        self.descriptor, self.identity, self.mode, self.size, self.blocks, self.ctime = self.open_beneath(
            name, self.descriptor
        )
        above.append(former)
        self.parts.append(name)
        if len(above) > _OPEN_LEVELS and (far := above[-_OPEN_LEVELS])[0] != _CLOSED:  # never the top
            above[-_OPEN_LEVELS] = _CLOSED, far[1]
            os.close(far[0])

    def enter_sibling(self, name: str) -> None:
        """Does what `leave` and `enter` would, more quickly."""
        former, parent = self.descriptor, self._above[-1][0]
        if parent == _CLOSED:
            self.leave()
            self.enter(name)
            return
        self.descriptor, self.identity, self.mode, self.size, self.blocks, self.ctime = self.open_beneath(name, parent)
        os.close(former)
        self.parts[-1] = name

    def open_beneath(self, name: str, parent: int) -> tuple[int, Identity, int, int, int, tuple[int, int]]:
        """Opens a directory on the same mount, but stays. Returns its descriptor, and the facts that `enter` keeps."""
        descriptor = open_directory(name, parent)
        try:
            mount, found, mode, size, blocks, ctime = describe_directory(descriptor)
            # A bind mount has only another mount id, and a btrfs subvolume only another device.
            if mount != self._mount or found[0] != self.identity[0]:
                raise MountError
        except OSError:
            os.close(descriptor)
            raise
        return descriptor, found, mode, size, blocks, ctime

    def leave(self) -> str:
        """Goes up one level, and returns the name of the directory left."""
        os.close(self._go_up())
        return self.parts.pop()

    def leave_and_remove(self) -> None:
        """Goes up one level, and removes the directory left."""
        left = self._go_up()
        try:
            # While it is open, the kernel puts off freeing its blocks. That can wait for the disk, and inside rmdir
            # it would do so with the parent locked, so that every other worker in that directory spins.
            os.rmdir(self.parts.pop(), dir_fd=self.descriptor)
        finally:
            os.close(left)

    def _go_up(self) -> int:
        """Returns the descriptor of the directory left, which is still open."""
        descriptor, expected = self._above[-1]
        if descriptor == _CLOSED:
            # ".." leads elsewhere once somebody has moved this directory.
            descriptor = open_directory("..", self.descriptor)
            if identity(os.fstat(descriptor)) != expected:
                os.close(descriptor)
                raise MovedError
        self._above.pop()
        left, self.descriptor, self.identity = self.descriptor, descriptor, expected
        return left

    def leave_for(self, parts: Sequence[str]) -> None:
        """Goes up until `parts` lies at or below here."""
        shared = sum(takewhile(bool, map(eq, self.parts, parts)))
        while len(self.parts) > shared:
            self.leave()

    def go_to(self, parts: Sequence[str]) -> None:
        self.leave_for(parts)
        for name in parts[len(self.parts) :]:
            self.enter(name)

    def descend(
        self,
        names: list[str] | None,
        on_error: Callable[[str, OSError], object] | None = None,
        leave: Callable[[], object] | None = None,
    ) -> Iterator[list[str]]:
        """Goes depth first through some subdirectories, or with None from here on, and comes back.

        In each it yields an empty list, to which the caller adds the subdirectories to enter there. `on_error` is told
        of one that cannot be entered; without it, that ends the walk. `leave` must go up one level.
        """
        if names is None:
            yield (names := [])
        stack, leave = [names], leave or self.leave
        while True:
            if not stack[-1]:
                stack.pop()
                if not stack:
                    return
                leave()
                continue
            name = stack[-1].pop()
            try:
                self.enter(name)
            except OSError as error:
                if not on_error:
                    raise
                on_error(name, error)
            else:
                stack.append([])
                yield stack[-1]


def pass_over(name: str, error: OSError) -> None:
    """As `on_error`, lets a walk go on."""
