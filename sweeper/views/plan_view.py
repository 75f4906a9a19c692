"""What `scan` and `purge` show: each plan as a table or by its groups, its trouble, and the counts per policy."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from math import inf
from typing import NamedTuple

from sweeper._text import escape, human_size, printable
from sweeper.core.decision import CANDIDATES, Series
from sweeper.core.plan import RootPlan
from sweeper.core.verbs import Verb
from sweeper.core.weight import Freed, combined
from sweeper.records.lines import Repeats
from sweeper.terminal.screen import Screen, Style, columns_of
from sweeper.views.everything import show_everything
from sweeper.views.preview import ItemRow, Preview
from sweeper.views.wording import age_in_words, count_in_words, counted, reason_in_words, size_cell, with_companions

LONG = 40
"""On a terminal, a list of more items than these is cut short or summed up."""
SAMPLE = 10
_AGE_WIDTH = len("59 minutes old")
_WIDEST_WHY = len("active: keep marker .sweeper-keep")  # a longer one pushes only its own row aside
_SIZE_WIDTH = len("1023.9 KiB")
_MOST_ROWS = 15


class _GroupRow(NamedTuple):
    label: str
    going: int
    size: int
    staying: int
    oldest_kept: float


class Trouble:
    """A warning about the host comes with every policy's plan, but is shown once."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._shown: set[str] = set()

    def show(self, preview: Preview, lead: str = "", indent: str = "  ") -> None:
        errors = [("FAILED", escape(preview.error))] if preview.error else []
        errors += [(f"ABORT ({abort.guard})", escape(abort.message)) for abort in preview.aborts]
        self.show_messages(errors, preview.plan.all_warnings, lead, indent, preview.places)

    def show_alone(self, preview: Preview) -> None:
        """Shows it with no heading above, as under --quiet."""
        self.leave_out(preview.plan.routine_warnings)
        self.show(preview, f"[{preview.name}] ", "")

    def leave_out(self, warnings: Iterable[str]) -> None:
        self._shown.update(warnings)

    def show_messages(
        self, errors: list[tuple[str, str]], warnings: list[str], lead: str, indent: str, places: list[str]
    ) -> None:
        """Each error has a head and a text."""
        messages = errors + [("WARNING", printable(warning)) for warning in warnings if warning not in self._shown]
        self.leave_out(warnings)
        repeats = Repeats()
        admitted = [message for message in messages if repeats.admits(*message)]
        for head, text in (*admitted, *repeats.summaries()):
            self._screen.prose(
                f"{lead}{head}: {text}", indent, Style.NOTICE if head == "WARNING" else Style.BAD, places
            )


def show_plan(screen: Screen, preview: Preview, trouble: Trouble, *, brief: bool = False, every: bool = False) -> None:
    """With `brief`, a terminal gets only the start of a long list. With `every`, what stays is listed too."""
    screen.heading(f"{preview.name}: {_headline(preview)}{with_companions(preview.plan.companions)}")
    is_long = screen.is_terminal and (preview.total if every else preview.plan.candidates) > LONG
    if is_long:
        _show_groups(screen, preview)
        screen.line()
    if every:
        show_everything(screen, preview)
    else:
        _show_due(screen, preview, SAMPLE if is_long and brief else None)
    for step in preview.extra_steps():
        if step.veto:
            head = f"SKIPPED ({escape(str(step.veto))})"
        else:
            head = f"Also ({escape(step.detail)})" if step.detail else f"Would {step.action}"
        screen.prose(f"{head}: {escape(step.target)}", "  ", whole=[step.target])
    trouble.show(preview)
    for note in preview.plan.notes:
        screen.prose(f"Note: {printable(note)}", "  ", whole=preview.places)


def _show_due(screen: Screen, preview: Preview, most: int | None) -> None:
    """Lists what goes, what a guard skips and what an abort holds back: of each, up to `most`."""

    def show_rest(count: int) -> None:
        if most and count > most:
            screen.prose(f"... and {count - most} more. To list them, use scan --all or a pipe.", "  ", Style.DIM)

    if preview.going:
        show_with_reasons(screen, preview, islice(preview.leaving(), most))
        show_rest(preview.going)
    if kept := list(preview.vetoed()):
        if preview.going:
            screen.line()
        _show_items(screen, preview, "SKIPPED", set(map(_veto, kept[:most])), kept[:most], _veto)
        show_rest(len(kept))
    if count := preview.held_back:
        if preview.going or kept:
            screen.line()
        screen.prose(f"Due, but held back by an abort: {count_in_words(count, preview.policy)}", "  ", Style.NOTICE)
        show_with_reasons(screen, preview, islice(preview.kept_by_abort(), most))
        show_rest(count)


def show_with_reasons(screen: Screen, preview: Preview, items: Iterable[ItemRow]) -> None:
    used = [reason for reason in CANDIDATES if any(reason in root.decision.reasons for root in preview.roots)]
    words = {reason: reason_in_words(reason, preview.policy) for reason in used}
    _show_items(screen, preview, "REASON", set(words.values()), items, lambda item: words[item.reason])


