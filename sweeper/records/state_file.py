"""A JSON file that has a version and the fields of a dataclass, and what makes any stored file newer or damaged."""

import json
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import MISSING, fields
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic_core import CoreSchema, SchemaValidator, core_schema

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import read_file, replace_file

VERSION = 1
"""Keys may be added without raising it. Older releases ignore those, but leave a file of a higher version alone."""
DAMAGE = (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError)
"""What parsing or using a damaged record raises."""
DAMAGED = ".damaged"
"""Ends the name of a file that was set aside."""
Prefix = Literal[
    "history", "rules", "accepted", "past-rules", "taken", "approved-run", "approved-items", "restored", "min-free",
    "split-sets", "trusted-clock", "git-times", "running-daemon", "journal",
]  # fmt: skip
"""Each is followed by a dash and a name. None may begin with another, or two policies could share a file."""
FILE_NAME = (
    r"lock|trash-.+\.path|(daemon|footprint|shelved-arming|holds|spare-holds|hashed-holds)\.json"
    rf"|({'|'.join(get_args(Prefix))})-.+\.jsonl?|index/.+\.(head|base)|outbox/(wake|.+\.run|alerts-.+\.json)"
)
"""Matches the path of each file from `state_dir`."""

_T = TypeVar("_T")
_SCALARS: dict[object, CoreSchema] = {
    str: core_schema.str_schema(),
    int: core_schema.int_schema(),
    float: core_schema.float_schema(),
    bool: core_schema.bool_schema(),
    NoneType: core_schema.none_schema(),
    Any: core_schema.any_schema(),
}


def named_path(state_dir: str, prefix: Prefix, name: str, suffix: str = ".json") -> str:
    return os.path.join(state_dir, f"{prefix}-{name}{suffix}")


class Checked:
    """In `Annotated`, gives a field a schema other than that of its type."""

    def __init__(self, schema: CoreSchema) -> None:
        self.schema = schema


def time_before(end: float) -> Checked:
    return Checked(core_schema.float_schema(strict=True, gt=-1, lt=end))


def count_between(least: int, most: int) -> Checked:
    return Checked(core_schema.int_schema(strict=True, ge=least, le=most))


def stored_as(shape: Any, make: Callable[[Any], object]) -> Checked:
    """Annotates a field whose stored form is checked as `shape`, and is then given to `make`."""
    return Checked(core_schema.no_info_after_validator_function(make, _schema(shape)))


Time = Annotated[float, time_before(23e10)]  # later than this, dates overflow
Count = Annotated[int, count_between(0, 2**64 - 1)]
Flag = Annotated[bool, Checked(core_schema.bool_schema(strict=True))]


class StateError(SweeperError):
    """A file is there, but cannot be used. The message is already escaped."""


class DamagedStateError(StateError):
    """It is not what any sweeper writes."""


class NewerStateError(StateError):
    """A later sweeper wrote it, so it must be left as it is."""


class UnreadableStateError(StateError):
    """It may be sound."""

    def __init__(self, path: str, error: OSError) -> None:
        super().__init__(f"{escape(path)} cannot be read ({cause(error)})")
        self.error = error


def check_version(version: Any, path: str) -> None:
    """Raises `NewerStateError`, or one of `DAMAGE` for what no sweeper writes."""
    if version > VERSION:
        raise NewerStateError(f"{escape(path)} was written by a newer sweeper")
    if version not in range(1, VERSION + 1):
        raise ValueError(version)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns all that can go wrong while a file is read, whole or as a stream, into a `StateError`."""
    try:
        yield
    except IsADirectoryError:
        raise DamagedStateError(f"{escape(path)} is a directory") from None
    except OSError as error:
        raise UnreadableStateError(path, error) from None
    except DAMAGE as error:
        raise DamagedStateError(f"{escape(path)} is damaged") from error


@dataclass(frozen=True)
class StateFile(Generic[_T]):
    """Each caller says what the file's loss or damage means."""

    path: str
    shape: type[_T]
    """A dataclass, whose annotations pydantic checks."""

    def read(self, flags: int = 0) -> _T | None:
        """Returns None if there is no such file. Raises `StateError`."""
        with reading(self.path), suppress(FileNotFoundError, NotADirectoryError):
            return self.parse(read_file(self.path, flags=flags))
        return None

    def read_or(self, default: _T) -> _T:
        """Returns the default for a file that is missing or unusable."""
        try:
            return self.read() or default
        except StateError:
            return default

    def parse(self, data: bytes) -> _T:
        """Raises `StateError`."""
        validator = _validator(cast(Hashable, self.shape))
        with reading(self.path):
            document = json.loads(data)  # pydantic's own parser refuses names that are not UTF-8
            check_version(document["version"], self.path)
            value: _T = validator.validate_python(document)
        return value

    def dump(self, value: _T, indent: int | None = None) -> bytes:
        end = b"\n" if indent else b""
        return json.dumps({"version": VERSION, **vars(value)}, default=vars, indent=indent).encode() + end

    def write(self, value: _T, mode: int = 0o640, indent: int | None = None) -> None:
        """Readers see the old value or the new. Raises `OSError`."""
        if os.path.isdir(self.path):
            self.set_aside()
        replace_file(self.path, self.dump(value, indent), mode)

    def set_aside(self) -> bool:
        """Keeps a damaged file under another name, and returns whether it could."""
        try:
            os.replace(self.path, self.path + DAMAGED)
        except OSError:
            return False
        return True


@cache
def _validator(shape: Any) -> SchemaValidator:
    """Built when a file is first found, so that a run pays only for those that it reads."""
    return SchemaValidator(_schema(shape))


def _schema(shape: Any) -> CoreSchema:
    """Returns the schema for a type. pydantic's `TypeAdapter` does so too, but its import would slow every run."""
    origin, parts = get_origin(shape), get_args(shape)
    if origin is Annotated:
        return cast(Checked, parts[-1]).schema
    if origin in (Union, UnionType):
        return core_schema.union_schema([_schema(part) for part in parts])
    if origin is list:
        return core_schema.list_schema(_schema(parts[0]))
    if origin is dict:
        return core_schema.dict_schema(_schema(parts[0]), _schema(parts[1]))
    if origin is tuple:
        return core_schema.tuple_schema([_schema(part) for part in parts])
    if shape in _SCALARS:
        return _SCALARS[shape]
    keys = {}
    for field in fields(shape):
        is_required = field.default is MISSING and field.default_factory is MISSING
        keys[field.name] = core_schema.typed_dict_field(_schema(field.type), required=is_required)
    table = core_schema.typed_dict_schema(keys)
    return core_schema.no_info_after_validator_function(lambda values: shape(**values), table)
