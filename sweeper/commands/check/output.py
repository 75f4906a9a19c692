"""`sweeper check`, as lines and as JSON."""

import time
from typing import Any

from sweeper._text import escape, plural, printable, utc_stamp
from sweeper.commands.check.checkup import Checkup, PolicyCheckup
from sweeper.records import lines
from sweeper.records.result import SCHEMA
from sweeper.terminal.screen import Screen, Style
from sweeper.views.plan_json import edit_as_dict
from sweeper.views.plan_view import Trouble
from sweeper.views.preview import Preview
from sweeper.views.wording import count_in_words, with_companions

_MOST_ROOTS_SHOWN = 3


def show_checkup(screen: Screen, checkup: Checkup, quiet: bool) -> None:
    files, trouble = [file.path for file in checkup.config.files], Trouble(screen)
    whole = files + [place for each in checkup.policies.values() for place in each.preview.places if " " in place]

    def routine(text: str) -> None:
        if not quiet:
            screen.prose(text, whole=whole)

    def findings(lead: str, found: Checkup | PolicyCheckup) -> None:
        trouble.show_messages([("PROBLEM", text) for text in found.problems], found.warnings, lead, "", whole)

    if quiet:
        trouble.leave_out(text for each in checkup.policies.values() for text in each.preview.plan.routine_warnings)
    routine(f"Config: {', '.join(map(escape, files))}")
    for name, found in checkup.policies.items():
        routine(f"[{name}] {_contents(found.preview)}")
        routine(f"[{name}] {_schedule(found.preview.policy.schedule, found.next_runs)}")
        findings(f"[{name}] ", found)
        for note in found.notes:
            routine(f"[{name}] Note: {printable(note)}")
    if checkup.landlock:
        routine(f"Landlock: available (version {checkup.landlock}), so removal is confined to the roots")
    if armed := checkup.armed:
        routine(f"Armed: {armed.way}, mode={lines.mode(armed.execute)}")
        for sentence in armed.stale:
            screen.prose(f"PROBLEM: stale arming: {sentence}", style=Style.BAD, whole=whole)
    elif not checkup.daemons:
        routine("Armed: no, so nothing runs by itself; see `sweeper arm --help`")
    for daemon in checkup.daemons:
        routine(f"Running: {daemon.words}")
    findings("", checkup)
    routine(_verdict(checkup))


def checkup_document(checkup: Checkup) -> dict[str, Any]:
    armed = checkup.armed
    return {
        "schema": SCHEMA,
        "ok": not checkup.problem_count,
        "files": [escape(file.path) for file in checkup.config.files],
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
        "policies": {name: _policy_as_dict(found) for name, found in checkup.policies.items()},
    }


def _policy_as_dict(found: PolicyCheckup) -> dict[str, Any]:
    preview = found.preview
    return {
        "schedule": preview.policy.schedule,
        "next_runs": list(map(utc_stamp, found.next_runs)),
        "roots": [escape(root.inventory.root) for root in preview.roots],
        "total": preview.total,
        "due": preview.due,
        "held_back": preview.held_back,
        "problems": found.problems,
        "warnings": found.warnings,
        "unhealthy": [problem._asdict() for problem in preview.problems],
        "notes": found.notes,
        "edit": edit_as_dict(preview.plan.edit),
    }


def _contents(preview: Preview) -> str:
    places = [root.inventory.root for root in preview.roots] or preview.policy.sources
    where = escape(", ".join(places)) if len(places) <= _MOST_ROOTS_SHOWN else plural(len(places), "root")
    if preview.is_unscanned:
        return f"{where}: cannot be scanned"
    due = f"{preview.due} due"
    if held_back := preview.held_back:
        due = f"{preview.due + held_back} due, of which an abort holds back {held_back}"
    return f"{where}: {count_in_words(preview.total, preview.policy)}, {due}{with_companions(preview.plan.companions)}"


def _schedule(schedule: str, times: list[float]) -> str:
    shown = ", ".join(time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(each)) for each in times)
    return f'schedule "{schedule}", next runs: {shown}' if times else "schedule manual: it runs only when you run it"


def _verdict(checkup: Checkup) -> str:
    if checkup.problem_count:
        return f"Found {plural(checkup.problem_count, 'problem')}."
    unhealthy = [name for name, found in checkup.policies.items() if found.preview.problems or found.preview.aborts]
    return f"The config is valid, but a run would be unhealthy for: {', '.join(unhealthy)}" if unhealthy else "OK"
