"""Builds one policy's `GuardContext`, and renews it as the run goes on."""

import contextlib
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from sweeper._text import with_parents
from sweeper.config.policy import RootedPolicy
from sweeper.guards.facts import Active, GuardContext, NeededPath, Root
from sweeper.guards.policy_guards import needs_leases
from sweeper.host.active_query import ActiveSource
from sweeper.host.links import LinksBeside, follow_links, follow_unnamed, kept_links
from sweeper.host.roots import links_of, root_identities
from sweeper.host.snapshot import Host, Snapshot, link_and_target
from sweeper.linux.lease import believable_in
from sweeper.linux.syscalls import Identity, peek

_MOST_LINKS_PER_BATCH = 64


class GuardContextSource:
    def __init__(
        self, policy: RootedPolicy, host: Host, roots: Sequence[Root], others: Mapping[Identity, NeededPath]
    ) -> None:
        """`others` is what other policies need beneath the roots."""
        self._others = others
        self._policy, self._host, self._roots = policy, host, roots
        self._real_roots, linked = root_identities(policy, roots)
        self._identities = self._real_roots | linked
        if policy.move_to:  # the scan stays out of it, as out of another root
            self._identities |= set(link_and_target(policy.move_to))
        self._needed = host.pending_state_dirs() | _needed_by(policy, roots)
        self._links_beside = LinksBeside(policy, [root.path for root in roots])
        self._snapshot = host.snapshot()
        self._active = ActiveSource(policy.active)
        self._guard_context = self._combine(self._snapshot, self._active.current())

    def current(self, workers: Container[int] = ()) -> GuardContext:
        """Returns the same object until the host's snapshot or the answer of the `active` query is renewed."""
        active = self._active.current()  # first, or a slow query would leave the snapshot old
        snapshot = self._host.snapshot(workers)
        if snapshot is not self._snapshot or active is not self._guard_context.active:
            self._snapshot, self._guard_context = snapshot, self._combine(snapshot, active)
        return self._guard_context

    def _combine(self, snapshot: Snapshot, active: Active) -> GuardContext:
        policy = self._policy
        named = (*self._identities, *self._needed, *self._others, *active.identities)
        mounts = self._mounts_beneath_roots(snapshot.mounts)
        kept = kept_links(policy, (root.path for root in self._roots))
        sources = self._mounts_beneath_roots(snapshot.bind_sources)
        beside, unnamed = self._links_beside.current()
        missing = (name for _, name in (*snapshot.live.missing, *unnamed.missing))
        return GuardContext(
            live=(snapshot.live, unnamed) if beside else (snapshot.live,),
            links_beside={root: links for root, links in beside.items() if len(links) <= _MOST_LINKS_PER_BATCH},
            links=snapshot.links if len(snapshot.links) <= _MOST_LINKS_PER_BATCH else (),
            kept_links={root: links for root, links in kept.items() if len(links) <= _MOST_LINKS_PER_BATCH},
            holders=snapshot.holdings.holders,
            hidden_processes=snapshot.holdings.hidden,
            must_see_processes=policy.require_in_use_check,
            lease_roots=believable_in(root.path for root in self._roots)
            if needs_leases(snapshot.holdings.hidden)
            else frozenset(),
            mounts=frozenset(mounts),
            bind_sources={path: snapshot.bind_sources[path] for path in sources},
            active=active,
            areas=snapshot.areas,
            allowed_tiers=policy.allow_tier,
            own=snapshot.own,
            needed=self._needed,
            other_policies=self._others,
            roots=self._identities,
            real_roots=self._real_roots,
            inodes=snapshot.inodes.union(
                (inode for _, inode in (*named, *unnamed.way)), mounts.values(), sources.values()
            ),
            names=frozenset((*map(os.path.basename, active.names), *missing)),
        )

    def _mounts_beneath_roots(self, mount_points: Iterable[str]) -> dict[str, int]:
        """Returns the inode of each mount beneath a root. Other mounts are not visited, as they may hang."""
        roots = {root.path for root in self._roots}
        if self._policy.trash_dir:
            roots.add(os.path.realpath(self._policy.trash_dir))
        inodes = {}
        for path in mount_points:
            if not roots.isdisjoint(with_parents(path)[1:]):
                with contextlib.suppress(OSError):
                    inodes[path] = peek(path)[0][1]
        return inodes


def links_to_read(guard_context: GuardContext, policy: RootedPolicy, root: Root) -> list[str]:
    """Returns the links that are read again before each removal in a root."""
    kept = guard_context.kept_links.get(root.path, ())
    return list(dict.fromkeys((*links_of(policy, root), *kept, *guard_context.links)))


def with_fresh_links(guard_context: GuardContext, policy: RootedPolicy, root: Root) -> GuardContext:
    """Reads the `current` links now. Past a few dozen, other roots' links are left to the snapshot."""
    links, beside = links_to_read(guard_context, policy, root), guard_context.links_beside.get(root.path, ())
    if not links and not beside:
        return guard_context
    live, unnamed = follow_links(links, required=links_of(policy, root)), follow_unnamed(beside)
    inodes = {inode for _, inode in (*live.way, *unnamed.way)}
    return replace(
        guard_context,
        live=(live, unnamed, *guard_context.live),
        inodes=guard_context.inodes if inodes <= guard_context.inodes else guard_context.inodes | inodes,
        names=guard_context.names.union(name for _, name in (*live.missing, *unnamed.missing)),
    )


def _needed_by(policy: RootedPolicy, roots: Sequence[Root]) -> dict[Identity, str]:
    """Returns the files without which the policy would abort. Nothing renews a `require_file`, so it would expire."""
    paths = {}
    if policy.require_file:
        paths = {os.path.join(root.path, policy.require_file): "the policy's require_file" for root in roots}
    paths |= {directory: f"the policy's {key}" for directory, key in policy.output_directories.items()}
    for database in policy.databases:
        paths |= dict.fromkeys((database, os.path.realpath(database) + "-wal"), "the database of the active query")
    return {found: what for path, what in paths.items() for found in link_and_target(path)}
