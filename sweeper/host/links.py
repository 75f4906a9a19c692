"""Finds the symlinks whose targets stay: those that `keep_links` names, and those beside a root that lead into it.

Of the unnamed links in a root, only `current` counts. The others are entries, with rules of their own.
"""

import errno
import os
import time
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from sweeper._text import with_parents
from sweeper.config.locations import PathGlob, link_glob
from sweeper.config.policy import RootedPolicy
from sweeper.errors import AbortError, cause
from sweeper.guards.facts import CurrentTargets
from sweeper.linux.expand import GlobLimitError, expand, expand_all
from sweeper.linux.mounts import mounts_to_avoid
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import Resolver, trace

_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_RACY_SECONDS = 2
"""A second change this soon may leave a directory's ctime as it was."""


def follow_links(links: Iterable[str], required: Container[str] = ()) -> CurrentTargets:
    live = CurrentTargets()
    for link in links:
        traced = trace(link)
        live.way.update(traced.way)
        if traced.target:
            live.targets.add(identity(traced.target))
            continue
        live.missing.add((identity(traced.lineage[-1]), traced.stopped_at or ""))
        if link in required:
            live.broken = link
    return live


def kept_links(policy: RootedPolicy, roots: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Returns the links for each root. One without a wildcard is listed even if it is missing, as it may appear."""
    globs = {root: [link_glob(text, root) for text in policy.keep_links] for root in roots if policy.keep_links}
    found = {glob: _links(glob, []) for glob in {glob for each in globs.values() for glob in each}}
    return {root: tuple(link for glob in each for link in found[glob]) for root, each in globs.items()}


def check_kept_links(policy: RootedPolicy, root: str) -> None:
    """Raises `AbortError` unless it is known where each link leads, or that it leads nowhere."""
    trouble: list[tuple[str, OSError]] = []
    try:
        links = [link for text in policy.keep_links for link in _links(link_glob(text, root), trouble)]
    except GlobLimitError as error:
        raise AbortError("current", str(error)) from None
    trouble += [(link, failure) for link in links if (failure := trace(link).error)]
    for path, problem in trouble:
        if problem.errno not in _LEADS_NOWHERE:
            fix = "check its permissions, or correct `keep_links`"
            raise AbortError("current", f"{path} cannot be read ({cause(problem)}), so what to keep is unknown; {fix}")


def _links(glob: PathGlob, unreadable: list[tuple[str, OSError]]) -> list[str]:
    if not glob.pattern:
        return [glob.base]
    return [path for path in expand(glob, unreadable) if _may_be_link(path)]


def _may_be_link(path: str) -> bool:
    try:
        os.readlink(path)
    except OSError as error:
        return error.errno not in (errno.EINVAL, *_LEADS_NOWHERE)
    return True


class LinksBeside:
    def __init__(self, policy: RootedPolicy, roots: Sequence[str]) -> None:
        """`roots` are resolved. One that the config names through a link has two directories above it."""
        self._roots = frozenset(roots)
        self._parents = sorted({os.path.dirname(path) for path in (*roots, *expand_all(policy.root))})
        self._own_links = {os.path.join(root, "current"): root for root in roots}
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
        resolver = Resolver(mounts_to_avoid((*self._roots, *self._parents)))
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
