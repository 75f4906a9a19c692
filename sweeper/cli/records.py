"""What the commands on holds and on the audit log have in common."""

import os
from typing import TYPE_CHECKING

import click

from sweeper.cli.options import Shared, print_json
from sweeper.errors import UsageError

if TYPE_CHECKING:
    from sweeper.config.model import Config
    from sweeper.config.moments import Span
    from sweeper.records.holds.changes import Change


def load_or_default(shared: Shared) -> "Config":
    """Returns the config. Where there is none, returns the default settings, which ad hoc runs use."""
    from sweeper.config.load import config_path
    from sweeper.config.model import Config, Settings

    if shared.config_file is None and "SWEEPER_CONFIG" not in os.environ and not os.path.lexists(config_path(None)):
        return Config((), Settings(), None, None, {})
    return shared.load()


def moment(option: str, text: str, now: float, *, ahead: bool) -> "Span":
    from sweeper.config.moments import parse_moment

    try:
        return parse_moment(text, now, ahead=ahead)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def refuse_selection(shared: Shared) -> None:
    if shared.policies or shared.scopes:
        raise UsageError("a hold binds every policy; drop --policy and --scope")


def report_change(shared: Shared, config: "Config", change: "Change", lines: list[str], warnings: list[str]) -> int:
    """Prints what became of the holds, and returns the exit code."""
    import sys

    from sweeper.cli.diagnostics import complain, remark
    from sweeper.commands.holds.view import hold_as_dict
    from sweeper.config.model import STDOUT_ONLY
    from sweeper.records.result import SCHEMA
    from sweeper.terminal.screen import Screen

    code, screen = int(bool(change.errors)), Screen(sys.stdout)
    if shared.as_json:
        holds = list(map(hold_as_dict, [*change.holds, *change.longer]))
        print_json({"schema": SCHEMA, "exit_code": code, "holds": holds, "warnings": warnings, "errors": change.errors})
        return code
    if config.settings.audit_log == STDOUT_ONLY:
        click.echo(os.fsencode(change.lines), nl=False)
    for line in () if shared.quiet else lines:
        screen.line(line)
    screen.flush()
    for warning in warnings:
        remark(f"WARNING: {warning}")
    for error in change.errors:
        complain(error)
    return code
