"""What `check` and `status` say about the alerts. Nothing is sent."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec

from sweeper._text import escape, utc_stamp
from sweeper.alerts.child import NO_APPRISE
from sweeper.alerts.delivery import notify_receivers, ping_receiver
from sweeper.alerts.watch import Watch
from sweeper.config.model import Config
from sweeper.errors import SweeperError
from sweeper.records.outbox import read_alert_state

_FAILING_SECONDS = 3600


def setup_problems(config: Config) -> Iterator[str]:
    """Yields why an alert could not be sent."""
    if config.settings.notify and not find_spec("apprise"):
        yield f"notify cannot send: {NO_APPRISE}"
    pings = (ping_receiver(name, policy.ping_url) for name, policy in config.policies.items() if policy.ping_url)
    for receiver in (*notify_receivers(config.settings.notify), *pings):
        if receiver.problem:
            yield f"{receiver.name} cannot be used: {receiver.problem}"


def exposed_secrets(config: Config) -> Iterator[str]:
    """Yields a warning for each file with a secret that every user can read."""
    secrets = config.alert_urls
    for path in dict.fromkeys(each.file for each in secrets if each.file):
        with suppress(OSError):
            if os.stat(path).st_mode & stat.S_IROTH:
                yield f"every user can read the secret in {escape(path)}; run chmod 600 on it"
    if any(each.inline for each in secrets) and all(file.mode & stat.S_IROTH for file in config.files):
        yield 'every user can read the URLs in the config; move each to a private file, written { file = "PATH" }'


def delivery_problems(config: Config, now: float) -> Iterator[str]:
    """Yields a sentence for each receiver that has taken nothing for an hour."""
    try:
        failing = read_alert_state(Watch.of(config).state_file).failing
    except SweeperError as error:
        yield f"alerts: {error}"
        return
    for name, since in failing.items():
        if now - since > _FAILING_SECONDS:
            yield f"alerts: nothing has reached {escape(name)} since {utc_stamp(since)}; run {config.command('notify')}"
