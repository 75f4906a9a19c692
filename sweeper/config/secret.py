"""A value that must never be shown or stored: a URL with a token in it, a password."""

import os
import re
import stat

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config import locations
from sweeper.config.source import STRAY_BYTE, read_text
from sweeper.errors import SweeperError, cause

HIDDEN = "(secret)"
_MOST_BYTES = 64 << 10
_FORMS = 'write it as text in quotes, or as { file = "/etc/sweeper/NAME.secret" }'


class SecretError(SweeperError):
    """A secret's file cannot be used. The message is already escaped, and has none of its content."""


@dataclass(frozen=True)
class Secret:
    """Written in the config, or kept in a file that is read at each use, so a user who may not read it can still plan.

    Only `reveal` and `reveal_lines` give the value. Keep it out of every message, a library's error text included.
    """

    inline: str | None = None
    file: str | None = None

    def __repr__(self) -> str:
        return HIDDEN if self.file is None else f"(secret in {escape(self.file)})"

    def reveal(self) -> str:
        """Returns the value, or the file's text without the space around it. Raises `SecretError`."""
        return (self.inline or "") if self.file is None else _read(self.file)

    def reveal_lines(self) -> list[str]:
        """Returns a value for each line that is neither blank nor a # comment. Raises `SecretError`."""
        lines = [line.strip() for line in self.reveal().splitlines()]
        if values := [line for line in lines if line and not line.startswith("#")]:
            return values
        raise SecretError(f"{escape(self.file or 'it')} has only comments; put a value on a line with no # before it")


def parse_secret(value: object, directory: str) -> Secret:
    """Reads no file. No error repeats the value. Inline text is taken as it is, with no ${VAR}."""
    match value:
        case str() if value.strip() and value.strip().isprintable():
            return Secret(inline=value.strip())
        case str():
            raise ValueError(f"is empty, or has a line break or a control character; {_FORMS}")
        case {"file": str(path), **rest} if not rest:
            if "://" in path:
                raise ValueError("file must be the path of a file that holds the URL; write a URL itself without it")
            return Secret(file=locations.parse_path(path, directory))
    raise ValueError(f"is neither text nor a file; {_FORMS}")


def _read(path: str) -> str:
    shown = escape(path)
    try:
        source, text = read_text(path, _MOST_BYTES)
    except OSError as error:
        raise SecretError(f"{shown} cannot be read ({cause(error)}); check the path and its permissions") from None
    if re.search(rf"(?m)^(?![ \t]*[#;]).*{STRAY_BYTE}", text):  # outside comments
        raise SecretError(f"{shown} is not text in UTF-8; save it as UTF-8")
    if source.owner not in (0, os.geteuid()) or source.mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise SecretError(f"other users can write {shown}; give it to the user that runs sweeper, with chmod 600")
    if len(text) > _MOST_BYTES:
        raise SecretError(f"{shown} is over the limit of {_MOST_BYTES >> 10} KiB; name the file that holds the secret")
    if not text.strip():
        raise SecretError(f"{shown} is empty; put the secret in it")
    return text.strip()
