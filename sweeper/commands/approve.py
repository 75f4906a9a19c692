"""`sweeper approve`: what it asks a person about, and how each yes is stored and logged."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import click

from sweeper._text import escape, plural, utc_stamp
from sweeper.cli import diagnostics
from sweeper.cli.options import Shared, shared_options
from sweeper.cli.viewing import Answers, Viewing
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.core.decision import CANDIDATES
from sweeper.core.edit import change_in_words, more_in_words
from sweeper.core.problem import ProblemKind
from sweeper.core.veto import Veto
from sweeper.errors import SweeperError, UsageError, cause
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.stopping import Stop
from sweeper.linux.users import acting_user
from sweeper.pipeline.job import check_may_execute
from sweeper.planning.approval import RULE_CHANGE
from sweeper.planning.clock_jump import CLOCK_JUMP, read_clocks
from sweeper.records import lines
from sweeper.records.approvals import (
    RuleRecord,
    accept_until,
    accepted_path,
    approve_run,
    approved_run_path,
    read_record,
    record_lock,
    record_path,
    write_record,
)
from sweeper.records.audit import logged
from sweeper.records.history import close_problem, drop_problem, history_path, read_history
from sweeper.records.locks import Locks
from sweeper.records.metrics import update_metrics
from sweeper.records.reserve import Reserve
from sweeper.records.state_file import NewerStateError, StateError
from sweeper.terminal.screen import Screen, Style
from sweeper.views.plan_json import edit_as_dict, plan_as_dict
from sweeper.views.plan_view import show_with_reasons
from sweeper.views.preview import Preview
from sweeper.views.wording import count_in_words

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
    if shared.policies or shared.scopes or shared.now is not None:
        raise UsageError("approve is for the one policy that it names, as it is now; drop --policy, --scope and --now")
    return ask_and_approve(Viewing(replace(shared, policies=(policy,))), policy, yes)


class Question(NamedTuple):
    show: Callable[[Screen], None]
    text: str
    subject: str
    """For the audit log."""
    path: str
    store: Callable[[], None]
    """Writes the approval to `path`."""
    closes: ProblemKind | None = None
    """The open problem that this ends, unless `store` has seen to that."""


def _check_may_approve(config: Config, name: str) -> None:
    """Raises `SweeperError` for a record that must not be replaced. A damaged one may be."""
    try:
        read_record(config.settings.state_dir, name)
    except NewerStateError as error:
        raise SweeperError(f"{error}; upgrade sweeper, or give this one another state_dir") from None
    except StateError:
        pass


def about_the_clock(preview: Preview, state_dir: str, name: str) -> Question | None:
    if not (jump := preview.plan.clock_jump):
        return None

    def show(screen: Screen) -> None:
        screen.prose(f"{name}: {jump.evidence}", style=Style.BOLD)
        screen.line(f"  The clock now says {utc_stamp(time.time())}.")
        amount = more_in_words(jump, preview.description.noun)
        screen.heading(f"Trusting the clock takes {amount or 'nothing more now'}")
        _show_waiting(screen, preview, CLOCK_JUMP)

    def store() -> None:
        drop_problem(state_dir, name, "clock-jump", clock=read_clocks())

    return Question(show, "is the clock right", jump.evidence, history_path(state_dir, name), store)


def about_an_edit(preview: Preview, state_dir: str, name: str) -> Question | None:
    if not (edit := preview.plan.edit) or not edit.waits:
        return None
    changes, amount = list(map(change_in_words, edit.changes)), more_in_words(edit, preview.description.noun)

    def show(screen: Screen) -> None:
        screen.line(f"{name}: {'edited since its last real run' if changes else 'rules unknown'}", Style.BOLD)
        for change in changes:
            screen.line(f"  {change}")
        if edit.obstacle:
            text = f"More items wait for approval than the edit alone explains, as {edit.obstacle}."
            screen.prose(text, "  ", Style.NOTICE)
        screen.heading(f"The edit takes {amount or 'nothing more now, but may later'}")
        _show_waiting(screen, preview, RULE_CHANGE)

    def store() -> None:
        """Approves exactly the rules that were shown, whatever the files say by now."""
        _check_may_approve(preview.config, name)
        write_record(state_dir, name, RuleRecord.of(preview.config, name))

    text = f"approve the edit, which takes {amount}" if amount else "approve the edit"
    subject = "; ".join(changes) or "the earlier rules were unknown"
    return Question(show, text, subject, record_path(state_dir, name), store, "rule-change")


def about_bad_items(preview: Preview, state_dir: str, name: str) -> Question | None:
    if (until := preview.plan.newest_bad) is None:
        return None

    def show(screen: Screen) -> None:
        screen.prose(f"{name}: some items look broken", style=Style.BOLD)
        for problem in preview.problems:
            if problem.kind == "bad-item":
                screen.prose(problem.message)

    subject, path = f"the items up to {utc_stamp(until)}", accepted_path(state_dir, name)
    store = partial(accept_until, state_dir, name, until)
    return Question(show, "accept them as they are", subject, path, store, "bad-item")


def about_max_delete(preview: Preview, state_dir: str, name: str) -> Question | None:
    if not (roots := [root for root in preview.roots if root.over_max_delete]):
        return None
    targets = {}
    for root in roots:
        aborted = (each for each, abort in root.aborted if abort.guard == "max-delete")
        over = (index for each in aborted for index in root.decision.with_reason(each.members, *CANDIDATES))
        targets[root.inventory.root] = list(map(root.inventory.target, over))
    amount, limit = plural(sum(root.over_max_delete for root in roots), "item"), preview.policy.max_delete

    def show(screen: Screen) -> None:
        screen.prose(f"{name}: {amount} would go, more than max_delete = {limit}", style=Style.BOLD)
        kept = (item for item in preview.kept_by_abort() if item.veto and item.veto.guard == "max-delete")
        show_with_reasons(screen, preview, kept)

    subject = f"one run over max_delete = {limit}, for {amount} in {escape(', '.join(targets))}"
    store = partial(approve_run, preview.config, name, targets)
    return Question(show, f"let the next run take {amount}", subject, approved_run_path(state_dir, name), store)


def about_dry_runs(preview: Preview, state_dir: str, name: str) -> Question | None:
    if not any(each.kind == "left-in-dry-run" for each in read_history(state_dir, name).open_problems):
        return None

    def show(screen: Screen) -> None:
        screen.prose(f"{name}: dry runs have followed real ones, so nothing is cleaned", style=Style.BOLD)

    store = partial(drop_problem, state_dir, name, "left-in-dry-run", is_deleting=False)
    return Question(show, "do you want dry runs only", "dry runs", history_path(state_dir, name), store)


QUESTIONS = (about_the_clock, about_an_edit, about_bad_items, about_max_delete, about_dry_runs)
"""In the order of asking. The first no ends it."""


def _show_waiting(screen: Screen, preview: Preview, veto: Veto) -> None:
    if kept := [item for item in preview.vetoed() if item.veto == veto]:
        show_with_reasons(screen, preview, sorted(kept, key=lambda item: item.time))
    for step in (step for step in preview.extra_steps() if step.veto == veto):
        screen.prose(f"Would {step.action}: {escape(step.target)}", "  ", whole=[step.target])
    screen.line()
    if preview.going:
        screen.prose(f"The next run takes {count_in_words(preview.going, preview.policy)}, approved or not.")
    for abort in preview.aborts:
        screen.prose(f"ABORT ({abort.guard}): {escape(abort.message)}", style=Style.BAD, whole=preview.places)
    if aborted := list(preview.kept_by_abort()):
        screen.heading(f"Due, but held back by an abort: {count_in_words(len(aborted), preview.policy)}")
        show_with_reasons(screen, preview, aborted)


def ask_and_approve(viewing: Viewing, name: str, yes: bool) -> int:
    config, screen, answers = viewing.config, viewing.screen, Answers()
    check_may_execute(config)
    _check_may_approve(config, name)
    (first,) = viewing.previews([name])
    if first.is_unscanned:
        raise SweeperError(f"nothing is approved, as the items of {name} cannot be shown: {next(first.gaps())}")
    preview, code, is_approved = first, 0, False
    for about in QUESTIONS:
        if not (question := about(preview, config.settings.state_dir, name)):
            continue
        if not (yes and viewing.is_terse):
            question.show(screen)
            screen.flush()
        if not (is_approved := yes or answers.agree(f"{name}: {question.text}? [y/N] ")):
            code = 1
            break
        _approve(viewing, name, question)
        if about is about_the_clock:  # what the others take depends on the time
            (preview,) = viewing.previews([name])
    if viewing.shared.as_json:
        edit = edit_as_dict(first.plan.edit if first.plan.edit and first.plan.edit.waits else None)
        viewing.print_json(code, {name: {"approved": is_approved, "edit": edit, **plan_as_dict(first)}})
    elif code and not viewing.shared.quiet:
        screen.prose("Not approved. What waits stays until you approve it, or its cause is gone.")
    elif not viewing.shared.quiet:
        done = "Approved. Nothing was deleted: the next real run does that."
        screen.prose(done if is_approved else f"Nothing of {name} waits for approval.")
    return code


def _approve(viewing: Viewing, name: str, question: Question) -> None:
    settings = viewing.config.settings
    line = f"[{name}] {lines.qualified('APPROVED', f'by {acting_user()}')}: {question.subject}"
    reserve = Reserve(settings)
    try:
        with (
            closing(reserve.retry(lambda: Locks(settings.state_dir, Stop()))) as locks,
            record_lock(locks, name),
            logged(settings.audit_log, line + "\n", locks, reserve),
        ):
            reserve.retry(question.store)
    except OSError as error:
        fix = "free a little space" if error.errno in OUT_OF_SPACE else "run this as the user who runs the policy"
        fault = f"cannot write {escape(question.path)} ({cause(error)})"
        raise SweeperError(f"nothing is approved: {fault}; {fix}") from None
    finally:
        reserve.renew()
    warnings = close_problem(settings.state_dir, name, question.closes) if question.closes else []
    diagnostics.remark(*warnings, *update_metrics(viewing.config))
    if settings.audit_log == STDOUT_ONLY:
        viewing.screen.line(line)
