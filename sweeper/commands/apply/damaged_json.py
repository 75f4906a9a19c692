"""Finds the line at which a JSON file that somebody has edited is damaged."""

import json
import json.scanner
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def damaged_line(data: bytes, error: Exception, read: Callable[[Any], object]) -> int:
    """`error` came from decoding `data`, or from `read` on the document."""
    if isinstance(error, json.JSONDecodeError):
        return error.lineno
    if isinstance(error, UnicodeDecodeError):
        return data.count(b"\n", 0, error.start) + 1
    text = data.decode("utf-8-sig", errors="replace")
    return text.count("\n", 0, _last_object_read(text, read)) + 1


def _last_object_read(text: str, read: Callable[[Any], object]) -> int:
    """Repeats `read`, and returns the offset of the object in which it fails."""
    last = 0

    class Located(dict[str, Any]):
        offset = 0

        def __getitem__(self, key: str) -> Any:
            nonlocal last
            last = self.offset
            return super().__getitem__(key)

    def parse_object(start: tuple[str, int], *options: Any) -> tuple[Located, int]:
        members, end = plain(start, *options)
        located = Located(members)
        located.offset = start[1]
        return located, end

    # Only the scanner that is written in Python lets a caller see offsets.
    decoder: Any = json.JSONDecoder()
    plain, decoder.parse_object = decoder.parse_object, parse_object
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        read(decoder.decode(text))
    return last
