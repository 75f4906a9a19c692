"""What the alerts are about: a config's policies or, if it does not load, what can be made out of its settings."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from sweeper.config import locations
from sweeper.config.limits import CONFIG_BYTES
from sweeper.config.load import config_path, load_config
from sweeper.config.model import Config
from sweeper.config.secret import Secret, parse_secret
from sweeper.config.source import drop_in_files, read_text
from sweeper.errors import ConfigError
from sweeper.pipeline.job import check_may_execute, others_can_write
from sweeper.records.outbox import alert_state_path

_KEYS = ("metrics_file", "state_dir", "notify")
_SETTING = re.compile(rf"""[ \t]*(?:settings\.)?(["']?(?:{"|".join(_KEYS)})["']?(?:\.file)?[ \t]*=.*)""")
_MOST_LINES = 50


class Salvaged(NamedTuple):
    value: object
    directory: str
    is_trusted: bool
    """No other user can write the file that sets it."""

    @property
    def path(self) -> str | None:
        with suppress(ValueError):
            return locations.parse_path(self.value, self.directory) if isinstance(self.value, str) else None
        return None


def salvage_settings(given: str | None) -> dict[str, Salvaged]:
    """Returns those of `metrics_file`, `state_dir` and `notify` that can be read. `given` is as for `load_config`."""
    found: dict[str, Salvaged] = {}
    for path in _files(given):
        with suppress(OSError, ValueError):
            source, text = read_text(path, CONFIG_BYTES)
            for key, value in (_settings_in(text.split("\n")) | _parsed_settings(text)).items():
                found.setdefault(key, Salvaged(value, os.path.dirname(path), not others_can_write(source)))
    return found


def salvaged_state_dir(found: dict[str, Salvaged]) -> str:
    return (found["state_dir"].path if "state_dir" in found else None) or locations.default_state_dir()


def _files(given: str | None) -> list[str]:
    files = []
    with suppress(ConfigError):
        files.append(config_path(given))
        files += drop_in_files(files[0])
    return files


def _parsed_settings(text: str) -> dict[str, object]:
    """Finds them however they are spelt, as long as the file is valid TOML."""
    with suppress(ValueError, RecursionError):
        if isinstance(settings := tomllib.loads(text).get("settings"), dict):
            return {key: settings[key] for key in _KEYS if key in settings}
    return {}


def _settings_in(lines: list[str]) -> dict[str, object]:
    """Line by line, because one slip anywhere makes the whole file unreadable as TOML. A list may span lines."""
    settings: dict[str, object] = {}
    for number, line in enumerate(lines):
        if match := _SETTING.match(line):
            settings = _shortest_table([match[1], *lines[number + 1 : number + _MOST_LINES]]) | settings
    return settings


def _shortest_table(lines: list[str]) -> dict[str, object]:
    for count in range(1, len(lines) + 1):
        with suppress(ValueError, RecursionError):
            return tomllib.loads("\n".join(lines[:count]))
    return {}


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
        config_file = config_path(given) if found else ""
        return cls(config_file, salvaged_state_dir(found), tuple(secrets), None, problems)

    @property
    def state_file(self) -> str:
        return alert_state_path(self.state_dir, self.config_file)

    @property
    def has_receivers(self) -> bool:
        return bool(self.notify or (self.config and self.config.has_alerts))
