"""What the commands that show plans and ask about them have in common."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator, Mapping

import click

from sweeper._text import utc_stamp
from sweeper.cli.adhoc import Adhoc
from sweeper.cli.options import Shared, print_json
from sweeper.cli.sweeping import showing_progress
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import StoppedError
from sweeper.pipeline.runner import Options
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen
from sweeper.views.preview import Preview
from sweeper.views.room import show_other_policies, show_room

_LONGEST_ANSWER = 1024


class Viewing:
    """One config at one moment, so that all that a view says agrees."""

    def __init__(self, shared: Shared, adhoc: Adhoc | None = None) -> None:
        self.shared, self.adhoc = shared, adhoc or Adhoc()
        self.config, self.names = self.adhoc.choose(shared)
        self.now = time.time() if shared.now is None else shared.now

    @contextlib.contextmanager
    def working(self) -> Iterator[Options]:
        """Yields options for long work, which show progress and let a signal end it."""
        options = Options(measure=True, now=self.now)
        try:
            with options.stop.on_signals(), showing_progress(options, self.shared) as watched:
                yield watched
            options.stop.check()
        except StoppedError:
            raise click.Abort from None

    def previews(self, names: Iterable[str]) -> list[Preview]:
        host = Host(self.config)
        with self.working() as options:
            return [Preview.of(self.config, name, options, host) for name in names]

    def show_room(self, screen: Screen, previews: Iterable[Preview], is_done: bool = False) -> None:
        """Says how far the goal of --free is, if there is one, and beforehand which policies it does not heed."""
        if "free" not in dict(self.adhoc.given):
            return
        for preview in previews:
            show_room(screen, preview)
            if not is_done:
                show_other_policies(screen, self.config, preview)

    def document(self, code: int, policies: Mapping[str, object], **more: object) -> dict[str, object]:
        return {"schema": SCHEMA, "now": utc_stamp(self.now), "exit_code": int(code), **more, "policies": policies}

    def print_json(self, code: int, policies: Mapping[str, object], **more: object) -> None:
        print_json(self.document(code, policies, **more))

    @property
    def selection(self) -> list[str]:
        """The options that chose the policies."""
        chosen = [("-p", name) for name in self.shared.policies] + [("--scope", name) for name in self.shared.scopes]
        return [word for pair in chosen for word in pair] + self.adhoc.words


class Answers:
    def __init__(self) -> None:
        self._ended = sys.stdin is None

    def agree(self, question: str) -> bool:
        click.echo(question, nl=False, err=True)
        line = self._read()
        agreed = line.strip().lower() in (b"y", b"yes")
        if self._ended and not agreed:
            click.echo("no (end of input)", err=True)
        elif self._ended or not sys.stdin.isatty():
            click.echo("yes" if agreed else "no", err=True)
        return agreed

    def _read(self) -> bytes:
        try:
            line = b"" if self._ended else sys.stdin.buffer.readline(_LONGEST_ANSWER)
        except OSError:
            line = b""
        # The rest of an overlong line must not answer the next question.
        self._ended = not line.endswith(b"\n")
        return line if len(line) < _LONGEST_ANSWER else b""
