"""What `forecast` shows."""

from sweeper._text import at_least, escape, human_size, human_span, utc_stamp
from sweeper.commands.forecast.policy_forecast import DAY, HORIZON_DAYS, Amount, Forecast
from sweeper.terminal.screen import Screen, Style
from sweeper.views.plan_view import Trouble
from sweeper.views.wording import action_in_words, count_in_words, duration_in_words, with_companions

_LABEL_WIDTH = len("Steady state")
_BAR_WIDTH = 24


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
    show_warnings(screen, forecast, "", "  ")
    if forecast.present.items:
        screen.line()
        _show_expiries(screen, forecast)


def show_warnings(screen: Screen, forecast: Forecast, lead: str, indent: str) -> None:
    for warning in forecast.warnings:
        screen.prose(f"{lead}WARNING: {warning}", indent, Style.NOTICE, forecast.preview.places)


def _amount(forecast: Forecast, amount: Amount) -> str:
    count = count_in_words(round(amount.items), forecast.preview.policy)
    return f"{count} ({human_size(amount.bytes)})" if forecast.preview.has_sizes and amount.items else count


def _arrivals(forecast: Forecast) -> str:
    per_day = forecast.per_day
    count = f"{per_day.items:.0f}" if per_day.items >= 10 else f"{per_day.items:.2g}"
    size = f", {human_size(per_day.bytes)} a day" if forecast.preview.has_sizes else ""
    interval = DAY / per_day.items
    every = f" (one in about {human_span(interval * 1.01)})" if per_day.items < 0.95 else ""
    return f"{count} a day{every}{size}"


def _steady(forecast: Forecast) -> str:
    policy, low, high = forecast.preview.policy, forecast.low, forecast.high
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
