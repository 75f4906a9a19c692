"""What the commands that show plans and ask about them have in common."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click

from sweeper._text import utc_stamp
from sweeper.cli.adhoc import Adhoc
from sweeper.cli.options import Shared, print_json
from sweeper.cli.sweeping import showing_progress
from sweeper.core.verbs import Verb
from sweeper.host.snapshot import Host
from sweeper.pipeline.runner import Options
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen
from sweeper.views.plan_view import Trouble, show_counts, show_plan
from sweeper.views.preview import Preview
from sweeper.views.timeline import show_timelines

_LONGEST_ANSWER = 1024


class Viewing:
    """One config at one moment, so that all that a view says agrees."""

    def __init__(self, shared: Shared, adhoc: Adhoc | None = None) -> None:
        self.shared, self.adhoc = shared, adhoc or Adhoc()
        self.config, self.names = self.adhoc.choose(shared)
        self.now = shared.as_of()
        self.is_terse = shared.quiet or shared.as_json
        self.screen = Screen(sys.stderr if shared.as_json else sys.stdout)
        """For text. With --json, that is only what comes before a question."""

    @contextlib.contextmanager
    def working(self) -> Iterator[Options]:
        """Yields options for long work, which show progress and let a signal end it."""
        options = Options(measure=True, now=self.now)
        with options.stop.on_signals(), showing_progress(options, self.shared) as watched:
            yield watched
        options.stop.check()

    def previews(self, names: Iterable[str]) -> list[Preview]:
        host = Host(self.config)
        with self.working() as options:
            return [Preview.of(self.config, name, options, host) for name in names]

    def document(self, code: int, policies: Mapping[str, object], **more: object) -> dict[str, object]:
        return {"schema": SCHEMA, "now": utc_stamp(self.now), "exit_code": int(code), **more, "policies": policies}

    def print_json(self, code: int, policies: Mapping[str, object], **more: object) -> None:
        print_json(self.document(code, policies, **more))

    def show_plans(
        self, previews: Sequence[Preview], *, brief: bool = True, every: bool = False, timelines: bool = False
    ) -> None:
        """Shows each plan, and then the counts. Under --quiet, shows only their trouble."""
        trouble = Trouble(self.screen)
        for preview in previews:
            if self.shared.quiet:
                trouble.show_alone(preview)
                continue
            show_plan(self.screen, preview, trouble, brief=brief, every=every)
            if timelines:
                show_timelines(self.screen, preview)
        if not self.shared.quiet:
            show_counts(self.screen, previews)

    def show_how_to_purge(self, previews: Sequence[Preview]) -> None:
        if self.shared.now is None and (due := [each.policy for each in previews if each.due]):
            review = ["--all"] if any(policy.review for policy in due) else []
            keeps_data = any(Verb.of(policy).keeps_data for policy in due)
            self.screen.line()
            self.screen.line(
                "Nothing was changed. To do it, run:" if keeps_data else "Nothing was deleted. To delete, run:"
            )
            self.screen.line("  " + self.config.command("purge", *review, "--execute", *self.selection))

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
