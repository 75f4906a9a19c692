"""Draws each series on a time line, with a row for each rule that keeps or takes some of it."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

from sweeper._text import escape, plural
from sweeper.core.decision import Reason, Series
from sweeper.core.plan import RootPlan
from sweeper.terminal.screen import Screen, Style
from sweeper.views.everything import fate_of
from sweeper.views.preview import Preview

_MOST_SERIES = 20
_USUAL_WIDTH = 80
_WIDEST = 120
_NARROWEST_LINE = 12
_UNDATED = 1e18
_STRETCH = 100  # the part of a calendar's time line that is about linear is this much shorter than the whole
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_TICKS = [days * 86400 for days in (365, 30, 7, 1, 90, 1825, 730, 180, 14, 60, 3, 1 / 2, 1 / 4, 1 / 24, 1 / 96)]
_MARKS = {"stays": "oO", "skipped": "sS", "goes": "xX"}
_STYLES = {"stays": Style.GOOD, "skipped": Style.NOTICE, "goes": Style.BAD}

Rows = dict[tuple[str, str], Sequence[float]]
"""From a fate and a rule to the times of their items."""


def show_timelines(screen: Screen, preview: Preview) -> None:
    found = [(root, series) for root in preview.roots for series in root.decision.series if series.members]
    if not found:
        return
    drawn = []
    for root, series in islice(found, _MOST_SERIES):
        rows = _rows(root, series)
        drawn.append((series.group if series.group and len(preview.roots) == 1 else series.label, rows))
    is_stretched = bool(preview.policy.calendar_slots)
    _draw(screen, drawn, preview.plan.now, is_stretched)
    if len(found) > len(drawn):
        screen.prose(f"... and {plural(len(found) - len(drawn), 'more group')}; scan --all lists them.", "  ")
    legend = "A capital letter stands for several items." + (" Recent days get more room." if is_stretched else "")
    screen.prose(legend, "  ", Style.DIM)


def _rows(root: RootPlan, series: Series) -> Rows:
    times, reasons, mask = root.inventory.items.times, root.decision.reasons, root.delete_mask
    veto_on = root.veto_lookup() if root.decision.abort_of(series) else root.vetoes.get
    fates = cache(lambda code, goes, veto: fate_of(Reason(code), goes, veto))
    rows = defaultdict[tuple[str, str], "array[float]"](lambda: array("d"))
    for index in series.members:
        rows[fates(reasons[index], mask[index], veto_on(index))].append(times[index])
    ordered = sorted(rows, key=lambda row: (list(_MARKS).index(row[0]), -max(rows[row])))
    return {row: rows[row] for row in ordered}


def _draw(screen: Screen, drawn: Sequence[tuple[str, Rows]], now: float, is_stretched: bool) -> None:
    """All series share one scale, so that they can be compared."""
    all_rows = [row for _, rows in drawn for row in rows.items()]
    label_width = max(len(f"{fate} {rule}") for (fate, rule), _ in all_rows)
    count_width = max(len(str(len(times))) for _, times in all_rows)
    lead = label_width + count_width + len("  ") * 3
    width = max(min(screen.width or _USUAL_WIDTH, _WIDEST) - lead - 1, _NARROWEST_LINE)
    oldest = min((time for _, times in all_rows for time in _dated(times)), default=now)
    span = max(now - oldest, 1)

    def column(age: float) -> int:
        share = max(age, 0) / span
        return round(
            (1 - (math.log1p(share * _STRETCH) / math.log1p(_STRETCH) if is_stretched else share)) * (width - 1)
        )

    for title, rows in drawn:
        screen.line()
        screen.line(f"  {escape(title)}", Style.BOLD)
        for (fate, rule), times in rows.items():
            counts = Counter(column(now - time) for time in _dated(times))
            marks = "".join(_MARKS[fate][counts[at] > 1] if counts[at] else " " for at in range(width))
            label = f"{fate} {rule}"
            screen.line(f"  {label:<{label_width}}  {len(times):>{count_width}}  {marks}".rstrip(), _STYLES[fate])
        line, ages = _axis(width, span, column)
        screen.line(" " * lead + line, Style.DIM)
        screen.line("age  ".rjust(lead) + ages, Style.DIM)


def _dated(times: Sequence[float]) -> Iterator[float]:
    return (time for time in times if abs(time) < _UNDATED)


def _axis(width: int, span: float, column: Callable[[float], int]) -> tuple[str, str]:
    """Returns the line with its ticks, and their labels. A label that would touch an earlier one is left out."""
    line, labels = ["-"] * width, [" "] * width
    for age in (0, span, *(tick for tick in _TICKS if tick < span)):
        text, at = _short(age), column(age)
        start = max(min(at - len(text) // 2, width - len(text)), 0)
        if not "".join(labels[max(start - 2, 0) : start + len(text) + 2]).strip():
            labels[start : start + len(text)], line[at] = text, "+"
    return "".join(line), "".join(labels)


def _short(age: float) -> str:
    for unit, length in _UNITS:
        if age >= 3 * length or (age and age % length == 0):
            return f"{int(age // length)}{unit}"
    return "now" if age < 1 else f"{age:.0f}s"
