"""Selects entries by size and owner. The scan, the removal and `explain` all ask here."""

import stat
from functools import cached_property

from sweeper.config.policy import TreePolicy
from sweeper.linux.statuses import Statuses, distinct
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import EntryTest, TreeScanOptions, read_tree
from sweeper.linux.users import user_name


class Filter:
    """False if the policy has none of these keys."""

    def __init__(self, policy: TreePolicy) -> None:
        self._above = -1 if policy.larger_than is None else policy.larger_than
        self._below = policy.smaller_than or float("inf")
        self._owners = {user.uid for user in policy.owner}
        self._excluded = {user.uid for user in policy.exclude_owner}
        self._only_directories = policy.type == "empty_dir"
        self.by_size, self.by_owner = policy.selects_by_size, bool(self._owners or self._excluded)

    def __bool__(self) -> bool:
        return self.by_size or self.by_owner

    def takes_size(self, size: int) -> bool:
        return self._above < size < self._below

    def takes_owner(self, uid: int) -> bool:
        return uid not in self._excluded and (not self._owners or uid in self._owners)

    @cached_property
    def contents_test(self) -> EntryTest | None:
        """Tells what a directory may contain and still go. None if it may contain anything."""
        return self._why_excluded if self.by_owner or self._only_directories else None

    def passing(self, directory: int, found: Statuses, stop: Stop) -> list[bool]:
        """Returns whether each entry passes. A directory that cannot be measured does, and a guard then holds it."""
        passes = [True] * len(found)
        if self.by_owner:
            passes = list(map({uid for uid in distinct(found.uids) if self.takes_owner(uid)}.__contains__, found.uids))
        if not self.by_size:
            return passes
        for position, (mode, size) in enumerate(zip(found.modes, found.sizes, strict=True)):
            if not stat.S_ISDIR(mode):
                passes[position] &= self.takes_size(size)
            elif passes[position]:
                tree = read_tree(directory, found.names[position], TreeScanOptions(stop))
                passes[position] = bool(tree.unreadable) or self.takes_size(tree.size)
        return passes

    def _why_excluded(self, mode: int, uid: int) -> str | None:
        if self._only_directories and not stat.S_ISDIR(mode):
            return "which is not a directory"
        return None if self.takes_owner(uid) else f"which belongs to {user_name(uid)}"
