"""A full backup that stays keeps what was written during it, as a base backup needs that WAL to be restored."""

from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.reasons import Reason


def doubt(evidence: Evidence) -> Doubt | None:
    items, goes = evidence.items, evidence.decision.delete_mask
    if not (items.chains and evidence.takes_any) or items.ranks is not None:
        return None
    during = [
        head
        for start, *rest in evidence.chains
        if start in items.starts and not goes[start]
        for head in rest
        if items.times[head] < items.times[start]
    ]
    return Doubt(keeps=during, reason=Reason.DURING_BACKUP) if during else None
