"""An invalid incremental stays while its chain is the newest: it may only be small, and the next builds on it."""

from itertools import takewhile

from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.reasons import Reason


def doubt(evidence: Evidence) -> Doubt | None:
    items, series = evidence.items, evidence.series
    if not (items.chains and evidence.takes_any and (series.invalid or series.links)):
        return None
    chain = next(reversed(evidence.chains), [])
    goes = evidence.decision.delete_mask
    tail = chain[max((at + 1 for at, head in enumerate(chain) if not goes[head]), default=len(chain)) :]
    # Behind a valid member that goes, nothing can be restored anyway.
    small = list(takewhile(evidence.failed_parts, tail))
    return Doubt(keeps=small, reason=Reason.OPEN_CHAIN) if small else None
