"""`run --jitter`: the delay for schedulers that have none of their own, such as cron."""

import time

from sweeper.arming import files
from sweeper.config.model import Config
from sweeper.host.jitter import delay_of


def wait_for_turn(config: Config, name: str) -> bool:
    """Sleeps for the policy's delay. Returns False if cron was disarmed or armed otherwise in that time."""
    before = _cron_arming()
    time.sleep(delay_of(name, config.policies[name]))
    return before is None or _cron_arming() == before


def _cron_arming() -> files.Arming | None:
    file = files.own_files(None).get(files.CRON_FILE)
    return files.recorded_arming(file) if file else None
