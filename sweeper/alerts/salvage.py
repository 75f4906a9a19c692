"""Makes out the settings of a config that does not load, so that the monitoring can be told."""

import os
import re
import tomllib
from contextlib import suppress
from typing import NamedTuple

from sweeper.config import locations
from sweeper.config.limits import CONFIG_BYTES
from sweeper.config.load import config_path
from sweeper.config.source import decode, drop_in_files, read_file
from sweeper.errors import ConfigError
from sweeper.pipeline.job import others_can_write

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
            source, data = read_file(path, CONFIG_BYTES)
            text = decode(data)
            for key, value in (_settings_in(text.split("\n")) | _parsed_settings(text)).items():
                found.setdefault(key, Salvaged(value, os.path.dirname(path), not others_can_write(source)))
    return found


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
