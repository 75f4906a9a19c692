"""Tells the monitoring that the config is broken: through the metrics, and through `notify`."""

from sweeper.alerts.after_run import alert_of_broken_config
from sweeper.alerts.salvage import salvage_settings
from sweeper.config import locations
from sweeper.records.metrics import mark_config_broken


def report_broken_config(given: str | None) -> list[str]:
    """`given` is as for `load_config`. Returns warnings; does nothing if neither setting can be made out."""
    found, warnings = salvage_settings(given), []
    if (metrics := found.get("metrics_file")) and metrics.path:
        state_dir = (found["state_dir"].path if "state_dir" in found else None) or locations.default_state_dir()
        warnings += mark_config_broken(metrics.path, state_dir, trusted=metrics.is_trusted)
    if "notify" in found:
        warnings += alert_of_broken_config(given)
    return warnings
