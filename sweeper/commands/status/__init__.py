"""`sweeper status`: a row for each policy, how sweeper is armed, and each problem with its fix."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import partial

import click

from sweeper._text import escape, human_size, human_span, plural, printable, some_of, utc_stamp
from sweeper.alerts.health import PolicyHealth, Symptom
from sweeper.cli.options import Shared, shared_options
from sweeper.cli.viewing import Viewing
from sweeper.commands.footprint import show_finding, show_state
from sweeper.commands.status.host import HostStatus, measure_sizes
from sweeper.commands.status.policies import health_as_dict, show_policies
from sweeper.config.schedule import MANUAL
from sweeper.operations.trash.contents import Totals, orphan_warning, read_totals
from sweeper.terminal.screen import Layout, Screen, Style
from sweeper.views.holds import show_holds
from sweeper.views.wording import counts_in_words

_EXAMPLES = """\b
Examples:
  sweeper status
  sweeper status -p builds
  sweeper status --check --quiet || echo 'sweeper needs attention'
"""
_NAME = "NAME"
_RUN = f"--execute -p {_NAME}"
_SCAN = f"scan -p {_NAME}"
_APPROVE = f"approve {_NAME}"
_FIXES = {
    "failed": ("remove the cause, then run", _RUN),
    "aborted": ("see what stops it", f"check -p {_NAME}"),
    "overdue": ("see why nothing starts it", "check"),
    "unknown": ("make the file readable, or replace it with a run", _RUN),
    "producer-stopped": ("restart the job that makes the items", ""),
    "limit-missed": ("raise the limit, or see what stays", f"scan --all -p {_NAME}"),
    "nothing-selected": ("see what is left out", f"scan --all -p {_NAME}"),
    "marker-holds-all": ("remove the marker, or use exclude", ""),
    "near-miss": ("spell the exclude or the marker as it is on disk", ""),
    "all-blocked": ("clear what blocks the rows", _SCAN),
    "destination-blocked": ("clear what is in the way", _SCAN),
    "rule-change": ("undo the edit, or run", _APPROVE),
    "clock-jump": ("set the clock, or if it is right run", _APPROVE),
    "left-in-dry-run": ("add --execute, or if dry runs are meant run", _APPROVE),
    "damaged-state": ("run", "repair"),
    "not-recorded": ("make room in state_dir", ""),
}
_OTHER_FIX = ("follow the warning of", _SCAN)
_MOST_LINES = 45
_LINES_BESIDE_ROWS = 15
_MOST_HOLDS = 10
_HEADER = ("POLICY", "HEALTH", "ITEMS", "SIZE", "LAST RUN")


@click.command(epilog=_EXAMPLES)
@click.option("--check", is_flag=True, help="Exit 1 if a policy is unhealthy or armed files are stale.")
@click.option("-v", "--verbose", is_flag=True, help="Also show every policy's rules and runs, as -p does for one.")
@shared_options
def status(shared: Shared, check: bool, verbose: bool) -> int:
    """Show each policy's health, size and last run.

    Unhealthy policies come first. Then come the way that sweeper is armed, and each problem with its fix.
    """
    viewing = Viewing(shared)
    host = HostStatus(viewing)
    code = int(check and bool(host.problems))
    if shared.as_json:
        viewing.print_json(code, {each.name: health_as_dict(each) for each in host.healths}, **host.as_dict())
    elif shared.quiet:
        for problem in host.problems:
            viewing.screen.prose(problem, style=Style.BAD)
    else:
        Overview(host).show(viewing.screen, in_full=verbose or bool(shared.policies))
    return code


class Detail(Enum):
    EACH = auto()
    """Every problem of every policy."""
    FIRST = auto()
    """For each kind and cause, the first problem and who else has one."""
    KINDS = auto()
    """One entry for each kind, with its fix alone."""


class Overview:
    def __init__(self, host: HostStatus) -> None:
        config, names = host.config, host.viewing.names
        self.host, self.healths = host, host.healths
        self._command, self._selection = config.command, host.viewing.selection
        self._sizes = measure_sizes(config, names, host.now)
        self._waiting = [each.name for each in self.healths if each.review and each.review.due]
        # With no policy chosen, trash whose policy is gone is included.
        self._trash, unreadable = read_totals(config, names if self._selection else None)
        orphans = (orphan_warning(config, name, totals) for name, totals in self._trash.items())
        self._trash_warnings = [*unreadable, *filter(None, orphans)]

    def show(self, screen: Screen, in_full: bool) -> None:
        """Where the problems need the room, those of one kind share an entry, and healthy policies share a line."""
        most = max(_MOST_LINES, len(self.healths) + _LINES_BESIDE_ROWS)
        if in_full:
            self._show_in_full(screen)
        else:
            screen.show_first_that_fits(self._layouts(screen, most), most)

    def _show_in_full(self, screen: Screen) -> None:
        host = self.host
        self._show_table(screen, 0)
        show_policies(screen, self.healths, bool(host.armed or host.daemons), host.now)
        self._show_trash(screen)
        self._show_holds(screen)
        if host.state.problem:
            screen.heading("Findings: unknown")
            screen.prose(host.state.problem, "  ", Style.NOTICE)
        elif host.state.trend:
            show_state(screen, host.state)
        if self._waiting:
            screen.heading(f"Waiting for review: {', '.join(self._waiting)}")
            self._show_review_command(screen)
        _show_problems(screen, self.healths, host.host_problems, self._command, Detail.EACH)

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
        _show_problems(screen, self.healths, self.host.host_problems, self._command, detail)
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
        self._show_arming(screen)

    def _row(self, health: PolicyHealth) -> tuple[str, ...]:
        kinds, last = [each.kind for each in health.problems], health.last
        state = kinds[0] if kinds else "ok" if last else "not run yet"
        if len(kinds) > 1:
            state += f" +{len(kinds) - 1}"
        amounts = "-", "-"
        if size := self._sizes.get(health.name):
            amounts = f"{size.items:,}", human_size(size.bytes)
        elif last and (last.total or not last.exit_code):
            taken = last.deleted + sum(last.not_deleted.values()) if last.execute else 0
            amounts = f"~{max(last.total - taken, 0):,}", "-"
        if last is None:
            return health.name, state, *amounts, "-"
        outcome = counts_in_words(last.deleted, last.not_deleted) if last.execute else "dry run"
        return health.name, state, *amounts, f"{human_span(self.host.now - last.started)} ago, {outcome}"

    def _show_arming(self, screen: Screen) -> None:
        armed, daemons = self.host.armed, self.host.daemons
        if armed and armed.execute:
            screen.prose(f"Armed: {armed.way}, deleting (--execute), since {utc_stamp(armed.since)}", style=Style.GOOD)
        elif armed:
            text = (
                f"Armed: {armed.way}, dry run only, since {utc_stamp(armed.since)}. Nothing is deleted until you run:"
            )
            screen.prose(text, style=Style.NOTICE)
            screen.line(f"  {self._command('arm', armed.way, '--execute')}")
        elif not self._selection and all(each.policy.schedule == MANUAL for each in self.healths):
            screen.prose(
                'Not armed, and no policy has a schedule. Add one, like schedule = "@daily".', "", Style.NOTICE
            )
        elif not daemons:
            screen.prose("Not armed: no daemon, timer or cron file runs this config. To arm it, run:", "", Style.NOTICE)
            screen.line(f"  {self._command('arm', 'timer', '--execute')}")
        for daemon in daemons:
            by_hand = "" if armed else ", not started by sweeper arm"
            screen.prose(f"Running: {daemon.words}{by_hand}", style=Style.GOOD if daemon.execute else Style.NOTICE)
        if armed:
            for warning in armed.warnings:
                screen.prose(f"WARNING: {warning}", style=Style.BAD)

    def _show_notices(self, screen: Screen) -> None:
        host = self.host
        if found := [each for totals in self._trash.values() for each in totals.found]:
            screen.line(f"{Totals(found)} in the trash: {self._command('trash')}")
        if host.holds:
            screen.line(f"{plural(len(host.holds), 'hold')}: {self._command('hold', '--list')}")
        screen.warnings(filter(None, (*self._trash_warnings, host.state.problem)))
        if host.holds_error and host.holds_error.is_denied:  # any other is among the problems
            self._show_holds(screen)
        for finding in host.state.findings:
            show_finding(screen, finding)
        if unread := [each.name for each in self.healths if each.review and any(each.review.gaps())]:
            screen.prose(f"What waits for review cannot be told in full: {some_of(unread)}", style=Style.BAD)
        if self._waiting:
            screen.prose(f"Waiting for review: {some_of(self._waiting)}", style=Style.NOTICE)
            self._show_review_command(screen)

    def _show_review_command(self, screen: Screen) -> None:
        screen.line(f"  Run: {self._command('purge', '--all', '--execute', *self._selection)}")

    def _show_holds(self, screen: Screen) -> None:
        host = self.host
        if host.holds_error:
            screen.heading("Holds: unknown")
            screen.prose(escape(str(host.holds_error)), "  ", Style.NOTICE)
        elif host.holds:
            screen.heading(f"Holds: {len(host.holds)}")
            show_holds(screen, host.holds, host.now, _MOST_HOLDS, self._command("hold", "--list"))

    def _show_trash(self, screen: Screen) -> None:
        if not (self._trash or self._trash_warnings):
            return
        screen.heading("Trash")
        for name, totals in self._trash.items():
            expiry = "" if totals.expires is None else f"; the oldest stay until {utc_stamp(totals.expires)}"
            screen.prose(f"{escape(name)}: {totals}{expiry}", "  ")
        screen.warnings(self._trash_warnings, "  ")
        screen.line(f"  To list it: {self._command('trash')}")


def _show_problems(
    screen: Screen, healths: Sequence[PolicyHealth], others: Sequence[str], command: Callable[..., str], detail: Detail
) -> None:
    """`others` are the problems that belong to no policy. They carry their own fix."""
    kinds: dict[str, list[tuple[PolicyHealth, Symptom]]] = {}
    for health in healths:
        for symptom in health.problems:
            kinds.setdefault(symptom.kind, []).append((health, symptom))
    screen.heading("Problems" if kinds or others else "Problems: none")
    places = [source for health in healths for source in health.policy.sources]
    for problem in others:
        screen.prose(problem, "  ", Style.BAD)
    for kind, found in kinds.items():
        names = list(dict.fromkeys(health.name for health, _ in found))
        advice, words = _FIXES.get(kind, _OTHER_FIX)
        subject = names[0] if len(names) == 1 else _NAME
        line = command(*(subject if word == _NAME else word for word in words.split())) if words else ""
        if detail is Detail.KINDS:
            _show_fix(screen, f"  {kind}: {advice}", line)
            continue
        alike: dict[object, list[tuple[PolicyHealth, Symptom]]] = {}
        for number, each in enumerate(found):
            alike.setdefault(number if detail is Detail.EACH else _cause(*each), []).append(each)
        for (health, symptom), *rest in alike.values():
            screen.prose(f"{health.name}: {symptom.text}", "  ", Style.BAD, places)
            if rest:
                label = f"{kind} ({cause})" if (cause := _cause(health, symptom)) else kind
                screen.prose(f"Also {label}: {some_of([each.name for each, _ in rest])}", "  ", Style.BAD)
        _show_fix(screen, f"    Fix: {advice}", line)


def _cause(health: PolicyHealth, symptom: Symptom) -> str:
    """Returns the guard that aborted a run, or the words with which its error opens. Other kinds need none."""
    if symptom.kind not in ("aborted", "failed") or health.crashed or not health.last:
        return ""
    return printable(re.split("[:/(]", health.last.problem)[0].strip())


def _show_fix(screen: Screen, advice: str, command: str) -> None:
    if not command:
        screen.line(advice)
    elif screen.fits(len(whole := f"{advice}: {command}")):
        screen.line(whole)
    else:
        screen.line(f"{advice}:")
        screen.line(f"      {command}")
