"""Writes a policy's keys out for the record, without anything that could be a secret."""

import re

from sweeper.config.fields import ALL
from sweeper.config.keys import keys_of
from sweeper.config.policy import Policy
from sweeper.config.postgres_urls import database_name, is_postgres
from sweeper.config.units import Share, size_as_written

_HIDDEN = "(not recorded)"
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
# Text in either kind of quotes, and comments. Names in brackets or backticks are matched so that they stay whole.
_SQL_TEXT = re.compile(r"""(\[[^\]]*\]|`[^`]*`)|'(?:[^']|'')*'|"(?:[^"]|"")*"|--[^\n]*|/\*.*?(?:\*/|$)""", re.S)


def rule_words(policy: Policy) -> dict[str, str]:
    """Returns each key that differs from its default, with its value much as a config would have it."""
    fields, keys = type(policy).model_fields, keys_of(type(policy))
    values = {name: getattr(policy, name) for name, key in keys.items() if key.record != "never"}
    return {
        name: _words(name, keys[name].record, value) for name, value in values.items() if value != fields[name].default
    }


def _words(key: str, record: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        unit, length = next((each for each in _UNITS if value % each[1] == 0), ("s", 1))
        return f"{value / length:.15g}{unit}"
    if isinstance(value, Share) or (isinstance(value, int) and type(value) is not int):
        return size_as_written(value)
    if isinstance(value, int):
        return "all" if value == ALL else str(value)
    if record == "sql":
        return " ".join(_SQL_TEXT.sub(lambda match: match[1] or "?", str(value)).split())
    if record == "patterns" and isinstance(value, tuple):
        return " ".join(map("/".join, value))
    if key == "companions" and isinstance(value, tuple):
        return " ".join(map("{name}".join, value))
    if key == "root" and isinstance(value, str):  # in S3, where its parser lets no password in
        return value
    if key == "database" and is_postgres(str(value)):
        return database_name(str(value))
    if record != "text":
        return _HIDDEN
    return " ".join(map(_text, value if type(value) is tuple else [value]))


def _text(value: object) -> str:
    text = str(getattr(value, "text", value))
    return _HIDDEN if "://" in text else text  # a URL can carry a password
