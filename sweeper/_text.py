"""How names, paths, sizes and times are written, wherever they appear."""

import os
import re
import time
from collections.abc import Sequence

_NAMED = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_NAMED_BYTES = {escaped.encode(): raw.encode() for raw, escaped in _NAMED.items()}
_PLAIN_ASCII = bytes(range(32, 127)).replace(b"\\", b"")
_SPANS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def is_plain(text: str) -> bool:
    if text.isascii():  # several times quicker, for the names of a whole batch
        return not text.encode().translate(None, _PLAIN_ASCII)
    return text.isprintable() and "\\" not in text


def escape(text: str) -> str:
    """One printable line from which `unescape` recovers the exact name."""
    return text if is_plain(text) else "".join(map(_escape_character, text))


def printable(text: str) -> str:
    """For text whose paths may be escaped already, and must not be twice."""
    return text if text.isprintable() else escape(text)


def _escape_character(character: str) -> str:
    if character in _NAMED:
        return _NAMED[character]
    if character.isprintable():
        return character
    return "".join(f"\\x{byte:02x}" for byte in encode(character))


def unescape(text: str) -> str:
    def restore(match: re.Match[bytes]) -> bytes:
        return _NAMED_BYTES.get(match[0]) or bytes([int(match[0][2:], 16)])

    if text.isascii() and "\\" not in text:
        return text
    return os.fsdecode(re.sub(rb"\\(?:[\\nrt]|x[0-9a-f]{2})", restore, encode(text)))


def is_url(name: str) -> bool:
    """Whether a name is on a server, like s3://bucket/key. Such a name is never resolved as a path."""
    return not name.startswith("/") and re.match(r"[A-Za-z][A-Za-z0-9]*://", name) is not None


def encode(text: str) -> bytes:
    """The bytes of a name as the filesystem has them; UTF-8 for text that it could not hold."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")


def utc_stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(max(seconds, -3e10), 25e10)))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def human_span(seconds: float) -> str:
    """Rounded down to one unit: "5 days"."""
    for unit, length in _SPANS:
        if seconds >= length:
            return plural(int(seconds // length), unit)
    return plural(0, _SPANS[-1][0])


def human_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if abs(size) < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} PiB"


def some_of(names: Sequence[str], most: int = 3) -> str:
    shown, rest = ", ".join(names[:most]), len(names) - most
    return f"{shown} and {rest} more" if rest > 0 else shown


def at_least(is_incomplete: bool, amount: str) -> str:
    return f"at least {amount}" if is_incomplete else amount


def with_parents(path: str) -> list[str]:
    """Returns an absolute path and each directory above it, up to /. For a URL, up to its host."""
    found = [path]
    while len(path) > 1 and not (path := path.rpartition("/")[0] or "/").endswith(":/"):
        found.append(path)
    return found
