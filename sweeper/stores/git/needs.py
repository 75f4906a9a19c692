"""Finds what the worktrees that policies select need of their repositories, which may lie anywhere."""

import contextlib
import os
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sweeper._text import with_parents
from sweeper.config.locations import PathGlob
from sweeper.config.policy import WorktreesPolicy
from sweeper.guards.facts import Root
from sweeper.host.context import RunContext
from sweeper.host.holds import Names
from sweeper.host.neighbours import Neighbours
from sweeper.linux.cursor import Cursor, list_directory, open_directory, pass_over
from sweeper.linux.expand import expand_all
from sweeper.linux.files import PointerError, pointer_target
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import is_within, trace
from sweeper.stores.files.listing import open_directory_of
from sweeper.stores.files.walk import walk_names
from sweeper.stores.git.locate import find_sites

_SHARED = ("HEAD", "config", "objects", "refs", "packed-refs", "reftable", "shallow")
"""Not the whole git directory: a bare one may contain checkouts and caches that other policies clean."""


class Worktree(NamedTuple):
    policy: str
    path: str
    registration: str

    @property
    def repository(self) -> str:
        return os.path.dirname(os.path.dirname(self.registration))

    def needs(self) -> list[str]:
        return [self.registration, *(f"{self.repository}/{name}" for name in _SHARED)]


_FOUND: WeakKeyDictionary[Neighbours, tuple[dict[str, list[Worktree]], list[tuple[str, str]]]] = WeakKeyDictionary()
"""The worktrees in reach, and `_mounts_out_of_reach`. They are renewed with the index of policies."""


def selected_worktrees(context: RunContext, near: Sequence[str]) -> dict[str, list[Worktree]]:
    """Returns the linked worktrees of all policies, by repository. Enters no remote mount but those of `near`.

    For the other mounts it goes by what the repositories in `near` say of their worktrees.
    """
    if (neighbours := context.host.neighbours(near)) not in _FOUND:
        names = Names(near)
        policies = {name: each for name, each in context.config.policies.items() if isinstance(each, WorktreesPolicy)}
        found = (
            Worktree(name, path, registration)
            for name, policy in policies.items()
            for path in _checkouts(policy, replace(context, name=name, unfinished=()), names)
            if (registration := names.registration_of(path))
        )
        mounts = [(name, mount) for name, policy in policies.items() for mount in _mounts_out_of_reach(policy, names)]
        _FOUND[neighbours] = _by_repository(found), mounts
    in_reach, mounts = _FOUND[neighbours]
    if not mounts:
        return in_reach
    unseen = (
        Worktree(name, path, registration)
        for registration, path in _registered(near, context.stop)
        for name, mount in mounts
        if is_within(path, mount)
    )
    return _by_repository(chain(unseen, *in_reach.values()))


def _by_repository(worktrees: Iterable[Worktree]) -> dict[str, list[Worktree]]:
    key = attrgetter("repository")
    return {path: [*its] for path, its in groupby(sorted(worktrees, key=key), key)}


def _mounts_out_of_reach(policy: WorktreesPolicy, names: Names) -> Iterator[str]:
    """Yields the mounts to avoid on which a policy may have a root."""
    roots = [names.resolved(path) for path in expand_all(policy.root, names.avoid)]
    bases = [names.resolved(glob.base) for glob in policy.root if glob.pattern]
    for mount in names.avoid:
        if any(is_within(path, mount) for path in roots + bases) or any(is_within(mount, base) for base in bases):
            yield mount


def _registered(roots: Sequence[str], stop: Stop) -> Iterator[tuple[str, str]]:
    """Yields each registration of the repositories in and around some roots, with the worktree that it names."""
    names = Names(roots)
    for root in roots:
        for repository in chain(with_parents(os.path.dirname(root)), _with_registrations(root, names.avoid, stop)):
            for pointer in expand_all([PathGlob(repository, ("worktrees", "*", "gitdir"))], names.avoid):
                with contextlib.suppress(OSError, PointerError):
                    yield os.path.dirname(pointer), os.path.dirname(names.resolved(pointer_target(pointer)))


def _with_registrations(root: str, avoid: Container[str], stop: Stop) -> Iterator[str]:
    """Yields the git directories at and beneath a root that have linked worktrees."""
    with contextlib.suppress(OSError), Cursor(open_directory(root)) as cursor:
        for to_enter in cursor.descend(None, on_error=pass_over):
            stop.check()
            with contextlib.suppress(OSError):
                directories, others = list_directory(cursor.descriptor)
                here = os.path.join(root, *cursor.parts)
                to_enter += (name for name in directories if os.path.join(here, name) not in avoid)
                if "worktrees" in directories and "HEAD" in others:
                    yield here


def _checkouts(policy: WorktreesPolicy, context: RunContext, names: Names) -> Iterator[str]:
    """Roots that the guards refuse count too, since their worktrees stay."""
    traces = (trace(path) for path in expand_all(policy.root, names.avoid) if names.is_in_reach(f"{path}/."))
    for listing in walk_names(policy, context, [Root.of(each) for each in traces if each.target]):
        for name in listing.names():
            with contextlib.suppress(OSError), open_directory_of(listing.root, (*listing.parts, name)) as cursor:
                yield from (site.path for site in find_sites(cursor, listing.prefix + name, context.stop, nested=False))
