"""Selects entries by size, owner and emptiness. The scan, the removal and `explain` all ask here."""

import os
import stat
from functools import cached_property

from sweeper.config.globs import is_reserved
from sweeper.config.policy import TreePolicy
from sweeper.linux.cursor import Cursor, opened
from sweeper.linux.statuses import Statuses, distinct
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity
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


class EmptyTrees:
    """`type = "empty_dir"`: tells the directories that have nothing in them but empty directories."""

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._filled: set[Identity] = set()
        """Directories above some content. Without them, a walk would search a deep tree anew from each level."""

    def is_empty(self, parent: int, name: str) -> bool:
        """False for a tree that has a mount, a reserved name or a part that cannot be read."""
        with Cursor(os.dup(parent)) as cursor:
            try:
                if self._is_empty(cursor, name):
                    return True
            except PermissionError:
                if not cursor.parts:
                    return True  # it may be: as an item, it is held and reported as unreadable
            except OSError:
                pass
            self._filled.update(cursor.lineage[2:])
        return False

    def is_empty_in(self, root: str, parts: tuple[str, ...], name: str) -> bool:
        try:
            with opened(os.path.join(root, *parts)) as parent:
                return self.is_empty(parent, name)
        except OSError:
            return False

    def _is_empty(self, cursor: Cursor, name: str) -> bool:
        for subdirectories in cursor.descend([name]):
            self._stop.check()
            if cursor.identity in self._filled:
                return False
            with os.scandir(cursor.descriptor) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False) or is_reserved(entry.name):
                        return False
                    subdirectories.append(entry.name)
        return True
