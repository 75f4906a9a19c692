"""Reads the `current` links again before each removal."""

import os

from sweeper.config.policy import RootedPolicy
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.guard_context import links_to_read, with_fresh_links
from sweeper.linux.syscalls import Identity, identity


class FreshLinks:
    def __init__(self, snapshot: GuardContext, policy: RootedPolicy, root: Root) -> None:
        self._snapshot, self._policy, self._root = snapshot, policy, root
        self._links = [*links_to_read(snapshot, policy, root), *snapshot.links_beside.get(root.path, ())]
        self._targets: list[Identity] | None = None
        self._context = snapshot

    def read(self, quickly: bool = False) -> GuardContext:
        """Returns the guards' context with the links as they are now.

        With `quickly`, the way to each target is traced again only if a target has changed. That is enough around the
        renaming of a directory: a link whose way passed through the directory leads nowhere after it.
        """
        targets = self._find_targets()
        if not quickly or targets is None or targets != self._targets:
            self._context = with_fresh_links(self._snapshot, self._policy, self._root)
            # A link that moved in between may not be where the trace saw it.
            traced = {target for fresh in self._context.live[:2] for target in fresh.targets}
            is_traced = targets is not None and (not targets or traced == set(targets))
            self._targets = targets if is_traced else None
        return self._context

    def _find_targets(self) -> list[Identity] | None:
        try:
            return [identity(os.stat(link)) for link in self._links]
        except OSError:
            return None
