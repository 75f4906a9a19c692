"""What the doubts may ask about a root's files. Nothing is read until they do."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from sweeper.config.globs import Matcher
from sweeper.config.policy import SelectingPolicy
from sweeper.core.inventory import Inventory
from sweeper.linux.processes import Holder
from sweeper.linux.procfs import writes_to
from sweeper.linux.statuses import UNKNOWN, Statuses
from sweeper.linux.syscalls import Identity, identity
from sweeper.stores.files.select import is_companion

_MOST_ENTRIES = 1000
_DEEPEST = 3


def file_size(inventory: Inventory, index: int) -> int | None:
    listing, position = inventory.locate(index)
    _, _, size, mode = listing.fingerprint(position)
    return int(size) if stat.S_ISREG(int(mode)) else None


def birth(inventory: Inventory, index: int) -> float | None:
    directory, name = os.path.split(inventory.target(index))
    try:
        descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        return next((time for time in Statuses(descriptor, [name]).times("btime") if time != UNKNOWN), None)
    finally:
        os.close(descriptor)


def is_being_written(inventory: Inventory, holders: Mapping[Identity, list[Holder]], index: int) -> bool:
    try:
        status = os.lstat(inventory.target(index))
    except OSError:
        return False
    pids = {holder.pid for holder in holders.get(identity(status), ())} if stat.S_ISREG(status.st_mode) else set()
    return any(writes_to(pid, identity(status)) for pid in pids)


def passed_over(root: str, policy: SelectingPolicy, others: Sequence[tuple[str, SelectingPolicy]]) -> Iterator[str]:
    return left_out_unasked(_files(root, ""), root, policy, others)


def left_out_unasked(
    paths: Iterable[str], root: str, policy: SelectingPolicy, others: Sequence[tuple[str, SelectingPolicy]]
) -> Iterator[str]:
    """Yields those of some paths in a root that no key leaves out on purpose, and that no other policy selects."""
    if policy.selects_by_size or policy.owner or policy.exclude_owner:
        return
    for path in islice(paths, _MOST_ENTRIES):
        name = path.rpartition("/")[2]
        is_meant = path == policy.require_file or policy.keep_marker.among([name]) or is_companion(name, policy)
        if is_meant or name.startswith(".") or _reaches(Matcher.for_exclude(policy.exclude), path):
            continue
        beneath = ((other, f"{root}/{path}".removeprefix(f"{its_root}/")) for its_root, other in others)
        if not any(
            its_path != f"{root}/{path}" and _reaches(Matcher.for_match(other.patterns), its_path)
            for other, its_path in beneath
        ):
            yield path


def _files(root: str, prefix: str) -> Iterator[str]:
    try:
        with os.scandir(f"{root}/{prefix}") as found:
            entries = [each for each in islice(found, _MOST_ENTRIES) if not each.name.startswith((".", "lost+found"))]
    except OSError:
        return
    for entry in entries:
        if entry.is_file(follow_symlinks=False):
            yield prefix + entry.name
        elif entry.is_dir(follow_symlinks=False) and prefix.count("/") < _DEEPEST:
            yield from _files(root, f"{prefix}{entry.name}/")


def _reaches(matcher: Matcher, path: str) -> bool:
    """Whether some patterns match a path, or a directory on the way to it."""
    for name in path.split("/"):
        if matcher.test(name):
            return True
        matcher = matcher.enter(name)
    return False
