"""`bad-item`: an item is far too small, lacks a part, or fails `valid_*`."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from functools import cache
from itertools import pairwise
from statistics import median_high

from sweeper._text import escape, human_size, plural
from sweeper.config.units import size_as_written
from sweeper.core.decision import Reason
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.problem import Problem
from sweeper.core.shapes import Name

_WINDOW = 8
_TINY = 1024
_MOST_RECOVERIES = 2
_WEEK = 7 * 86400
_HALF_A_DAY = 12 * 3600
_LOG = re.compile(r"[._]log(?![a-z])[^/]*$")
_IN_THE_MAKING = 6 * 3600


def too_small(evidence: Evidence) -> Doubt | None:
    """In a series of steady sizes, a file is empty or under a tenth of the usual."""
    if not evidence.relies_on_its_newest or evidence.policy.valid_min_size is not None:
        return None
    bad: dict[int, int] = {}
    unsettled = []
    for size_of in _alike(evidence):
        files, its_bad = [*size_of], dict(_outliers(evidence, size_of))
        bad |= its_bad
        if files[-1] in its_bad and not _is_natural(evidence, files, its_bad):
            unsettled.append(files[-1])
    if not unsettled:
        return Doubt(uncounted=bad) if bad else None
    index, sizes = unsettled[0], evidence.found.file_size
    fault = f"{evidence.name(index)} has {human_size(sizes(index) or 0)}, where {human_size(bad[index])} is usual"
    more = f" ({len(bad)} files are that small)" if len(bad) > 1 else ""
    fix = evidence.how_to_accept('set valid_min_size = "0B"')
    problem = Problem("bad-item", f"in {evidence.where}, {fault}, so it is not counted{more}; {fix}")
    return Doubt(problem, uncounted=bad, newest_bad=max(map(evidence.found.times.__getitem__, bad)))


def _is_natural(evidence: Evidence, files: list[int], bad: Container[int]) -> bool:
    """Whether small files keep coming between good ones, or did so a week before the last, as at weekends."""
    times = evidence.found.times
    recoveries = sum(each in bad and after not in bad for each, after in pairwise(files))
    last_good = max(times[each] for each in files if each not in bad)
    a_week_ago = times[files[-1]] - _WEEK
    is_weekly = a_week_ago < last_good - _HALF_A_DAY and any(
        each in bad and abs(times[each] - a_week_ago) < _HALF_A_DAY for each in files
    )
    return recoveries > _MOST_RECOVERIES or is_weekly


def _alike(evidence: Evidence) -> Iterator[dict[int, int]]:
    """Yields files whose sizes should agree, oldest first, with those sizes. Incrementals and logs may vary."""
    found, is_log = evidence.found, cache(_LOG.search)
    for heads in evidence.measured.series.values():
        by_shape = defaultdict[str, dict[int, int]](dict)
        for part in (part for head in heads if head not in evidence.being_written for part in evidence.parts_of(head)):
            if is_log(shape := evidence.shape(part)) or not evidence.stands_alone(part):
                continue
            if (size := found.file_size(part)) is not None:  # last, since an incremental run must look at the file
                by_shape[shape][part] = size
        yield from by_shape.values()


def _outliers(evidence: Evidence, size_of: Mapping[int, int]) -> Iterator[tuple[int, int]]:
    """Yields each bad file with the size that was usual before it."""
    if 10 * min(size_of.values()) >= max(size_of.values()):
        return
    files, good = [*size_of], list[int]()
    name = evidence.read(files[0])
    first, second = size_of[files[0]], size_of[files[1]]
    # The oldest has nothing before it, so the next tells whether it is what a failed dump leaves.
    if first < _TINY and _stands_out(first, [second], name):
        if not evidence.is_accepted(files[0]):
            yield files[0], second
        files = files[1:]
    for index in files:
        size, recent = size_of[index], good[-_WINDOW:]
        if not (recent and _stands_out(size, recent, name)):
            good.append(size)
        elif evidence.is_accepted(index):
            good = [size]
        else:
            yield index, median_high(recent)


def _stands_out(size: int, recent: list[int], name: Name) -> bool:
    usual = median_high(recent)
    if 10 * size >= usual:
        return False

    def are_within(factor: float) -> bool:
        return 4 * sum(usual / factor <= each <= usual * factor for each in recent) >= 3 * len(recent)

    if size < _TINY:  # what a failed dump leaves
        return are_within(2) or min(recent) >= 10 * _TINY
    if len(recent) > 2:
        return are_within(1.5) and bool(name.is_dated or name.rank)  # names that are only a hash are no job's
    # One or two sizes can agree by chance. But under a low count, a nightly job never has more.
    return name.is_dated and 20 * size < usual and are_within(1.5)


def latest_is_invalid(evidence: Evidence) -> Doubt | None:
    """The latest item, or the latest full backup, fails `valid_*`."""
    policy, items = evidence.policy, evidence.items
    if not (policy.valid_marker or policy.valid_min_size):
        return None  # it is the rest of a split set, which has a problem of its own
    if not (evidence.found.health and evidence.series.valid and evidence.relies_on_its_newest):
        return None
    if not any(map(evidence.failed_parts, (*evidence.series.invalid, *evidence.series.links))):
        return None
    failed = []
    for heads in evidence.producers.series.values():
        finished = (head for head in reversed(heads) if not _may_be_in_the_making(evidence, head))
        latest = next(filter(evidence.is_full, finished), None)
        if latest is not None and evidence.failed_parts(latest) and not evidence.is_accepted(latest):
            failed.append(latest)
    if not failed:
        return None
    part = evidence.failed_parts(failed[0])[0]
    what = "full backup" if policy.chain_start else "item"
    fault = f"the latest {what}, {evidence.name(part)}, {_why_invalid(evidence, part)}"
    fix = f". To be told only of later ones, run: {evidence.approve_command}" if evidence.approve_command else ""
    problem = Problem("bad-item", f"in {evidence.where}, {fault}; check the job that makes it{fix}")
    return Doubt(problem, newest_bad=max(items.times[head] for head in failed))


def _why_invalid(evidence: Evidence, index: int) -> str:
    policy, size = evidence.policy, evidence.found.file_size(index)
    least = f"valid_min_size ({size_as_written(policy.valid_min_size)})" if policy.valid_min_size else None
    if least and size is not None and not policy.valid_marker:
        return f"has {human_size(size)}, under {least}"
    lacks = [f"lacks {escape(policy.valid_marker)}"] if policy.valid_marker else []
    return " or ".join(lacks + ([f"is under {least}"] if least else []))


def _may_be_in_the_making(evidence: Evidence, head: int) -> bool:
    """A build that is still running looks just like a failed one. A file that nobody writes to is finished."""
    if not (parts := evidence.failed_parts(head)):
        return False
    if all(evidence.found.file_size(part) is not None for part in parts):
        return head in evidence.being_written
    return head in evidence.vetoes or evidence.items.times[head] > evidence.decision.now - _IN_THE_MAKING


def all_are_invalid(evidence: Evidence) -> Doubt | None:
    """If every item of a series fails `valid_*`, the key is more likely wrong than the items."""
    policy, series = evidence.policy, evidence.series
    if series.valid or series.uncounted or not series.invalid or not (policy.valid_marker or policy.valid_min_size):
        return None
    if policy.min_keep == 0 and policy.max_age and not policy.counts_items:
        return None  # a valid item would go at the same age
    if {*evidence.decision.reasons_of(series.invalid)} <= {Reason.MAX_AGE, Reason.MIN_AGE}:
        return None  # the first build may still be running
    tests = {
        "valid_marker": policy.valid_marker and f"contains {escape(policy.valid_marker)}",
        "valid_min_size": policy.valid_min_size and f"has {size_as_written(policy.valid_min_size)} or more",
    }
    keys = [key for key, test in tests.items() if test]
    passes = " and ".join(str(tests[key]) for key in keys)
    count = plural(len(series.invalid), "item")
    message = f"none of the {count} in {evidence.where} {passes}, so nothing goes; check {' and '.join(keys)}"
    return Doubt(Problem("bad-item", message), aborts=True)


def lacks_a_part(evidence: Evidence) -> Doubt | None:
    """A set lacks a part that the earlier ones have."""
    if not (evidence.items.sets and evidence.relies_on_its_newest) or evidence.policy.chain_start:
        return None  # a full backup has other parts than an incremental one
    lacking: dict[int, set[str]] = {}
    unsettled = []
    for heads in evidence.producers.series.values():
        last, usual = set[str](), set[str]()
        for head in heads:
            shapes = {evidence.shape(part) for part in evidence.parts_of(head)}
            if shapes < usual and not evidence.is_accepted(head):
                lacking[head] = usual - shapes
            else:
                # A part that only some sets have, such as a weekly extra, is not expected of the next.
                last, usual = shapes, shapes & last or shapes
        unsettled += [head for head in heads[-2:] if head in lacking and heads[-1] in lacking]
    if not lacking:
        return None
    uncounted = [part for head in lacking for part in evidence.parts_of(head)]
    if not (late := [head for head in unsettled if not _may_be_arriving(evidence, head)]):
        return Doubt(uncounted=uncounted)
    head = late[-1]
    fault = f"the set of {evidence.name(head)} has no {escape(min(lacking[head]))}, which the earlier ones have"
    problem = Problem("bad-item", f"in {evidence.where}, {fault}, so it is not counted; {evidence.how_to_accept()}")
    return Doubt(problem, uncounted=uncounted, newest_bad=max(map(evidence.items.times.__getitem__, lacking)))


def _may_be_arriving(evidence: Evidence, head: int) -> bool:
    written = max(evidence.found.own_mtime(part) or evidence.items.times[head] for part in evidence.parts_of(head))
    return head in evidence.being_written or written > evidence.decision.now - _IN_THE_MAKING
