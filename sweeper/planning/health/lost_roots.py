"""Tells from earlier runs that a root has lost its disk, and words the hints for a missing root to suit."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from sweeper._text import escape, plural
from sweeper.config.policy import RootedPolicy
from sweeper.core.plan import Plan
from sweeper.core.problem import Problem, SeenRoot
from sweeper.errors import AbortError
from sweeper.guards.root import missing_root
from sweeper.host.roots import unmatched_glob
from sweeper.linux.mounts import filesystem_type
from sweeper.linux.trace import is_within, trace, with_parents

_MOST_ROOTS = 200
_VOLATILE = ("tmpfs", "ramfs", "overlay")


def check_roots(plan: Plan, earlier: Mapping[str, SeenRoot]) -> tuple[Plan, dict[str, SeenRoot]]:
    """Returns the plan with its problems, and what the next run should compare with."""
    if not isinstance(policy := plan.policy, RootedPolicy):
        return plan, {}
    seen = dict(earlier)  # ad hoc runs share one history, so other roots stay in it
    for path, items in islice(_places(plan, policy, earlier), _MOST_ROOTS):
        last = seen.pop(path, None)
        with suppress(OSError):
            if items:
                seen[path] = _look(path, items)
            elif last and not policy.missing_ok and (fault := _loss(plan, policy, path, last)):
                seen[path] = last
                plan = _reporting(
                    plan, policy, path, f"{fault}. It had {plural(last.items, 'item')} when it was last seen"
                )
            elif last and not plan.roots and plan.aborts:  # it was not looked at
                seen[path] = last
    return plan, dict(list(seen.items())[-_MOST_ROOTS:])


def _places(plan: Plan, policy: RootedPolicy, earlier: Mapping[str, SeenRoot]) -> Iterator[tuple[str, int]]:
    """Yields the fixed part of each root, and the matches that are on other disks, with their numbers of items."""
    counts = {root.inventory.root: len(root.inventory) for root in plan.roots}
    bases = {glob.base: os.path.realpath(glob.base) for glob in policy.root}
    for base, real in bases.items():
        yield base, counts.get(real) or sum(count for root, count in counts.items() if is_within(root, real))
    if globbed := [bases[glob.base] for glob in policy.root if glob.pattern]:
        devices = set(map(_device, globbed))
        for path in sorted({*counts, *earlier} - {*bases, *bases.values()}):
            if any(is_within(path, base) for base in globbed) and (path in earlier or _device(path) not in devices):
                yield path, counts.get(path, 0)


def _look(path: str, items: int) -> SeenRoot:
    status, real = os.stat(path), os.path.realpath(path)
    top = real
    for above in with_parents(real)[1:]:  # not the mount table, which has a sandbox's own binds too
        if os.stat(above).st_dev != status.st_dev:
            break
        top = above
    return SeenRoot(items, status.st_dev, top, f"{os.statvfs(path).f_fsid}:{status.st_ino}")


def _loss(plan: Plan, policy: RootedPolicy, path: str, last: SeenRoot) -> str | None:
    """Returns what has become of a place that has no items now, if that is not ordinary."""
    globs = [glob for glob in policy.root if glob.base == path]
    if trace(path).is_missing:
        # A match may come and go, even as a subvolume. An unmounted disk leaves its mount point behind.
        is_lost = globs or (os.path.isdir(last.top) and _device(last.top) != last.device)
        return f"{path} does not exist" if is_lost else None
    now = _look(path, 0)
    # A reboot can give the same disk another number, and a filesystem in memory starts empty.
    if now.device != last.device and (now.top != last.top or (now.identity != last.identity and _is_lasting(path))):
        return f"{path} has no items, and is on another device"
    return next((f"no root matches {glob}" for glob in globs if unmatched_glob(glob) in plan.problems), None)


def _reporting(plan: Plan, policy: RootedPolicy, path: str, finding: str) -> Plan:
    """Replaces the hint at missing_ok, which would silence a true alarm."""
    message = f"{finding}. Is the disk mounted?"
    hinting = [unmatched_glob(glob) for glob in policy.root if glob.base == path]
    plan = replace(plan, problems=tuple(each for each in plan.problems if each not in hinting))
    missing = missing_root(path).message
    if any(abort.message == missing for abort in plan.aborts):
        aborts = (AbortError("root", message) if each.message == missing else each for each in plan.aborts)
        return replace(plan, aborts=tuple(aborts))
    return plan.adding(problems=[Problem("nothing-selected", escape(message))])


def _device(path: str) -> int:
    """Returns the device of the path, or of the nearest directory above it that exists."""
    return trace(path).lineage[-1].st_dev


def _is_lasting(path: str) -> bool:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return filesystem_type(descriptor) not in _VOLATILE
    finally:
        os.close(descriptor)
