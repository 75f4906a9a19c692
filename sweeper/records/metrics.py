"""The file for Prometheus's textfile collector. It is made from every policy's history, so no run erases another's."""

import math
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import get_args

from sweeper._text import escape
from sweeper.config import limits
from sweeper.config.model import Config
from sweeper.config.schedule import MANUAL, next_run
from sweeper.core.problem import ProblemKind
from sweeper.core.verbs import NOT_DELETING
from sweeper.errors import cause
from sweeper.linux.files import closed_after, open_private, read_file, refuse_foreign_link, replace_file
from sweeper.records.history import history_path, read_history
from sweeper.records.locks import lock_path, locked
from sweeper.records.trash_format import ManifestError, entry_numbers, known_trashes, read_entries, read_header

HEADER = "# Written by sweeper, format 1.\n"
_CONFIG_OK = "sweeper_config_ok"
_SINCE = "sweeper_scheduled_since_timestamp_seconds"
_PROBLEM = "sweeper_problem"
_TIMEOUT = "sweeper_timeout_seconds"
_TRASH_ITEMS, _TRASH_BYTES = "sweeper_trash_items", "sweeper_trash_bytes"
_HELP = {
    _CONFIG_OK: "1 if the config loaded when it was last read, else 0.",
    _SINCE: "When the policy was first seen with this schedule.",
    "sweeper_next_run_timestamp_seconds": "When the policy is due after its last run. In the past if that was missed.",
    _TIMEOUT: "How long a run may take, if the policy has a timeout.",
    "sweeper_last_success_timestamp_seconds": "When the last run with exit code 0 ended; 0 if there was none.",
    "sweeper_last_run_timestamp_seconds": "When the last run ended.",
    "sweeper_last_run_duration_seconds": "How long the last run took.",
    "sweeper_last_exit_code": "Of the last run: 0 done, 1 failed, 3 aborted by a guard.",
    "sweeper_execute_mode": "1 if the last run was for real, 0 if it was a dry run.",
    "sweeper_last_deleted_items": "Items that the last run deleted; 0 for a dry run.",
    **{
        f"sweeper_last_{verb.past}_items": f"Items that the last run {verb.past}; 0 for a dry run."
        for verb in NOT_DELETING
    },
    "sweeper_last_skipped_items": "Candidates that the last run skipped.",
    "sweeper_last_failed_items": "Items that the last run could not delete.",
    "sweeper_last_freed_bytes": "Space that the last run freed; 0 for a dry run.",
    "sweeper_due_for_review_items": "Items that wait for a person to confirm their deletion.",
    _TRASH_ITEMS: "Items in the trash, which can still be restored.",
    _TRASH_BYTES: "Space that the trash takes. It is freed only when the trash expires or is emptied.",
    _PROBLEM: "1 while the policy has this problem, whatever its exit code; 0 once a run has found it gone.",
}
_LOCK_SECONDS = 10.0
_MOST_BYTES = 16 << 20
_MOST_UPDATES = 16


class SweepMetrics:
    """Keeps the file up to date while a command runs its policies in turn.

    The file has every policy's lines, so rewriting it after each of hundreds would take longer than their runs.
    """

    def __init__(self, config: Config, policies: int, config_ok: bool | None) -> None:
        self._config, self._config_ok = config, config_ok
        self._to_come, self._unwritten = policies, 0
        self._at_once = math.ceil(policies / _MOST_UPDATES)

    def after_run(self, *, has_failed: bool) -> list[str]:
        """Returns warnings. A failure never waits for later policies."""
        self._to_come -= 1
        self._unwritten += 1
        return self.flush() if has_failed or not self._to_come or self._unwritten >= self._at_once else []

    def flush(self) -> list[str]:
        """Writes what still waits, as when the command was stopped. Returns warnings."""
        unwritten, self._unwritten = self._unwritten, 0
        return update_metrics(self._config, self._config_ok) if unwritten else []


def update_metrics(config: Config, config_ok: bool | None = True) -> list[str]:
    """Rewrites the file, and returns warnings. With `config_ok` None, `sweeper_config_ok` keeps its value."""
    path = config.settings.metrics_file
    if path is None:
        return []
    try:
        with _metrics_lock(config.settings.state_dir):
            previous = _read(path)
            if config_ok is None:
                config_ok = f"\n{_CONFIG_OK} 0\n" not in previous
            _write(path, _render(config, config_ok, previous))
    except OSError as error:
        return [_warning(path, error)]
    return []


def mark_config_broken(path: str, state_dir: str, *, trusted: bool) -> list[str]:
    """Sets `sweeper_config_ok` to 0. Unless the config is `trusted`, only in a file that sweeper has written."""
    try:
        with ExitStack() as cleanup:
            if os.path.isfile(lock_path(state_dir)):
                cleanup.enter_context(_metrics_lock(state_dir))
            previous = _read(path)
            if previous.startswith(HEADER):
                _write(path, previous.replace(f"\n{_CONFIG_OK} 1\n", f"\n{_CONFIG_OK} 0\n"))
            elif trusted and not previous:
                _write(path, HEADER + _family(_CONFIG_OK, [f"{_CONFIG_OK} 0\n"]))
    except OSError as error:
        return [_warning(path, error)]
    return []


def _warning(path: str, error: OSError) -> str:
    return f"the metrics are not updated: cannot write {escape(path)} ({cause(error)}); check metrics_file"


@contextmanager
def _metrics_lock(state_dir: str) -> Iterator[None]:
    """Serialises writers, so that the last has read every history. Goes on without the lock if it cannot be had."""
    with ExitStack() as cleanup:
        with suppress(OSError):
            cleanup.enter_context(locked(state_dir, "metrics", _LOCK_SECONDS))
        yield


