"""What `scan` and `purge` show: each plan as a table or by its groups, its trouble, and the counts per policy."""

import os
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from sweeper._text import escape, human_size, printable
from sweeper.core.decision import Series
from sweeper.core.plan import RootPlan
from sweeper.core.reasons import CANDIDATES
from sweeper.core.verbs import Verb
from sweeper.core.weight import Freed, combined
from sweeper.records.lines import Repeats
from sweeper.records.result import Report
from sweeper.stores.registry import describe
from sweeper.terminal.screen import Screen, Style, columns_of
from sweeper.views.everything import show_everything
from sweeper.views.preview import STATUS_WORDS, Candidate, Preview
from sweeper.views.verbs import counted
from sweeper.views.wording import age_in_words, count_in_words, reason_in_words, with_companions

_LONG = 40
_SAMPLE = 10
_AGE_WIDTH = len("59 minutes old")
_WIDEST_WHY = len("active: keep marker .sweeper-keep")  # a longer one pushes only its own row aside
_SIZE_WIDTH = len("1023.9 KiB")
_MOST_ROWS = 15


class Detail(Enum):
    """How much of a plan is listed."""

    BRIEF = auto()
    """Like `DUE`, but a terminal gets only the start of a long list."""
    DUE = auto()
    ALL = auto()


class _Group(NamedTuple):
    label: str
    going: int
    size: int
    staying: int
    oldest_kept: float | None


