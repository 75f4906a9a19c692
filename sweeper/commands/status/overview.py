"""A host on one screen: a row for each policy, how sweeper is armed, and the problems."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from sweeper._text import human_size, human_span, plural, some_of
from sweeper.alerts.health import Health
from sweeper.arming.state import Armed
from sweeper.commands.footprint.view import show_finding, show_state
from sweeper.commands.status.fixes import Detail, show_problems
from sweeper.commands.status.sizes import Size
from sweeper.commands.status.summaries import HoldSummary, TrashSummary
from sweeper.commands.status.view import show_arming, show_policies
from sweeper.config.model import Config
from sweeper.operations.trash.contents import Totals
from sweeper.records.daemons import RunningDaemon
from sweeper.terminal.screen import Layout, Screen, Style
from sweeper.usage.state import State
from sweeper.views.wording import counts_in_words

_MOST_LINES = 45
_LINES_BESIDE_ROWS = 15
_HEADER = ("POLICY", "HEALTH", "ITEMS", "SIZE", "LAST RUN")


@dataclass
class Overview:
    config: Config
    now: float
    healths: Sequence[Health]
    sizes: Mapping[str, Size]
    armed: Armed | None
    daemons: Sequence[RunningDaemon]
    other_problems: Sequence[str]
    """Those that belong to no policy."""
    holds: HoldSummary
    state: State
    selection: Sequence[str]
    """The options that chose the policies."""

    def show(self, screen: Screen) -> None:
        """Where the problems need the room, those of one kind share an entry, and healthy policies share a line."""
        most = max(_MOST_LINES, len(self.healths) + _LINES_BESIDE_ROWS)
        screen.show_first_that_fits(self._layouts(screen, most), most)

    def show_in_full(self, screen: Screen) -> None:
        self._show_table(screen, 0)
        show_policies(screen, self.healths, bool(self.armed or self.daemons), self.now)
        self._trash.show(screen, self.config.command)
        self.holds.show(screen, self.config, self.now)
        if self.state.problem:
            screen.heading("Findings: unknown")
            screen.prose(self.state.problem, "  ", Style.NOTICE)
        elif self.state.trend:
            show_state(screen, self.state)
        if self._waiting:
            screen.heading(f"Waiting for review: {', '.join(self._waiting)}")
            self._show_review_command(screen)
        show_problems(screen, self.healths, self.other_problems, self.config.command, Detail.EACH)

    def _layouts(self, screen: Screen, most: int) -> Iterator[Layout]:
        healthy = sum(not each.problems for each in self.healths)
        yield partial(self._show_briefly, detail=Detail.EACH, folded=0)
        for detail, foldable in ((Detail.FIRST, healthy), (Detail.KINDS, healthy), (Detail.KINDS, len(self.healths))):
            excess = screen.height_of(partial(self._show_briefly, detail=detail, folded=0)) - most
            folded = min(excess + 1, foldable) if excess > 0 else 0  # the folded ones take a line too
            yield partial(self._show_briefly, detail=detail, folded=folded)

    def _show_briefly(self, screen: Screen, detail: Detail, folded: int) -> None:
        self._show_table(screen, folded)
        self._show_notices(screen)
        show_problems(screen, self.healths, self.other_problems, self.config.command, detail)
        if self.healths:
            screen.prose("For the rules and all details, add -p NAME or --verbose.", style=Style.DIM)

    def _show_table(self, screen: Screen, folded: int) -> None:
        screen.line("Retention Policies", Style.BOLD)
        ordered = sorted(self.healths, key=lambda each: not each.problems)
        shown, rest = ordered[: len(ordered) - folded], ordered[len(ordered) - folded :]
        if rows := [self._row(each) for each in shown]:
            lead = sum(2 + max(map(len, column)) for column in list(zip(_HEADER, *rows, strict=True))[:-1]) + 2
            # What the last run did gives way before a row takes two lines.
            rows = [row if screen.fits(lead + len(row[-1])) else (*row[:-1], row[-1].split(",")[0]) for row in rows]
            screen.table(_HEADER, "<<>>", rows)
        if rest:
            unhealthy = sum(bool(each.problems) for each in rest)
            health = f"{unhealthy} of them unhealthy" if unhealthy else "with no problem"
            screen.line(f"  and {len(rest)} more, {health}")
        screen.line()
        show_arming(screen, self.healths, self.armed, self.daemons, self.config.command, bool(self.selection))

    def _row(self, health: Health) -> tuple[str, ...]:
        kinds, last = [each.kind for each in health.problems], health.last
        state = kinds[0] if kinds else "ok" if last else "not run yet"
        if len(kinds) > 1:
            state += f" +{len(kinds) - 1}"
        amounts = "-", "-"
        if size := self.sizes.get(health.name):
            amounts = f"{size.items:,}", human_size(size.bytes)
        elif last and (last.total or not last.exit_code):
            taken = last.deleted + sum(last.not_deleted.values()) if last.execute else 0
            amounts = f"~{max(last.total - taken, 0):,}", "-"
        if last is None:
            return health.name, state, *amounts, "-"
        outcome = counts_in_words(last.deleted, last.not_deleted) if last.execute else "dry run"
        return health.name, state, *amounts, f"{human_span(self.now - last.started)} ago, {outcome}"

    def _show_notices(self, screen: Screen) -> None:
        command = self.config.command
        if found := [each for totals in self._trash.policies.values() for each in totals.found]:
            screen.line(f"{Totals(found)} in the trash: {command('trash')}")
        if self.holds.holds:
            screen.line(f"{plural(len(self.holds.holds), 'hold')}: {command('hold', '--list')}")
        unknown = [self.state.problem] if self.state.problem else []
        for warning in (*self._trash.warnings, *unknown):
            screen.prose(f"WARNING: {warning}", style=Style.NOTICE)
        if self.holds.error and not self.holds.problems:
            self.holds.show(screen, self.config, self.now)
        for finding in self.state.findings:
            show_finding(screen, finding)
        if unread := [each.name for each in self.healths if each.review and any(each.review.gaps())]:
            screen.prose(f"What waits for review cannot be told in full: {some_of(unread)}", style=Style.BAD)
        if self._waiting:
            screen.prose(f"Waiting for review: {some_of(self._waiting)}", style=Style.NOTICE)
            self._show_review_command(screen)

    def _show_review_command(self, screen: Screen) -> None:
        screen.line(f"  Run: {self.config.command('purge', '--all', '--execute', *self.selection)}")

    @property
    def _waiting(self) -> list[str]:
        return [each.name for each in self.healths if each.review and each.review.due]

    @cached_property
    def _trash(self) -> TrashSummary:
        return TrashSummary.of(self.config, [each.name for each in self.healths] if self.selection else None)
