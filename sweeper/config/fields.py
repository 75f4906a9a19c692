"""The kinds of value that keys take, as schemas around this package's own parsers."""

import pwd
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from datetime import UTC, tzinfo
from typing import Any, TypeVar

from pydantic_core import core_schema

from sweeper._dataclass import dataclass
from sweeper.config import globs, locations, mistakes, postgres_urls, s3_urls, secret, units
from sweeper.config.keep_marker import KeepMarker, parse_keep_marker
from sweeper.config.keys import Model, Value, keys_of
from sweeper.config.name_format import parse_name_formats
from sweeper.config.schedule import parse_schedule

_T = TypeVar("_T")
_M = TypeVar("_M", bound=Model)
_NO_UID = 2**32 - 1
ALL = 2**62
"""What a calendar rule has for "all"."""


def _located(words: str, parse: Callable[[object, str], _T], **meaning: Any) -> Value[_T]:
    """`parse` gets the value and the config's directory, and raises `ValueError`."""

    def validate(value: object, info: core_schema.ValidationInfo) -> _T:
        return parse(value, (info.context or {}).get("directory", "/"))

    return Value(words, core_schema.with_info_plain_validator_function(validate), **meaning)


def _plain(words: str, parse: Callable[[object], _T], **meaning: Any) -> Value[_T]:
    return Value(words, core_schema.no_info_plain_validator_function(parse), **meaning)


def table(model: type[_M]) -> Value[_M]:
    return _located("table", lambda value, directory: model.model_validate(value, {"directory": directory}))


def secret_keys(*models: type[Model]) -> frozenset[str]:
    return frozenset(name for name, key in keys_of(*models).items() if key.value in (SECRET, SECRETS))


def choose(value: object, choices: Iterable[str]) -> str:
    """Returns the choice that a value names. The error guesses at none: "many" is one slip away from "any"."""
    word, known = _text(value).strip().lower(), list(choices)
    if word not in known:
        raise ValueError(not_one_of(value, known))
    return word


def not_one_of(value: object, choices: Iterable[str]) -> str:
    return f"{value!r} is not one of {', '.join(choices)}; the manual says what each does"


def _either(choices: Sequence[str]) -> str:
    return f"{', '.join(f'`{each}`' for each in choices[:-1])} or `{choices[-1]}`"


def one_of(*choices: str) -> Value[str]:
    return _plain(_either(choices), lambda value: choose(value, choices), record="text")


def some_of(*choices: str) -> Value[tuple[str, ...]]:
    return _plain(
        f"list of {_either(choices)}",
        lambda value: tuple(choose(word, choices) for word in _texts(value, required=True)),
        record="text",
    )


def whole_number(least: int, most: int = ALL) -> Value[int]:
    def parse(value: object) -> int:
        if type(value) is not int:
            raise ValueError(f"{value!r} is not a whole number; write it like 3, without quotes")
        if not least <= value <= most:
            raise ValueError(f"{value} must be {f'at least {least}' if value < least else f'at most {most}'}")
        return value

    return _plain(f"whole number from {least}" if most == ALL else f"{least} to {most}", parse)


def _periods(value: object) -> int:
    if isinstance(value, str) and value.strip().lower() == "all":
        return ALL
    if type(value) is not int:
        raise ValueError(f'{value!r} is not a whole number; write it like 3, without quotes, or as "all"')
    if not 1 <= value <= ALL:
        raise ValueError(f'{value} must be {"at least 1" if value < 1 else f"at most {ALL}"}; for no end, write "all"')
    return value


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"{value!r} must be text in quotes, and not empty")
    if re.search("[\udc80-\udcff]", value) and not isinstance(value, Argument | mistakes.Stored):
        raise ValueError(f"{value!r} is not valid UTF-8; save the file as UTF-8")
    return value


class Argument(str):
    """Text from the command line, where any bytes may appear."""


def _texts(value: object, required: bool = False) -> tuple[str, ...]:
    if required and value == []:
        raise ValueError("the list is empty; add an entry")
    return tuple(map(_text, value if isinstance(value, list) else [value]))


def _path(value: object, directory: str) -> str:
    return locations.parse_path(_text(value), directory)


def _list(
    words: str,
    parse: Callable[[str, str], Iterable[_T]],
    *,
    required: bool = False,
    is_glob: bool = False,
    **meaning: Any,
) -> Value[tuple[_T, ...]]:
    """One text or a list of them. `parse` can make several values of one, as it does of braces."""

    def parse_all(value: object, directory: str) -> tuple[_T, ...]:
        found: list[_T] = []
        for text in _texts(value, required):
            found += parse(text, directory)
            if is_glob:
                mistakes.check_glob(text)
        return tuple(dict.fromkeys(found))

    return _located(f"list of {words}", parse_all, **meaning)


def _marker(value: object) -> KeepMarker:
    marker = parse_keep_marker(text := _text(value))
    mistakes.check_glob(text, takes_list=False)
    return marker


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} must be true or false, without quotes")
    return value


def _zone(value: object) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    name = _text(value).strip()
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower():
                return ZoneInfo(known)
    raise ValueError(f'{value!r} is not a time zone; write it like "UTC" or "Europe/Berlin"')


@dataclass(frozen=True)
class User:
    uid: int
    text: str = field(compare=False)
    """As the config has it."""


def _users(value: object) -> tuple[User, ...]:
    if value == []:
        raise ValueError("the list is empty; name a user")
    return tuple(map(_user, value if isinstance(value, list) else [value]))


