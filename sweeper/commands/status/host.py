"""What `status` finds out: health, arming, holds, and what a moment's scan tells of sizes."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from sweeper._text import escape, utc_stamp
from sweeper.alerts.health import PolicyHealth
from sweeper.arming.state import armed_state
from sweeper.cli.viewing import Viewing
from sweeper.config.model import Config
from sweeper.core import items
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory
from sweeper.core.weight import combined
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.records.daemons import running_daemons
from sweeper.records.holds.store import HoldsError, active_holds
from sweeper.stores.registry import describe, kind_named
from sweeper.usage.state import read_state
from sweeper.views.holds import hold_as_dict, in_order

_SECONDS_FOR_ALL = 3.0
_SECONDS_FOR_ONE = 1.0


class Size(NamedTuple):
    items: int
    bytes: int


class HostStatus:
    def __init__(self, viewing: Viewing) -> None:
        self.viewing, self.config, self.now = viewing, viewing.config, viewing.now
        config, shared = viewing.config, viewing.shared
        self.armed, self.daemons = armed_state(config), running_daemons(config)
        # A monitor's quiet check shows no plan, so it need not pay for one.
        wanted = [
            name for name in viewing.names if config.policies[name].review and (shared.as_json or not shared.quiet)
        ]
        reviews = {each.name: each for each in viewing.previews(wanted)}
        self.healths = [
            PolicyHealth.of(config, name, self.armed, self.now, reviews.get(name)) for name in viewing.names
        ]
        self.state = read_state(config.settings.state_dir)
        self._stale = [f"stale armed files: {fault}" for fault in self.armed.stale] if self.armed else []
        self._others = [problem for each in self.daemons for problem in each.problems]
        self.holds: list[Hold] = []
        self.holds_error: HoldsError | None = None
        try:
            self.holds = active_holds(config, self.now)
        except HoldsError as error:
            self.holds_error = error
            if not error.is_denied:  # a file that only this user cannot read stops no run
                self._others.append(f"nothing is deleted, as {escape(str(error))}")
        if config.has_alerts:
            from sweeper.alerts.delivery import delivery_problems

            self._others += delivery_problems(config, self.now)

    @property
    def host_problems(self) -> list[str]:
        """Those that belong to no policy."""
        return [*self._stale, *self._others]

    @property
    def problems(self) -> list[str]:
        of_policies = (f"{each.name}: {problem.text}" for each in self.healths for problem in each.problems)
        return [*self._stale, *of_policies, *self._others]

    def as_dict(self) -> dict[str, Any]:
        return {
            "armed": {**asdict(self.armed), "since": utc_stamp(self.armed.since)} if self.armed else None,
            "daemons": [each.as_dict() for each in self.daemons],
            "problems": self.problems,
            "holds": None if self.holds_error else list(map(hold_as_dict, in_order(self.holds))),
            "warnings": [self.state.problem] if self.state.problem else [],
            **self.state.as_dict(),
        }


def measure_sizes(config: Config, names: Sequence[str], now: float) -> dict[str, Size]:
    """Leaves out what takes too long, cannot be read in full, has no size or is on a server."""
    descriptions = {name: describe(config.policies[name]) for name in names if not config.policies[name].server}
    policies = {name: each.for_measuring() for name, each in descriptions.items() if each.has_sizes}
    config = replace(config, policies=policies)
    host, deadline, sizes = Host(config), time.monotonic() + _SECONDS_FOR_ALL, {}
    for name in policies:
        if (left := deadline - time.monotonic()) <= 0:
            break
        context = RunContext(config, name, now, host, Stop(), measure=True)
        with suppress(StoppedError, SweeperError, OSError), _stopping_after(min(left, _SECONDS_FOR_ONE), context.stop):
            found = kind_named(context.policy.package).scan(context).result  # no rule changes a size
            context.stop.check()
            if not found.aborts and all(map(_is_complete, found.inventories)):
                weight = combined(each.weigh_all(b"\1" * len(each)) for each in found.inventories)
                sizes[name] = Size(sum(map(len, found.inventories)), weight.occupied)
    return sizes


def _is_complete(inventory: Inventory) -> bool:
    return not inventory.incomplete and items.Health.UNREADABLE not in inventory.items.health.values()


@contextmanager
def _stopping_after(seconds: float, stop: Stop) -> Iterator[None]:
    before = signal.signal(signal.SIGALRM, lambda *_: stop.request())
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
