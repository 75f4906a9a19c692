"""Items that fill no slot and satisfy no floor, and need nobody's attention."""

from collections import Counter

from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.objection import Cause


def strays(evidence: Evidence) -> Doubt | None:
    """A stray, such as `backup.log` among dumps, fills no slot and satisfies no floor."""
    if not (evidence.relies_on_its_newest and evidence.takes_any) or evidence.policy.group_by == "none":
        return None
    # Another root, or another policy's database, is a stray whatever its name.
    needed = [
        index for index, why in evidence.objections.items() if why.guard == "policy" or why.cause is Cause.ROOT_INSIDE
    ]
    names = evidence.producers.names
    shapes = Counter(name.shape for name in names.values()) if needed else {}
    alone = [index for index in needed if index in names and shapes[names[index].shape] == 1]
    chained = {head for heads in evidence.chain_producers.values() for head in heads}
    strays = {*evidence.producers.strays, *alone} - chained
    parts = [part for head in strays for part in evidence.parts_of(head)]
    return Doubt(uncounted=parts) if parts else None


def being_written(evidence: Evidence) -> Doubt | None:
    """A file that is still open for writing may yet fail, so it fills no slot and satisfies no floor."""
    if not (evidence.relies_on_its_newest and evidence.takes_any):
        return None
    parts = [part for head in evidence.being_written for part in evidence.parts_of(head)]
    return Doubt(uncounted=parts) if parts else None
