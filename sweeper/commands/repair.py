"""`sweeper repair`."""

import click

from sweeper._text import escape
from sweeper.cli.diagnostics import complain, warn
from sweeper.cli.options import Shared, load_or_default, print_json, shared_options
from sweeper.errors import UsageError
from sweeper.operations.repair import Repairs
from sweeper.pipeline.job import check_may_execute
from sweeper.records.result import SCHEMA

_EXAMPLES = """\b
Examples:
  sweeper repair                        list what is lost or damaged
  sweeper repair --execute -p builds    resolve it
"""


@click.command(epilog=_EXAMPLES)
@click.option("--execute", is_flag=True, help="Make the repairs. Without it they are only listed.")
@shared_options
def repair(shared: Shared, execute: bool) -> int:
    """Resolve lost or damaged holds, journals and trash.

    It deletes no item and ends no hold. The exit code is 1 if something cannot be repaired.
    """
    if shared.now is not None:
        raise UsageError("--now only previews another time; drop it")
    config = load_or_default(shared)
    if execute:
        check_may_execute(config)
    repairs = Repairs(config, config.select(shared.policies, shared.scopes))
    warnings = repairs.perform() if execute else []
    code = int(bool(repairs.errors))
    if shared.as_json:
        listed = [{"path": escape(each.path), "repair": each.description} for each in repairs.found]
        trouble = {"warnings": warnings, "errors": repairs.errors}
        print_json({"schema": SCHEMA, "exit_code": code, "execute": execute, "repairs": listed, **trouble})
        return code
    if not shared.quiet:
        for each in repairs.found:
            click.echo(f"{'Done:' if execute else 'Would'} {each.description}: {escape(each.path)}")
        if not repairs.found and not code:
            click.echo("Nothing needs repair.")
        elif repairs.found and not execute:
            click.echo("Add --execute to do so.")
    warn(*warnings)
    complain(*repairs.errors)
    return code
