"""Talks to the running systemd."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence

from sweeper.arming import files
from sweeper.errors import SweeperError, cause

DAEMON = "sweeper.service"
_TARGETS = {"service": "multi-user", "timer": "timers", "path": "paths"}
_TIMEOUT_SECONDS = 300


def is_running() -> bool:
    return os.path.isdir("/run/systemd/system")


def units_of(paths: Iterable[str]) -> list[str]:
    """Returns the units to enable for these armed files."""
    paths = list(paths)
    timers = [found[1] for path in paths if (found := re.search(r"/(sweeper@.+\.timer)\.d/", path))]
    others = (files.SENDER_PATH, files.SENDER_TIMER, files.DAEMON_UNIT)
    return [os.path.basename(path) for path in others if path in paths] + timers


def enabling_link(unit: str) -> str:
    return f"{files.UNITS}/{_TARGETS[unit.rpartition('.')[2]]}.target.wants/{unit}"


def is_enabled(unit: str) -> bool:
    return os.path.lexists(enabling_link(unit))


def inactive(units: Sequence[str]) -> list[str]:
    states = run("is-active", *units, check=False).split() if units else []
    running = ("active", "activating", "reloading")
    return [unit for unit, state in zip(units, states, strict=False) if state not in running]


def run(*arguments: str, check: bool = True) -> str:
    """Returns systemctl's output. Raises `SweeperError` if it cannot be run or, with `check`, if it fails."""
    command = ["systemctl", "--no-ask-password", *arguments]
    try:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SweeperError(f"cannot run systemctl ({cause(error)}); check that systemd is running") from None
    if check and ran.returncode:
        raise SweeperError(f"systemctl {' '.join(arguments)} failed: {' '.join(ran.stderr.split())}")
    return ran.stdout
