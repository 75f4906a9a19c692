"""Estimates how fast a series grows, from the items that are there."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from sweeper._text import human_span
from sweeper.core.decision import Series
from sweeper.core.plan import RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.ties import chains_in
from sweeper.core.weight import Weight, combined

_MIN_ITEMS = 3
_SHORTEST_SPAN = 3600
_SILENT_GAPS = 3
_MAX_WEIGHED = 500
_THINNED_SAMPLE = 6
_LARGEST_SAMPLE = 50_000


class Rate(NamedTuple):
    interval: float
    """Seconds from one item to the next."""
    size: float
    """The mean bytes of an item with its companions, or of a whole set."""
    entries: float = 1
    """The mean number of those entries."""
    parts: float = 1
    """The mean number of items in a set."""
    chain: int = 1
    """How many items or sets make a chain."""


class TooLittleDataError(Exception):
    """The message says what is lacking."""


def arrival_rate(root: RootPlan, series: Series, weigh: Callable[[int], Weight]) -> Rate:
    """Returns the arrival rate of a series. Links, marked items and sweeper's own files are not arrivals."""
    items = root.decision.items
    # In a huge series, one item stands for several. Gaps that a calendar has left are measured one by one.
    stride = 1 if root.decision.policy.calendar_slots else len(series.valid) // _LARGEST_SAMPLE + 1
    sample, thinned = _sample(root, series, stride)
    times = [items.times[index] for index in sample]
    if len(set(times)) < _MIN_ITEMS:
        raise TooLittleDataError(f"it takes {_MIN_ITEMS} items of different ages")
    if times[-1] - times[0] < _SHORTEST_SPAN:
        raise TooLittleDataError(f"the items all arrived within {human_span(times[-1] - times[0] + 1)}")
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if (silence := root.decision.now - times[-1]) > max(_SILENT_GAPS * max(gaps), _SHORTEST_SPAN):
        raise TooLittleDataError(f"nothing has arrived for {human_span(silence)}; has the producer stopped?")
    weighed = set(sample[-_MAX_WEIGHED:])
    family = [*weighed, *(companion for companion, owner in items.owners.items() if owner in weighed)]
    interval = median(filter(None, gaps)) if thinned else _mean_gap(gaps) / stride
    parts = sum(index not in root.inventory.items.owners for index in family) / len(weighed)
    size = combined(map(weigh, family)).occupied / len(weighed)
    return Rate(interval, size, len(family) / len(weighed), parts, _chain_length(root, series))


def _chain_length(root: RootPlan, series: Series) -> int:
    """The last complete chain counts, since sweeps cut older ones short."""
    if not (chains := chains_in(root.decision.items, series)):
        return 1
    if len(chains) < 2:
        raise TooLittleDataError("it takes a second chain to tell how long chains get")
    return max(map(len, chains[-2:]))


def _sample(root: RootPlan, series: Series, stride: int) -> tuple[list[int], bool]:
    """Returns the items to measure, oldest first, and whether sweeps may have left gaps between them."""
    decision, times = root.decision, root.decision.items.times
    leftovers = {*series.first, *(index for index, _ in root.skipped())}
    ordered = sorted((index for index in series.valid[::stride] if index not in leftovers), key=times.__getitem__)
    recent = [index for index in ordered if decision.reasons[index] in (Reason.MAX_AGE, Reason.KEEP_LAST)]
    if len({times[index] for index in recent}) >= _MIN_ITEMS and times[recent[-1]] - times[recent[0]] >= _SHORTEST_SPAN:
        return recent, False
    if decision.policy.calendar_slots:
        return ordered[-_THINNED_SAMPLE:], True
    return ordered, False


def _mean_gap(gaps: Sequence[float]) -> float:
    """Returns the mean gap after the first burst: seven nightly bursts span six nights, in which six arrive."""
    mean = sum(gaps) / len(gaps)
    start = next(position for position, gap in enumerate(gaps) if gap >= mean / 2)
    return sum(gaps[start:]) / len(gaps[start:])
