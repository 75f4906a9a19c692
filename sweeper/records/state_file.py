"""A JSON file that has a version and the fields of a dataclass. Each caller says what its loss or damage means."""

import json
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Generic, TypeVar, cast

from pydantic import AfterValidator, Field, GetPydanticSchema, Strict, TypeAdapter

from sweeper._text import escape
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import read_file, replace_file

VERSION = 1
"""Keys may be added without raising it. Older releases ignore those, but leave a file of a higher version alone."""
DAMAGED = ".damaged"
"""Ends the name of a file that was set aside."""

Time = Annotated[float, Field(strict=True, gt=-1, lt=23e10)]  # later than this, dates overflow
Count = Annotated[int, Field(strict=True, ge=0, lt=2**64)]
Flag = Annotated[bool, Strict()]

_T = TypeVar("_T")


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


@dataclass(frozen=True)
class StateFile(Generic[_T]):
    path: str
    shape: type[_T]
    """A dataclass, whose annotations pydantic checks."""

    def read(self, flags: int = 0) -> _T | None:
        """Returns None if there is no such file. Raises `StateError`."""
        try:
            return self.parse(read_file(self.path, flags=flags))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise UnreadableStateError(self.path, error) from None

    def read_or(self, default: _T) -> _T:
        """Returns the default for a file that is missing or unusable."""
        try:
            return self.read() or default
        except StateError:
            return default

    def parse(self, data: bytes) -> _T:
        """Raises `StateError`."""
        try:
            document = json.loads(data)  # pydantic's own parser refuses names that are not UTF-8
            if document["version"] > VERSION:
                raise NewerStateError(f"{escape(self.path)} was written by a newer sweeper")
            value: _T = _adapter(cast(Hashable, self.shape)).validate_python(document)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise DamagedStateError(f"{escape(self.path)} is damaged") from None
        return value

    def dump(self, value: _T, indent: int | None = None) -> bytes:
        return json.dumps({"version": VERSION, **vars(value)}, default=vars, indent=indent).encode()

    def write(self, value: _T, mode: int = 0o640) -> None:
        """Readers see the old value or the new. Raises `OSError`."""
        replace_file(self.path, self.dump(value), mode)

    def set_aside(self) -> bool:
        """Keeps a damaged file under another name, and returns whether it could."""
        try:
            os.replace(self.path, self.path + DAMAGED)
        except OSError:
            return False
        return True


def stored_as(shape: Any, make: Callable[[Any], object]) -> GetPydanticSchema:
    """Annotates a field whose stored form is checked as `shape`, and is then given to `make`."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(Annotated[shape, AfterValidator(make)]))


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    """Built when a file is first found, so that a run pays only for those that it reads."""
    return TypeAdapter(shape)
