"""Indexes holds under every name by which a policy may meet what they keep, even after a renaming."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence

from sweeper._text import is_url, with_parents
from sweeper.core.holds import Hold, Holds, Target, Terms
from sweeper.linux.cursor import Cursor, open_directory, pass_over
from sweeper.linux.files import PointerError, pointer_target
from sweeper.linux.mounts import mounts_to_avoid, second_names
from sweeper.linux.syscalls import AT_FDCWD, birth_time
from sweeper.linux.trace import Resolver


def index_holds(holds: Sequence[Hold], near: Sequence[str]) -> Holds:
    """`near` are the resolved paths in which a policy works. Other remote mounts are not entered: they may hang."""
    names = Names(near)
    paths: dict[str, Terms] = {}
    rows: dict[str, dict[str, Terms]] = {}
    row_targets: dict[str, list[Target]] = {}
    local = [hold for hold in holds if not is_url(hold.target.file) and names.is_in_reach(hold.target.file)]
    places = [*filter(os.path.isabs, near)]
    renamed = list(new_names(local, places))
    linked = _hard_links([*((hold, hold.target.file) for hold in local), *renamed], places)
    for (target, terms), file in (*((hold, hold.target.file) for hold in holds), *renamed, *linked):
        found = names.of(file, follow=bool(target.database))
        if not target.database and (registration := names.registration_of(file)):
            found += names.of(registration, follow=False)
        for name in found:
            index, key = paths, name
            if target.database:
                index, key = rows.setdefault(name, {}), target.in_database
                row_targets.setdefault(name, []).append(target)
            if key not in index or terms.outlasts(index[key]):
                index[key] = terms
    return Holds(paths, rows, row_targets)


class Names:
    """Follows paths without entering a remote mount, other than those of some resolved paths."""

    def __init__(self, near: Iterable[str]) -> None:
        self.avoid = mounts_to_avoid(near)
        self._resolver = Resolver(self.avoid)
        self._binds: dict[str, set[str]] = {}
        for one, other in second_names():
            self._binds.setdefault(one, set()).add(other)
            self._binds.setdefault(other, set()).add(one)
        self._directories: dict[str, set[str]] = {}
        self._reachable: dict[str, str] = {}
        """The resolved name of each directory that can be entered."""

    def of(self, path: str, follow: bool) -> list[str]:
        """Returns a path's names: as stored, after a directory has moved behind a symlink, and through bind mounts."""
        if is_url(path):
            return [path]
        directory, _, name = path.rpartition("/")
        if directory not in self._directories:
            resolved = self._resolver.resolve(directory or "/")
            if resolved.is_complete:
                self._reachable[directory] = resolved.path.rstrip("/")
            self._directories[directory] = {each.rstrip("/") for each in (directory, *self._bound(resolved.path))}
        found = [f"{each}/{name}" for each in self._directories[directory]]
        if follow:
            found.append(self._resolver.resolve(path).path)
        if not self._binds.keys().isdisjoint(found):
            found += [other for each in found for other in self._binds.get(each, ())]
        return found

    def is_in_reach(self, path: str) -> bool:
        """Whether a look at a path enters no mount that is to be avoided."""
        return path not in self.avoid and self._resolver.resolve(os.path.dirname(path) + "/").is_complete

    def resolved(self, path: str) -> str:
        """Returns a path with its symlinks followed, as far as that enters no mount that is to be avoided."""
        return self._resolver.resolve(path).path

    def registration_of(self, path: str) -> str | None:
        """Returns where a linked git worktree has its index and HEAD."""
        self.of(path, follow=False)  # finds out whether its directory can be entered
        directory, _, name = path.rpartition("/")
        if directory not in self._reachable or (path := f"{self._reachable[directory]}/{name}") in self.avoid:
            return None
        try:
            registration = self._follow(f"{path}/.git", "gitdir: ") if stat.S_ISDIR(os.lstat(path).st_mode) else None
            # It must point back, or whoever writes a held directory could extend the hold to any path.
            return registration if registration and self._follow(f"{registration}/gitdir") == f"{path}/.git" else None
        except (OSError, PointerError):
            return None

    def _follow(self, pointer: str, prefix: str = "") -> str | None:
        """Returns the resolved path in one of git's pointer files."""
        resolved = self._resolver.resolve(pointer_target(pointer, prefix))
        return resolved.path if resolved.is_complete else None

    def _bound(self, path: str) -> Iterator[str]:
        yield path
        if not self._binds:
            return
        for above in with_parents(path):
            for other in self._binds.get(above, ()):
                yield os.path.join(other, path[len(above) :].lstrip("/"))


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
    lost = [hold for hold in holds if hold.target.inode and not is_the_file(hold.target, hold.target.file)]
    if not lost:
        return
    beside = {os.path.dirname(hold.target.file) for hold in lost}
    yield from (found := list(_among(lost, (each for top in beside for each in _entries(top, deep=False)))))
    missing = {*lost} - {hold for hold, _ in found}
    for top in directories:
        # No rename leaves its filesystem.
        if nearby := [hold for hold in missing if _device_of(hold.target) == _device(top)]:
            yield from ((hold, path) for hold in nearby for path in with_parents(top) if is_the_file(hold.target, path))
            yield from _among(nearby, _entries(top, deep=True))


def _hard_links(located: Sequence[tuple[Hold, str]], places: Iterable[str]) -> Iterator[tuple[Hold, str]]:
    """Yields the databases that are held under another name, alone or in a directory: both names have the same rows."""
    for path in places:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode) and status.st_nlink > 1:
                same = (hold for hold, top in located if is_the_file(hold.target, path) or _has_link(top, status))
                yield from ((hold, path) for hold in same)


def _has_link(top: str, file: os.stat_result) -> bool:
    """Whether a path, or one beneath it, is a name of a file."""
    with contextlib.suppress(OSError):
        if (status := os.lstat(top)).st_dev == file.st_dev:  # no hard link leaves its filesystem
            return status.st_ino == file.st_ino or any(inode == file.st_ino for inode, *_ in _entries(top, deep=True))
    return False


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
        for subdirectories in cursor.descend(None, pass_over):
            directory = os.path.join(top, *cursor.parts)
            with contextlib.suppress(OSError), os.scandir(cursor.descriptor) as entries:
                for entry in entries:
                    yield entry.inode(), directory, entry.name
                    if deep and entry.is_dir(follow_symlinks=False):
                        subdirectories.append(entry.name)


def _device_of(target: Target) -> int | None:
    """Device numbers change with a reboot, so it is read from what is left of the old path."""
    return next(filter(None, map(_device, with_parents(target.file))), None)


def _device(path: str) -> int | None:
    try:
        return os.lstat(path).st_dev
    except OSError:
        return None
