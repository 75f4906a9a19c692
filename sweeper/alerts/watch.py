"""What the alerts are about: a config's policies, or the config itself when it does not load."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from sweeper.alerts.salvage import salvage_settings
from sweeper.config import locations
from sweeper.config.load import config_path, load_config
from sweeper.config.model import Config
from sweeper.config.secret import Secret, parse_secret
from sweeper.errors import ConfigError
from sweeper.pipeline.job import check_may_execute
from sweeper.records.outbox import alert_state_path


@dataclass(frozen=True)
class Watch:
    config_file: str
    state_dir: str
    notify: tuple[Secret, ...]
    config: Config | None
    config_problems: tuple[str, ...] | None
    """None if the files were not read just now."""

    @classmethod
    def of(cls, config: Config, problems: tuple[str, ...] | None = None) -> Self:
        config_file = config.files[0].path if config.files else ""
        return cls(config_file, config.settings.state_dir, config.settings.notify, config, problems)

    @classmethod
    def load(cls, given: str | None, in_force: Config | None = None) -> Self:
        """`given` is as for `load_config`. `in_force` is what a daemon still runs."""
        try:
            config = load_config(given)
            check_may_execute(config)  # such a config would choose what root reads and where it sends that
        except ConfigError as error:
            return cls.of(in_force, error.problems) if in_force else cls._salvage(given, error.problems)
        return cls.of(in_force or config, ())

    @classmethod
    def _salvage(cls, given: str | None, problems: tuple[str, ...]) -> Self:
        found, secrets = salvage_settings(given), []
        if (notify := found.get("notify")) and all(each.is_trusted for each in found.values()):
            for entry in notify.value if isinstance(notify.value, list) else [notify.value]:
                with suppress(ValueError):
                    secrets.append(parse_secret(entry, notify.directory))
        state_dir = found["state_dir"].path if "state_dir" in found else None
        config_file = config_path(given) if found else ""
        return cls(config_file, state_dir or locations.default_state_dir(), tuple(secrets), None, problems)

    @property
    def state_file(self) -> str:
        return alert_state_path(self.state_dir, self.config_file)

    @property
    def has_receivers(self) -> bool:
        return bool(self.notify or (self.config and self.config.has_alerts))
