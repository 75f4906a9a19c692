"""Each problem of a policy, with what to do about it."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto

from sweeper._text import printable, some_of
from sweeper.alerts.health import Health, Symptom
from sweeper.terminal.screen import Screen, Style

_NAME = "NAME"
_RUN = f"--execute -p {_NAME}"
_SCAN = f"scan -p {_NAME}"
_APPROVE = f"approve {_NAME}"
_FIXES = {
    "failed": ("remove the cause, then run", _RUN),
    "aborted": ("see what stops it", f"check -p {_NAME}"),
    "overdue": ("see why nothing starts it", "check"),
    "unknown": ("make the file readable, or replace it with a run", _RUN),
    "producer-stopped": ("restart the job that makes the items", ""),
    "limit-missed": ("raise the limit, or see what stays", f"scan --all -p {_NAME}"),
    "nothing-selected": ("see what is left out", f"scan --all -p {_NAME}"),
    "marker-holds-all": ("remove the marker, or use exclude", ""),
    "near-miss": ("spell the exclude or the marker as it is on disk", ""),
    "all-blocked": ("clear what blocks the rows", _SCAN),
    "destination-blocked": ("clear what is in the way", _SCAN),
    "rule-change": ("undo the edit, or run", _APPROVE),
    "clock-jump": ("set the clock, or if it is right run", _APPROVE),
    "left-in-dry-run": ("add --execute, or if dry runs are meant run", _APPROVE),
    "damaged-state": ("run", "repair"),
    "not-recorded": ("make room in state_dir", ""),
}
_OTHER_FIX = ("follow the warning of", _SCAN)


class Detail(Enum):
    EACH = auto()
    """Every problem of every policy."""
    FIRST = auto()
    """For each kind and cause, the first problem and who else has one."""
    KINDS = auto()
    """One entry for each kind, with its fix alone."""


def show_problems(
    screen: Screen, healths: Sequence[Health], others: Sequence[str], command: Callable[..., str], detail: Detail
) -> None:
    """`others` are the problems that belong to no policy. They carry their own fix."""
    kinds: dict[str, list[tuple[Health, Symptom]]] = {}
    for health in healths:
        for symptom in health.problems:
            kinds.setdefault(symptom.kind, []).append((health, symptom))
    screen.heading("Problems" if kinds or others else "Problems: none")
    places = [source for health in healths for source in health.policy.sources]
    for problem in others:
        screen.prose(problem, "  ", Style.BAD)
    for kind, found in kinds.items():
        names = list(dict.fromkeys(health.name for health, _ in found))
        advice, words = _FIXES.get(kind, _OTHER_FIX)
        subject = names[0] if len(names) == 1 else _NAME
        line = command(*(subject if word == _NAME else word for word in words.split())) if words else ""
        if detail is Detail.KINDS:
            _show_fix(screen, f"  {kind}: {advice}", line)
            continue
        alike: dict[object, list[tuple[Health, Symptom]]] = {}
        for number, each in enumerate(found):
            alike.setdefault(number if detail is Detail.EACH else _cause(*each), []).append(each)
        for (health, symptom), *rest in alike.values():
            screen.prose(f"{health.name}: {symptom.text}", "  ", Style.BAD, places)
            if rest:
                label = f"{kind} ({cause})" if (cause := _cause(health, symptom)) else kind
                screen.prose(f"Also {label}: {some_of([each.name for each, _ in rest])}", "  ", Style.BAD)
        _show_fix(screen, f"    Fix: {advice}", line)


def _cause(health: Health, symptom: Symptom) -> str:
    """Returns the guard that aborted a run, or the words with which its error opens. Other kinds need none."""
    if symptom.kind not in ("aborted", "failed") or health.crashed or not health.last:
        return ""
    return printable(re.split("[:/(]", health.last.problem)[0].strip())


def _show_fix(screen: Screen, advice: str, command: str) -> None:
    if not command:
        screen.line(advice)
    elif screen.fits(len(whole := f"{advice}: {command}")):
        screen.line(whole)
    else:
        screen.line(f"{advice}:")
        screen.line(f"      {command}")
