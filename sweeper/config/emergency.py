"""What `purge --free` asks of a configured policy for one run. No config file can say this."""

from collections.abc import Container
from dataclasses import dataclass

from sweeper.config.units import Share


@dataclass(frozen=True)
class Emergency:
    goal: int | Share
    """The free space to end with. It stands in for `min_free`."""
    directory: str
    """Only the roots beneath this, and on its filesystem, give anything."""
    share: Container[str] | None = None
    """The items and the entries of the trash that fall to this policy. None asks what it could give alone."""
