"""`sweeper forecast`: a plot for each filesystem, then a row for each policy or all that is known of it."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

import click

from sweeper._text import at_least, escape, human_size, human_span, plural, utc_stamp
from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, shared_options
from sweeper.cli.viewing import Viewing
from sweeper.commands.forecast.filesystems import Filesystem, filesystems_of
from sweeper.commands.forecast.policy_forecast import DAY, HORIZON_DAYS, Amount, Forecast, make_forecast
from sweeper.terminal.screen import Screen, Style
from sweeper.usage.state import Use, read_state
from sweeper.views.plan_view import Trouble
from sweeper.views.wording import action_in_words, count_in_words, duration_in_words, with_companions

_EXAMPLES = """\b
Examples:
  sweeper forecast
  sweeper forecast --policy builds --json
  sweeper forecast --quiet     only warnings, such as a disk that will fill
"""
_MOST_LINES = 50
_LINES_BESIDE_ROWS = 20
_TALL, _LOW, _FLAT = 5, 3, 1
_LEVELS = " ▁▂▃▄▅▆▇█"
_MARGIN = len("  100% │")
_WIDEST, _USUAL, _NARROWEST = 110, 80, 40
_DAYS_AHEAD, _FEWEST_DAYS = 90, 2
_LABEL_WIDTH = len("Steady state")
_BAR_WIDTH = 24


@click.command(epilog=_EXAMPLES)
@click.option("-v", "--verbose", is_flag=True, help="Show what expires when for every policy, as -p does for one.")
@shared_options
@adhoc_options
def forecast(shared: Shared, adhoc: Adhoc, verbose: bool) -> int:
    """Show when each disk fills, and where each policy will settle.

    Runs each policy's rules at later times, with new items arriving at the rate seen so far.
    """
    viewing = Viewing(shared, adhoc)
    previews = viewing.previews(viewing.names)
    with viewing.working() as options:
        forecasts = [make_forecast(preview, viewing.now, options) for preview in previews]
    filesystems = filesystems_of(forecasts, read_state(viewing.config.settings.state_dir).figures, viewing.now)
    code, screen = int(any(any(preview.gaps()) for preview in previews)), viewing.screen
    trouble = Trouble(screen)
    if shared.as_json:
        policies = {each.preview.name: each.as_dict() for each in forecasts}
        viewing.print_json(code, policies, filesystems=[each.as_dict() for each in filesystems])
    elif shared.quiet:
        for each in forecasts:
            trouble.show_alone(each.preview)
            screen.warnings(each.warnings, "", f"[{each.preview.name}] ", each.preview.places)
        for filesystem in filesystems:
            warn_if_filling(screen, filesystem)
    elif not (verbose or shared.policies or adhoc.words):
        show_overview(screen, filesystems, forecasts)
    else:
        screen.line("Forecast", Style.BOLD)
        for filesystem in filesystems:
            show_filesystem(screen, filesystem)
        for each in forecasts:
            show_forecast(screen, each, trouble)
    return code


def show_overview(screen: Screen, filesystems: Sequence[Filesystem], forecasts: Sequence[Forecast]) -> None:
    """Where room is short, the plots get lower and the warnings are only counted."""
    choices = ((_TALL, True), (_LOW, True), (_TALL, False), (_LOW, False), (_FLAT, False), (0, False))
    layouts = (
        partial(_show, filesystems=filesystems, forecasts=forecasts, height=height, has_warnings=has_warnings)
        for height, has_warnings in choices
    )
    screen.show_first_that_fits(layouts, max(_MOST_LINES, len(forecasts) + _LINES_BESIDE_ROWS))


def show_filesystem(screen: Screen, filesystem: Filesystem, height: int = _TALL) -> None:
    """With no height, it is one line."""
    use = f"{escape(filesystem.mount_point)}: {filesystem.capacity.percent}% of {human_size(filesystem.size)} used"
    style = Style.BOLD if filesystem.days_until_full is None else Style.BAD
    if height:
        screen.line()
    screen.prose(f"{use}; {_outlook(filesystem)}", style=style, whole=[filesystem.mount_point])
    if height:
        _show_plot(screen, filesystem, height)
        screen.prose(_other_data(filesystem), "  ")


def warn_if_filling(screen: Screen, filesystem: Filesystem) -> None:
    """For what the policies' own warnings miss."""
    if filesystem.days_until_full is not None and filesystem.other_per_day:
        text = f"WARNING: {escape(filesystem.mount_point)} is {_outlook(filesystem)}. {_other_data(filesystem)}"
        screen.prose(text, style=Style.NOTICE, whole=[filesystem.mount_point])


