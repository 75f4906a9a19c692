"""Reads a JSON document piece by piece, however it is laid out, so that it need not fit in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

_CHUNK = 1 << 20
_LONGEST_TOKEN = 32
"""Strings aside. What ends or fails this near to the end of a chunk may only be cut off."""
_SPACE = re.compile(r"[ \t\n\r]*")
_decode = json.JSONDecoder().raw_decode


class JsonReader:
    """Each method raises `ValueError` if the text does not go on as asked."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at, self._earlier_lines = file, "", 0, 0

    @property
    def line(self) -> int:
        """Where the last piece ended, or the fault is."""
        return self._earlier_lines + self._text.count("\n", 0, self._at) + 1

    def value(self) -> Any:
        """Returns the next value whole."""
        self._peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos + _LONGEST_TOKEN > len(self._text) or error.msg.startswith("Unterminated")
                if not (may_be_cut and self._read_on()):
                    self._at = error.pos
                    raise
            else:
                if not (end + _LONGEST_TOKEN > len(self._text) and self._read_on()):
                    self._at = end
                    return value

    def elements(self) -> Iterator[Any]:
        """Yields the values in an array."""
        return (self.value() for _ in self._parts("[", "]"))

    def members(self) -> Iterator[str]:
        """Yields the keys of an object. The caller reads the value of each."""
        for _ in self._parts("{", "}"):
            if self._peek() != '"':
                raise ValueError("expected a key")
            key = self.value()
            self._pass(":")
            yield key

    def end(self) -> None:
        if self._peek():
            raise ValueError("expected the end")

    def _parts(self, opening: str, closing: str) -> Iterator[None]:
        self._pass(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._pass(closing)

    def _pass(self, mark: str) -> None:
        if self._peek() != mark:
            raise ValueError(f"expected {mark}")
        self._at += 1

    def _peek(self) -> str:
        """Skips white space, and returns the next character, if there is one."""
        while not (found := self._text[self._at : self._at + 1]) or found in " \t\n\r":
            if not (found or self._read_on()):
                break
            space = _SPACE.match(self._text, self._at)
            assert space
            self._at = space.end()
        return found

    def _read_on(self) -> bool:
        if more := self._file.read(max(_CHUNK, len(self._text) - self._at)):
            self._earlier_lines = self.line - 1
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
