"""`sweeper approve`."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from sweeper.cli.options import Shared, shared_options
from sweeper.errors import SweeperError, UsageError

if TYPE_CHECKING:
    from sweeper.cli.viewing import Answers
    from sweeper.commands.approve.questions import Question
    from sweeper.terminal.screen import Screen
    from sweeper.views.preview import Preview

_EXAMPLES = """\b
Examples:
  sweeper approve reports          show what the edit takes, and ask
  sweeper approve reports --yes
"""


@click.command(epilog=_EXAMPLES)
@click.argument("policy")
@click.option("-y", "--yes", is_flag=True, help="Approve without asking.")
@shared_options
def approve(shared: Shared, policy: str, yes: bool) -> int:
    """Show what waits for approval, and accept it.

    That is an edit to the policy, a jump of the clock, items that look broken, one run over max_delete, or dry runs
    that follow real ones.
    This deletes nothing: the next real run does. Anything but y or yes, and the end of input, is no.
    """
    from sweeper.cli.viewing import Answers, Viewing
    from sweeper.commands.approve.approval import check_may_approve
    from sweeper.commands.approve.questions import QUESTIONS, about_the_clock
    from sweeper.pipeline.job import check_may_execute
    from sweeper.terminal.screen import Screen
    from sweeper.views.edit_view import edit_as_dict

    if shared.policies or shared.scopes or shared.now is not None:
        raise UsageError("approve is for the one policy that it names, as it is now; drop --policy, --scope and --now")
    viewing = Viewing(replace(shared, policies=(policy,)))
    check_may_execute(viewing.config)
    check_may_approve(viewing.config, policy)
    (preview,) = viewing.previews([policy])
    if not preview.plan or preview.is_unscanned:
        raise SweeperError(f"nothing is approved, as the items of {policy} cannot be shown: {next(preview.gaps())}")
    screen = Screen(sys.stderr if shared.as_json else sys.stdout)
    edit = preview.plan.edit if preview.plan.edit and preview.plan.edit.waits else None
    shown, answers, outcomes = preview, Answers(), []
    for ask in QUESTIONS:
        if question := ask(shown):
            outcomes.append(_ask_and_approve(screen, shown, question, shared, None if yes else answers))
            if not outcomes[-1]:
                break
            if ask is about_the_clock:  # what the others take depends on the time
                (shown,) = viewing.previews([policy])
    code, approved = int(not all(outcomes)), bool(outcomes) and all(outcomes)
    if shared.as_json:
        viewing.print_json(code, {policy: {"approved": approved, "edit": edit_as_dict(edit), **preview.as_dict()}})
    elif code and not shared.quiet:
        screen.prose("Not approved. What waits stays until you approve it, or its cause is gone.")
    elif not shared.quiet:
        done = "Approved. Nothing was deleted: the next real run does that."
        screen.prose(done if approved else f"Nothing of {policy} waits for approval.")
    return code


def _ask_and_approve(
    screen: "Screen", preview: "Preview", question: "Question", shared: Shared, answers: "Answers | None"
) -> bool:
    """Without `answers`, it does not ask."""
    from sweeper.cli import diagnostics
    from sweeper.commands.approve.approval import approval_line
    from sweeper.config.model import STDOUT_ONLY

    if answers or not (shared.quiet or shared.as_json):
        question.show(screen)
        screen.flush()
    if answers and not answers.agree(f"{preview.name}: {question.text}? [y/N] "):
        return False
    for warning in question.approve(preview.config, preview.name, question.subject):
        diagnostics.remark(warning)
    if preview.config.settings.audit_log == STDOUT_ONLY:
        screen.line(approval_line(preview.name, question.subject).rstrip("\n"))
    return True
