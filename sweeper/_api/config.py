"""What callers pass: a handle on a loaded config, and checks of types. `execute="no"` must not count as true."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from sweeper.config import load, model
from sweeper.errors import UsageError

AnyPath = str | os.PathLike[str]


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


def require(name: str, value: object, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def names(name: str, value: str | Iterable[str] | None) -> list[str]:
    if value is None:
        return []
    require(name, value, Iterable, "a name or a list of names")
    found = [value] if isinstance(value, str) else list(value)
    for each in found:
        require(f"each of {name}", each, str, "a name")
    return found


def seconds(now: datetime | None) -> float | None:
    if now is None:
        return None
    require("now", now, datetime, "a datetime")
    if not 1970 <= now.year < 9000:
        raise UsageError(f"now is in the year {now.year}; pass a time from 1970 to 8999")
    return now.timestamp()


def path_names(paths: AnyPath | Iterable[AnyPath]) -> list[str]:
    if isinstance(paths, str | bytes | os.PathLike):
        return [os.fsdecode(paths)]
    require("paths", paths, Iterable, "a path or a list of paths")
    return list(map(os.fsdecode, paths))
