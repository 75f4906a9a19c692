"""`bad-item`: in a series of steady sizes, a file is empty or under a tenth of the usual."""

import re
from collections.abc import Container, Iterator
from itertools import pairwise
from statistics import median_high

from sweeper._text import human_size
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.naming import Naming
from sweeper.core.problem import Problem
from sweeper.core.shapes import Name

_WINDOW = 8
_TINY = 1024
_MOST_RECOVERIES = 2
_WEEK = 7 * 86400
_HALF_A_DAY = 12 * 3600
_LOG = re.compile(r"[._]log(?![a-z])[^/]*$")


def doubt(evidence: Evidence) -> Doubt | None:
    if not evidence.relies_on_its_newest or evidence.policy.valid_min_size is not None:
        return None
    bad: dict[int, int] = {}
    unsettled = []
    for files in _alike(evidence):
        its_bad = dict(_too_small(evidence, files))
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


def _alike(evidence: Evidence) -> Iterator[list[int]]:
    """Yields the files whose sizes should agree, oldest first. Those of incremental backups and logs need not."""
    found, keys = evidence.found, evidence.policy.arrangement
    naming = Naming(found, keys) if keys and keys.chain_start else None
    for heads in evidence.measured.series.values():
        by_shape: dict[str, list[int]] = {}
        for part in (part for head in heads if head not in evidence.being_written for part in evidence.parts_of(head)):
            if _LOG.search(shape := evidence.read(part).shape) or (naming and not naming.starts_chain(part)):
                continue
            if found.file_size(part) is not None:  # last, since an incremental run must look at the file for it
                by_shape.setdefault(shape, []).append(part)
        yield from by_shape.values()


def _too_small(evidence: Evidence, files: list[int]) -> Iterator[tuple[int, int]]:
    """Yields each bad file with the size that was usual before it."""
    good: list[int] = []
    name = evidence.read(files[0])
    for index in files:
        size, recent = evidence.found.file_size(index) or 0, good[-_WINDOW:]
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
