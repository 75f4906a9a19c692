"""`sweeper session`."""

import os
import re
import signal
import subprocess
from dataclasses import replace

import click

from sweeper._text import encode, escape
from sweeper.cli import diagnostics
from sweeper.cli.options import Shared, mode_options, print_json, shared_options
from sweeper.cli.sweeping import run_sweep
from sweeper.errors import UsageError, cause
from sweeper.operations.session import open_session
from sweeper.pipeline.runner import Options
from sweeper.records.result import Report

_EXAMPLES = """\b
Examples:
  sweeper session test-runs --name python --execute -- pytest
  logs=$(sweeper session test-runs --name manual)
"""
_STDERR = 2
_CANNOT_RUN, _NOT_FOUND, _SIGNALLED = 126, 127, 128  # as in a shell


@click.command(epilog=_EXAMPLES)
@click.argument("policy")
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
@click.option(
    "--name",
    metavar="NAME",
    default="local",
    help="Put this in the fields of the policy's name_format. Default: local.",
)
@click.option(
    "--env", "aliases", metavar="NAME", multiple=True, help="Also give COMMAND the id in this variable. Repeatable."
)
@click.option("--discard-on-success", is_flag=True, help="With --execute: remove the directory if COMMAND exits 0.")
@mode_options
@shared_options
def session(
    shared: Shared,
    execute: bool,
    policy: str,
    command: tuple[str, ...],
    name: str,
    aliases: tuple[str, ...],
    discard_on_success: bool,
) -> int:
    """Sweep POLICY, make a dated directory in it, and run COMMAND.

    COMMAND gets SWEEPER_SESSION_ID and SWEEPER_SESSION_DIR, and its exit code is passed on.
    With no COMMAND, prints the directory. Log lines go to standard error.
    """
    _check_usage(shared, command, aliases, discard_on_success)
    config, reports = shared.load(), []

    def sweep(discard: str | None = None) -> Report:
        options = Options(execute=execute, discard=discard)
        reports.append(run_sweep(config, [policy], options, replace(shared, as_json=False), _STDERR))
        if options.stop.requested:
            raise click.Abort
        return reports[-1]

    with open_session(config, policy, name, shared.as_of(), sweep, diagnostics.remark) as path:
        identifier = os.path.basename(path)
        if not command:
            if shared.as_json:
                print_json({**reports[0].as_dict(), "id": identifier, "path": escape(path)})
            else:
                click.echo(encode(path))
            return 0
        variables = dict.fromkeys(("SWEEPER_SESSION_ID", *aliases), identifier) | {"SWEEPER_SESSION_DIR": path}
        code = _run(command, variables)
    if code == 0 and discard_on_success:
        sweep(discard=path)
    return code


def _check_usage(shared: Shared, command: tuple[str, ...], aliases: tuple[str, ...], discard: bool) -> None:
    for alias in aliases:
        if not re.fullmatch(r"[A-Za-z_]\w*", alias, re.ASCII):
            raise UsageError(f"--env {alias!r} is not a variable name; write it like RUN_ID")
    if shared.policies or shared.scopes:
        raise UsageError("session takes its policy as an argument; drop --policy and --scope")
    if discard and not command:
        raise UsageError("--discard-on-success needs a command; add one after --")
    if shared.as_json and command:
        raise UsageError("standard output belongs to the command; drop --json")


def _run(command: tuple[str, ...], variables: dict[str, str]) -> int:
    """Runs the command and returns its exit code. No signal ends the wait: this process keeps the directory in use."""
    try:
        child = subprocess.Popen(command, env={**os.environ, **variables})
    except OSError as error:
        diagnostics.complain(f"cannot run {command[0]}: {cause(error)}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    for number in (signal.SIGINT, signal.SIGQUIT):  # the terminal sends these to the command too
        signal.signal(number, signal.SIG_IGN)
    code = child.wait()
    return _SIGNALLED - code if code < 0 else code
