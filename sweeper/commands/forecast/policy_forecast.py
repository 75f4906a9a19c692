"""A policy's forecast: what expires when, and where its count and size settle."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from sweeper._text import escape, human_span, utc_stamp
from sweeper.commands.forecast.simulation import Rate, Simulation, SteadyState, steady_state
from sweeper.config.policy import Policy
from sweeper.config.schedule import MANUAL, host_zone, next_run
from sweeper.core.plan import RootPlan
from sweeper.core.weight import combined
from sweeper.errors import AbortError
from sweeper.guards import policy_guards
from sweeper.operations.trash.contents import totals_of
from sweeper.pipeline.runner import Options
from sweeper.views.plan_json import trouble_as_dict
from sweeper.views.preview import Preview

DAY = 86400
HORIZON_DAYS = (0, 1, 2, 3, 4, 5, 6, 7, 14, 21, 30, 60, 90, 180, 365)
_NEARLY = 0.9
_SCHEDULE_CYCLE = 8 * DAY


class Amount(NamedTuple):
    items: float = 0
    bytes: float = 0

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self.items + other.items, self.bytes + other.bytes)


class Growth(NamedTuple):
    """How much one root will grow."""

    directory: str
    bytes: float
    """The growth until the steady state. Infinite if there is none."""
    per_day: float
    is_filling_up: bool
    """It holds less than a sweep would leave, so it has been growing too."""


@dataclass
class Forecast:
    preview: Preview
    now: float
    present: Amount = field(default_factory=Amount)
    expiring: dict[int, Amount] = field(default_factory=dict)
    """By the number of days within which they become due."""
    per_day: Amount = field(default_factory=Amount)
    low: Amount = field(default_factory=Amount)
    """The steady state just after a sweep."""
    high: Amount = field(default_factory=Amount)
    """The steady state just before a sweep."""
    trash: Amount = field(default_factory=Amount)
    """What is in the trash now, apart from `present`."""
    is_bounded: bool = True
    without_rate: list[str] = field(default_factory=list)
    """For each series with no arrival rate, the reason. Such a series is assumed to stay as it is."""
    growth: list[Growth] = field(default_factory=list)
    sizes: dict[str, float] = field(default_factory=dict)
    """The present bytes in each local directory."""
    warnings: list[str] = field(default_factory=list)
    disk_warning: str | None = None
    """The one of `warnings` that says that it will not fit."""

    @property
    def policy(self) -> Policy:
        return self.preview.policy

    @property
    def is_scheduled(self) -> bool:
        return self.policy.schedule != MANUAL and not self.policy.review

    @property
    def staying(self) -> int:
        return round(self.present.items - sum(each.items for each in self.expiring.values()))

    @property
    def too_little_data(self) -> str | None:
        """Why no steady state can be given, if none can."""
        if self.per_day.items:
            return None
        return self.without_rate[0] if self.without_rate else "there are no items"

    @property
    def steady_trash(self) -> Amount | None:
        """What the trash settles at, beside the steady state: all that arrives passes through it."""
        if not self.is_bounded or self.too_little_data:
            return None
        days = (self.policy.trash_period or 0) / DAY
        return Amount(self.per_day.items * days, self.per_day.bytes * days)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def as_dict(self) -> dict[str, Any]:
        def amount(value: Amount, digits: int | None = None) -> dict[str, float | None]:
            return {
                "items": round(value.items, digits),
                "bytes": round(value.bytes) if self.preview.has_sizes else None,
            }

        steady = {"after_sweep": amount(self.low), "before_sweep": amount(self.high) if self.is_scheduled else None}
        trouble = trouble_as_dict(self.preview)
        trash = {"present": amount(self.trash), "steady": self.steady_trash and amount(self.steady_trash)}
        return {
            "action": self.policy.action,
            "present": amount(self.present),
            "expiring": [{"by": utc_stamp(self.now + days * DAY), **amount(it)} for days, it in self.expiring.items()],
            "staying": self.staying,
            "arrivals_per_day": None if self.too_little_data else amount(self.per_day, 3),
            "steady": steady if self.is_bounded and not self.too_little_data else None,
            "trash": trash if self.policy.trash_period or self.trash.items else None,
            "unbounded": not self.is_bounded,
            "too_little_data": self.too_little_data,
            "series_without_rate": len(self.without_rate),
            **trouble,
            "warnings": [*trouble["warnings"], *self.warnings],
        }


def make_forecast(preview: Preview, now: float, options: Options) -> Forecast:
    forecast = Forecast(preview, now)
    gap = _longest_gap(preview.policy.schedule, now) if forecast.is_scheduled else 0
    known: dict[str, SteadyState | None] = {}
    for root in preview.roots:
        simulation = Simulation(root)
        present = _amount(root, bytes([1]) * len(root.inventory))
        forecast.present = forecast.present.plus(present)
        if directory := root.inventory.directory:
            forecast.sizes[directory] = forecast.sizes.get(directory, 0) + present.bytes
        for days, expiring in _expiries(simulation, forecast, options):
            forecast.expiring[days] = forecast.expiring.get(days, Amount()).plus(expiring)
        _add_steady_state(simulation, forecast, present, gap, known)
        options.progress("Forecasting", round(forecast.present.items), preview.total)
    forecast.expiring = dict(sorted(forecast.expiring.items()))
    _add_trash(forecast)
    return forecast


def _add_trash(forecast: Forecast) -> None:
    preview, period = forecast.preview, forecast.preview.policy.trash_period
    if period is None:
        return
    totals = totals_of(preview.config, preview.name)
    forecast.trash = Amount(totals.items, totals.bytes)
    # What the rules let go stays on the disk for `period`, and what is in the trash now will have left it.
    flow = sum(each.per_day for each in forecast.growth)
    forecast.growth = [
        each._replace(bytes=each.bytes + each.per_day * (period / DAY - totals.bytes / flow))
        for each in forecast.growth
    ]


def _amount(root: RootPlan, mask: bytes | bytearray) -> Amount:
    return Amount(mask.count(1), root.inventory.weigh_all(mask).occupied)


def _arrivals(count: float, rate: Rate) -> Amount:
    """Counts their companions too, as `_amount` and every other view do."""
    return Amount(count * rate.entries, count * rate.size)


def _expiries(simulation: Simulation, forecast: Forecast, options: Options) -> Iterator[tuple[int, Amount]]:
    root = simulation.root
    gone, is_aborting = bytes(len(root.inventory)), bool(root.aborted)
    # Once all have gone that ever will, the later horizons have nothing to add.
    last = simulation.at(simulation.now + HORIZON_DAYS[-1] * DAY, simulation.rates)
    most = len(root.inventory) - len(simulation.guarded) if last.aborts else simulation.delete_mask(last).count(1)
    for days in HORIZON_DAYS:
        options.stop.check()
        if days and gone.count(1) >= most:
            return
        going = root.delete_mask
        if days:
            judged = simulation.at(simulation.now + days * DAY, simulation.rates)
            going = simulation.delete_mask(judged)
            if judged.aborts and not is_aborting:
                is_aborting = True
                forecast.warn(
                    f"within {human_span(days * DAY)}, too few items will be left for min_keep, "
                    f"and runs will abort in {escape(root.inventory.root)}"
                )
        # As one number, a mask of a million entries is combined in a single step.
        now_gone, before = int.from_bytes(going), int.from_bytes(gone)
        if new := now_gone & ~before:
            yield days, _amount(root, new.to_bytes(len(gone)))
            gone = (now_gone | before).to_bytes(len(gone))


def _add_steady_state(
    simulation: Simulation, forecast: Forecast, present: Amount, gap: float, known: dict[str, SteadyState | None]
) -> None:
    root, policy, inventory = simulation.root, simulation.policy, simulation.root.inventory
    forecast.without_rate += simulation.without_rate.values()
    still = [
        index for series in root.decision.series if series.group in simulation.without_rate for index in series.members
    ]
    low = high = Amount(len(still), combined(map(inventory.weigh, still)).occupied) if simulation.rates else present
    flow = sum(rate.size / rate.interval for rate in simulation.rates.values())
    limit, is_bounded = policy.max_total_size, True
    due, peak = 0, high.items  # for max_delete, which counts no companions
    for rate in simulation.rates.values():
        forecast.per_day = forecast.per_day.plus(_arrivals(DAY / rate.interval, rate))
        # The limit takes the oldest of all groups, which leaves each its share of the flow.
        share = round(limit * rate.size / rate.interval / flow) if limit and flow else None
        # A glob may have thousands of roots, and most grow alike.
        alike = f"{rate.interval:.3g} {rate.chain} {(share or 0) / (rate.size or 1):.4g}"
        if alike not in known:
            known[alike] = steady_state(policy, rate, simulation.now, share)
        if (kept := known[alike]) is None:
            is_bounded = forecast.is_bounded = False
            continue
        most = kept.items + round(gap / rate.interval)
        low, high = low.plus(_arrivals(kept.items, rate)), high.plus(_arrivals(most, rate))
        due, peak = due + round((most - kept.items) * rate.parts), peak + most * rate.parts
        if kept.aborts:
            forecast.warn(f"at this rate fewer than min_keep = {policy.min_keep} items are kept, so runs will abort")
    forecast.low, forecast.high = forecast.low.plus(low), forecast.high.plus(high)
    try:
        policy_guards.check_max_delete(round(due), round(peak), policy, inventory.root)
    except AbortError:
        forecast.warn(f"at this rate more than max_delete = {policy.max_delete} is due at once, so runs will abort")
    if inventory.directory and flow:
        is_bounded &= not root.over_max_delete  # every run aborts until a person approves one
        growth = high.bytes - present.bytes if is_bounded else float("inf")
        is_filling_up = not is_bounded or present.bytes < _NEARLY * low.bytes
        forecast.growth.append(Growth(inventory.directory, growth, DAY * flow, is_filling_up))


@cache
def _longest_gap(schedule: str, now: float) -> float:
    """Returns the longest time between two scheduled runs, weekends included."""
    zone, runs = host_zone(), [now]
    while (len(runs) < 4 or runs[-1] < now + _SCHEDULE_CYCLE) and (due := next_run(schedule, runs[-1], zone)):
        runs.append(due)
    return max(map(float.__sub__, runs[2:], runs[1:]), default=0.0)
