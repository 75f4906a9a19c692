"""A handle on a loaded config."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from sweeper._api.arguments import require
from sweeper.config import load, model


@dataclass(frozen=True, eq=False)
class Config:
    """A validated config, as it was when `load_config` read it."""

    path: Path
    policies: tuple[str, ...]
    """Their names, in the order in which they run."""
    _loaded: model.Config = field(repr=False)


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Reads the file, else $SWEEPER_CONFIG, else the default, and conf.d beside it. Raises `ConfigError`."""
    loaded = load.load_config(None if path is None else os.fsdecode(path))
    return Config(Path(loaded.files[0].path), tuple(loaded.policies), loaded)


def unwrap(config: Config) -> model.Config:
    require("config", config, Config, "what sweeper.load_config() returns")
    return config._loaded
