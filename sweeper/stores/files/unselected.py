"""Says which of the keys for size, owner and emptiness leaves an entry out."""

import os
import stat
from typing import NamedTuple

from sweeper._text import human_size
from sweeper.config.owners import user_name
from sweeper.config.policy import SelectingPolicy
from sweeper.linux.cursor import open_directory
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.stores.files.empty_trees import EmptyTrees
from sweeper.stores.files.filters import Filter


class Mismatch(NamedTuple):
    key: str
    phrase: str
    """Such as "belongs to alice"."""


def why_filtered_out(policy: SelectingPolicy, path: str, measure: bool = True) -> Mismatch | None:
    """Returns None if the entry passes or cannot be read. Without `measure`, a directory of any size passes."""
    wanted = Filter(policy)
    try:
        status = os.lstat(path)
        is_directory = stat.S_ISDIR(status.st_mode)
        if not wanted.takes_owner(status.st_uid):
            is_excluded = any(user.uid == status.st_uid for user in policy.exclude_owner)
            return Mismatch("exclude_owner" if is_excluded else "owner", f"belongs to {user_name(status.st_uid)}")
        if policy.type == "empty_dir" and is_directory and not EmptyTrees(Stop()).is_empty_at(path):
            return Mismatch("type", "is not empty")
        if not wanted.by_size or (is_directory and not measure):
            return None
        size = _tree_size(path) if is_directory else status.st_size
    except OSError:
        return None
    if wanted.takes_size(size):
        return None
    key = "smaller_than" if policy.smaller_than and size >= policy.smaller_than else "larger_than"
    return Mismatch(key, f"has {human_size(size)}" + f" ({size:,} bytes)" * (size >= 1024))


def _tree_size(path: str) -> int:
    parent = open_directory(os.path.dirname(path))
    try:
        return read_tree(parent, os.path.basename(path), TreeScanOptions(Stop())).size
    finally:
        os.close(parent)
