"""Says what a proposed policy would take."""

from collections.abc import Iterator
from itertools import islice

from sweeper._text import escape, plural
from sweeper.commands.init.proposal import Proposal
from sweeper.views.preview import Preview
from sweeper.views.wording import age_in_words

_SHOWN = 5


def preview_lines(proposal: Proposal, preview: Preview, now: float) -> Iterator[str]:
    whole = f"a sample of {preview.total}" if proposal.is_sampled else plural(preview.total, "item")
    if not preview.going:
        yield f"Of {whole}, none would go now."
        return
    yield f"Of {whole}, a run would {preview.confirmation_text}:"
    for item in islice(preview.leaving(), _SHOWN):
        yield f"  {escape(item.target)} ({age_in_words(item.time, now)})"
    if preview.going > _SHOWN:
        yield f"  and {preview.going - _SHOWN} more"


def troubles(proposal: Proposal, preview: Preview) -> list[str]:
    """The gaps in a sample raise doubts that the whole would not, so those are left out."""
    problems = [] if proposal.is_sampled else [each.message for each in preview.problems]
    return list(dict.fromkeys([*preview.gaps(), *(escape(each.message) for each in preview.aborts), *problems]))
