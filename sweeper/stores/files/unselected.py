"""Says whether a path is an item, and if not, why: by its names as a scan does, and then by its size and owner."""

import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from sweeper._text import human_size
from sweeper.config.owners import user_name
from sweeper.config.policy import SelectingPolicy
from sweeper.linux.cursor import open_directory
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.stores.files.empty_trees import EmptyTrees
from sweeper.stores.files.filters import Filter
from sweeper.stores.selection.names import Verdict, verdict_on


class Mismatch(NamedTuple):
    key: str
    phrase: str
    """Such as "belongs to alice"."""


def judge_path(
    policy: SelectingPolicy, root: str, parts: Sequence[str], is_directory: bool, measure: bool = True
) -> tuple[Verdict, str | None]:
    """Returns the verdict, and a phrase if it is not the name's fault. Without `measure`, a tree of any size passes."""

    def is_empty(above: tuple[str, ...], name: str) -> bool:
        return EmptyTrees(Stop()).is_empty_at(os.path.join(root, *above, name))

    verdict = verdict_on(policy, tuple(parts), is_directory, is_empty)
    path = os.path.join(root, *parts[: verdict.depth])
    if verdict.key == "type" and policy.type == "empty_dir" and os.path.isdir(path) and not os.path.islink(path):
        return verdict, "is not empty"
    if verdict.key is None and (why := _why_filtered_out(policy, path, measure)):
        return verdict._replace(key=why.key), why.phrase
    return verdict, None


def _why_filtered_out(policy: SelectingPolicy, path: str, measure: bool) -> Mismatch | None:
    """Returns None if the entry passes or cannot be read."""
    wanted = Filter(policy)
    try:
        status = os.lstat(path)
        is_directory = stat.S_ISDIR(status.st_mode)
        if not wanted.takes_owner(status.st_uid):
            is_excluded = any(user.uid == status.st_uid for user in policy.exclude_owner)
            return Mismatch("exclude_owner" if is_excluded else "owner", f"belongs to {user_name(status.st_uid)}")
        if not wanted.by_size or (is_directory and not measure):
            return None
        size = _tree_size(path) if is_directory else status.st_size
    except OSError:
        return None
    if wanted.takes_size(size):
        return None
    key = "smaller_than" if policy.smaller_than and size >= policy.smaller_than else "larger_than"
    exact = f" ({size:,} bytes)" if size >= 1024 else ""
    return Mismatch(key, f"has {human_size(size)}{exact}")


def _tree_size(path: str) -> int:
    parent = open_directory(os.path.dirname(path))
    try:
        return read_tree(parent, os.path.basename(path), TreeScanOptions(Stop())).size
    finally:
        os.close(parent)
