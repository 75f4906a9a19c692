"""Shows each policy's plan, asks, and runs those that were agreed to."""

import time
from collections.abc import Sequence
from typing import Any

from sweeper.cli.options import print_json
from sweeper.cli.sweeping import run_sweep
from sweeper.cli.viewing import Answers, Viewing
from sweeper.core.confirmation import Confirmation
from sweeper.pipeline.runner import Options
from sweeper.records.result import Report, Result, Status
from sweeper.terminal.screen import Style
from sweeper.views.plan_json import plan_as_dict
from sweeper.views.plan_view import Trouble, show_plan, show_totals
from sweeper.views.preview import STATUS_WORDS, Preview


class Purge:
    def __init__(self, viewing: Viewing, yes: bool, left_out: Sequence[str] = ()) -> None:
        self.viewing, self.screen, self.yes = viewing, viewing.screen, yes
        self.more: dict[str, object] = {"left_out": left_out}
        """Goes into the JSON."""

    def show_goal(self, previews: list[Preview], is_done: bool = False) -> None:
        """Says how far the goal is, if there is one."""

    def is_short(self) -> bool:
        """Whether there is a goal, and it is not met."""
        return False

    def preview(self, previews: list[Preview], is_short: bool = False) -> int:
        """Returns the exit code that a dry run would have, or 1 if it would fall short."""
        viewing, code = self.viewing, Status.worst(each.status for each in previews) or int(is_short)
        if viewing.shared.as_json:
            viewing.print_json(
                code, {each.name: plan_as_dict(each) for each in previews}, mode="--dry-run", **self.more
            )
        elif viewing.shared.quiet:
            viewing.show_plans(previews)
        else:
            self.screen.line("Cleanup Preview (Dry-Run)", Style.BOLD)
            self.show_goal(previews)
            viewing.show_plans(previews)
            viewing.show_how_to_purge(previews)
            if is_short:
                self.screen.heading("The goal is out of reach.")
        return code

    def run(self, previews: list[Preview]) -> int:
        viewing, declined = self.viewing, self._confirm(previews)
        agreed = [each for each in previews if each.name not in declined]
        # After nothing but refusals, not even the policies with nothing to do are run.
        running = agreed if not declined or any(each.due for each in agreed) else []
        report = Report(execute=True)
        if confirmed := {each.name: Confirmation.of(each.plan) for each in running if not each.error}:
            report = run_sweep(viewing.config, confirmed, Options(execute=True, confirmed=confirmed), viewing.shared)
        unrun = (each.status for each in previews if each.name not in report.policies)
        code = int(Status.FAILED if declined else Status.worst([report.status, *unrun]) or self.is_short())
        if viewing.shared.as_json:
            policies = {each.name: _result_as_dict(each, report, each.name in declined) for each in previews}
            print_json({**report.as_dict(), "exit_code": code, **self.more, "policies": policies})
        elif not viewing.shared.quiet:
            self._show_ending(report, bool(declined))
            rows = [_outcome(each, report, each.name in declined) for each in previews]
            show_totals(self.screen, ("DELETED", "SKIPPED", "FAILED", "FREED"), rows)
            self.show_goal(previews, is_done=True)
        return code

    def _confirm(self, previews: list[Preview]) -> list[str]:
        """Shows the plans and asks. Returns the policies that were declined."""
        screen, is_terse, declined = self.screen, self.viewing.is_terse, []
        trouble, answers = Trouble(screen), Answers()
        if not is_terse:
            screen.line("Cleanup Plan", Style.BOLD)
            self.show_goal(previews)
        for preview in previews:
            must_ask = preview.due > 0 and (preview.policy.review or not self.yes)
            if must_ask or not is_terse:
                show_plan(screen, preview, trouble)
            elif preview.error:
                trouble.show_alone(preview)
            screen.flush()
            if must_ask and not answers.agree(f"{preview.name}: {preview.confirmation_text}? [y/N] "):
                declined.append(preview.name)
        if not is_terse:
            screen.line()
        screen.flush()
        return declined

    def _show_ending(self, report: Report, is_declined: bool) -> None:
        results = report.policies.values()
        if report.stopped or any(result.stopped for result in results):
            self.screen.heading("Cleanup Interrupted")
        elif not results:
            self.screen.line(f"{'Cleanup Declined' if is_declined else 'Nothing Ran'}: nothing was deleted", Style.BOLD)
        elif report.status is Status.ABORTED and not any(result.taken for result in results):
            self.screen.heading("Cleanup Aborted")
        else:
            self.screen.heading("Cleanup Incomplete" if report.status or self.is_short() else "Cleanup Complete")


def _outcome(preview: Preview, report: Report, declined: bool) -> tuple[str, Sequence[int], str]:
    if not (result := report.policies.get(preview.name)):
        note = "declined" if declined else STATUS_WORDS.get(preview.status, "not run")
        return preview.name, (0, preview.plan.candidates, 0, 0), note
    state = "stopped" if result.stopped else STATUS_WORDS.get(result.status, "")
    others = (f"{count} {verb.past}" for verb, count in result.not_deleted.items() if count)
    counts = result.deleted, result.skipped, result.failed, result.freed_bytes
    return preview.name, counts, ", ".join(filter(None, (state, *others)))


def _result_as_dict(preview: Preview, report: Report, declined: bool) -> dict[str, Any]:
    """Returns a policy's JSON, which has the same keys whether or not the policy was run."""
    result = report.policies.get(preview.name) or Result(
        preview.name,
        execute=True,
        started=time.time(),
        min_keep=preview.policy.floor,
        total=preview.total,
        candidates=preview.plan.candidates,
        aborts=list(preview.aborts),
        warnings=preview.plan.all_warnings,
        problems=list(preview.problems),
        errors=[preview.error] if preview.error else [],
    )
    return {**result.as_dict(), "exit_code": int(Status.FAILED if declined else result.status), "declined": declined}
