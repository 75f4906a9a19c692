"""`sweeper scan`."""

import os
import sys
from typing import TYPE_CHECKING

import click

from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, shared_options
from sweeper.errors import UsageError

if TYPE_CHECKING:
    from sweeper.cli.viewing import Viewing
    from sweeper.views.preview import Preview

PURGE_TITLE = "Cleanup Preview (Dry-Run)"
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
    from sweeper.cli.viewing import Viewing

    if adhoc and save is not None:
        raise UsageError("a saved plan needs a configured policy; drop --save, or put the keys of --root in a config")
    viewing = Viewing(shared, adhoc)
    if save is None:
        previews, timelines = viewing.previews(viewing.names), bool(shared.policies) and not everything
        return show_previews(viewing, previews, "Cleanup Scan Results", everything, timelines=timelines)

    from sweeper.commands.apply.saved_plan import check_destination, save_plan

    check_destination(save, viewing.config)
    previews = viewing.previews(viewing.names)
    save_plan(save, viewing.config, viewing.now, previews)
    return show_previews(viewing, previews, "Cleanup Scan Results", everything, saved_as=save)


def show_previews(
    viewing: "Viewing",
    previews: "list[Preview]",
    title: str,
    everything: bool = False,
    saved_as: str | None = None,
    timelines: bool = False,
    is_short: bool = False,
    **more: object,
) -> int:
    """Returns the exit code that a dry run would have, or 1 if it `is_short` of a goal. `more` goes into the JSON."""
    from sweeper.records.result import Status
    from sweeper.terminal.screen import Screen, Style
    from sweeper.views.everything import everything_as_dict
    from sweeper.views.plan_view import Detail, Trouble, show_counts, show_plan
    from sweeper.views.timeline import show_timelines

    code, screen = Status.worst(each.status for each in previews) or int(is_short), Screen(sys.stdout)
    trouble = Trouble(screen)
    if viewing.shared.as_json:
        policies = {each.name: each.as_dict() | (everything_as_dict(each) if everything else {}) for each in previews}
        viewing.print_json(code, policies, **more)
    elif viewing.shared.quiet:
        for preview in previews:
            trouble.show_alone(preview)
    else:
        screen.line(title, Style.BOLD)
        viewing.show_room(screen, previews)
        detail = Detail.ALL if everything else Detail.DUE if saved_as else Detail.BRIEF
        for preview in previews:
            show_plan(screen, preview, trouble, detail)
            if timelines:
                show_timelines(screen, preview)
        show_counts(screen, previews)
        if saved_as:
            screen.line()
            screen.line("Nothing was deleted, and the plan is saved. To delete what it lists, run:")
            screen.line("  " + viewing.config.command("apply", os.path.abspath(saved_as), "--execute"))
        elif viewing.shared.now is None and (due := [each for each in previews if each.due]):
            review = ["--all"] if any(each.policy.review for each in due) else []
            screen.line()
            only_deletes = all(each.policy.action == "delete" for each in due)
            screen.line(
                "Nothing was deleted. To delete, run:" if only_deletes else "Nothing was changed. To do it, run:"
            )
            screen.line("  " + viewing.config.command("purge", *review, "--execute", *viewing.selection))
    return code
