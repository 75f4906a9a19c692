"""`sweeper check`, as lines and as JSON."""

import time
from collections.abc import Iterator
from typing import Any

from sweeper._text import escape, plural, utc_stamp
from sweeper.config.model import Config
from sweeper.engine import lines
from sweeper.engine.result import SCHEMA
from sweeper.report.checkup import Checkup, Findings, PolicyCheckup

_MOST_ROOTS_SHOWN = 3


def checkup_lines(config: Config, checkup: Checkup, quiet: bool) -> Iterator[str]:
    def routine(line: str) -> list[str]:
        return [] if quiet else [line]

    yield from routine(f"Config: {', '.join(escape(file.path) for file in config.files)}")
    for name, found in checkup.policies.items():
        yield from routine(f"[{name}] {_contents(config, name, found)}")
        yield from routine(f"[{name}] {_schedule(config.policies[name].schedule, found.next_runs)}")
        yield from _findings(f"[{name}] ", found)
    if checkup.landlock:
        yield from routine(f"Landlock: available (version {checkup.landlock}), so removal is confined to the roots")
    if armed := checkup.armed:
        yield from routine(f"Armed: {armed.way}, mode={lines.mode(armed.execute)}")
        yield from (f"PROBLEM: stale arming: {sentence}" for sentence in armed.stale)
    else:
        yield from routine("Armed: no, so nothing runs by itself; see `sweeper arm --help`")
    yield from _findings("", checkup)
    yield from routine(f"Found {plural(checkup.problem_count, 'problem')}." if checkup.problem_count else "OK")


def checkup_document(config: Config, checkup: Checkup) -> dict[str, Any]:
    armed = checkup.armed
    return {
        "schema": SCHEMA,
        "ok": not checkup.problem_count,
        "files": [escape(file.path) for file in config.files],
        "problems": checkup.problems,
        "warnings": checkup.warnings,
        "landlock": checkup.landlock or None,
        "armed": armed
        and {
            "way": armed.way,
            "mode": lines.mode(armed.execute),
            "since": utc_stamp(armed.since),
            "stale": armed.stale,
        },
        "policies": {
            name: {
                "schedule": config.policies[name].schedule,
                "next_runs": list(map(utc_stamp, found.next_runs)),
                "roots": list(map(escape, found.roots)),
                "total": found.total,
                "due": found.due,
                "problems": found.problems,
                "warnings": found.warnings,
            }
            for name, found in checkup.policies.items()
        },
    }


def _contents(config: Config, name: str, found: PolicyCheckup) -> str:
    places = found.roots or config.policies[name].sources
    where = escape(", ".join(places)) if len(places) <= _MOST_ROOTS_SHOWN else plural(len(places), "root")
    return f"{where}: {plural(found.total, 'item')}, {found.due} due"


def _schedule(schedule: str, times: list[float]) -> str:
    shown = ", ".join(time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(each)) for each in times)
    return f'schedule "{schedule}", next runs: {shown}' if times else "schedule manual: it runs only when you run it"


def _findings(lead: str, found: Findings) -> Iterator[str]:
    yield from (f"{lead}PROBLEM: {text}" for text in found.problems)
    yield from (f"{lead}WARNING: {text if text.isprintable() else escape(text)}" for text in found.warnings)
