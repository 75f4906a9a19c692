"""What `approve` and `check` show of an edit to a policy, or of a jump of the clock."""

import time
from typing import Any

from sweeper._text import escape, utc_stamp
from sweeper.core.edit import ClockJump, Edit
from sweeper.core.objection import Objection
from sweeper.core.verbs import Verb
from sweeper.planning.edit_wording import change_in_words, more_in_words
from sweeper.planning.gates.clock_jump import CLOCK_JUMP
from sweeper.planning.gates.unapproved_edit import RULE_CHANGE
from sweeper.stores.registry import describe
from sweeper.terminal.screen import Screen, Style
from sweeper.views.plan_view import show_with_reasons
from sweeper.views.preview import Preview
from sweeper.views.wording import count_in_words


def show_edit(screen: Screen, preview: Preview, edit: Edit) -> None:
    screen.line(f"{preview.name}: {'edited since its last real run' if edit.changes else 'rules unknown'}", Style.BOLD)
    for change in edit.changes:
        screen.line(f"  {change_in_words(change)}")
    if edit.obstacle:
        screen.prose(
            f"More items wait for approval than the edit alone explains, as {edit.obstacle}.", "  ", Style.NOTICE
        )
    amount = more_in_words(edit, describe(preview.policy).noun)
    screen.heading(f"The edit takes {amount}" if amount else "The edit takes nothing more now, but may later")
    _show_waiting(screen, preview, RULE_CHANGE)


def show_clock_jump(screen: Screen, preview: Preview, jump: ClockJump) -> None:
    screen.prose(f"{preview.name}: {jump.evidence}", style=Style.BOLD)
    screen.line(f"  The clock now says {utc_stamp(time.time())}.")
    amount = more_in_words(jump, describe(preview.policy).noun)
    screen.heading(f"Trusting the clock takes {amount}" if amount else "Trusting the clock takes nothing more now")
    _show_waiting(screen, preview, CLOCK_JUMP)


def _show_waiting(screen: Screen, preview: Preview, objection: Objection) -> None:
    if held := [item for item in preview.held() if item.objection == objection]:
        show_with_reasons(screen, preview, sorted(held, key=lambda item: item.time))
    for step in (step for step in preview.extra_steps() if step.objection == objection):
        screen.prose(f"Would {step.action}: {escape(step.target)}", "  ", whole=[step.target])
    screen.line()
    if preview.going:
        screen.prose(f"The next run takes {count_in_words(preview.going, preview.policy)}, approved or not.")
    for abort in preview.aborts:
        screen.prose(f"ABORT ({abort.guard}): {escape(abort.message)}", style=Style.BAD, whole=preview.places)
    if aborted := list(preview.kept_by_abort()):
        screen.heading(f"Due, but held back by an abort: {count_in_words(len(aborted), preview.policy)}")
        show_with_reasons(screen, preview, aborted)


def approval_question(preview: Preview, edit: Edit) -> str:
    amount = more_in_words(edit, describe(preview.policy).noun)
    return f"approve the edit, which takes {amount}" if amount else "approve the edit"


def edit_as_dict(edit: Edit | None) -> dict[str, Any] | None:
    if edit is None:
        return None
    return {
        "changes": [change._asdict() for change in edit.changes],
        "waits_for_approval": edit.waits,
        "can_only_take_less": edit.is_harmless,
        "more_items": edit.more_items,
        "more_bytes": edit.more_bytes,
        "more_rotations": edit.more_steps[Verb.ROTATE],
        "more_prunings": edit.more_steps[Verb.PRUNE],
        "more_from_trash": edit.more_steps[Verb.EXPIRE],
        "obstacle": edit.obstacle or None,
    }
