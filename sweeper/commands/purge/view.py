"""What `purge --free` shows of the configured policies, and of the data that has none."""

from typing import Any

from sweeper._text import escape, human_size, printable
from sweeper.commands.purge.offers import Tier
from sweeper.commands.purge.shares import PolicyShare
from sweeper.commands.top.coverage import Coverage
from sweeper.commands.top.report import Subtree, make_report
from sweeper.config.model import Config
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import is_within
from sweeper.linux.tree import TRASH_NAME
from sweeper.terminal.screen import Screen

_MOST_UNCOVERED = 5
_LOOKED_AT = 50  # some lie in others


def show_shares(screen: Screen, shares: list[PolicyShare]) -> None:
    rows = [
        (
            share.name,
            *(str(share.counts[tier]) for tier in Tier),
            human_size(share.preview.freed if share.preview else 0),
            printable("; ".join(share.stops)),
        )
        for share in shares
    ]
    screen.line()
    screen.table(("POLICY", "TRASH", "DUE", "EARLY", "FREES", "STOPPED BY"), "<>>>>", rows)


def share_as_dict(share: PolicyShare) -> dict[str, Any]:
    return {
        "trash": share.counts[Tier.TRASH],
        "due": share.counts[Tier.DUE],
        "early": share.counts[Tier.KEPT],
        "stopped_by": share.stops,
        "plan": share.preview and share.preview.as_dict(),
    }


def largest_uncovered(config: Config, directory: str, stop: Stop) -> list[Subtree]:
    """Returns the largest subtrees in which no policy works. None lies in another."""
    covering = Coverage(config, directory).of
    report = make_report(directory, _LOOKED_AT, covering, stop, lambda count: None, earlier=None, only_uncovered=True)
    found: list[Subtree] = []
    for each in report.largest:  # a directory comes before what is in it
        if TRASH_NAME not in each.path.split("/") and not any(is_within(each.path, other.path) for other in found):
            found.append(each)
    return sorted(found, key=lambda each: -each.bytes)[:_MOST_UNCOVERED]


def show_uncovered(screen: Screen, subtrees: list[Subtree]) -> None:
    if subtrees:
        screen.heading("The largest that no policy covers")
        screen.table(("SIZE", "PATH"), ">", [(human_size(each.bytes), escape(each.path)) for each in subtrees])
