"""The files of packaging/, from which armed files are made, and the quoting of the names that go into them."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from sweeper._text import escape
from sweeper.errors import UsageError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the directory inside the package; a checkout holds it alongside.
_PACKAGING = _PACKAGE / "packaging" if (_PACKAGE / "packaging").is_dir() else _PACKAGE.parent / "packaging"


def template(name: str) -> str:
    """Returns a file of packaging/ without its first paragraph, which is about installing it by hand."""
    return (_PACKAGING / name).read_text("utf-8").partition("\n\n")[2]


def replace_line(text: str, start: str, *lines: str) -> str:
    """Puts `lines` in place of the one line that begins with `start`."""
    text, count = re.subn(rf"(?m)^{re.escape(start)}.*$", lambda _: "\n".join(lines), text)
    assert count == 1, start
    return text


_BARE = re.compile(r"[A-Za-z0-9_./:=@,+-]+")


def unit_word(text: str) -> str:
    """Quotes a word for ReadWritePaths and Environment, which expand `%` but not `$`."""
    _require_printable(text)
    if _BARE.fullmatch(text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("%", "%%") + '"'


def unit_command(words: Sequence[str]) -> str:
    program, *arguments = words
    if re.search(r"""["'\\$]""", program):
        raise UsageError(f"systemd cannot run {escape(program)}; install sweeper at a path without quotes, \\ or $")
    return " ".join([unit_word(program), *(unit_word(word.replace("$", "$$")) for word in arguments)])


def cron_command(words: Sequence[str]) -> str:
    return " ".join(map(_cron_word, words))


def _cron_word(text: str) -> str:
    _require_printable(text)
    # Crons differ on a backslash before another or before %, but all pass on one before a quote.
    return shlex.quote(text).replace("\\", "\\''").replace("%", "\\%")


def _require_printable(text: str) -> None:
    if not text.isprintable():
        raise UsageError(f"{escape(text)} has a control character or is not UTF-8, so it cannot be armed; rename it")
