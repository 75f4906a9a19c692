"""Finds the selections under which a policy can never clean anything."""

from collections.abc import Iterator
from itertools import islice

from sweeper._text import escape, plural
from sweeper.config.globs import Matcher, Pattern
from sweeper.config.policy import ArrangedPolicy
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.reasons import Reason
from sweeper.core.shapes import read_name

_FEWEST_FILES = 3
_FEWEST_DATED_GROUPS = 5
_FEWEST_GROUPS = 10
_DAY = 86400.0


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
