"""Finds out why a policy has nothing that it can clean: a wrong selection, or a root that has lost its disk."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from sweeper._text import escape, plural, with_parents
from sweeper.config.globs import Matcher, Pattern
from sweeper.config.policy import ArrangedPolicy, RootedPolicy
from sweeper.core.decision import Reason
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem, SeenRoot
from sweeper.core.shapes import read_name
from sweeper.errors import AbortError
from sweeper.guards.root import MissingRootError
from sweeper.host.roots import unmatched_glob
from sweeper.linux.mounts import filesystem_type
from sweeper.linux.trace import is_within, trace

_FEWEST_FILES = 3
_FEWEST_DATED_GROUPS = 5
_FEWEST_GROUPS = 10
_DAY = 86400.0
_MOST_ROOTS = 200
_VOLATILE = ("tmpfs", "ramfs", "overlay")


def empty_selections(plan: Plan) -> Iterator[Problem]:
    if not isinstance(plan.policy, ArrangedPolicy):
        return
    policy = plan.policy
    may_run_dry = policy.missing_ok or policy.min_keep == 0 or policy.type in ("dangling", "empty_dir")
    if policy.counts_items and not may_run_dry and not any(len(root.inventory) for root in plan.roots):
        yield from islice(filter(None, map(_only_other_files, plan.roots)), 1)
    if policy.grouped and (policy.floor or policy.counts_items):
        yield from filter(None, (_groups_of_one(root, policy) for root in plan.roots))


def match_too_shallow(plan: Plan) -> str | None:
    """Returns a hint if the policy selects nothing, but its patterns would one level down."""
    if plan.total or not isinstance(plan.policy, ArrangedPolicy):
        return None
    policy = plan.policy
    if policy.name_format or policy.type not in ("any", "file", "dir"):
        return None
    for root in plan.roots:
        for path in root.inventory.passed_over():
            for pattern in (("*", *each) for each in policy.patterns):
                if found := _selected_part(path, pattern, policy.type):
                    fault = f"match selects nothing in {root.inventory.root}, but would one level down, like {found}"
                    return escape(f'{fault}; if those are meant, write match = "{"/".join(pattern)}"')
    return None


def _selected_part(file: str, pattern: Pattern, wanted_type: str) -> str | None:
    """Returns the file, or the directory above it, that a pattern selects."""
    matcher, names = Matcher.for_match([pattern]), file.split("/")
    for depth, name in enumerate(names, 1):
        if matcher.test(name) and wanted_type in ("any", "file" if depth == len(names) else "dir"):
            return "/".join(names[:depth])
        matcher = matcher.enter(name)
    return None


def _only_other_files(root: RootPlan) -> Problem | None:
    """A README alone is no sign of a wrong pattern. A name with a number in it is."""
    if root.inventory.items.rejected:
        return None  # reported with the place where the name stops matching
    paths = sorted(root.inventory.passed_over())
    numbered = [path for path in paths if read_name(path.rpartition("/")[2]).stamp]
    if not numbered and len(paths) < _FEWEST_FILES:
        return None
    example, where = escape((numbered or paths)[-1]), escape(root.inventory.root)
    fault = f"the policy selects nothing in {where}, which has files such as {example}"
    return Problem("nothing-selected", f"{fault}; check match and type, or set missing_ok = true if that is right")


def _groups_of_one(root: RootPlan, policy: ArrangedPolicy) -> Problem | None:
    """After a run under `keep_last = 1` every group has one item, so that alone proves nothing."""
    items, series = root.decision.items, root.decision.series
    if len(series) < _FEWEST_DATED_GROUPS or 1 in root.delete_mask or any(len(each.valid) > 1 for each in series):
        return None
    names = [read_name(each.group or "") for each in series]
    if not all(name.is_dated for name in names):
        keeps_one = not policy.calendar_slots and (policy.keep_last or policy.max_count or 1) == 1
        is_alike = len(series) >= _FEWEST_GROUPS and (
            policy.groups_by_shape or len({name.shape for name in names}) == 1
        )
        if keeps_one or not is_alike or max(items.times) - min(items.times) < 2 * _DAY:
            return None
    count, example = plural(len(series), "item"), escape(series[-1].group or "")
    fault = f"each of the {count} in {escape(items.root)} is a group of its own, such as '{example}', so none can go"
    return Problem("nothing-selected", f"{fault}; correct group_by, or spell out the part that varies in name_format")


def unstarted_chains(plan: Plan) -> Iterator[Problem]:
    for decision in (root.decision for root in plan.roots if root.decision.items.chains):
        for series in decision.series:
            has_start = not decision.items.starts.isdisjoint(series.members)
            if not has_start and Reason.CHAIN_START in decision.reasons_of(series.members):
                yield Problem(
                    "nothing-selected",
                    f"no valid item in {escape(series.label)} matches chain_start, so all are one chain and the older "
                    "ones stay; check the pattern, that full backups are made, and that group_by or root does not part "
                    "them from the others",
                )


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
    if missing := [each for each in plan.aborts if isinstance(each, MissingRootError) and each.path == path]:
        aborts = (AbortError("root", message) if each in missing else each for each in plan.aborts)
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
