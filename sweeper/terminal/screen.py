"""Lays text out for a terminal. Into a pipe nothing is wrapped or coloured, so that grep finds whole lines.

Rich's tables are not used: they hold every row in memory, take seconds for ten thousand, and break paths.
"""

import math
import os
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from itertools import islice
from operator import itemgetter
from typing import TextIO

from sweeper._text import encode, escape

_GAP = "  "
_USUAL_WIDTH = 80
_WIDEST_PROSE = 120
_NARROWEST_PROSE = 20
_ROWS_AT_ONCE = 1000
_HARD_SPACE = "\0"  # escaped text has none


class Style(Enum):
    PLAIN = ""
    BOLD = "1"
    DIM = "2"
    BAD = "31"
    GOOD = "32"
    NOTICE = "33"


def is_smart_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM") != "dumb"


def wants_colour(descriptor: int) -> bool:
    return is_smart_terminal(descriptor) and not os.environ.get("NO_COLOR")


def width_of(descriptor: int) -> int | None:
    """Returns the width in columns, or None where lines may be of any length."""
    columns = os.environ.get("COLUMNS", "")
    if columns.isdecimal() and int(columns):
        return int(columns)
    return (os.get_terminal_size(descriptor).columns or _USUAL_WIDTH) if os.isatty(descriptor) else None


def columns_of(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


class Screen:
    """Text must already be escaped. `whole` names the paths in it, unescaped: no line ends at a space in one."""

    def __init__(self, file: TextIO | None) -> None:
        """`file` is None for a standard stream that was closed when the process started."""
        self._stream = file = file or open(os.devnull, "w")  # noqa: SIM115
        self._file = file.buffer
        self.is_terminal = file.isatty()
        self.width = width_of(file.fileno())
        self._colour = wants_colour(file.fileno())

    def flush(self) -> None:
        self._file.flush()

    def fits(self, length: int) -> bool:
        return self.width is None or length <= self.width

    def line(self, text: str = "", style: Style = Style.PLAIN) -> None:
        """Writes one line and never breaks it, so that a path or a command can be copied whole."""
        self._file.write(encode(self._paint(text, style) + "\n"))

    def heading(self, text: str) -> None:
        self.line()
        self.prose(text, style=Style.BOLD)

    def prose(self, text: str, indent: str = "", style: Style = Style.PLAIN, whole: Iterable[str] = ()) -> None:
        """Writes wrapped text. Later lines are indented further if it has an indent or opens with a [name]."""
        for line in self._wrap(text, len(indent), whole, _GAP if indent or text.startswith("[") else ""):
            self.line(indent + line, style)

    def warnings(self, texts: Iterable[str], indent: str = "", lead: str = "", whole: Sequence[str] = ()) -> None:
        for text in texts:
            self.prose(f"{lead}WARNING: {text}", indent, Style.NOTICE, whole)

    def field(
        self, label: str, label_width: int, text: str, style: Style = Style.PLAIN, whole: Iterable[str] = ()
    ) -> None:
        """Writes a label, and its value wrapped beside it."""
        lead = f"{_GAP}{label:<{label_width}}{_GAP}"
        for line in self._wrap(text, len(lead), whole):
            self.line(lead + self._paint(line, style))
            lead = " " * len(lead)

    def table(self, header: Sequence[str], align: str, rows: Sequence[Sequence[str]], total: bool = False) -> None:
        """Writes a table. `align` has a < or > for each column but the last. With `total`, the last row is bold."""
        widths = [max(map(len, map(itemgetter(column), (header, *rows)))) for column in range(len(header) - 1)]
        self.stream(header, align, widths, rows[:-1] if total else rows)
        if total:
            self._row(rows[-1], align, widths, Style.BOLD)

    def stream(self, header: Sequence[str], align: str, widths: Sequence[int], rows: Iterable[Sequence[str]]) -> None:
        """Writes a table of any length. A last cell that does not fit goes on a line of its own, uncut."""
        self._row(header, align, widths, Style.DIM)
        layout = "".join(f"{_GAP}{{:{side}{width}}}" for side, width in zip(align, widths, strict=False)) + _GAP
        laid_out, rest = (layout + "{}").format, iter(rows)
        while some := list(islice(rest, _ROWS_AT_ONCE)):
            if self.width is None:  # a pipe can get a million rows
                self.line("\n".join([laid_out(*row) if row[-1] else laid_out(*row).rstrip() for row in some]))
            else:
                for row in some:
                    self._row(row, align, widths, Style.PLAIN)

    def height_of(self, layout: "Layout") -> int:
        """Returns how many lines something would take, and shows nothing."""
        draft = _Draft(self)
        layout(draft)
        return draft.height

    def show_first_that_fits(self, layouts: Iterable["Layout"], most_lines: int) -> None:
        """Shows the last layout if none fits."""
        for layout in layouts:
            if self.height_of(layout) <= most_lines:
                break
        layout(self)

    def _row(self, row: Sequence[str], align: str, widths: Sequence[int], style: Style) -> None:
        lead = "".join([f"{_GAP}{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=False)])
        if not row[-1] or self.fits(len(lead) + len(_GAP) + columns_of(row[-1])):
            self.line((lead + _GAP + row[-1]) if row[-1] else lead.rstrip(), style)
        else:
            self.line(lead.rstrip(), style)
            self.line(2 * _GAP + row[-1], style)

    def _wrap(self, text: str, used: int, whole: Iterable[str], hang: str = "") -> list[str]:
        if self.width is None:
            return [text]
        room = max(min(self.width, _WIDEST_PROSE) - used, _NARROWEST_PROSE)
        for path in sorted((escape(path) for path in whole if " " in path), key=len, reverse=True):
            text = text.replace(path, path.replace(" ", _HARD_SPACE))
        lines = textwrap.wrap(text, room, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False)
        return [line.replace(_HARD_SPACE, " ") for line in lines] or [""]

    def _paint(self, text: str, style: Style) -> str:
        return f"\x1b[{style.value}m{text}\x1b[0m" if self._colour and style.value else text


Layout = Callable[[Screen], None]


class _Draft(Screen):
    """Counts the lines that a screen would need."""

    def __init__(self, screen: Screen) -> None:
        self.width, self.height = screen.width, 0
        self.is_terminal = self._colour = False

    def line(self, text: str = "", style: Style = Style.PLAIN) -> None:
        self.height += max(math.ceil(columns_of(text) / self.width), 1) if self.width else text.count("\n") + 1
