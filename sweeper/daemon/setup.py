"""What the command line gives the daemon."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sweeper.config.model import Config
from sweeper.config.schedule import MANUAL
from sweeper.host.jitter import delay_of
from sweeper.pipeline.job import check_may_execute


class Timing(NamedTuple):
    schedule: str
    delay: int


@dataclass(frozen=True, kw_only=True)
class Setup:
    config_file: str | None
    """As for `load_config`."""
    load: Callable[[], Config]
    select: Callable[[Config], list[str]]
    execute: bool
    quiet: bool
    remark: Callable[[str], None]
    complain: Callable[[str], None]

    def read(self) -> tuple[Config, dict[str, Timing]]:
        """Returns the config as it is now, and the schedule of each policy to run. Raises `UsageError`."""
        config = self.load()
        if self.execute:
            check_may_execute(config)
        chosen = ((name, config.policies[name]) for name in self.select(config))
        return config, {name: Timing(p.schedule, delay_of(name, p)) for name, p in chosen if p.schedule != MANUAL}
