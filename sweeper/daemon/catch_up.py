"""Finds the runs that fell due while the daemon was down."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.config.schedule import next_start
from sweeper.errors import cause
from sweeper.host.jitter import delay_of
from sweeper.linux.files import make_directory
from sweeper.records import lines
from sweeper.records.history import read_history
from sweeper.records.state_file import NewerStateError, StateError, StateFile, Time


@dataclass
class _DaemonState:
    since: dict[str, Time]
    """For each policy, the time from which a due run counts as missed."""
    terms: dict[str, str] = field(default_factory=dict)
    """For each policy, the schedule and the mode that were in force."""


def missed_runs(
    config: Config, names: Iterable[str], execute: bool, now: float, warn: Callable[[str], None]
) -> list[str]:
    """Returns the policies that missed a run.

    Only runs due under the same schedule and mode count: a new schedule, or a first --execute, must not delete early.
    """
    state_dir = config.settings.state_dir
    file = StateFile(os.path.join(state_dir, "daemon.json"), _DaemonState)
    if (saved := _read(file, warn)) is None:
        return []
    # Policies that this daemon does not run may be another's.
    terms = {
        name: saved.terms[name]
        for name, policy in config.policies.items()
        if name in saved.since and saved.terms.get(name, "").rpartition(" ")[0] == policy.schedule
    }
    since, missed = {name: saved.since[name] for name in terms}, []
    for name in names:
        schedule = config.policies[name].schedule
        terms[name] = f"{schedule} {lines.mode(execute)}"
        start = saved.since.get(name, now) if saved.terms.get(name, terms[name]) == terms[name] else now
        # A run that a shutdown cut short has not done its work.
        runs = [run.started for run in read_history(state_dir, name).runs if run.problem != "stopped"]
        since[name] = min(max([start, *runs[-1:]]), now)
        delay = delay_of(name, config.policies[name])
        if (due := next_start(schedule, delay, since[name])) is not None and due <= now:
            missed.append(name)
    if saved != (state := _DaemonState(since, terms)):
        try:
            make_directory(state_dir)
            file.write(state)
        except OSError as error:
            warn(f"cannot write {escape(file.path)} ({cause(error)}), so a run that is missed may not be made up")
    return missed


def _read(file: StateFile[_DaemonState], warn: Callable[[str], None]) -> _DaemonState | None:
    """Returns the saved state, or None if a later version wrote it and it must be left alone."""
    try:
        return file.read() or _DaemonState({})
    except NewerStateError:
        return None
    except StateError as error:
        warn(f"{error}, so it was set aside as .damaged" if file.set_aside() else str(error))
        return _DaemonState({})