def _user(value: object) -> User:
    """A number needs no account: containers and deleted users leave files behind."""
    text = str(value).strip() if isinstance(value, str) or type(value) is int else ""
    if text.isascii() and text.isdigit() and int(text) < _NO_UID:
        return User(int(text), text)
    try:
        return User(pwd.getpwnam(text).pw_uid, text)
    except (KeyError, ValueError):
        fix = "correct the name, or give the uid as a number"
        raise ValueError(f"{value!r} is not a user on this host; {fix}") from None


def _relative_path(value: object) -> str:
    path = _text(value)
    if any(part in ("", ".", "..") for part in path.split("/")):
        raise ValueError(f'{value!r} must be a relative path, like ".complete" or "meta/ok"')
    return path


def _match_patterns(text: str, _directory: str) -> list[globs.Pattern]:
    if text.endswith("/"):
        raise ValueError(f'{text!r} ends in a slash; drop it and set type = "dir"')
    return globs.parse_pattern(text)


def _companion(text: str, _directory: str) -> list[tuple[str, str]]:
    before, name, after = text.partition("{name}")
    if not name or not before + after or re.search(r"[/{}*?]", before + after):
        raise ValueError(f'{text!r} must be {{name}} with plain text around it, like "{{name}}.sha256"')
    return [(before, after)]


def _secrets(value: object, directory: str) -> tuple[secret.Secret, ...]:
    return tuple(secret.parse_secret(each, directory) for each in (value if isinstance(value, list) else [value]))


def _url(value: object) -> str:
    try:
        return locations.expand(_text(value), str)
    except ValueError:  # whose message would repeat a password in the URL
        raise ValueError("must be one URL in quotes, and each ${VARIABLE} in it must be set") from None


def _database(value: object, directory: str) -> str:
    """A SQLite file's path, or a PostgreSQL URL."""
    text = _url(value) if "://" in str(value) else locations.expand(_text(value), str)
    return postgres_urls.parse_url(text) if postgres_urls.names_a_server(text) else _path(value, directory)


def _time_format(value: object, info: core_schema.ValidationInfo) -> str:
    """PostgreSQL has types for times, so there it can be left out."""
    if value != "":
        return choose(value, _TIME_FORMATS)
    database = (info.data or {}).get("database")  # none in [defaults], or if it was refused
    if database and not postgres_urls.is_postgres(database):
        raise ValueError("is required; add it")
    return ""


_TIME_FORMATS = ("iso", "unix", "unix_ms")

FLAG = _plain("`true` or `false`", _flag)
TEXT = _plain("text", _text)
TEXTS = _plain("list of texts", _texts)
COUNT = whole_number(0)
POSITIVE_COUNT = whole_number(1)
PERIODS = _plain('whole number, or `"all"`', _periods)
DURATION = _plain("duration", units.parse_duration)
DURATION_OR_OFF = _plain("duration, or `false`", lambda value: None if value is False else units.parse_duration(value))
RATE = _plain('rate, like `"200/s"`', units.parse_rate)
SIZE = _plain("size", units.parse_size)
SIZE_OR_ZERO = _plain("size", lambda value: units.parse_size(value, may_be_zero=True))
SIZE_OR_SHARE = _plain('size, or a share like `"15%"`', units.parse_size_or_share)
COUNT_OR_SHARE = _plain('whole number, or a share like `"50%"`', units.parse_count_or_share)
USERS = _plain("list of user names or uids", _users, record="text")
SCHEDULE = _plain("five cron fields, or `@daily` and the like", parse_schedule, record="never")
ZONE = _plain("time zone", _zone, record="text")
FORMAT = _plain("list of name formats", lambda value: parse_name_formats(_texts(value, required=True)), record="text")
MARKER = _plain("glob", _marker, record="text")
TIME_FORMAT: Value[str] = Value(
    _either(_TIME_FORMATS),
    core_schema.with_default_schema(
        core_schema.with_info_plain_validator_function(_time_format), default="", validate_default=True
    ),
    record="text",
)
SECRET = _located("secret", secret.parse_secret, record="never")
SECRETS = _located("list of secrets", _secrets, record="never")

RELATIVE_PATH = _plain("relative path", _relative_path, record="text")
PATH = _located("path", _path, is_path=True)
LOG_PATH = _located("path", lambda value, directory: "-" if value == "-" else _path(value, directory))
DATABASE = _located("path or URL", _database, is_path=True, record="address")
S3_ROOT = _plain("URL", lambda value: s3_urls.parse_root(_url(value)), is_path=True, record="address")
ENDPOINT = _plain("URL", lambda value: s3_urls.parse_endpoint(_url(value)), is_path=True)
PATHS = _list("paths", lambda text, base: [locations.parse_path(text, base)], required=True, is_path=True)
LINKS = _list("paths", lambda text, base: [locations.parse_link(text, base)], is_path=True, record="text")
LINK_GLOBS = _list("paths or globs", locations.parse_link_globs, is_glob=True, is_path=True, record="text")
ROOTS = _list("paths or globs", locations.parse_path_globs, required=True, is_path=True, record="text")
PATH_GLOBS = _list("paths or globs", locations.parse_path_globs, is_glob=True, is_path=True)
LABELLED_PATH_GLOBS: Value[dict[str, tuple[locations.PathGlob, ...]]] = Value(
    "table", core_schema.dict_schema(values_schema=PATH_GLOBS.schema)
)
MATCHES = _list("globs", _match_patterns, required=True, is_glob=True, record="patterns")
PATTERNS = _list("globs", lambda text, _: globs.parse_pattern(text), is_glob=True, record="patterns")
EXCLUDES = _list("globs", lambda text, _: globs.parse_exclude(text), is_glob=True, record="patterns")
COMPANIONS = _list("names", _companion, record="companions")
"""The text before and after `{name}`."""
