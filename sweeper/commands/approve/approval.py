"""Asks `approve`'s questions, stores each yes, and says so in the audit log."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sweeper._text import encode, escape
from sweeper.cli import diagnostics
from sweeper.cli.viewing import Answers, Viewing
from sweeper.commands.approve.questions import QUESTIONS, Question, about_the_clock, check_may_approve
from sweeper.config.model import STDOUT_ONLY
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.stopping import Stop
from sweeper.linux.users import acting_user
from sweeper.pipeline.job import check_may_execute
from sweeper.records import lines
from sweeper.records.approvals import record_lock
from sweeper.records.audit import STAMP_BYTES, AuditLog, recording
from sweeper.records.history import close_problem
from sweeper.records.locks import Locks
from sweeper.records.metrics import update_metrics
from sweeper.records.reserve import Reserve
from sweeper.views.plan_json import edit_as_dict, plan_as_dict


def ask_and_approve(viewing: Viewing, name: str, yes: bool) -> int:
    config, screen, answers = viewing.config, viewing.screen, Answers()
    check_may_execute(config)
    check_may_approve(config, name)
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
            _logging(settings.audit_log, line + "\n", locks, reserve),
        ):
            reserve.retry(question.store)
    except OSError as error:
        fix = "free a little space" if error.errno in OUT_OF_SPACE else "run this as the user who runs the policy"
        fault = f"cannot write {escape(question.path)} ({cause(error)})"
        raise SweeperError(f"nothing is approved: {fault}; {fix}") from None
    finally:
        reserve.renew()
    warnings = close_problem(settings.state_dir, name, question.closes) if question.closes else []
    for warning in warnings + update_metrics(viewing.config):
        diagnostics.remark(warning)
    if settings.audit_log == STDOUT_ONLY:
        viewing.screen.line(line)


@contextmanager
def _logging(path: str, line: str, locks: Locks, reserve: Reserve) -> Iterator[None]:
    """Makes room in the audit log first, so that nothing is approved that cannot be logged."""
    if path == STDOUT_ONLY:
        yield
        return
    with closing(AuditLog(path, locks, reserve)) as audit:
        with recording(f"the audit log {path}"):
            reserve.retry(lambda: audit.make_room(STAMP_BYTES + len(encode(line))))
        yield
        audit.append(encode(line))
        audit.sync()
