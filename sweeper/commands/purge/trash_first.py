"""`sweeper purge --root DIR --free SIZE`: takes that root's trash, and then its oldest items."""

import os
import sys
from dataclasses import replace

import click

from sweeper._text import escape, human_size, plural, printable
from sweeper.cli import diagnostics
from sweeper.cli.answers import Answers
from sweeper.cli.viewing import Viewing
from sweeper.commands.purge.asking import ask_and_run
from sweeper.commands.purge.root_trash import RootTrash, as_if_freed, choose_trash
from sweeper.commands.purge.shares import roots_of
from sweeper.commands.scan import PURGE_TITLE, show_previews
from sweeper.config.model import STDOUT_ONLY
from sweeper.core.weight import Freed
from sweeper.host.snapshot import Host
from sweeper.planning.free_space import shortfall
from sweeper.records.result import Report, Status
from sweeper.terminal.screen import Screen
from sweeper.terminal.stream import Stream
from sweeper.views.preview import Preview
from sweeper.views.wording import age_in_words


def make_room_in_root(viewing: Viewing, execute: bool, yes: bool) -> int:
    trash, shared = _TrashFirst(viewing), viewing.shared
    if not execute:
        previews = trash.preview()
        is_short = any(problem.kind == "limit-missed" for each in previews for problem in each.problems)
        return show_previews(
            viewing, previews, PURGE_TITLE, is_short=is_short, mode="--dry-run", left_out=[], trash=trash.as_dict()
        )
    if not trash.execute(yes):
        code = trash.report.status or Status.FAILED
        if shared.as_json:
            viewing.print_json(code, {}, trash=trash.as_dict())
        else:
            click.echo("No item was touched, as the trash has to go first.", err=True)
        return code
    previews = viewing.previews(viewing.names)
    return ask_and_run(viewing, previews, yes, [], trash.is_short, trash=trash.as_dict())


class _TrashFirst:
    def __init__(self, viewing: Viewing) -> None:
        self._viewing, (self._name,) = viewing, viewing.names
        config = viewing.config
        goal = config.policies[self._name].min_free
        assert goal
        self._goal = goal
        self._roots = list(map(os.path.realpath, roots_of(config, [self._name], "/").get(self._name, ())))
        with viewing.working() as options:
            self._trash = choose_trash(config, self._roots, goal, options)
        for warning in self._trash.warnings:
            diagnostics.complain(f"WARNING: {printable(warning)}")
        self.report = Report(execute=False)

    def preview(self) -> list[Preview]:
        """Shows the trash that would go, and returns the plan for what is missing after that."""
        viewing, trash = self._viewing, self._trash
        if not trash.lots:
            return viewing.previews([self._name])
        if not (viewing.shared.quiet or viewing.shared.as_json):
            _show(Screen(sys.stdout), trash, viewing.now)
        lowered = as_if_freed(viewing.config, self._name, self._roots[0], trash.freed)
        with viewing.working() as options:
            self.report = trash.empty(replace(options, keep_events=True))
            return [replace(Preview.of(lowered, self._name, options, Host(lowered)), config=viewing.config)]

    def execute(self, yes: bool) -> bool:
        """Asks, and deletes the trash. Returns whether items may follow: only if all went as shown."""
        viewing, shared, trash = self._viewing, self._viewing.shared, self._trash
        if not trash.lots:
            return True
        if not (yes and (shared.quiet or shared.as_json)):
            _show(Screen(sys.stderr if shared.as_json else sys.stdout), trash, viewing.now)
        if not yes and not Answers().agree(f"Delete {_amount(trash)} from the trash? [y/N] "):
            return False
        with viewing.working() as options:
            expendable = viewing.config.settings.audit_log != STDOUT_ONLY
            output = None if shared.as_json else Stream(options.stop, quiet=shared.quiet, expendable=expendable)
            self.report = trash.empty(
                replace(options, execute=True, now=None, output=output, keep_events=shared.as_json)
            )
        for name, result in self.report.policies.items():
            for error in result.errors:
                diagnostics.complain(f"{name}: {error}")
        return not self.report.status

    def is_short(self) -> bool:
        return any(shortfall(root, self._goal) for root in self._roots if os.path.isdir(root))

    def as_dict(self) -> dict[str, object]:
        return {name: result.as_dict() for name, result in self.report.policies.items()}


def _amount(trash: RootTrash) -> str:
    return f"{plural(sum(len(lot.targets) for lot in trash.lots), 'item')} ({human_size(trash.freed)})"


def _show(screen: Screen, trash: RootTrash, now: float) -> None:
    screen.heading(f"First, from the trash: {_amount(trash)}")
    rows, freed = [], Freed()
    for lot in trash.lots:
        before = freed.bytes
        freed.add(lot.weight)
        sizes = [human_size(freed.bytes - before), *[""] * (len(lot.origins) - 1)]  # one for all that goes together
        rows += [
            (age_in_words(lot.time, now), size, lot.policy, escape(path))
            for size, path in zip(sizes, lot.origins, strict=True)
        ]
    screen.table(("TRASHED", "FREES", "POLICY", "WAS AT"), "<><", rows)
    screen.line()
    screen.flush()
