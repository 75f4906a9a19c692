"""Resolves paths: one as the kernel would, remembering every step, or many quickly."""

import errno
import os
import stat
from dataclasses import field
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.linux.syscalls import Identity, identity

_MOST_LINKS = 40
_STEP = os.O_PATH | os.O_NOFOLLOW


@dataclass
class Trace:
    path: str = "/"
    """Free of symlinks: the destination, or the last directory reached."""
    lineage: list[os.stat_result] = field(default_factory=list)
    """Of `path`, from / down."""
    way: list[Identity] = field(default_factory=list)
    """Everything passed through, links included."""
    links: list[Identity] = field(default_factory=list)
    foreign_link: str | None = None
    """A link that another unprivileged user owns, and that leads to something they do not own."""
    error: OSError | None = None
    stopped_at: str | None = None
    """The name in `path` that could not be followed."""

    @property
    def target(self) -> os.stat_result | None:
        return None if self.error else self.lineage[-1]

    @property
    def is_missing(self) -> bool:
        return isinstance(self.error, FileNotFoundError)


def trace(path: str) -> Trace:
    """Resolves a path. It walks on descriptors, so the answer is about one real chain even while links are swapped."""
    tracer = _Tracer()
    try:
        tracer.follow(path)
    except OSError as error:
        # A traceback would lead back to the result, and a run does not collect cycles.
        error.__traceback__ = error.__context__ = None
        tracer.result.error = error
    finally:
        os.close(tracer.descriptor)
    return tracer.result


def is_within(path: str, directory: str) -> bool:
    """Whether `path` is `directory` or lies beneath it, by whole components."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def resolve_above(text: str) -> str:
    """Returns a path as the log has it. Its last name is not followed, since a link can be an item in its own right."""
    directory, name = os.path.split(text.rstrip("/") or "/")
    return os.path.normpath(os.path.join(os.path.realpath(directory), name))


class _Tracer:
    def __init__(self) -> None:
        self.descriptor = os.open("/", _STEP)
        self.result = Trace(lineage=[os.fstat(self.descriptor)])

    def follow(self, path: str) -> None:
        result = self.result
        if path.startswith("/"):
            self._move(os.open("/", _STEP), "/")
            del result.lineage[1:]
        for name in path.split("/"):
            if name == "..":
                self._move(os.open(name, _STEP, dir_fd=self.descriptor), os.path.dirname(result.path))
                result.lineage[-2:] = [os.fstat(self.descriptor)]
            elif name not in ("", "."):
                result.stopped_at = name
                self._step(name)
        result.stopped_at = None

    def _step(self, name: str) -> None:
        try:
            # Only a request for a directory triggers an automount.
            descriptor = os.open(name, _STEP | os.O_DIRECTORY, dir_fd=self.descriptor)
        except NotADirectoryError:
            descriptor = os.open(name, _STEP, dir_fd=self.descriptor)
        status, path = os.fstat(descriptor), os.path.join(self.result.path, name)
        self.result.way.append(identity(status))
        if not stat.S_ISLNK(status.st_mode):
            self._move(descriptor, path)
            self.result.lineage.append(status)
            return
        try:
            destination = os.readlink("", dir_fd=descriptor)
        finally:
            os.close(descriptor)
        self.result.links.append(identity(status))
        if len(self.result.links) > _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        try:
            self.follow(destination)
        finally:
            # For a dangling link this judges the directory in which its target would be made.
            if status.st_uid not in (0, os.geteuid(), self.result.lineage[-1].st_uid):
                self.result.foreign_link = path

    def _move(self, descriptor: int, path: str) -> None:
        os.close(self.descriptor)
        self.descriptor, self.result.path = descriptor, path


class Resolved(NamedTuple):
    path: str
    links: tuple[str, ...] = ()
    """The symlinks on the way, each with its directory resolved."""
    is_complete: bool = True
    """False if the way met a loop or an avoided mount. The rest of `path` is then as it was written."""


class Resolver:
    """Like `os.path.realpath`, but it remembers the directories that it has seen, and tells the links on the way."""

    def __init__(self, avoid: frozenset[str] = frozenset()) -> None:
        self._avoid = avoid
        self._directories = {"/": Resolved("/")}

    def resolve(self, path: str, depth: int = 0) -> Resolved:
        """`path` is absolute, and need not exist."""
        directory, _, name = path.rpartition("/")
        parent = self._directories.get(directory) or self._directory(directory.rstrip("/"), depth)
        above, links, is_complete = parent
        if name in ("", ".", ".."):
            return Resolved(os.path.dirname(above), links, is_complete) if name == ".." else parent
        path = (prefix := above.removesuffix("/") + "/") + name
        if not is_complete or path in self._avoid or depth > _MOST_LINKS:
            return Resolved(path, links, False)
        try:
            target = os.readlink(path)
        except OSError:
            return Resolved(path, links)
        end = self.resolve(target if target.startswith("/") else prefix + target, depth + 1)
        links = tuple(dict.fromkeys((*links, path, *end.links))) if links or end.links else (path,)
        return Resolved(end.path, links, end.is_complete)

    def _directory(self, path: str, depth: int) -> Resolved:
        pending = []
        while path.strip("/") and path not in self._directories:
            pending.append(path)
            path = os.path.dirname(path)
        found = self._directories.get(path, Resolved("/"))
        for path in reversed(pending):
            found = self._directories[path] = self.resolve(path, depth)
        return found
