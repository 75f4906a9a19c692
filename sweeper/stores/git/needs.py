"""Finds what the worktrees that policies select need of their repositories, which may lie anywhere."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sweeper.config.policy import WorktreesPolicy
from sweeper.guards.facts import Root
from sweeper.host.context import RunContext
from sweeper.host.holds import Names
from sweeper.host.neighbours import Neighbours
from sweeper.linux.expand import expand_all
from sweeper.linux.trace import trace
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


_FOUND: WeakKeyDictionary[Neighbours, dict[str, list[Worktree]]] = WeakKeyDictionary()
"""They are looked for as often as the index of policies is renewed, not once for each policy."""


def selected_worktrees(context: RunContext, near: Sequence[str]) -> dict[str, list[Worktree]]:
    """Returns the linked worktrees of all policies, by repository. Enters no remote mount but those of `near`."""
    if (neighbours := context.host.neighbours(near)) not in _FOUND:
        names = Names(near)
        found = (
            Worktree(name, path, registration)
            for name, policy in context.config.policies.items()
            if isinstance(policy, WorktreesPolicy)
            for path in _checkouts(policy, replace(context, name=name, unfinished=()), names)
            if (registration := names.registration_of(path))
        )
        by_repository = attrgetter("repository")
        _FOUND[neighbours] = {path: [*its] for path, its in groupby(sorted(found, key=by_repository), by_repository)}
    return _FOUND[neighbours]


def _checkouts(policy: WorktreesPolicy, context: RunContext, names: Names) -> Iterator[str]:
    """Roots that the guards refuse count too, since their worktrees stay."""
    traces = (trace(path) for path in expand_all(policy.root, names.avoid) if names.is_in_reach(f"{path}/."))
    for listing in walk_names(policy, context, [Root.of(each) for each in traces if each.target]):
        for name in listing.names():
            with contextlib.suppress(OSError), open_directory_of(listing.root, (*listing.parts, name)) as cursor:
                yield from (site.path for site in find_sites(cursor, listing.prefix + name, context.stop, nested=False))
