"""Finds the symlinks beside a root that lead into it, such as a `current` that no policy names.

Of the links in a root, only `current` counts. The others are entries, with rules of their own.
"""

import os
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from sweeper.config.policy import RootedPolicy
from sweeper.guards.facts import CurrentTargets
from sweeper.host.snapshot import follow_links
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.linux.mounts import remote_mount_points
from sweeper.linux.trace import Resolver, with_parents

_RACY_SECONDS = 2
"""A second change this soon may leave a directory's ctime as it was."""


class LinksBeside:
    def __init__(self, policy: RootedPolicy, roots: Sequence[str]) -> None:
        """`roots` are resolved. One that the config names through a link has two directories above it."""
        self._roots = frozenset(roots)
        self._parents = sorted({os.path.dirname(path) for path in (*roots, *_as_configured(policy))})
        self._own_links = {os.path.join(root, "current"): root for root in roots}
        self._on_the_way = {above for path in (*roots, *self._parents) for above in with_parents(path)}
        self._found: tuple[dict[str, tuple[str, ...]], CurrentTargets] = {}, CurrentTargets()
        self._expires = 0.0

    def current(self) -> tuple[dict[str, tuple[str, ...]], CurrentTargets]:
        """Returns the links that lead into each root, and where they lead. A slow answer is kept for a while."""
        if (began := time.monotonic()) >= self._expires:
            links = self._find()
            self._found = links, follow_unnamed(chain.from_iterable(links.values()))
            self._expires = began + 5 * (time.monotonic() - began)
        return self._found

    def _find(self) -> dict[str, tuple[str, ...]]:
        beside = (link for parent in self._parents for link in _links_in(parent))
        if not (links := dict.fromkeys(chain(beside, filter(os.path.islink, self._own_links)))):
            return {}
        # Most of them lead elsewhere, perhaps to a mount that hangs.
        resolver = Resolver(frozenset(remote_mount_points()) - self._on_the_way)
        found: dict[str, list[str]] = {}
        for link in links:
            end = resolver.resolve(link)
            way = (end.path, *(each for each in end.links if each != link)) if end.is_complete else ()
            for root in self._roots.intersection(above for path in way for above in with_parents(path)[1:]):
                is_own = self._own_links.get(link) == root and os.path.lexists(end.path)
                if is_own or root not in with_parents(link):
                    found.setdefault(root, []).append(link)
        return {root: tuple(each) for root, each in found.items()}


def follow_unnamed(links: Iterable[str]) -> CurrentTargets:
    return replace(follow_links(links), are_named=False)


def _as_configured(policy: RootedPolicy) -> list[str]:
    try:
        return [path for glob in policy.root for path in expand(glob, [])]
    except GlobLimitError:  # the root guard reports it
        return []


def _links_in(directory: str) -> list[str]:
    """Many policies can have their roots in one directory. While that is unchanged, it is listed once a second."""
    try:
        status = os.stat(directory)
        if status.st_ctime > time.time() - _RACY_SECONDS:
            return _list_links(directory)
        return _settled_links(directory, (status.st_ino, status.st_ctime_ns, int(time.monotonic())))
    except OSError:
        return []


@lru_cache(maxsize=16)
def _settled_links(directory: str, _version: Hashable) -> list[str]:
    return _list_links(directory)


def _list_links(directory: str) -> list[str]:
    with os.scandir(directory) as entries:
        return [entry.path for entry in entries if entry.is_symlink()]