class Trouble:
    """A warning about the host comes with every policy's plan, but is shown once."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._shown: set[str] = set()

    def show(self, preview: Preview, lead: str = "", indent: str = "  ") -> None:
        messages = [("FAILED", escape(preview.error))] if preview.error else []
        messages += [(f"ABORT ({abort.guard})", escape(abort.message)) for abort in preview.aborts]
        messages += [("WARNING", printable(warning)) for warning in preview.warnings if warning not in self._shown]
        self._shown.update(preview.warnings)
        repeats, places = Repeats(), preview.places
        admitted = [message for message in messages if repeats.admits(*message)]
        for head, text in (*admitted, *repeats.summaries()):
            style = Style.NOTICE if head == "WARNING" else Style.BAD
            self._screen.prose(f"{lead}{head}: {text}", indent, style, places)

    def show_alone(self, preview: Preview) -> None:
        """Shows it with no heading above, as under --quiet."""
        self._shown.update(preview.plan.routine_warnings if preview.plan else ())
        self.show(preview, f"[{preview.name}] ", "")


def show_plan(screen: Screen, preview: Preview, trouble: Trouble, detail: Detail = Detail.DUE) -> None:
    screen.heading(f"{preview.name}: {_headline(preview)}{with_companions(preview.companions)}")
    is_long = screen.is_terminal and (preview.total if detail is Detail.ALL else preview.candidates) > _LONG
    if is_long:
        show_groups(screen, preview)
        screen.line()
    if detail is Detail.ALL:
        show_everything(screen, preview)
    else:
        _show_due(screen, preview, _SAMPLE if is_long and detail is Detail.BRIEF else None)
    for step in preview.extra_steps():
        if step.objection:
            head = f"SKIPPED ({escape(str(step.objection))})"
        else:
            head = f"Also ({escape(step.detail)})" if step.detail else f"Would {step.action}"
        screen.prose(f"{head}: {escape(step.target)}", "  ", whole=[step.target])
    trouble.show(preview)
    for note in preview.notes:
        screen.prose(f"Note: {printable(note)}", "  ", whole=preview.places)


def _show_due(screen: Screen, preview: Preview, most: int | None) -> None:
    """Lists what goes, what a guard skips and what an abort holds back: of each, up to `most`."""

    def show_rest(count: int) -> None:
        if most and count > most:
            screen.prose(f"... and {count - most} more. To list them, use scan --all or a pipe.", "  ", Style.DIM)

    if preview.going:
        show_with_reasons(screen, preview, islice(preview.leaving(), most))
        show_rest(preview.going)
    if held := list(preview.held()):
        if preview.going:
            screen.line()
        _show_items(screen, preview, "SKIPPED", set(map(_objection, held[:most])), held[:most], _objection)
        show_rest(len(held))
    if count := sum(len(root.kept_by_abort()) for root in preview.roots):
        if preview.going or held:
            screen.line()
        screen.prose(f"Due, but held back by an abort: {count_in_words(count, preview.policy)}", "  ", Style.NOTICE)
        show_with_reasons(screen, preview, islice(preview.kept_by_abort(), most))
        show_rest(count)


def show_with_reasons(screen: Screen, preview: Preview, items: Iterable[Candidate]) -> None:
    used = [reason for reason in CANDIDATES if any(reason in root.decision.reasons for root in preview.roots)]
    words = {reason: reason_in_words(reason, preview.policy) for reason in used}
    _show_items(screen, preview, "REASON", set(words.values()), items, lambda item: words[item.reason])


def _objection(item: Candidate) -> str:
    return escape(str(item.objection))


def _what_happens(preview: Preview) -> str:
    verb = Verb.of(preview.policy)
    return f"be {verb.past}" if verb.keeps_data else "go"


def _headline(preview: Preview) -> str:
    if preview.is_unscanned:
        return "cannot be scanned"
    total = count_in_words(preview.total, preview.policy)
    if not preview.due:
        return f"{total}, none would go" if preview.total else "no items"
    size = f" ({human_size(preview.freed)})" if preview.freed else ""
    parts = [f"{preview.going} of {total} would {_what_happens(preview)}{size}"] if preview.going else []
    for verb, count in counted(preview.by_verb, describe(preview.policy).noun):
        if not verb.takes_items:
            parts.append(f"{count} would be {verb.past}")
    return " and ".join(parts) + (", after review" if preview.policy.review else "")


def _show_items(
    screen: Screen,
    preview: Preview,
    title: str,
    whys: set[str],
    items: Iterable[Candidate],
    why: Callable[[Candidate], str],
) -> None:
    """Shows a table of items. If the rows are too wide, their common directory and then their reason go above it."""
    assert preview.plan
    now, widths = preview.plan.now, [_AGE_WIDTH, _SIZE_WIDTH, min(max(map(len, [title, *whys])), _WIDEST_WHY)]
    used = sum(widths) + 2 * (len(widths) + 1)
    base, longest = _shortened(screen, preview, used)
    if base:
        screen.line(f"  In {escape(base)}", Style.DIM)
    if len(whys) == 1 and not screen.fits(used + longest):
        screen.prose(f"{title}: {next(iter(whys))}", "  ")
        widths.pop()

    size_in_words = lru_cache(human_size)  # sizes on disk are whole blocks, so they repeat

    def row(item: Candidate) -> tuple[str, ...]:
        size = item.size if item.frees is None else item.frees
        cells = age_in_words(item.time, now), "-" if size is None else size_in_words(size), why(item)
        return *cells[: len(widths)], escape(item.target[len(base) :])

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
    counts = [(each.total, each.going, each.skipped, each.freed) for each in previews]
    notes = [each.note for each in previews]
    _show_totals(screen, ("ITEMS", "WOULD GO", "SKIPPED", "FREES"), [each.name for each in previews], counts, notes)


def show_outcome(screen: Screen, previews: Sequence[Preview], report: Report, declined: Sequence[str]) -> None:
    counts, notes = [], []
    for preview in previews:
        if result := report.policies.get(preview.name):
            counts.append((result.deleted, result.skipped, result.failed, result.freed_bytes))
            state = "stopped" if result.stopped else STATUS_WORDS.get(result.status, "")
            others = (f"{count} {verb.past}" for verb, count in result.not_deleted.items() if count)
            notes.append(", ".join(filter(None, (state, *others))))
        else:
            counts.append((0, preview.candidates, 0, 0))
            notes.append("declined" if preview.name in declined else STATUS_WORDS.get(preview.status, "not run"))
    _show_totals(screen, ("DELETED", "SKIPPED", "FAILED", "FREED"), [each.name for each in previews], counts, notes)


def _show_totals(
    screen: Screen, titles: Sequence[str], names: list[str], counts: list[tuple[int, int, int, int]], notes: list[str]
) -> None:
    """Shows a row of counts for each policy, and their sums. The last count is in bytes."""
    totals = [sum(row[column] for row in counts) for column in range(len(titles))]
    rows = [
        (name, *map(str, row[:-1]), human_size(row[-1]), note)
        for name, row, note in zip([*names, "TOTAL"], [*counts, totals], [*notes, ""], strict=True)
    ]
    screen.table(("POLICY", *titles, ""), "<>>>>", rows, total=True)


def show_groups(screen: Screen, preview: Preview) -> None:
    """Those that lose the most come first. Beyond a screenful, the rest share one row."""
    assert preview.plan
    several = len(preview.roots) > 1
    found = (_group(root, series, several) for root in preview.roots for series in root.decision.series)
    groups = sorted(found, key=lambda group: (-group.size, -group.going))
    if len(groups) > _MOST_ROWS:
        groups[_MOST_ROWS - 1 :] = [_joined(groups[_MOST_ROWS - 1 :])]
    rows = [
        (
            str(each.going + each.staying),
            str(each.going),
            human_size(each.size) if preview.has_sizes else "-",
            str(each.staying),
            "-" if each.oldest_kept is None else age_in_words(each.oldest_kept, preview.plan.now),
            each.label,
        )
        for each in groups
    ]
    screen.table(("ITEMS", "WOULD GO", "THEIR SIZE", "STAY", "OLDEST KEPT", "GROUP"), ">>>><", rows)


def _group(root: RootPlan, series: Series, with_root: bool) -> _Group:
    inventory, mask = root.inventory, root.delete_mask
    going = [index for index in series.members if mask[index]]
    oldest = min((inventory.items.times[index] for index in series.members if not mask[index]), default=None)
    label = series.group if series.group and not with_root else series.label
    freed = Freed()
    freed.add(combined(map(inventory.weigh, going)))
    return _Group(escape(label), len(going), freed.bytes, len(series.members) - len(going), oldest)


def _joined(groups: Sequence[_Group]) -> _Group:
    return _Group(
        f"({len(groups)} more)",
        sum(each.going for each in groups),
        sum(each.size for each in groups),
        sum(each.staying for each in groups),
        min((each.oldest_kept for each in groups if each.oldest_kept is not None), default=None),
    )
