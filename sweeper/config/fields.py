"""The value types of config keys, as pydantic annotations around this package's own parsers."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from sweeper.config import globs, locations, mistakes, postgres_urls, s3_urls, secret, units
from sweeper.config.keep_marker import KeepMarker, parse_keep_marker
from sweeper.config.name_format import NameFormats, parse_name_formats
from sweeper.config.owners import User, parse_users
from sweeper.config.schedule import parse_schedule

_Parser = Callable[[object, str], object]
ALL = 2**62
"""What a calendar rule has for "all"."""


class Model(BaseModel):
    """A table of the config. Validate it with `context={"directory": ...}`, against which relative paths resolve."""

    # Schemas are built on first use, so that a run pays only for the kinds it has.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True, hide_input_in_errors=True)


class Value:
    """A kind of value: its parser, and its name in the manual. `parse` gets the value and the config's directory."""

    def __init__(self, words: str, parse: _Parser, *, is_path: bool = False) -> None:
        self.words, self._parse = words, parse
        self.is_path = is_path
        """Whether its meaning depends on the directory or the environment, so that it is stored resolved."""

    def __get_pydantic_core_schema__(self, _source: object, _handler: object) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(self.validate)

    def validate(self, value: object, info: ValidationInfo) -> object:
        return self._parse(value, (info.context or {}).get("directory", "/"))


def _plain(words: str, parse: Callable[[object], object]) -> Value:
    return Value(words, lambda value, _: parse(value))


def secret_keys(*models: type[Model]) -> frozenset[str]:
    """Returns the keys of type `Secret` or `Secrets`."""
    fields = (each for model in models for each in model.model_fields.items())
    return frozenset(key for key, field in fields if _holds_secret(field.annotation))


def _holds_secret(annotation: object) -> bool:
    return annotation is secret.Secret or any(map(_holds_secret, get_args(annotation)))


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


def one_of(*choices: str) -> Value:
    return _plain(_either(choices), lambda value: choose(value, choices))


def some_of(*choices: str) -> Value:
    return _plain(
        f"list of {_either(choices)}",
        lambda value: tuple(choose(word, choices) for word in _texts(value, required=True)),
    )


def whole_number(least: int, most: int = ALL) -> Value:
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


def _each(parse: Callable[[str, str], Iterable[Any]], required: bool = False) -> _Parser:
    def parse_all(value: object, directory: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(each for text in _texts(value, required) for each in parse(text, directory)))

    return parse_all


def _each_glob(parse: Callable[[str, str], Iterable[Any]], required: bool = False) -> _Parser:
    def parse_checked(text: str, directory: str) -> Iterable[Any]:
        found = parse(text, directory)
        mistakes.check_glob(text)
        return found

    return _each(parse_checked, required)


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
        from datetime import UTC

        return UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower():
                return ZoneInfo(known)
    raise ValueError(f'{value!r} is not a time zone; write it like "UTC" or "Europe/Berlin"')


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


def _url(parse: Callable[[str], str]) -> Value:
    def parse_expanded(value: object, _directory: str) -> str:
        try:
            text = locations.expand(_text(value), str)
        except ValueError:  # whose message would repeat a password in the URL
            raise ValueError("must be one URL in quotes, and each ${VARIABLE} in it must be set") from None
        return parse(text)

    return Value("URL", parse_expanded, is_path=True)


def _database(value: object, directory: str) -> str:
    """A SQLite file's path, or a PostgreSQL URL."""
    try:
        text = locations.expand(_text(value), str)
    except ValueError:
        if "://" not in str(value):
            raise
        raise ValueError("must be one URL in quotes, and each ${VARIABLE} in it must be set") from None
    if postgres_urls.names_a_server(text):
        return postgres_urls.parse_url(text)
    return _path(value, directory)


class _TimeFormat(Value):
    """PostgreSQL has types for times, so there it can be left out."""

    def validate(self, value: object, info: ValidationInfo) -> object:
        if value != "":
            return super().validate(value, info)
        if info.data and not postgres_urls.is_postgres(info.data.get("database", "postgresql://")):
            raise ValueError("is required; add it")
        return ""


