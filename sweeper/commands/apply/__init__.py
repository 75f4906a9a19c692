"""`sweeper apply`."""

import click

from sweeper._text import escape
from sweeper.cli.options import Shared, mode_options, shared_options
from sweeper.cli.sweeping import print_report, run_sweep
from sweeper.commands.apply.saved_plan import read_plan
from sweeper.errors import UsageError
from sweeper.pipeline.runner import Options

_EXAMPLES = """\b
Examples:
  sweeper scan --save plan.json        for review
  sweeper apply plan.json              list what of it would go
  sweeper apply plan.json --execute
"""


@click.command(epilog=_EXAMPLES)
@click.argument("file")
@mode_options
@shared_options
def apply(shared: Shared, file: str, execute: bool) -> int:
    """Delete what a saved plan lists, if it is still due.

    Plans again, so the file can only narrow what the rules take. An item that has changed since stays.
    A dry run, unless --execute. A review policy only reports what is due, as in any run.
    """
    config = shared.load()
    plan = read_plan(file)
    saved, chosen = plan.confirmations, config.select(shared.policies, shared.scopes)
    names = [name for name in chosen if name in saved]
    is_narrowed = bool(shared.policies or shared.scopes)
    plan.check_origin(config, names if is_narrowed else saved)
    if (absent := [name for name in shared.policies if name not in saved]) or (is_narrowed and not names):
        lacks = ", ".join(absent) or "policy of that scope"
        raise UsageError(escape(f"{file} has no {lacks}; it has: {', '.join(saved) or 'none'}"))
    report = run_sweep(config, names, Options(execute=execute, confirmed=saved, config_is_fresh=True), shared)
    print_report(report, shared)
    return report.status
