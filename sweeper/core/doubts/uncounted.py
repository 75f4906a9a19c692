"""Items that fill no slot and satisfy no floor, and need nobody's attention."""

import heapq
from collections import Counter
from collections.abc import Iterator
from statistics import median_high

from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.weight import Weight

_PAUSE = 6 * 3600
"""The longest between two objects of an upload. One that comes in parts is listed only once it is whole."""
_PEERS = 3
_NEARLY_WHOLE = 0.9


def strays(evidence: Evidence) -> Doubt | None:
    """A stray, such as `backup.log` among dumps, fills no slot and satisfies no floor."""
    if not (evidence.relies_on_its_newest and evidence.takes_any) or evidence.policy.group_by == "none":
        return None
    # What another policy needs, such as its keep marker, is a stray whatever its name.
    needed = [index for index, why in evidence.objections.items() if why.guard == "policy"]
    names = evidence.producers.names
    shapes = Counter(name.shape for name in names.values()) if needed else {}
    alone = [index for index in needed if index in names and shapes[names[index].shape] == 1]
    chained = {head for heads in evidence.chain_producers.values() for head in heads}
    strays = {*evidence.producers.strays, *alone} - chained
    parts = [part for head in strays for part in evidence.parts_of(head)]
    return Doubt(uncounted=parts) if parts else None


def being_written(evidence: Evidence) -> Doubt | None:
    """What is still being written or uploaded may yet fail, so it fills no slot and satisfies no floor."""
    if not (evidence.relies_on_its_newest and evidence.takes_any):
        return None
    parts = [part for head in {*evidence.being_written, *_being_uploaded(evidence)} for part in evidence.parts_of(head)]
    return Doubt(uncounted=parts) if parts else None


def _being_uploaded(evidence: Evidence) -> Iterator[int]:
    """Yields each producer's newest directory if it is fresh, and has less than the ones before it."""
    found, uploaded = evidence.found, evidence.found.uploaded
    if not uploaded or evidence.policy.valid_marker:
        return
    newest = heapq.nlargest(1 + _PEERS, reversed(evidence.heads), key=found.times.__getitem__)
    for heads in evidence.producers.series.values() or [newest[::-1]]:
        earlier = [part for head in heads[-1 - _PEERS : -1] for part in evidence.parts_of(head)]
        if not earlier:
            continue
        for part in evidence.parts_of(heads[-1]):
            shape, is_fresh = evidence.read(part).shape, (found.own_mtime(part) or 0) > evidence.decision.now - _PAUSE
            alike = [each for each in earlier if evidence.read(each).shape == shape] or earlier
            if is_fresh and _has_less(uploaded(part), [*filter(None, map(uploaded, alike))]):
                yield heads[-1]


def _has_less(so_far: Weight | None, peers: list[Weight]) -> bool:
    if not so_far or not peers:
        return False
    objects, size = median_high(each.inodes for each in peers), median_high(each.bytes for each in peers)
    return so_far.inodes < objects or so_far.bytes < _NEARLY_WHOLE * size