def _show(
    screen: Screen, filesystems: Sequence[Filesystem], forecasts: Sequence[Forecast], height: int, has_warnings: bool
) -> None:
    screen.line("Forecast", Style.BOLD)
    for filesystem in filesystems:
        show_filesystem(screen, filesystem, height)
    if not forecasts:
        return
    screen.line()
    ordered = sorted(forecasts, key=lambda each: not _is_troubled(each))
    screen.table(("POLICY", "ITEMS", "SIZE", "A DAY", "SETTLES AT"), "<>>>", list(map(_row, ordered)))
    if any(each.preview.plan.companions for each in forecasts):
        screen.line("  A companion counts as an item.", Style.DIM)
    screen.line()
    if has_warnings:
        trouble = Trouble(screen)
        for each in forecasts:
            trouble.show(each.preview, f"[{each.preview.name}] ", "")
            screen.warnings(_own_warnings(each), "", f"[{each.preview.name}] ", each.preview.places)
    elif count := sum(map(_is_troubled, forecasts)):
        screen.prose(f"! marks {plural(count, 'forecast')} with a warning; --quiet prints them.", style=Style.NOTICE)
    screen.prose("For what expires when, add -p NAME or --verbose.", style=Style.DIM)


def _outlook(filesystem: Filesystem) -> str:
    if (days := filesystem.days_until_full) is None:
        return "not full within a year"
    if not days:
        return "full now"
    text = f"full on {utc_stamp(filesystem.now + days * DAY)[:10]}, in {human_span(days * DAY)}"
    return f"{text}, unless min_free makes room" if filesystem.has_min_free else text


def _other_data(filesystem: Filesystem) -> str:
    text, pace = f"{human_size(filesystem.other)} is outside these policies", filesystem.other_per_day
    if pace is None:
        return f"{text}, and is assumed not to grow. To measure its growth, run sweeper footprint daily."
    if pace < 1:
        return f"{text}, and is not growing."
    return f"{text}, and grows by {human_size(pace)} a day; sweeper top --uncovered shows where."


def _own_warnings(forecast: Forecast) -> list[str]:
    """Leaves out what the filesystem's heading says."""
    return [warning for warning in forecast.warnings if warning != forecast.disk_warning]


def _is_troubled(forecast: Forecast) -> bool:
    preview = forecast.preview
    return bool(preview.status or preview.problems or any(preview.gaps()) or _own_warnings(forecast))


def _row(forecast: Forecast) -> tuple[str, ...]:
    preview = forecast.preview
    name = f"{preview.name} !" if _is_troubled(forecast) else preview.name
    if preview.is_unscanned:
        return name, "-", "-", "-", "cannot be scanned"
    count = f"{forecast.present.items:,.0f}"
    size = human_size(forecast.present.bytes) if preview.has_sizes else "-"
    present = name, at_least(any(preview.gaps()), count), size
    if forecast.too_little_data:
        return *present, "-", "unknown"
    pace = human_size(forecast.per_day.bytes) if preview.has_sizes else f"{forecast.per_day.items:,.1f}"
    return *present, f"+{pace}", _settles_at(forecast)


def _settles_at(forecast: Forecast) -> str:
    if not forecast.is_bounded:
        return "grows until min_free" if forecast.policy.min_free else "grows for ever"
    most = forecast.high if forecast.is_scheduled else forecast.low
    text = human_size(most.bytes) if forecast.preview.has_sizes else f"{most.items:,.0f}"
    if (trash := forecast.steady_trash) and trash.bytes:
        text += " + trash"
    return text if forecast.is_scheduled else f"{text} if swept"


