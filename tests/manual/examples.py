"""Plays a page of the manual from top to bottom, in a temporary directory that stands for `/`.

- A TOML block whose first line is a comment with a path is written to that file.
- In a `console` block, each `$ ` line is run, and the lines below it are its output. `...` stands for lines left out.
- In a `sh` block, each line that starts sweeper, mkdir or touch is run, and must succeed.
"""

import re
import shlex
import subprocess
from datetime import UTC, datetime
from operator import eq

from tests.support.world import REPO

GUIDES = sorted((REPO / "docs/guides").glob("*.md"))
NOW = datetime(2026, 5, 5, 9, tzinfo=UTC).timestamp()
CONFIG = "/etc/sweeper/sweeper.toml"
_SETTINGS = """[settings]
audit_log = "/var/log/sweeper/audit.log"
state_dir = "/var/lib/sweeper"
boundary = ["/srv", "/var", "/mnt"]  # in the world, so that no example can delete outside it
"""
_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
_SWEEPER = re.compile(r"(?:sudo )?sweeper\b(.*)")
_VARIES = re.compile(
    r"""(?<=T)\d\d:\d\d:\d\dZ | (?<=elapsed=)[\d.]+s | \d+\ seconds       # times
    | \d[\d.,]*\ (?:[KMG]i)?B\b | (?<=freed_bytes=)\d+ | \d+(?=%)         # sizes, which go by the filesystem's blocks
    | (?<=[(,])\ ?by\ \w+(?:\ as\ \w+)?                                   # the user
    | (?<=Landlock:\ ).* | (?<=Inodes\ ).*                                # the kernel and its memory""",
    re.X,
)
# It says which of the machine's other processes are hidden, so it depends on who runs the tests, and where.
_HIDDEN_PROCESSES = re.compile(r"^(?:.*WARNING: .*|\nNote: .*)\binspect.*\n", re.M)
# Workers end in any order, and a directory lists its entries in any.
_IN_ANY_ORDER = re.compile(r"^(\[\S+\] [A-Z][-\w ]*: /).*\n(?:\1.*\n)+", re.M)


class Host:
    """A world with the manual's paths and the manual's date."""

    def __init__(self, world, now=NOW):
        self.world = world
        self._clock = world.now = now
        world.config_file = world / CONFIG.lstrip("/")
        world.env |= {"SWEEPER_CONFIG": str(world.config_file), "COLUMNS": ""}
        self.write(CONFIG, _SETTINGS)

    def inside(self, text):
        """Moves the absolute paths into the world."""
        return re.sub(r"(?<![\w./*}])/(?=(?:srv|etc|var|mnt)\b)", f"{self.world.path}/", text)

    def outside(self, text):
        """Returns output as root would get it with the default config, which no suggested command has to name."""
        text = _HIDDEN_PROCESSES.sub("", text).replace(str(self.world.path), "").replace(f" -c {CONFIG}", "")
        return _IN_ANY_ORDER.sub(lambda found: "".join(sorted(found[0].splitlines(keepends=True))), text)

    def write(self, path, text):
        self.world.file(path.lstrip("/"), content=self.inside(text).encode()).chmod(0o644)

    def clock(self):
        """Returns a patch that starts the next command a little after the last."""
        self._clock += 20
        return f"import time; real = time.time; ahead = {self._clock} - real(); time.time = lambda: real() + ahead"

    def run(self, line, code=None):
        """Returns both streams of a command line. Every question is answered with yes."""
        if not (found := _SWEEPER.fullmatch(line)):
            command = self.inside(line.removeprefix("sudo "))
            return self.outside(subprocess.check_output(["bash", "-c", command], cwd=self.world.path, text=True))
        arguments = shlex.split(self.inside(found[1]), comments=True)
        if arguments[:1] in (["arm"], ["disarm"], ["check"]):
            arguments += ["--destdir", self.world.path]
        ran = self.world.run(*arguments, code=code, answer="y\n", stderr=subprocess.STDOUT, patch=self.clock())
        assert "Traceback" not in ran.out, ran.out
        return self.outside(ran.out)


def play(page, host):
    """Returns the page's text, with the real output wherever another is shown."""

    def block(found):
        language, text = found.groups()
        if language == "toml" and (path := re.match(r"# (/\S+)\n", text)):
            host.write(path[1], text)
        elif language == "sh":
            for line in re.findall(r"^(?:sudo )?(?:sweeper|mkdir|touch) .*", text, re.M):
                host.run(line, code=0)
        elif language == "console":
            text = re.sub(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", command, text, flags=re.M)
        return f"```{language}\n{text}```"

    def command(found):
        line, shown = found.groups()
        real = shortened(host.run(line), like=shown)
        return f"$ {line}\n{shown if normalised(shown) == normalised(real) else real}"

    return _BLOCK.sub(block, page.read_text())


def shortened(real, like):
    """Leaves out the same lines as the text that is shown. A part between two `...` is taken where it fits best."""
    lines = [f"{line.rstrip()}\n" for line in real.splitlines()]
    first, *parts = map(normalised, re.split(r"^\.\.\.\n", like, flags=re.M))
    if not parts or len(lines) < like.count("\n"):
        return "".join(lines)
    kept, position, words = [lines[: len(first)]], len(first), normalised(real)
    for part in parts[:-1]:
        start = max(range(position, len(lines)), key=lambda at, part=part: sum(map(eq, words[at:], part)), default=0)
        kept.append(lines[start : (position := start + len(part))])
    kept.append(lines[len(lines) - len(parts[-1]) :])
    return "...\n".join(map("".join, kept))


def normalised(output):
    return [line.split() for line in _VARIES.sub("#", output).splitlines()]
