"""`sweeper top`."""

import gc
import os
import sys
import time
from typing import TYPE_CHECKING

import click

from sweeper._text import escape, printable
from sweeper.cli.options import print_json
from sweeper.errors import ConfigError, UsageError, cause

if TYPE_CHECKING:
    from sweeper.config.model import Config

_EXAMPLES = """\b
Examples:
  sweeper top                  the filesystem of the current directory
  sweeper top /var --limit 30
  sweeper top /srv --uncovered
  sweeper top /srv --json | jq '.deleted_open'
"""


@click.command(epilog=_EXAMPLES)
@click.argument("path", required=False, type=click.Path(readable=False))
@click.option(
    "--limit", metavar="N", type=click.IntRange(1), default=10, help="Show this many rows in each table. Default: 10."
)
@click.option("--uncovered", is_flag=True, help="Show only what no policy covers.")
@click.option("--no-record", is_flag=True, help="Do not keep these sizes to show growth next time.")
@click.option("-c", "--config", "config_file", metavar="FILE", help="Name the policies of this config beside each row.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead of text.")
def top(path: str | None, limit: int, uncovered: bool, no_record: bool, config_file: str | None, as_json: bool) -> int:
    """Show what fills a disk. Needs no config, and deletes nothing.

    Lists the largest and the oldest subtrees of PATH, the policy that covers each, and deleted files that a process
    still holds open. With a config, it also shows what has grown since an earlier look. Stays on one mount.
    Without PATH, it looks at the whole filesystem of the current directory.
    Exits 1 if something could not be read.
    """
    gc.disable()  # the walk makes no cycles

    from sweeper.commands.top.report import Report, show_report
    from sweeper.linux.stopping import Stop, StoppedError
    from sweeper.terminal.progress import Bar, may_draw
    from sweeper.terminal.screen import Screen, Style
    from sweeper.usage.state import mount_point_of, read_state, record_reading
    from sweeper.usage.tree import Tree

    directory = mount_point_of(os.getcwd()) if path is None else _directory(path)
    config, warnings = _config(config_file)
    coverage, earlier, stop, bar = None, None, Stop(), Bar() if may_draw(1) else None
    if config:
        from sweeper.usage.coverage import Coverage

        coverage = Coverage(config, directory)
        earlier = read_state(config.settings.state_dir).figures.baseline(directory, time.time())
    try:
        with stop.on_signals():
            tree = Tree(directory, stop, bar.update if bar else lambda *_: None, coverage, uncovered, earlier)
            report = Report(tree, limit)
    except StoppedError:
        raise click.Abort from None
    finally:
        if bar:
            bar.clear()
    if config and not no_record and not report.unreadable:
        warnings += record_reading(config, tree.reading(report.now), {report.mount_point: report.bytes.used})
    code = int(bool(report.unreadable))
    if as_json:
        from sweeper.records.result import SCHEMA

        print_json({"schema": SCHEMA, "exit_code": code, **report.as_dict(), "warnings": warnings})
        return code
    screen = Screen(sys.stdout)
    show_report(screen, report, limit, uncovered)
    for warning in warnings:
        screen.prose(f"WARNING: {warning}", style=Style.NOTICE)
    return code


def _directory(path: str) -> str:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECTORY))
    except OSError as error:
        raise UsageError(f"cannot read '{escape(path)}' ({cause(error)}); name a directory") from None
    return os.path.realpath(path)


def _config(named: str | None) -> "tuple[Config | None, list[str]]":
    """Returns the config if there is one, and warnings. A broken one must not hide a full disk, unless it was named."""
    from sweeper.config.locations import is_configured

    if not is_configured(named):
        return None, []

    from sweeper.config.load import load_config

    try:
        return load_config(named), []
    except ConfigError as error:
        if named is not None:
            raise
        return None, [f"no policy is shown, as the config does not load: {printable(str(error).splitlines()[0])}"]
