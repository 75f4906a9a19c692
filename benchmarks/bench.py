"""What a workload is given, and the rows that it yields."""

from dataclasses import dataclass
from typing import NamedTuple


class Row(NamedTuple):
    workload: str
    sweeper: str
    peers: str = ""
    ratio: str = ""


@dataclass
class Bench:
    home: str
    """An empty directory."""
    scale: float
    rounds: int
    with_floors: bool = False
    disk: str | None = None
    """Where the tree goes, if not in `home`."""

    @property
    def root(self):
        return f"{self.disk or self.home}/tree"

    @property
    def output(self):
        return f"{self.home}/output"

    def scaled(self, count):
        return max(int(count * self.scale), 8)


def compare(title, timings):
    """Returns the row of `timings["sweeper"]`, with its ratio to the first peer."""
    ours, peers = timings["sweeper"], {name: timing for name, timing in timings.items() if name != "sweeper"}
    ratio = ours.median / next(iter(peers.values())).median
    return Row(title, str(ours), "; ".join(f"{name} {timing}" for name, timing in peers.items()), f"{ratio:.2f}")
