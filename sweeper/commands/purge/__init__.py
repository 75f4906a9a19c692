"""`sweeper purge`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.answers import Answers
from sweeper.cli.options import Shared, mode_options, print_json, shared_options
from sweeper.errors import UsageError

if TYPE_CHECKING:
    from sweeper.cli.viewing import Viewing
    from sweeper.records.result import Report
    from sweeper.views.preview import Preview

_PREVIEW = "Cleanup Preview (Dry-Run)"
_EXAMPLES = """\b
Examples:
  sweeper purge                    preview
  sweeper purge --execute          show each plan and ask
  sweeper purge --all --execute    the review policies too
  sweeper purge --execute --yes -p logs
  sweeper purge /srv --free 10GB --execute
  sweeper purge --root /srv/dumps --free 10GB --execute
"""


@click.command(epilog=_EXAMPLES)
@click.argument("path", required=False)
@mode_options
@click.option("-y", "--yes", is_flag=True, help="With --execute: do not ask, except for review policies.")
@click.option("--all", "with_review", is_flag=True, help="Include the policies that have review = true.")
@click.option("--free", metavar="SIZE", help="Make room until the disk has this much free, like 10GB or 15%.")
@shared_options
@adhoc_options
def purge(shared: Shared, adhoc: Adhoc, path: str | None, execute: bool, yes: bool, with_review: bool) -> int:
    """Clean up by hand: show each plan, ask, then delete.

    A preview, unless --execute. There is one question for each policy with something to delete.
    Answers are read from standard input; anything but y or yes, and the end of input, is no.

    With --free, the policies under PATH give their trash, then what is due, then their oldest items down to
    min_keep and min_age. There is one question for all.
    """
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.scan import show_previews
    from sweeper.pipeline.runner import check_may_execute

    if yes and not execute:
        raise UsageError("--yes only answers the questions of --execute; add --execute to delete, or drop --yes")
    free = dict(adhoc.given).get("free")
    within_policies = free is not None and len(adhoc.given) == 1
    if path is not None and not within_policies:
        raise UsageError("PATH goes with --free alone: sweeper purge PATH --free SIZE; otherwise use -p or --root")
    if within_policies and path is None and not (shared.policies or shared.scopes):
        raise UsageError("--free needs to know where; give a PATH, -p NAME or --root DIR")
    viewing = Viewing(shared, None if within_policies else adhoc)
    if execute:
        check_may_execute(viewing.config, shared.now)
    if within_policies:
        from sweeper.commands.purge.free import make_room

        return make_room(viewing, path, str(free), execute=execute, yes=yes, with_review=with_review)
    left_out = [name for name in viewing.names if viewing.config.policies[name].review and not with_review]
    names = [name for name in viewing.names if name not in left_out]
    if free is not None and names:
        code = _trash_then_items(viewing, execute, yes)
    elif execute:
        code = _execute(viewing, viewing.previews(names), yes, left_out)
    else:
        code = show_previews(viewing, viewing.previews(names), _PREVIEW, mode="--dry-run", left_out=left_out)
    if left_out and not shared.as_json and not shared.quiet:
        from sweeper.terminal.screen import Screen

        Screen(sys.stdout).prose(f"Left out, as they need review (add --all): {', '.join(left_out)}")
    return code


def _trash_then_items(viewing: "Viewing", execute: bool, yes: bool) -> int:
    from sweeper.commands.purge.trash_first import TrashFirst
    from sweeper.commands.scan import show_previews
    from sweeper.records.result import Status

    trash = TrashFirst(viewing)
    if not execute:
        previews = trash.preview()
        return show_previews(viewing, previews, _PREVIEW, mode="--dry-run", left_out=[], trash=trash.as_dict())
    if trash.execute(yes):
        return _execute(viewing, viewing.previews(viewing.names), yes, [], trash=trash.as_dict())
    code = trash.report.status or Status.FAILED
    if viewing.shared.as_json:
        viewing.print_json(code, {}, trash=trash.as_dict())
    else:
        click.echo("No item was touched, as the trash has to go first.", err=True)
    return code


def _execute(viewing: "Viewing", previews: "list[Preview]", yes: bool, left_out: list[str], **more: object) -> int:
    from sweeper.cli.sweeping import run_sweep
    from sweeper.core.confirmation import Confirmation
    from sweeper.pipeline.runner import Options
    from sweeper.records.result import Report, Status

    declined = _confirm(viewing, previews, yes)
    agreed = [each for each in previews if each.name not in declined]
    # After nothing but refusals, not even the policies with nothing to do are run.
    running = agreed if not declined or any(each.due for each in agreed) else []
    confirmed = {each.name: Confirmation.of(each.plan) for each in running if each.plan}
    report = Report(execute=True)
    if confirmed:
        report = run_sweep(viewing.config, confirmed, Options(execute=True, confirmed=confirmed), viewing.shared)
    unrun = (each.status for each in previews if each.name not in report.policies)
    code = Status.FAILED if declined else Status.worst([report.status, *unrun])
    if viewing.shared.as_json:
        policies = {each.name: _result_as_dict(each, report, each.name in declined) for each in previews}
        print_json({**report.as_dict(), "exit_code": int(code), "left_out": left_out, **more, "policies": policies})
    elif not viewing.shared.quiet:
        _show_outcome(viewing, previews, report, declined)
    return code


def _confirm(viewing: "Viewing", previews: "list[Preview]", yes: bool) -> list[str]:
    """Shows the plans and asks. Returns the policies that were declined."""
    from sweeper.terminal.screen import Screen, Style
    from sweeper.views.plan_view import show_plan
    from sweeper.views.trouble import Trouble

    shared, declined = viewing.shared, []
    screen, terse = Screen(sys.stderr if shared.as_json else sys.stdout), shared.quiet or shared.as_json
    trouble, answers = Trouble(screen), Answers()
    if not terse:
        screen.line("Cleanup Plan", Style.BOLD)
        viewing.show_room(screen, previews)
    for preview in previews:
        must_ask = preview.due > 0 and (preview.policy.review or not yes)
        if must_ask or not terse:
            show_plan(screen, preview, trouble)
        elif preview.error:
            trouble.show_alone(preview)
        screen.flush()
        if must_ask and not answers.agree(f"{preview.name}: {preview.confirmation_text}? [y/N] "):
            declined.append(preview.name)
    if not terse:
        screen.line()
    screen.flush()
    return declined


def _result_as_dict(preview: "Preview", report: "Report", declined: bool) -> dict[str, Any]:
    """Returns a policy's JSON, which has the same keys whether or not the policy was run."""
    import time

    from sweeper.records.result import Result, Status

    result = report.policies.get(preview.name) or Result(
        preview.name,
        execute=True,
        started=time.time(),
        min_keep=preview.policy.floor,
        total=preview.total,
        candidates=preview.candidates,
        aborts=preview.aborts,
        warnings=preview.warnings,
        problems=preview.problems,
        errors=[preview.error] if preview.error else [],
    )
    return {**result.as_dict(), "exit_code": int(Status.FAILED if declined else result.status), "declined": declined}


def _show_outcome(viewing: "Viewing", previews: "list[Preview]", report: "Report", declined: list[str]) -> None:
    from sweeper.records.result import Status
    from sweeper.terminal.screen import Screen, Style
    from sweeper.views.plan_view import show_outcome

    screen = Screen(sys.stdout)
    if report.stopped or any(result.stopped for result in report.policies.values()):
        screen.heading("Cleanup Interrupted")
    elif any(result.status for result in report.policies.values()):
        is_aborted = report.status is Status.ABORTED and not any(each.taken for each in report.policies.values())
        screen.heading("Cleanup Aborted" if is_aborted else "Cleanup Incomplete")
    elif report.policies:
        screen.heading("Cleanup Complete")
    else:
        screen.line(f"{'Cleanup Declined' if declined else 'Nothing Ran'}: nothing was deleted", Style.BOLD)
    show_outcome(screen, previews, report, declined)
    viewing.show_room(screen, previews, is_done=True)
