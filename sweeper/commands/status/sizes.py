"""How much each policy holds, as far as a moment's scan can tell."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from sweeper.config.model import Config
from sweeper.core.inventory import Inventory
from sweeper.core.items import Health
from sweeper.core.weight import combined
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.stores.registry import describe, kind_named

_SECONDS_FOR_ALL = 3.0
_SECONDS_FOR_ONE = 1.0


class Size(NamedTuple):
    items: int
    bytes: int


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
                sizes[name] = Size(sum(map(len, found.inventories)), _bytes_of(found.inventories))
    return sizes


def _is_complete(inventory: Inventory) -> bool:
    return not inventory.incomplete and Health.UNREADABLE not in inventory.items.health.values()


def _bytes_of(inventories: Sequence[Inventory]) -> int:
    spans = (each for inventory in inventories for each in inventory.spans())
    return combined(listing.weigh(range(len(span))) for listing, span in spans).occupied


@contextmanager
def _stopping_after(seconds: float, stop: Stop) -> Iterator[None]:
    before = signal.signal(signal.SIGALRM, lambda *_: stop.request())
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
