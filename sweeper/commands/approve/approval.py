"""Puts on record what a person approves of a policy, and says so in the audit log."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from sweeper._text import encode, escape
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.core.edit import Edit
from sweeper.core.problem import ProblemKind
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.stopping import Stop
from sweeper.linux.users import acting_user
from sweeper.planning.edit_wording import change_in_words
from sweeper.planning.gates.clock_jump import read_clocks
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
from sweeper.records.audit import STAMP_BYTES, AuditLog, recording
from sweeper.records.history import close_problem, history_path, settle_problem
from sweeper.records.locks import Locks
from sweeper.records.metrics import update_metrics
from sweeper.records.reserve import Reserve
from sweeper.records.state_file import NewerStateError, StateError


def check_may_approve(config: Config, name: str) -> None:
    """Raises `SweeperError` for a record that must not be replaced. A damaged one may be."""
    try:
        read_record(config.settings.state_dir, name)
    except NewerStateError as error:
        raise SweeperError(f"{error}; upgrade sweeper, or give this one another state_dir") from None
    except StateError:
        pass


def approval_line(name: str, subject: str) -> str:
    return f"[{name}] {lines.qualified('APPROVED', f'by {acting_user()}')}: {subject}\n"


def edit_as_subject(edit: Edit) -> str:
    return "; ".join(map(change_in_words, edit.changes)) or "the earlier rules were unknown"


def approve_edit(config: Config, name: str, subject: str) -> list[str]:
    """Approves exactly the rules in `config`, whatever its files say by now. Returns warnings."""
    state_dir = config.settings.state_dir

    def write() -> None:
        check_may_approve(config, name)
        write_record(state_dir, name, RuleRecord.of(config, name))

    _approve(config, name, subject, record_path(state_dir, name), write)
    return close_problem(state_dir, name, "rule-change") + update_metrics(config)


def approve_clock(config: Config, name: str, subject: str) -> list[str]:
    """Trusts the clock as it is now. Returns warnings."""
    return _settle(config, name, subject, "clock-jump", clock=read_clocks())


def approve_dry_runs(config: Config, name: str, subject: str) -> list[str]:
    """Accepts dry runs until the next real one. Returns warnings."""
    return _settle(config, name, subject, "left-in-dry-run", is_deleting=False)


def approve_items(config: Config, name: str, subject: str, until: float) -> list[str]:
    """Accepts as good the suspect items up to some time. Returns warnings."""
    state_dir = config.settings.state_dir
    _approve(config, name, subject, accepted_path(state_dir, name), lambda: accept_until(state_dir, name, until))
    return close_problem(state_dir, name, "bad-item") + update_metrics(config)


def approve_deletions(config: Config, name: str, subject: str, targets: dict[str, list[str]]) -> list[str]:
    """Lets the next real run take these items of each root on top of `max_delete`."""
    path = approved_run_path(config.settings.state_dir, name)
    _approve(config, name, subject, path, lambda: approve_run(config, name, targets))
    return []


def _settle(config: Config, name: str, subject: str, kind: ProblemKind, **changes: object) -> list[str]:
    state_dir = config.settings.state_dir
    _approve(
        config, name, subject, history_path(state_dir, name), lambda: settle_problem(state_dir, name, kind, **changes)
    )
    return update_metrics(config)


def _approve(config: Config, name: str, subject: str, path: str, write: Callable[[], None]) -> None:
    """Logs an approval, which `write` stores in the file `path`."""
    settings = config.settings
    reserve = Reserve(settings)
    try:
        with (
            closing(reserve.retry(lambda: Locks(settings.state_dir, Stop()))) as locks,
            record_lock(locks, name),
            _logging(settings.audit_log, approval_line(name, subject), locks, reserve),
        ):
            reserve.retry(write)
    except OSError as error:
        fix = "free a little space" if error.errno in OUT_OF_SPACE else "run this as the user who runs the policy"
        raise SweeperError(f"nothing is approved: cannot write {escape(path)} ({cause(error)}); {fix}") from None
    finally:
        reserve.renew()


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
