"""What `approve` asks a person about."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sweeper._text import escape, plural, utc_stamp
from sweeper.commands.approve import approval
from sweeper.config.model import Config
from sweeper.core.plan import RootPlan
from sweeper.records.history import read_history
from sweeper.terminal.screen import Screen, Style
from sweeper.views.edit_view import approval_question, show_clock_jump, show_edit
from sweeper.views.plan_view import show_with_reasons
from sweeper.views.preview import Preview


class Question(NamedTuple):
    show: Callable[[Screen], None]
    text: str
    subject: str
    """For the audit log."""
    approve: Callable[[Config, str, str], list[str]]
    """Is given the config, the policy's name and the subject. Returns warnings."""


def about_the_clock(preview: Preview) -> Question | None:
    if not preview.plan or not (jump := preview.plan.clock_jump):
        return None
    show = partial(show_clock_jump, preview=preview, jump=jump)
    return Question(show, "is the clock right", jump.evidence, approval.approve_clock)


def about_an_edit(preview: Preview) -> Question | None:
    if not preview.plan or not (edit := preview.plan.edit) or not edit.waits:
        return None
    show = partial(show_edit, preview=preview, edit=edit)
    return Question(show, approval_question(preview, edit), approval.edit_as_subject(edit), approval.approve_edit)


def about_bad_items(preview: Preview) -> Question | None:
    if not preview.plan or (until := preview.plan.newest_bad) is None:
        return None
    problems = [each for each in preview.plan.problems if each.kind == "bad-item"]

    def show(screen: Screen) -> None:
        screen.prose(f"{preview.name}: some items look broken", style=Style.BOLD)
        for problem in problems:
            screen.prose(problem.message)

    subject = f"the items up to {utc_stamp(until)}"
    return Question(show, "accept them as they are", subject, partial(approval.approve_items, until=until))


def about_max_delete(preview: Preview) -> Question | None:
    if not (roots := [root for root in preview.roots if root.over_max_delete]):
        return None
    targets = {root.inventory.root: list(map(root.inventory.target, _over_max_delete(root))) for root in roots}
    amount, limit = plural(sum(root.over_max_delete for root in roots), "item"), preview.policy.max_delete

    def show(screen: Screen) -> None:
        screen.prose(f"{preview.name}: {amount} would go, more than max_delete = {limit}", style=Style.BOLD)
        held = (item for item in preview.kept_by_abort() if item.objection and item.objection.guard == "max-delete")
        show_with_reasons(screen, preview, held)

    subject = f"one run over max_delete = {limit}, for {amount} in {escape(', '.join(targets))}"
    approve = partial(approval.approve_deletions, targets=targets)
    return Question(show, f"let the next run take {amount}", subject, approve)


def _over_max_delete(root: RootPlan) -> list[int]:
    return [index for index, objection in root.kept_by_abort().items() if objection.guard == "max-delete"]


def about_dry_runs(preview: Preview) -> Question | None:
    history = read_history(preview.config.settings.state_dir, preview.name)
    if not any(each.kind == "left-in-dry-run" for each in history.open_problems):
        return None

    def show(screen: Screen) -> None:
        screen.prose(f"{preview.name}: dry runs have followed real ones, so nothing is cleaned", style=Style.BOLD)

    return Question(show, "do you want dry runs only", "dry runs", approval.approve_dry_runs)


QUESTIONS = (about_the_clock, about_an_edit, about_bad_items, about_max_delete, about_dry_runs)
"""In the order of asking. The first no ends it."""
