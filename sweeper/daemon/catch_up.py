"""Finds the runs that fell due while the daemon was down."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping

from sweeper._text import escape
from sweeper.config.schedule import next_run
from sweeper.engine.history import read_history
from sweeper.errors import cause
from sweeper.system.files import make_directory, replace_file

FORMAT_VERSION = 1


def missed_runs(state_dir: str, schedules: Mapping[str, str], now: float, warn: Callable[[str], None]) -> list[str]:
    """Also notes since when each policy is scheduled, because one that never ran has no history to go by."""
    path = os.path.join(state_dir, "daemon.json")
    noted = _read(path, warn)
    since, missed = {}, []
    for name, schedule in schedules.items():
        # A run that a shutdown cut short has not done its work.
        runs = [run.started for run in read_history(state_dir, name).runs if run.problem != "stopped"]
        known = [*runs[-1:], *([noted[name]] if noted and name in noted else [])]
        since[name] = min(max(known, default=now), now)
        if (due := next_run(schedule, since[name])) is not None and due <= now:
            missed.append(name)
    if noted is not None and noted != since:
        try:
            make_directory(state_dir)
            replace_file(path, json.dumps({"version": FORMAT_VERSION, "since": since}).encode())
        except OSError as error:
            warn(f"cannot write {escape(path)} ({cause(error)}), so a first run that is missed will not be made up")
    return missed


def _read(path: str, warn: Callable[[str], None]) -> dict[str, float] | None:
    """None if a later sweeper wrote it, and it must be left as it is."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            document = json.load(file)
        if document["version"] > FORMAT_VERSION:
            return None
        if not all(0 <= moment < 2**37 for moment in document["since"].values()):
            raise ValueError
        return dict(document["since"])
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        with contextlib.suppress(OSError):
            os.replace(path, path + ".damaged")
        warn(f"{escape(path)} is damaged, so it was set aside as .damaged")
    return {}
