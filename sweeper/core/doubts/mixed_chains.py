"""`mixed-series`: the full backups are several producers', so that one's would end another's chain."""

from sweeper._text import escape
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.problem import Problem


def doubt(evidence: Evidence) -> Doubt | None:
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
