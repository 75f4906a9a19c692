"""How much each policy holds, as far as a moment's scan can tell."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from sweeper.config.model import Config
from sweeper.core.weight import combined
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.pipeline.runner import Options
from sweeper.stores.registry import describe
from sweeper.views.preview import Preview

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
        options = Options(measure=True, now=now)
        with suppress(StoppedError), _stopping_after(min(left, _SECONDS_FOR_ONE), options.stop):
            preview = Preview.of(config, name, options, host)
            options.stop.check()
            if not any(preview.gaps()):
                sizes[name] = Size(preview.total, _bytes_of(preview))
    return sizes


def _bytes_of(preview: Preview) -> int:
    selections = (root.inventory.select(bytes([1]) * len(root.inventory)) for root in preview.roots)
    return combined(listing.weigh(positions) for each in selections for listing, positions in each).occupied


@contextmanager
def _stopping_after(seconds: float, stop: Stop) -> Iterator[None]:
    before = signal.signal(signal.SIGALRM, lambda *_: stop.request())
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
