"""`sweeper check`, as lines and as JSON."""

import time
from collections.abc import Iterator
from typing import Any

from sweeper._text import escape, plural, printable, utc_stamp
from sweeper.commands.check.checkup import Checkup, Findings, PolicyCheckup
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.records import lines
from sweeper.records.lines import Repeats
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen, Style
from sweeper.views.edit_view import edit_as_dict
from sweeper.views.wording import count_in_words, with_companions

_MOST_ROOTS_SHOWN = 3
_Line = tuple[str, Style]


def show_checkup(screen: Screen, config: Config, checkup: Checkup, quiet: bool) -> None:
    whole = [file.path for file in config.files]
    whole += [path for name, each in checkup.policies.items() for path in (*config.policies[name].sources, *each.roots)]
    for text, style in _lines(config, checkup, quiet):
        if not quiet or style is not Style.PLAIN:
            screen.prose(text, style=style, whole=whole)


def _lines(config: Config, checkup: Checkup, quiet: bool) -> Iterator[_Line]:
    """Yields each line with its style, which is plain for the routine ones."""
    warned = {text for found in checkup.policies.values() for text in found.routine_warnings if quiet}
    yield f"Config: {', '.join(escape(file.path) for file in config.files)}", Style.PLAIN
    for name, found in checkup.policies.items():
        yield f"[{name}] {_contents(config.policies[name], found)}", Style.PLAIN
        yield f"[{name}] {_schedule(config.policies[name].schedule, found.next_runs)}", Style.PLAIN
        yield from _findings(f"[{name}] ", found, warned)
        yield from ((f"[{name}] Note: {printable(note)}", Style.PLAIN) for note in found.notes)
    if checkup.landlock:
        yield f"Landlock: available (version {checkup.landlock}), so removal is confined to the roots", Style.PLAIN
    if armed := checkup.armed:
        yield f"Armed: {armed.way}, mode={lines.mode(armed.execute)}", Style.PLAIN
        yield from ((f"PROBLEM: stale arming: {sentence}", Style.BAD) for sentence in armed.stale)
    elif not checkup.daemons:
        yield "Armed: no, so nothing runs by itself; see `sweeper arm --help`", Style.PLAIN
    yield from ((f"Running: {daemon.words}", Style.PLAIN) for daemon in checkup.daemons)
    yield from _findings("", checkup, warned)
    yield _verdict(checkup), Style.PLAIN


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
        "daemons": [daemon.as_dict() for daemon in checkup.daemons],
        "policies": {
            name: {
                "schedule": config.policies[name].schedule,
                "next_runs": list(map(utc_stamp, found.next_runs)),
                "roots": list(map(escape, found.roots)),
                "total": found.total,
                "due": found.due,
                "held_back": found.held_back,
                "problems": found.problems,
                "warnings": found.warnings,
                "unhealthy": [problem._asdict() for problem in found.unhealthy],
                "notes": found.notes,
                "edit": edit_as_dict(found.edit),
            }
            for name, found in checkup.policies.items()
        },
    }


def _contents(policy: Policy, found: PolicyCheckup) -> str:
    places = found.roots or policy.sources
    where = escape(", ".join(places)) if len(places) <= _MOST_ROOTS_SHOWN else plural(len(places), "root")
    if found.problems and not found.roots:
        return f"{where}: cannot be scanned"
    due = f"{found.due} due"
    if found.held_back:
        due = f"{found.due + found.held_back} due, of which an abort holds back {found.held_back}"
    return f"{where}: {count_in_words(found.total, policy)}, {due}{with_companions(found.companions)}"


def _schedule(schedule: str, times: list[float]) -> str:
    shown = ", ".join(time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(each)) for each in times)
    return f'schedule "{schedule}", next runs: {shown}' if times else "schedule manual: it runs only when you run it"


def _findings(lead: str, found: Findings, warned: set[str]) -> Iterator[_Line]:
    """Yields problems and warnings. A warning about the host comes with every policy, but is shown once."""
    messages = [("PROBLEM", text) for text in found.problems]
    messages += [("WARNING", printable(text)) for text in found.warnings if text not in warned]
    warned.update(found.warnings)
    repeats = Repeats()
    admitted = [message for message in messages if repeats.admits(*message)]
    for head, text in (*admitted, *repeats.summaries()):
        yield f"{lead}{head}: {text}", Style.NOTICE if head == "WARNING" else Style.BAD


def _verdict(checkup: Checkup) -> str:
    if checkup.problem_count:
        return f"Found {plural(checkup.problem_count, 'problem')}."
    unhealthy = [name for name, found in checkup.policies.items() if found.unhealthy or found.would_abort]
    return f"The config is valid, but a run would be unhealthy for: {', '.join(unhealthy)}" if unhealthy else "OK"
