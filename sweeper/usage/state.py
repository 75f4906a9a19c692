"""The open findings, the trend and the earlier sizes, kept between measurements in one file."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from sweeper._text import escape, utc_stamp
from sweeper.config.model import Config
from sweeper.errors import cause
from sweeper.linux.files import make_directory
from sweeper.pipeline.job import others_can_write
from sweeper.records.state_file import Count, DamagedStateError, Flag, StateError, StateFile, Time, stored_as
from sweeper.usage.figures import Figures, Reading

SIZE_FINDING = "footprint"
SEVERITIES = ("info", "low", "medium")
MAX_POINTS = 400


@dataclass(frozen=True)
class Finding:
    """Something for the operator to act on. The texts are escaped."""

    id: str
    severity: str
    summary: str
    command: str | None
    first_seen: Time
    updated: Time

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "first_seen": utc_stamp(self.first_seen), "updated": utc_stamp(self.updated)}


@dataclass(frozen=True)
class Point:
    time: Time
    total_bytes: Count
    incomplete: Flag

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "time": utc_stamp(self.time)}


def _printable(finding: Finding) -> Finding:
    if finding.severity not in SEVERITIES or not (finding.id + finding.summary + (finding.command or "")).isprintable():
        raise ValueError(finding)
    return finding


@dataclass
class _Stored:
    findings: list[Annotated[Finding, stored_as(Finding, _printable)]]
    trend: list[Point]
    figures: Figures = field(default_factory=Figures)


@dataclass
class State:
    findings: list[Finding] = field(default_factory=list)
    trend: list[Point] = field(default_factory=list)
    """Oldest first."""
    figures: Figures = field(default_factory=Figures)
    problem: str | None = None
    """Why the file could not be read."""
    is_damaged: bool = False

    def after(self, point: Point, findings: Iterable[Finding]) -> "State":
        """Returns the state after a measurement. An incomplete one neither closes a finding nor lowers its severity."""
        earlier = {each.id: each for each in self.findings}
        current = {each.id: replace(each, first_seen=earlier.get(each.id, each).first_seen) for each in findings}
        for old in self.findings:
            is_less = old.id not in current or SEVERITIES.index(current[old.id].severity) < SEVERITIES.index(
                old.severity
            )
            if is_less and point.incomplete:
                current[old.id] = old
        return State(list(current.values()), [*self.trend, point][-MAX_POINTS:], self.figures)

    def as_dict(self) -> dict[str, Any]:
        return {"findings": [each.as_dict() for each in self.findings], "trend": [p.as_dict() for p in self.trend]}


def state_path(state_dir: str) -> str:
    return os.path.join(state_dir, "footprint.json")


def read_state(state_dir: str) -> State:
    """Returns the stored state, with any error in `problem`. Changes nothing."""
    try:
        stored = StateFile(state_path(state_dir), _Stored).read()
    except StateError as error:
        return State(problem=str(error), is_damaged=isinstance(error, DamagedStateError))
    return State(stored.findings, stored.trend, stored.figures) if stored else State()


def write_state(state_dir: str, earlier: State, state: State) -> list[str]:
    """Stores the state, and returns warnings."""
    file, warnings = StateFile(state_path(state_dir), _Stored), []
    if earlier.is_damaged:
        file.set_aside()
        warnings.append(f"{earlier.problem}, so it was set aside as .damaged and the trend starts again")
    elif earlier.problem:
        return [f"this measurement is not recorded: {earlier.problem}"]
    try:
        make_directory(state_dir)
        file.write(_Stored(state.findings, state.trend, state.figures))
    except OSError as error:
        warnings.append(f"this measurement is not recorded: cannot write {escape(file.path)} ({cause(error)})")
    return warnings


def record_reading(config: Config, reading: Reading, used: Mapping[str, int]) -> list[str]:
    """Adds to the figures alone, and returns warnings. A user who may only look records nothing."""
    state_dir = config.settings.state_dir
    is_denied = os.path.exists(state_dir) and not os.access(state_dir, os.W_OK)
    if is_denied or any(map(others_can_write, config.files)):
        return []
    earlier = read_state(state_dir)
    figures = earlier.figures.after(reading, used)
    return [] if figures == earlier.figures else write_state(state_dir, earlier, replace(earlier, figures=figures))
