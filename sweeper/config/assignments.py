"""Reads `--set KEY=VALUE`. The shell has removed the quotes, so the key's type tells a number from text."""

import contextlib
import re
import tomllib
from collections.abc import Sequence
from types import UnionType
from typing import get_args, get_origin

from sweeper.config.keys import Key, Model
from sweeper.config.model import Settings
from sweeper.config.policy import KINDS
from sweeper.errors import UsageError

_KEEPING_GLOBS = ("exclude", "keep_links")
"""Keys that keep nothing, and say nothing, if they match nothing."""


def parse_assignment(text: str) -> tuple[str, object]:
    """Returns the key, and the value as a config file would give it."""
    key, equals, value = text.partition("=")
    key, value = key.strip().lower().replace("-", "_"), value.strip()
    if not equals or not re.fullmatch(r"\w+", key, re.ASCII):
        raise UsageError(f"--set {text!r} is not KEY=VALUE; write it like --set min_age=2d")
    types = _types_of(key)
    if bool in types and value.lower() in ("true", "false"):
        return key, value.lower() == "true"
    if int in types and re.fullmatch(r"-?[0-9]{1,30}", value):
        return key, int(value)
    if value[:1] + value[-1:] in ("[]", "{}", '""', "''"):
        with contextlib.suppress(tomllib.TOMLDecodeError, RecursionError):
            if (table := tomllib.loads(f"value = {value}")).keys() == {"value"}:
                return key, table["value"]
    # Read as a glob, a list that has lost its quotes would exclude nothing, and say nothing.
    if re.fullmatch(r"\[[^][]*\]", value):
        raise UsageError(f"--set {key}: {value!r} is not a list of quoted texts; repeat --set for each entry")
    if key in _KEEPING_GLOBS and "," in re.sub(r"\\.|\{(?:[^{}]|\{[^{}]*\})*\}|\[[^]]*\]", "", value):
        fix = "repeat --set for each entry, or write \\, for a comma in a name"
        raise UsageError(f"--set {key}: {value!r} would be one pattern with a comma in it; {fix}")
    return key, value


def combine(key: str, values: Sequence[object]) -> object:
    """Returns the value of a key that may have been given several times. Only lists add up."""
    if len(values) == 1:
        return values[0]
    if tuple not in _types_of(key):
        raise UsageError(f"{key} is given twice; keep one of them")
    return [each for value in values for each in (value if isinstance(value, list) else [value])]


def _types_of(key: str) -> set[object]:
    """Returns the types that a key has in any table, such as `int` or `tuple`."""
    models: list[type[Model]] = [Settings, *KINDS.values()]
    declaring = {base for model in models for base in model.__mro__ if isinstance(vars(base).get(key), Key)}
    hints = [base.__annotations__[key] for base in declaring]
    members = [each for hint in hints for each in (get_args(hint) if isinstance(hint, UnionType) else [hint])]
    return {get_origin(each) or each for each in members}
