"""Writes a policy's keys so that they mean the same in any directory and any environment."""

import os
from collections.abc import Mapping
from typing import Any

from sweeper.config import fields, globs
from sweeper.config.keys import Model
from sweeper.config.locations import PathGlob
from sweeper.config.mistakes import Stored
from sweeper.config.secret import Secret

Keys = dict[str, Any]
"""A policy's table, with plain TOML values."""


def portable_keys(parsed: Model, written: Mapping[str, Any]) -> Keys:
    """Returns the keys as they were written, but with absolute paths that hold no variable."""
    return {key: portable_value(type(parsed), key, getattr(parsed, key), value) for key, value in written.items()}


def portable_value(model: type[Model], key: str, parsed: Any, written: Any) -> Any:
    if isinstance(parsed, Model):
        return portable_keys(parsed, written)
    if isinstance(parsed, Secret):  # only for [defaults]: a secret is not among the rules that are stored
        return written if parsed.file is None else {"file": _spell(parsed.file)}
    if not model.model_fields[key].value.is_path:
        return written
    paths = [_spell(parsed)] if isinstance(parsed, str) else list(map(_spell, parsed))
    return paths[0] if len(paths) == 1 else paths


def _spell(path: str | PathGlob) -> str:
    text = os.path.join(globs.escape(path.base), *path.pattern) if isinstance(path, PathGlob) else path
    return fields.Argument(text.replace("$", "$$"))  # a directory or a variable may hold any bytes


def from_json(value: Any) -> Any:
    """Returns stored keys in the form that the parsers accept."""
    if isinstance(value, dict):
        return {key: from_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(from_json, value))
    return Stored(value) if isinstance(value, str) else value