def _read(path: str) -> str:
    """Returns the file's text. Raises `OSError` for a file that a mistyped `metrics_file` must not replace."""
    refuse_foreign_link(path)
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            raise OSError("it is not a regular file")
        text = read_file(path, _MOST_BYTES, os.O_NOFOLLOW).decode(errors="replace")
    except FileNotFoundError:
        return ""
    if text and not text.startswith(HEADER) and not path.endswith(".prom"):
        raise OSError("it holds something other than sweeper's metrics")
    return text


def _write(path: str, text: str) -> None:
    _make_readable_directory(os.path.dirname(path))
    replace_file(path, text.encode(), 0o644)


def _make_readable_directory(path: str) -> None:
    """The collector is another user, so the umask must not decide."""
    if not os.path.lexists(path):
        _make_readable_directory(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path)
            os.chmod(path, 0o755)


def _render(config: Config, config_ok: bool, previous: str) -> str:
    samples: dict[str, list[str]] = {metric: [] for metric in _HELP}
    samples[_CONFIG_OK].append(f"{_CONFIG_OK} {int(config_ok)}\n")
    # Carried over, so that a policy that never runs falls overdue however often the file is rewritten.
    first_seen = dict(re.findall(rf"^{_SINCE}(\{{.*\}}) ([0-9]{{1,11}})$", previous, re.M))
    now, state_dir = int(time.time()), config.settings.state_dir
    for name, policy in config.policies.items():
        labels = f'{{policy="{name}",schedule="{policy.schedule}"}}'
        since = 0 if policy.schedule == MANUAL else min(int(first_seen.get(labels, now)), now)
        if since:
            samples[_SINCE].append(f"{_SINCE}{labels} {since}\n")
        if policy.timeout:
            samples[_TIMEOUT].append(f'{_TIMEOUT}{{policy="{name}"}} {policy.timeout}\n')
        version = _version(state_dir, name)
        for metric, line in _samples(state_dir, name, policy.schedule, policy.longest_delay, since, version):
            samples[metric].append(line)
    empty = {name: (0, 0) for name, policy in config.policies.items() if policy.trash_period is not None}
    for name, sizes in (empty | _trash_sizes(state_dir)).items():
        for metric, value in zip((_TRASH_ITEMS, _TRASH_BYTES), sizes, strict=True):
            samples[metric].append(f'{metric}{{policy="{name}"}} {value}\n')
    return HEADER + "".join(_family(metric, lines) for metric, lines in samples.items() if lines)


def _family(metric: str, lines: list[str]) -> str:
    return f"# HELP {metric} {_HELP[metric]}\n# TYPE {metric} gauge\n{''.join(lines)}"


def _version(state_dir: str, name: str) -> object:
    try:
        status = os.stat(history_path(state_dir, name))
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


@lru_cache(maxsize=2 * limits.POLICIES)
def _samples(
    state_dir: str, name: str, schedule: str, delay: int, since: int, _history_version: object
) -> list[tuple[str, str]]:
    """Returns a policy's metrics and lines. Cached, or a run of N policies would parse N x N histories."""
    history = read_history(state_dir, name)
    values: dict[str, float] = {"last_success_timestamp_seconds": history.last_success or 0}
    ended = 0.0
    if history.runs:
        run = history.runs[-1]
        ended = run.started + run.elapsed
        values |= {
            "last_run_timestamp_seconds": ended,
            "last_run_duration_seconds": run.elapsed,
            "last_exit_code": run.exit_code,
            "execute_mode": int(run.execute),
            "last_deleted_items": run.deleted * run.execute,
            **{f"last_{verb.past}_items": count * run.execute for verb, count in run.not_deleted.items()},
            "last_skipped_items": run.skipped,
            "last_failed_items": run.failed,
            "last_freed_bytes": run.freed_bytes * run.execute,
            "due_for_review_items": run.due,
        }
    # A run recorded under a wrong clock must not put off the alert until that date.
    if due := next_run(schedule, max(since, min(ended, time.time()))):
        values["next_run_timestamp_seconds"] = int(due) + delay
    samples = [
        (f"sweeper_{key}", f'sweeper_{key}{{policy="{name}"}} {round(value, 3)}\n') for key, value in values.items()
    ]
    problems = dict.fromkeys(get_args(ProblemKind), 0) | {problem.kind: 1 for problem in history.open_problems}
    lines = (f'{_PROBLEM}{{policy="{name}",problem="{kind}"}} {value}\n' for kind, value in problems.items())
    return samples + [(_PROBLEM, line) for line in lines]


def _trash_sizes(state_dir: str) -> dict[str, tuple[int, int]]:
    """Returns the items and bytes of each policy, present or gone. What cannot be read is left out."""
    totals: dict[str, tuple[int, int]] = {}
    for trash in known_trashes(state_dir):
        with suppress(OSError, ValueError), os.scandir(trash) as batches:
            for batch in batches:
                with suppress(OSError, ManifestError, IndexError):
                    policy, sizes = _manifest(batch.path, batch.inode())
                    present = [sizes[number] for number in entry_numbers(batch.path)]
                    items, size = totals.get(policy, (0, 0))
                    totals[policy] = items + len(present), size + sum(present)
    return totals


@lru_cache(maxsize=4096)
def _manifest(path: str, _inode: int) -> tuple[str, Sequence[int]]:
    """Returns a batch's policy and sizes. Cached, since a manifest never changes."""
    with closed_after(open_private(path, os.O_RDONLY | os.O_DIRECTORY)) as batch:
        policy, sizes = read_header(batch).policy, read_entries(batch).sizes
    if not re.fullmatch(r"[\w.-]+", policy):  # it becomes a label
        raise ManifestError("its manifest is damaged")
    return policy, sizes