def _log_path(value: object, directory: str) -> str:
    return "-" if value == "-" else _path(value, directory)


_TIME_FORMATS = ("iso", "unix", "unix_ms")

Flag = Annotated[bool, _plain("`true` or `false`", _flag)]
Text = Annotated[str, _plain("text", _text)]
Texts = Annotated[tuple[str, ...], _plain("list of texts", _texts)]
Count = Annotated[int, whole_number(0)]
PositiveCount = Annotated[int, whole_number(1)]
Periods = Annotated[int, _plain('whole number, or `"all"`', _periods)]
Duration = Annotated[float, _plain("duration", units.parse_duration)]
DurationOrOff = Annotated[
    float | None, _plain("duration, or `false`", lambda value: None if value is False else units.parse_duration(value))
]
Rate = Annotated[float, _plain('rate, like `"200/s"`', units.parse_rate)]
Size = Annotated[int, _plain("size", units.parse_size)]
SizeOrZero = Annotated[int, _plain("size", lambda value: units.parse_size(value, may_be_zero=True))]
Users = Annotated[tuple[User, ...], _plain("list of user names or uids", parse_users)]
SizeOrShare = Annotated[int | units.Share, _plain('size, or a share like `"15%"`', units.parse_size_or_share)]
CountOrShare = Annotated[int | units.Share, _plain('whole number, or a share like `"50%"`', units.parse_count_or_share)]
Schedule = Annotated[str, _plain("five cron fields, or `@daily` and the like", parse_schedule)]
Zone = Annotated[tzinfo, _plain("time zone", _zone)]
Format = Annotated[
    NameFormats, _plain("list of name formats", lambda value: parse_name_formats(_texts(value, required=True)))
]
Marker = Annotated[KeepMarker, _plain("glob", _marker)]
RelativePath = Annotated[str, _plain("relative path", _relative_path)]
Path = Annotated[str, Value("path", _path, is_path=True)]
Database = Annotated[str, Value("path or URL", _database, is_path=True)]
TimeFormat = Annotated[str, _TimeFormat(_either(_TIME_FORMATS), lambda value, _: choose(value, _TIME_FORMATS))]
S3Root = Annotated[str, _url(s3_urls.parse_root)]
Endpoint = Annotated[str, _url(s3_urls.parse_endpoint)]
LogPath = Annotated[str, Value("path", _log_path)]
Secret = Annotated[secret.Secret, Value("secret", secret.parse_secret)]
Secrets = Annotated[tuple[secret.Secret, ...], Value("list of secrets", _secrets)]
Paths = Annotated[
    tuple[str, ...],
    Value("list of paths", _each(lambda text, base: [locations.parse_path(text, base)], required=True), is_path=True),
]
Links = Annotated[
    tuple[str, ...], Value("list of paths", _each(lambda text, base: [locations.parse_link(text, base)]), is_path=True)
]
LinkGlobs = Annotated[
    tuple[str, ...], Value("list of paths or globs", _each_glob(locations.parse_link_globs), is_path=True)
]
Roots = Annotated[
    tuple[locations.PathGlob, ...],
    Value("list of paths or globs", _each(locations.parse_path_globs, required=True), is_path=True),
]
PathGlobs = Annotated[
    tuple[locations.PathGlob, ...],
    Value("list of paths or globs", _each_glob(locations.parse_path_globs), is_path=True),
]
Matches = Annotated[tuple[globs.Pattern, ...], Value("list of globs", _each_glob(_match_patterns, required=True))]
Patterns = Annotated[
    tuple[globs.Pattern, ...], Value("list of globs", _each_glob(lambda text, _: globs.parse_pattern(text)))
]
Excludes = Annotated[
    tuple[globs.Pattern, ...], Value("list of globs", _each_glob(lambda text, _: globs.parse_exclude(text)))
]
Companions = Annotated[tuple[tuple[str, str], ...], Value("list of names", _each(_companion))]
"""The text before and after `{name}`."""
