"""Draws the README's picture: the first example, run on a terminal in a temporary directory."""

import html
import os
import re
import tempfile

from tests.manual.examples import Host, normalised
from tests.manual.scenes import builds
from tests.support.terminal import on_terminal
from tests.support.world import REPO, World

PICTURE = REPO / "docs" / "run.svg"
COMMANDS = ("scan", "--execute")
_COLOURS = {"31": "#ff7b72", "32": "#7ee787", "33": "#e3b341", "34": "#79c0ff", "35": "#d2a8ff", "36": "#56d4dd"}
_STYLES = {"1": "font-weight:bold", "2": "fill:#9198a1", **{code: f"fill:{each}" for code, each in _COLOURS.items()}}
_COLUMN, _ROW, _MARGIN = 8.5, 19, 16


def screen(world):
    """Returns the lines that the terminal shows, with their colour codes."""
    host = Host(world)
    builds(world)
    host.write("/etc/sweeper/conf.d/builds.toml", (REPO / "etc/examples/builds.toml").read_text())
    text = ""
    for command in COMMANDS:
        received = on_terminal(world, command, columns=200, patch=host.clock()).out
        text += f"\x1b[32m$\x1b[0m \x1b[1msudo sweeper {command}\x1b[0m\n{host.outside(received)}\n"
    return [line.rpartition("\r\x1b[K")[2] for line in text.rstrip().split("\n")]


def spans(line):
    codes = []
    for change, text in re.findall(r"(?:\x1b\[([\d;]*)m)?([^\x1b]*)", line):
        codes = [] if change == "0" else [*codes, *change.split(";")]
        style = ";".join(_STYLES[code] for code in codes if code in _STYLES)
        text = html.escape(text, quote=False)
        yield f'<tspan style="{style}">{text}</tspan>' if style and text else text


def svg(lines):
    width = round(max(len(re.sub(r"\x1b\[[\d;]*m", "", line)) for line in lines) * _COLUMN) + 2 * _MARGIN
    rows = "".join(
        f'<text x="{_MARGIN}" y="{_MARGIN + number * _ROW - 5}">{"".join(spans(line))}</text>\n'
        for number, line in enumerate(lines, start=1)
        if line
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{len(lines) * _ROW + 2 * _MARGIN}"'
        ' font-family="Menlo,Consolas,monospace" font-size="14" fill="#e6edf3" xml:space="preserve">\n'
        '<style>text{white-space:pre}</style><rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n'
        f"{rows}</svg>\n"
    )


def words_of(picture):
    """Returns what a picture says, without the times and sizes that differ from run to run."""
    return normalised(re.sub("<.*?>", "", picture))


if __name__ == "__main__":
    temporary = World(os.path.realpath(tempfile.mkdtemp(prefix="sweeper-picture-")))
    try:
        if words_of(drawn := svg(screen(temporary))) != words_of(PICTURE.read_text()):
            PICTURE.write_text(drawn)
    finally:
        temporary.close()
