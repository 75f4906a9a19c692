"""Finds the repositories in a directory, and follows their pointer files without trusting them."""

import os
import stat
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from sweeper.linux.cursor import Cursor, list_directory
from sweeper.linux.files import PointerError, pointer_target
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import trace
from sweeper.stores.git.git import GitError, Owner


class Location(NamedTuple):
    """A checkout, which holds a `.git`, or a git directory."""

    path: str
    is_checkout: bool
    inside: str | None = None
    """For a git directory among the files of a checkout: that checkout."""


class Repository(NamedTuple):
    checkout: str | None
    directory: str
    """The git directory. For a linked worktree, this is its registration."""
    common: str
    """Where the objects and branches are."""

    @property
    def is_linked(self) -> bool:
        return self.directory != self.common

    @property
    def is_locked(self) -> bool:
        return self.is_linked and os.path.lexists(f"{self.directory}/locked")


def find_sites(cursor: Cursor, path: str, stop: Stop, nested: bool = True) -> Iterator[Location]:
    """Yields the repositories at and beneath `path`, outermost first. The cursor must be at `path`."""
    start = len(cursor.parts)
    pending: list[tuple[list[str], str | None]] = [(cursor.parts[:], None)]
    while pending:
        stop.check()
        parts, checkout = pending.pop()
        cursor.go_to(parts)
        directories, others = list_directory(cursor.descriptor)
        here, is_own = "/".join((path, *parts[start:])), parts[-1:] == [".git"]
        if ".git" in directories or ".git" in others:
            yield Location(here, True)
            if not nested:
                continue
            checkout = here
        elif checkout and not is_own:
            if _is_git_directory(directories, others):
                yield Location(here, False, inside=checkout)
        elif is_own or _is_git_directory(directories, others):
            if not is_own or len(parts) == start:
                yield Location(here, False)
            # It may hold submodules' repositories, and checkouts under any name.
            directories, checkout = [name for name in directories if name not in ("objects", "refs")], None
        pending += [([*parts, name], checkout) for name in sorted(directories, reverse=True)]


def _is_git_directory(directories: Sequence[str], others: Sequence[str]) -> bool:
    """Tests by names, since git refuses a damaged repository that may still hold work.

    The reftable format keeps a placeholder HEAD for such tests. `objects` may be a link to a shared store.
    """
    return "HEAD" in others and ("objects" in directories or ("objects" in others and "refs" in directories))


def enclosing(root: str, parts: Sequence[str]) -> str | None:
    """Returns the outermost checkout or git directory among the root and the directories from it down to `parts`."""
    for path in accumulate((root, *parts), "{}/{}".format):
        if is_checkout(path) or (os.path.lexists(f"{path}/HEAD") and os.path.isdir(f"{path}/objects")):
            return path
    return None


def is_checkout(path: str) -> bool:
    return os.path.lexists(f"{path}/.git")


def resolve(location: Location) -> Repository:
    """Finds the git directory and the common directory. Raises `GitError` or `OSError` if they are missing."""
    if not location.is_checkout:
        return Repository(None, location.path, location.path)
    directory = f"{location.path}/.git"
    if not stat.S_ISDIR(os.lstat(directory).st_mode):
        directory = read_pointer(directory, "gitdir: ")
    if not os.path.isdir(directory):
        raise GitError(f"its git directory {directory} is missing")
    pointer = f"{directory}/commondir"
    return Repository(location.path, directory, read_pointer(pointer) if os.path.lexists(pointer) else directory)


def read_pointer(pointer: str, prefix: str = "") -> str:
    """Returns the resolved path that one of git's pointer files holds."""
    try:
        return os.path.realpath(pointer_target(pointer, prefix))
    except PointerError as error:
        raise GitError(str(error)) from None


def verify(repository: Repository) -> Owner:
    """Returns the user that git must run as. Raises `GitError` or `OSError` unless the parts belong together."""
    checkout, directory, common = repository
    status = os.lstat(directory)
    in_checkout = (checkout, f"{checkout}/.git") if checkout else ()
    for path in in_checkout:
        if os.lstat(path).st_uid != status.st_uid:
            raise GitError(f"{path} and {directory} have different owners")
    if status.st_uid == 0:
        check_only_root_controls(directory)
        check_only_root_controls(common)
    if repository.is_linked:
        if os.path.dirname(directory) != f"{common}/worktrees":
            raise GitError(f"{directory} is not a worktree of {common}")
        if read_pointer(f"{directory}/gitdir") != f"{checkout}/.git":
            raise GitError("it was moved or copied; run git worktree repair")
    return Owner(status.st_uid, status.st_gid)


def linked_worktrees(repository: Repository) -> Iterator[tuple[str, bool]]:
    """Yields the path of each linked worktree, and whether it is accounted for: it exists, or is locked."""
    registrations = f"{repository.common}/worktrees"
    if not os.path.isdir(registrations):
        return
    for name in sorted(os.listdir(registrations)):
        if os.path.lexists(pointer := f"{registrations}/{name}/gitdir"):
            link = read_pointer(pointer)
            yield os.path.dirname(link), os.path.lexists(link) or os.path.lexists(f"{registrations}/{name}/locked")


def check_only_root_controls(directory: str) -> None:
    """Raises `GitError` if another user could swap in a repository of their own, which git would read as root."""
    for path in (directory, f"{directory}/config"):
        traced = trace(path)
        for status in (*traced.lineage, *filter(None, [traced.target])):
            shared = status.st_mode & (stat.S_IWOTH | (stat.S_IWGRP if status.st_gid else 0))
            if status.st_uid or (shared and not status.st_mode & stat.S_ISVTX):
                raise GitError(f"it is root's, but another user controls {directory}, so git is not run on it")
