"""`sweeper scan`."""

import os

import click

from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, shared_options
from sweeper.cli.viewing import Viewing
from sweeper.commands.apply import check_destination, save_plan
from sweeper.errors import UsageError
from sweeper.records.result import Status
from sweeper.terminal.screen import Style
from sweeper.views.everything import everything_as_dict
from sweeper.views.plan_json import plan_as_dict

_EXAMPLES = """\b
Examples:
  sweeper scan
  sweeper scan -p builds --now +7d
  sweeper scan -p dumps            with a time line for each series
  sweeper scan --all -p dumps      what stays too, with group and rule
  sweeper scan --root /srv/dumps --max-age 7d --set keep_weekly=4
  sweeper scan --json | jq '.policies[].would_delete'
  sweeper scan --save plan.json    for review, and then sweeper apply
"""


@click.command(epilog=_EXAMPLES)
@click.option("--all", "everything", is_flag=True, help="Also list what stays and what is not selected.")
@click.option("--save", metavar="FILE", help="Also write the plan to FILE, for sweeper apply.")
@shared_options
@adhoc_options
def scan(shared: Shared, adhoc: Adhoc, everything: bool, save: str | None) -> int:
    """Show what would go, with age, size and reason. Changes nothing."""
    if adhoc and save is not None:
        raise UsageError("a saved plan needs a configured policy; drop --save, or put the keys of --root in a config")
    viewing = Viewing(shared, adhoc)
    if save is not None:
        check_destination(save, viewing.config)
    previews = viewing.previews(viewing.names)
    if save is not None:
        save_plan(save, viewing.config, viewing.now, previews)
    code, screen = Status.worst(each.status for each in previews), viewing.screen
    if shared.as_json:
        policies = {
            each.name: plan_as_dict(each) | (everything_as_dict(each) if everything else {}) for each in previews
        }
        viewing.print_json(code, policies)
    elif shared.quiet:
        viewing.show_plans(previews)
    else:
        screen.line("Cleanup Scan Results", Style.BOLD)
        timelines = bool(shared.policies) and not (everything or save)
        viewing.show_plans(previews, brief=not save, every=everything, timelines=timelines)
        if save:
            screen.line()
            screen.line("Nothing was deleted, and the plan is saved. To delete what it lists, run:")
            screen.line("  " + viewing.config.command("apply", os.path.abspath(save), "--execute"))
        else:
            viewing.show_how_to_purge(previews)
    return code