def _veto(item: ItemRow) -> str:
    return escape(str(item.veto))


def _headline(preview: Preview) -> str:
    if preview.is_unscanned:
        return "cannot be scanned"
    total = count_in_words(preview.total, preview.policy)
    if not preview.due:
        return f"{total}, none would go" if preview.total else "no items"
    size = f" ({human_size(preview.freed)})" if preview.freed else ""
    verb = Verb.of(preview.policy)
    action = f"be {verb.past}" if verb.keeps_data else "go"
    parts = [f"{preview.going} of {total} would {action}{size}"] if preview.going else []
    for verb, count in counted(preview.by_verb, preview.description.noun):
        if not verb.takes_items:
            parts.append(f"{count} would be {verb.past}")
    return " and ".join(parts) + (", after review" if preview.policy.review else "")


def _show_items(
    screen: Screen,
    preview: Preview,
    title: str,
    whys: set[str],
    items: Iterable[ItemRow],
    why: Callable[[ItemRow], str],
) -> None:
    """Shows a table of items. If the rows are too wide, their common directory and then their reason go above it."""
    now, widths = preview.plan.now, [_AGE_WIDTH, _SIZE_WIDTH, min(max(map(len, [title, *whys])), _WIDEST_WHY)]
    used = sum(widths) + 2 * (len(widths) + 1)
    base, longest = _shortened(screen, preview, used)
    if base:
        screen.line(f"  In {escape(base)}", Style.DIM)
    if len(whys) == 1 and not screen.fits(used + longest):
        screen.prose(f"{title}: {next(iter(whys))}", "  ")
        widths.pop()
    cut, has_why = len(base), len(widths) == 3

    def row(item: ItemRow) -> tuple[str, ...]:
        age, size = age_in_words(item.time, now), size_cell(item.size if item.frees is None else item.frees)
        return (age, size, why(item), escape(item.target[cut:])) if has_why else (age, size, escape(item.target[cut:]))

    screen.stream((*("AGE", "SIZE", title)[: len(widths)], "PATH"), "<><", widths, map(row, items))


def _shortened(screen: Screen, preview: Preview, used: int) -> tuple[str, int]:
    """Returns the directory to leave out of paths that are too wide, and the width of the longest without it."""
    if screen.width is None:
        return "", 0
    listings = [listing for root in preview.roots for listing in root.inventory.listings]
    longest = max(columns_of(each.prefix) + max(map(columns_of, each.names())) for each in listings)
    if screen.fits(used + longest):
        return "", longest
    base = os.path.join(os.path.commonpath([prefix for each in listings for prefix, _, _ in each.by_directory()]), "")
    return base, longest - columns_of(base)


def show_counts(screen: Screen, previews: Sequence[Preview]) -> None:
    screen.line()
    rows = [(each.name, (each.total, each.going, each.skipped, each.freed), each.note) for each in previews]
    show_totals(screen, ("ITEMS", "WOULD GO", "SKIPPED", "FREES"), rows)


def show_totals(screen: Screen, titles: Sequence[str], rows: Sequence[tuple[str, Sequence[int], str]]) -> None:
    """Shows each policy's name, counts and note, and then the sums. The last count is in bytes."""
    totals = [sum(counts[column] for _, counts, _ in rows) for column in range(len(titles))]
    cells = [
        (name, *map(str, counts[:-1]), human_size(counts[-1]), note)
        for name, counts, note in (*rows, ("TOTAL", totals, ""))
    ]
    screen.table(("POLICY", *titles, ""), "<>>>>", cells, total=True)


def _show_groups(screen: Screen, preview: Preview) -> None:
    """Those that lose the most come first. Beyond a screenful, the rest share one row."""
    several = len(preview.roots) > 1
    found = (_group(root, series, several) for root in preview.roots for series in root.decision.series)
    groups = sorted(found, key=lambda group: (-group.size, -group.going))
    if len(groups) > _MOST_ROWS:
        _, going, sizes, staying, oldest = zip(*groups[_MOST_ROWS - 1 :], strict=True)
        groups[_MOST_ROWS - 1 :] = [
            _GroupRow(f"({len(going)} more)", sum(going), sum(sizes), sum(staying), min(oldest))
        ]
    rows = [
        (
            str(each.going + each.staying),
            str(each.going),
            human_size(each.size) if preview.has_sizes else "-",
            str(each.staying),
            age_in_words(each.oldest_kept, preview.plan.now) if each.staying else "-",
            each.label,
        )
        for each in groups
    ]
    screen.table(("ITEMS", "WOULD GO", "THEIR SIZE", "STAY", "OLDEST KEPT", "GROUP"), ">>>><", rows)


def _group(root: RootPlan, series: Series, with_root: bool) -> _GroupRow:
    inventory, mask = root.inventory, root.delete_mask
    going = [index for index in series.members if mask[index]]
    oldest = min((inventory.items.times[index] for index in series.members if not mask[index]), default=inf)
    label = series.group if series.group and not with_root else series.label
    size = Freed().add(combined(map(inventory.weigh, going)))
    return _GroupRow(escape(label), len(going), size, len(series.members) - len(going), oldest)
