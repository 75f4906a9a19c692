"""`bad-item`: a set lacks a part that the earlier ones have."""

from sweeper._text import escape
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.problem import Problem

_STILL_ARRIVING = 6 * 3600


def doubt(evidence: Evidence) -> Doubt | None:
    if not (evidence.items.sets and evidence.relies_on_its_newest) or evidence.policy.chain_start:
        return None  # a full backup has other parts than an incremental one
    lacking: dict[int, set[str]] = {}
    unsettled = []
    for heads in evidence.producers.series.values():
        last, usual = set[str](), set[str]()
        for head in heads:
            shapes = {evidence.read(part).shape for part in evidence.parts_of(head)}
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
    return head in evidence.being_written or written > evidence.decision.now - _STILL_ARRIVING
