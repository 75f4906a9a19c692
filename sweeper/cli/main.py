"""The `sweeper` command. The only place where errors become exit codes."""

import importlib
import os
import sys
from typing import NoReturn

import click

from sweeper import _startup
from sweeper._version import __version__
from sweeper.errors import SweeperError, UsageError, cause
from sweeper.linux.stopping import StoppedError

_JOBS = {
    "Every day": {
        "status": "Show each policy's health, size and last run.",
        "scan": "Show what would go, with age, size and reason.",
        "run": "Run each selected policy once.",
        "explain": "Say why PATH stays, would go, or went.",
        "log": "Show what went, by run, and under which rules.",
    },
    "Set up": {
        "init": "Look at a directory, and print a policy for it.",
        "import": "Print the policy for a cleanup command or a cron line.",
        "check": "Validate the config, roots, permissions and armed files.",
        "approve": "Show what waits for approval, and accept it.",
        "arm": "Run the policies on their schedules, by daemon, timer or cron.",
        "disarm": "Stop scheduled runs, and remove the files that arm wrote.",
    },
    "Find and free space": {
        "top": "Show what fills a disk.",
        "purge": "Clean up by hand: show each plan, ask, then delete.",
        "footprint": "Show what takes the disk space, and what is prunable.",
        "forecast": "Show when each disk fills, and where each policy will settle.",
    },
    "Keep and get back": {
        "hold": "Keep each PATH from every policy.",
        "release": "End the hold on each PATH, so that the rules apply again.",
        "trash": "List what is in the trash, or empty it.",
        "restore": "Bring items back from the trash, and hold them for 7 days.",
        "repair": "Resolve lost or damaged holds, journals and trash.",
    },
    "For scripts and services": {
        "apply": "Delete what a saved plan lists, if it is still due.",
        "session": "Sweep POLICY, make a dated directory in it, and run COMMAND.",
        "daemon": "Stay up and run each policy on its schedule.",
        "notify": "Send the alerts and pings that are due.",
    },
}
"""The summaries are here so that `sweeper --help` need not import every command, and the engine with them."""

# Each is a function in the module of its name, unless it undoes another. It is imported only when it is asked for.
_COMMANDS = {name: name for names in _JOBS.values() for name in names} | {"import": "import_"}
_MODULES = {"disarm": "arm", "release": "hold", "restore": "trash"}

_EXAMPLES = """\b
Examples:
  sweeper                          list what every policy would delete
  sweeper --execute -p builds      delete, for one policy
  sweeper --root /srv/builds --max-age 7d --min-keep 3 --current /srv/current
  sweeper check                    validate the config and the roots
  sweeper arm timer --execute      run the policies on their schedules

With no command, options are those of `sweeper run --help`.
"""


class _Sweeper(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = _COMMANDS[cmd_name]
        command: click.Command = getattr(importlib.import_module(f"sweeper.commands.{_MODULES.get(name, name)}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for job, summaries in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        # The config may come before the command too, as in `sweeper -c FILE status`.
        if args[:1] in (["-c"], ["--config"]) and args[2:3] and args[2] in _COMMANDS:
            args = [args[2], *args[:2], *args[3:]]
        elif not args or (args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")):
            self._refuse_late_command(ctx, args)
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def _refuse_late_command(self, ctx: click.Context, args: list[str]) -> None:
        """Names the mistake in `sweeper -p builds status`. A policy may still be called `status`."""
        if not _COMMANDS.keys().isdisjoint(args) and (run := self.get_command(ctx, "run")):
            lenient = click.Context(run, resilient_parsing=True, ignore_unknown_options=True)
            _, unused, _ = run.make_parser(lenient).parse_args(list(args))
            if name := next(filter(_COMMANDS.__contains__, unused), None):
                raise click.UsageError(f"put the command before its options: sweeper {name} [OPTIONS]", ctx)


@click.group("sweeper", cls=_Sweeper, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="sweeper %(version)s")
def sweeper() -> None:
    """Delete old files, directories and rows by policy, with guards and an audit log.

    Nothing is deleted without --execute.
    """


def main() -> NoReturn:
    """Runs a command and exits with the code that it returns, or with 0."""
    _startup.prepare()
    _fill_standard_descriptors()
    try:
        code = sweeper.main(prog_name="sweeper", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt, StoppedError):
        code = _complain("interrupted", 1)
    except UsageError as error:
        code = _complain(str(error), 2)
    except SweeperError as error:
        code = _complain(str(error), 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails once more
        code = 1
    except OSError as error:
        code = _complain(f"{error.filename}: {cause(error)}" if error.filename else cause(error), 1)
    _startup.leave(int(code or 0))


def _fill_standard_descriptors() -> None:
    """Opens /dev/null on closed standard descriptors, or the lock or the log would receive their output."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115


def _complain(message: str, code: int) -> int:
    from sweeper.cli.diagnostics import complain

    complain(*message.split("\n"))
    return code
