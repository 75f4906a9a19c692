"""Shows each policy's plan, asks, and runs those that were agreed to."""

import sys
import time
from collections.abc import Callable
from typing import Any

from sweeper.cli.options import print_json
from sweeper.cli.sweeping import run_sweep
from sweeper.cli.viewing import Answers, Viewing
from sweeper.core.confirmation import Confirmation
from sweeper.pipeline.runner import Options
from sweeper.records.result import Report, Result, Status
from sweeper.terminal.screen import Screen, Style
from sweeper.views.plan_view import Trouble, show_outcome, show_plan
from sweeper.views.preview import Preview

MOST_LISTED = 40
"""On a terminal, --free lists no more items than these before its question."""


def ask_and_run(
    viewing: Viewing,
    previews: list[Preview],
    yes: bool,
    left_out: list[str],
    is_short: Callable[[], bool] = lambda: False,
    **more: object,
) -> int:
    """`is_short` tells afterwards whether a goal was missed. `more` goes into the JSON."""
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
    if not code and is_short():
        code = Status.FAILED
    if viewing.shared.as_json:
        policies = {each.name: _result_as_dict(each, report, each.name in declined) for each in previews}
        print_json({**report.as_dict(), "exit_code": int(code), "left_out": left_out, **more, "policies": policies})
    elif not viewing.shared.quiet:
        _show_outcome(viewing, previews, report, declined, is_short())
    return code


def _confirm(viewing: Viewing, previews: list[Preview], yes: bool) -> list[str]:
    """Shows the plans and asks. Returns the policies that were declined."""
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


def _result_as_dict(preview: Preview, report: Report, declined: bool) -> dict[str, Any]:
    """Returns a policy's JSON, which has the same keys whether or not the policy was run."""
    result = report.policies.get(preview.name) or Result(
        preview.name,
        execute=True,
        started=time.time(),
        min_keep=preview.policy.floor,
        total=preview.total,
        candidates=preview.candidates,
        aborts=list(preview.aborts),
        warnings=preview.warnings,
        problems=list(preview.problems),
        errors=[preview.error] if preview.error else [],
    )
    return {**result.as_dict(), "exit_code": int(Status.FAILED if declined else result.status), "declined": declined}


def _show_outcome(
    viewing: Viewing, previews: list[Preview], report: Report, declined: list[str], is_short: bool
) -> None:
    screen = Screen(sys.stdout)
    if report.stopped or any(result.stopped for result in report.policies.values()):
        screen.heading("Cleanup Interrupted")
    elif any(result.status for result in report.policies.values()):
        is_aborted = report.status is Status.ABORTED and not any(each.taken for each in report.policies.values())
        screen.heading("Cleanup Aborted" if is_aborted else "Cleanup Incomplete")
    elif report.policies:
        screen.heading("Cleanup Incomplete" if is_short else "Cleanup Complete")
    else:
        screen.line(f"{'Cleanup Declined' if declined else 'Nothing Ran'}: nothing was deleted", Style.BOLD)
    show_outcome(screen, previews, report, declined)
    viewing.show_room(screen, previews, is_done=True)