def _show_plot(screen: Screen, filesystem: Filesystem, height: int) -> None:
    """Each column is a bar from empty to full. A rule marks today."""
    if not screen.fits(_NARROWEST):
        return
    width = min(screen.width or _USUAL, _WIDEST) - _MARGIN - 1
    full = filesystem.days_until_full
    ahead = _DAYS_AHEAD if full is None else max(full * 1.1, _FEWEST_DAYS)
    recorded = (filesystem.now - filesystem.past[0].time) / DAY if filesystem.past else 0
    behind = min(recorded, ahead)
    step = (behind + ahead) / width
    today = min(max(round(behind / step), 1), width // 2)
    used = [_used_then(filesystem, filesystem.now - (today - column) * step * DAY) for column in range(today)]
    used += [filesystem.used_in(column * step) for column in range(1, width - today + 1)]
    steps = len(_LEVELS) - 1
    levels = [max(round(min(each / filesystem.size, 1) * height * steps), 1) for each in used]
    for row in reversed(range(height)):
        bars = "".join(_LEVELS[min(max(level - row * steps, 0), steps)] for level in levels)
        label = "100%" if row == height - 1 else "0%" if row == 0 else ""
        screen.line(f"  {label:>4} │{bars[:today]}┊{bars[today:]}".rstrip())
    start, end = (utc_stamp(filesystem.now + columns * step * DAY)[:10] for columns in (-today, width - today))
    axis = f"{start if today > len(start) else '':<{today}}^ now"
    screen.line(" " * _MARGIN + axis + end.rjust(width + 1 - len(axis)))


def _used_then(filesystem: Filesystem, time: float) -> float:
    """Draws a straight line between the recorded figures."""
    uses = [*filesystem.past, Use(filesystem.now, filesystem.capacity.used)]
    if (after := bisect_left(uses, time, key=lambda each: each.time)) == 0:
        return uses[0].bytes
    first, second = uses[after - 1], uses[after]
    return first.bytes + (second.bytes - first.bytes) * (time - first.time) / (second.time - first.time)


def show_forecast(screen: Screen, forecast: Forecast, trouble: Trouble) -> None:
    preview = forecast.preview
    if preview.is_unscanned:
        screen.heading(f"{preview.name}: cannot be scanned")
    else:
        present = _amount(forecast, forecast.present) + with_companions(preview.plan.companions)
        screen.heading(f"{preview.name}: {at_least(any(preview.gaps()), present)}")
        if not forecast.too_little_data:
            screen.field("Arrivals", _LABEL_WIDTH, _arrivals(forecast))
        screen.field("Steady state", _LABEL_WIDTH, _steady(forecast))
        if period := preview.policy.trash_period:
            screen.field("Trash", _LABEL_WIDTH, _trash(forecast, period))
        if action := action_in_words(preview.policy):
            text = f"what expires is {escape(action)}; the space that it takes then is not counted here"
            screen.field("Action", _LABEL_WIDTH, text)
    trouble.show(preview)
    screen.warnings(forecast.warnings, "  ", whole=preview.places)
    if forecast.present.items:
        screen.line()
        _show_expiries(screen, forecast)


def _amount(forecast: Forecast, amount: Amount) -> str:
    count = count_in_words(round(amount.items), forecast.policy)
    return f"{count} ({human_size(amount.bytes)})" if forecast.preview.has_sizes and amount.items else count


def _arrivals(forecast: Forecast) -> str:
    per_day = forecast.per_day
    count = f"{per_day.items:.0f}" if per_day.items >= 10 else f"{per_day.items:.2g}"
    size = f", {human_size(per_day.bytes)} a day" if forecast.preview.has_sizes else ""
    interval = DAY / per_day.items
    every = f" (one in about {human_span(interval * 1.01)})" if per_day.items < 0.95 else ""
    return f"{count} a day{every}{size}"


def _steady(forecast: Forecast) -> str:
    policy, low, high = forecast.policy, forecast.low, forecast.high
    if forecast.too_little_data:
        return f"too little data to tell: {forecast.too_little_data}"
    if not forecast.is_bounded:
        return "none: it grows " + ("until min_free takes the oldest" if policy.min_free else "for ever")
    if not forecast.is_scheduled:
        text = f"{_amount(forecast, low)} after each sweep by hand"
    elif round(low.items) == round(high.items):
        text = _amount(forecast, low)
    else:
        ends = dict.fromkeys(map(human_size, (low.bytes, high.bytes)))
        sizes = f" ({' to '.join(ends)})" if forecast.preview.has_sizes else ""
        text = f"{low.items:.0f} to {count_in_words(round(high.items), policy)}{sizes} between sweeps"
    if unknown := len(forecast.without_rate):
        text += f"; too little data on {unknown} of the series, which are counted as they are now"
    return text


def _trash(forecast: Forecast, period: float) -> str:
    text = f"{_amount(forecast, forecast.trash)} now"
    if steady := forecast.steady_trash:
        text += f", and {_amount(forecast, steady)} more in the steady state"
    return f"{text}; an item's space is freed {duration_in_words(period)} after it expires"


def _period(days: int) -> str:
    if days <= 1:
        return "within a day" if days else "now"
    return f"in {HORIZON_DAYS[HORIZON_DAYS.index(days) - 1]} to {days} days"


def _show_expiries(screen: Screen, forecast: Forecast) -> None:
    most = max((each.items for each in forecast.expiring.values()), default=1)
    rows = [
        (
            _period(days),
            utc_stamp(forecast.now + days * DAY)[:10],
            f"{each.items:.0f}",
            human_size(each.bytes) if forecast.preview.has_sizes else "-",
            "■" * max(round(_BAR_WIDTH * each.items / most), 1),
        )
        for days, each in forecast.expiring.items()
    ]
    if forecast.staying:
        rows.append(("not within a year", "", str(forecast.staying), "", "a rule or a guard holds them"))
    screen.table(("EXPIRES", "BY (UTC)", "ITEMS", "SIZE", ""), "<<>>", rows)
