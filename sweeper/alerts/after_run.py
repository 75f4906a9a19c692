"""Sends the alerts that follow a run, or leaves them to the armed sending unit. Returns warnings, and never raises."""

from sweeper.alerts.salvage import salvage_settings
from sweeper.alerts.sending import send_alerts
from sweeper.alerts.watch import Watch
from sweeper.arming.files import is_left_to_unit
from sweeper.config import locations
from sweeper.config.model import Config
from sweeper.errors import SweeperError
from sweeper.pipeline.job import others_can_write
from sweeper.records.metrics import mark_config_broken
from sweeper.records.outbox import wake_sender

_PATIENCE_SECONDS = 10.0


def alert_after_run(config: Config, *, config_is_fresh: bool = False) -> list[str]:
    if is_left_to_unit() or any(map(others_can_write, config.files)):
        return []
    return _send(Watch.of(config, () if config_is_fresh else None))


def alert_of_broken_config(given: str | None) -> list[str]:
    watch = Watch.load(given)
    if not is_left_to_unit():
        return _send(watch)
    wake_sender(watch.state_dir)
    return []


def alert_for_daemon(config: Config) -> list[str]:
    """Returns only new failures, since the daemon calls it every few minutes."""
    if any(map(others_can_write, config.files)):
        return []
    return _send(Watch.load(config.files[0].path, in_force=config), only_new=True)


def _send(watch: Watch, only_new: bool = False) -> list[str]:
    try:
        return send_alerts(watch, _PATIENCE_SECONDS).complaints(only_new=only_new)
    except SweeperError as error:
        return [f"no alert was sent: {error}"]


def report_broken_config(given: str | None) -> list[str]:
    """`given` is as for `load_config`. Returns warnings; does nothing if neither setting can be made out."""
    found, warnings = salvage_settings(given), []
    if (metrics := found.get("metrics_file")) and metrics.path:
        state_dir = (found["state_dir"].path if "state_dir" in found else None) or locations.default_state_dir()
        warnings += mark_config_broken(metrics.path, state_dir, trusted=metrics.is_trusted)
    if "notify" in found:
        warnings += alert_of_broken_config(given)
    return warnings
