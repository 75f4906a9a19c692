"""What `top` and `footprint` keep between looks, in one file: findings, the trend, and earlier sizes."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

from sweeper._text import escape, utc_stamp
from sweeper.config.model import Config
from sweeper.errors import cause
from sweeper.linux.files import make_directory
from sweeper.linux.mounts import mount_points
from sweeper.linux.trace import is_within
from sweeper.pipeline.job import others_can_write
from sweeper.records.state_file import Count, DamagedStateError, Flag, StateError, StateFile, Time, stored_as

_HOUR = 3600
_READINGS_OF_A_PLACE = 2
_MOST_READINGS = 20
_MOST_USES = 400
SIZE_FINDING = "footprint"
SEVERITIES = ("info", "low", "medium")
MAX_POINTS = 400


@dataclass(frozen=True)
class Reading:
    """The sizes of some paths at one time."""

    time: Time
    sizes: dict[str, Count]
    top: str | None = None
    """A directory that was measured in full, if any."""
    floor: Count = 0
    """What lies in `top` and is not in `sizes` was at most this large."""

    def covers(self, path: str) -> bool:
        return self.top is not None and is_within(path, self.top)

    def growth(self, path: str, size: int) -> int | None:
        """Returns None if it cannot be told. For what was small or absent, it is a lower bound."""
        if path in self.sizes:
            return size - self.sizes[path]
        return size - self.floor if self.covers(path) and size > self.floor else None


@dataclass(frozen=True)
class Use:
    time: Time
    bytes: Count


@dataclass(frozen=True)
class Figures:
    """Each list is oldest first."""

    readings: list[Reading] = field(default_factory=list)
    filesystems: dict[str, list[Use]] = field(default_factory=dict)
    """By mount point."""

    def after(self, reading: Reading, used: Mapping[str, int]) -> "Figures":
        """Adds at most one figure an hour for a place, so that a second look does not wipe out the comparison."""
        now = reading.time
        same = [each for each in self.readings if each.top == reading.top and each.time <= now]
        if reading.sizes and not (same and now - same[-1].time < _HOUR):
            same = [*same, reading][-_READINGS_OF_A_PLACE:]
        others = [each for each in self.readings if each.top != reading.top]
        filesystems = dict(self.filesystems)
        for mount_point, size in used.items():
            uses = [each for each in filesystems.get(mount_point, []) if each.time <= now]
            if not uses or now - uses[-1].time >= _HOUR:
                filesystems[mount_point] = [*uses, Use(now, size)][-_MOST_USES:]
        return Figures(sorted([*others, *same], key=lambda each: each.time)[-_MOST_READINGS:], filesystems)

    def baseline(self, top: str, now: float) -> Reading | None:
        """Returns the reading to compare with: by preference one of all of `top`, and the latest an hour old."""
        related = [
            each
            for each in self.readings
            if each.time <= now and (each.covers(top) or any(is_within(path, top) for path in each.sizes))
        ]
        return max(related, key=lambda each: (each.covers(top), now - each.time >= _HOUR, each.time), default=None)


class Capacity(NamedTuple):
    """Of bytes or of inodes. All 0 where the filesystem reports none."""

    total: int
    used: int
    free: int
    """For an ordinary user."""

    @property
    def percent(self) -> int | None:
        """As df has it: what is reserved for root counts as neither used nor free."""
        return math.ceil(100 * self.used / (self.used + self.free)) if self.used + self.free > 0 else None

    def as_dict(self) -> dict[str, int | None]:
        return {**self._asdict(), "percent": self.percent}


def byte_capacity(space: os.statvfs_result) -> Capacity:
    blocks = space.f_blocks, space.f_blocks - space.f_bfree, space.f_bavail
    return Capacity(*(count * space.f_frsize for count in blocks))


def mount_point_of(path: str) -> str:
    """`path` must be resolved."""
    return max((point for point in mount_points() if is_within(path, point)), key=len, default="/")


@dataclass(frozen=True)
class UsageFinding:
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


def _printable(finding: UsageFinding) -> UsageFinding:
    if finding.severity not in SEVERITIES or not (finding.id + finding.summary + (finding.command or "")).isprintable():
        raise ValueError(finding)
    return finding


@dataclass
class _Stored:
    findings: list[Annotated[UsageFinding, stored_as(UsageFinding, _printable)]]
    trend: list[Point]
    figures: Figures = field(default_factory=Figures)


@dataclass
class State(_Stored):
    findings: list[UsageFinding] = field(default_factory=list)
    trend: list[Point] = field(default_factory=list)
    """Oldest first."""
    problem: str | None = None
    """Why the file could not be read."""
    is_damaged: bool = False

    def after(self, point: Point, findings: Iterable[UsageFinding]) -> "State":
        """Returns the state after a measurement. An incomplete one neither closes a finding nor lowers its severity."""
        earlier = {each.id: each for each in self.findings}
        current = {each.id: replace(each, first_seen=earlier.get(each.id, each).first_seen) for each in findings}
        for old in self.findings:
            new = current.get(old.id)
            if point.incomplete and (not new or SEVERITIES.index(new.severity) < SEVERITIES.index(old.severity)):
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
