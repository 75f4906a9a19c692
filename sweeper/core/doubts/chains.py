"""Doubts about chains of full and incremental backups."""

from itertools import takewhile

from sweeper._text import escape
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.problem import Problem
from sweeper.core.reasons import Reason


def of_several_producers(evidence: Evidence) -> Doubt | None:
    """`mixed-series`: the full backups are several producers', so that one's would end another's chain."""
    policy = evidence.policy
    if not (policy.chain_start and evidence.takes_any) or policy.group_by == "none" or policy.groups_by_shape:
        return None
    if not (apart := evidence.chain_producers):
        return None
    first, second, *_ = map(escape, apart)
    message = (
        f"{evidence.where} has the full backups of several series ({first}, {second}), so each keeps its own chains; "
        'if they are parts of one backup, give name_format their date and set set_by = "stamp"; '
        'if they are separate jobs, group_by = "shape"; if they are one job, group_by = "none"'
    )
    return Doubt(Problem("mixed-series", message), is_harmless_if_idle=True, apart=apart)


def still_open(evidence: Evidence) -> Doubt | None:
    """An invalid incremental stays while its chain is the newest: it may only be small, and the next builds on it."""
    items, series = evidence.items, evidence.series
    if not (items.chains and evidence.takes_any and (series.invalid or series.links)):
        return None
    chain = next(reversed(evidence.chains), [])
    goes = evidence.decision.delete_mask
    tail = chain[max((at + 1 for at, head in enumerate(chain) if not goes[head]), default=len(chain)) :]
    # Behind a valid member that goes, nothing can be restored anyway.
    small = list(takewhile(evidence.failed_parts, tail))
    return Doubt(keeps=small, reason=Reason.OPEN_CHAIN) if small else None


def written_during_a_full(evidence: Evidence) -> Doubt | None:
    """A full backup that stays keeps what was written during it, as a base backup needs that WAL to be restored."""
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
