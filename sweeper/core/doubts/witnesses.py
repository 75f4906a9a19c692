"""A run must not remove what shows its doubt, or the next would take a producer's last item."""

from collections.abc import Container

from sweeper.core.doubts.evidence import Evidence
from sweeper.core.rules.producers import find_producers


def needed(evidence: Evidence, doubted: Container[int]) -> list[int]:
    """Returns a second item of each producer that would have one left, if the producers could not be told without."""
    goes, series = evidence.decision.delete_mask, evidence.producers.series.values()
    staying = {head for head in evidence.heads if not goes[head] or head in doubted}
    alone = [heads for heads in series if len(heads) > 1 and len(staying.intersection(heads)) == 1]
    if not alone or evidence.policy.chain_start:
        return []
    afterwards = find_producers(evidence.items, [*staying]).series.values()
    if {*map(frozenset, afterwards)} == {frozenset(staying.intersection(heads)) for heads in series} - {frozenset()}:
        return []
    return [next(head for head in reversed(heads) if head not in staying) for heads in alone]
