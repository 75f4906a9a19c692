"""`keep_chains`: keeps the newest full backups, with all that builds on them."""

from sweeper.core.decision import Decision, Series
from sweeper.core.reasons import Reason
from sweeper.core.rules.ties import chains_in


def apply(decision: Decision, series: Series, count: int) -> None:
    items, valid = decision.items, {*series.valid}
    for chain in reversed(chains_in(items, series)):
        for head in chain:
            if decision.reasons[head] in (Reason.EXPIRED, Reason.INVALID):
                decision.reasons[head] = Reason.KEEP_CHAINS
        # A marked or future full backup stays on top.
        count -= chain[0] in items.starts and chain[0] in valid
        if not count:
            return
