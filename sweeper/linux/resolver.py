"""Resolves many paths quickly, without entering given mounts."""

import os
from typing import NamedTuple

_MOST_LINKS = 40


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
        directory, name = os.path.split(path)
        parent = self._directory(directory, depth)
        if name in ("", ".", ".."):
            return parent._replace(path=os.path.dirname(parent.path) if name == ".." else parent.path)
        path = os.path.join(parent.path, name)
        if not parent.is_complete or path in self._avoid or depth > _MOST_LINKS:
            return Resolved(path, parent.links, False)
        try:
            target = os.readlink(path)
        except OSError:
            return Resolved(path, parent.links)
        end = self.resolve(os.path.join(parent.path, target), depth + 1)
        return end._replace(links=tuple(dict.fromkeys((*parent.links, path, *end.links))))

    def _directory(self, path: str, depth: int) -> Resolved:
        pending = []
        while path.strip("/") and path not in self._directories:
            pending.append(path)
            path = os.path.dirname(path)
        found = self._directories.get(path, Resolved("/"))
        for path in reversed(pending):
            found = self._directories[path] = self.resolve(path, depth)
        return found
