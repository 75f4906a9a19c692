"""One measurement, the findings that follow from it, and what it adds to the stored figures."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sweeper._text import escape, human_size, plural, some_of
from sweeper.cli.viewing import Viewing
from sweeper.commands.footprint.classes import FORBIDDEN, DataClass, despite_guards, measure_classes
from sweeper.core.verbs import Verb
from sweeper.linux.trace import is_within
from sweeper.linux.tree import BLOCK
from sweeper.pipeline.job import others_can_write
from sweeper.usage.state import (
    SIZE_FINDING,
    Figures,
    Point,
    Reading,
    State,
    UsageFinding,
    byte_capacity,
    mount_point_of,
    read_state,
    write_state,
)
from sweeper.views.wording import counted

_MEDIUM_FACTOR = 4
_MAX_NAMED = 5


class Measurement:
    def __init__(self, viewing: Viewing) -> None:
        self._viewing, config, self.now = viewing, viewing.config, viewing.now
        self.warn_size = config.footprint.warn_size if config.footprint else None
        self.previews = viewing.previews(viewing.names)
        with viewing.working() as options:
            self.listed = [despite_guards(config, preview, options) for preview in self.previews]
            """The plans from which the classes are measured."""
            self.classes = measure_classes(config, self.listed, not viewing.selection, options)

    def update_state(self, record: bool) -> tuple[State, list[str]]:
        """Returns the findings and the trend with this measurement, and warnings."""
        config = self._viewing.config
        if self._viewing.selection:  # a part says nothing about the findings and the trend of the whole
            return State(list(self._findings())), []
        earlier = read_state(config.settings.state_dir)
        state = earlier.after(Point(self.now, self.total, bool(self.problems)), self._findings())
        if not record:
            return state, [earlier.problem] if earlier.problem else []
        if any(map(others_can_write, config.files)):
            return state, ["this measurement is not recorded: users other than root can write the config"]
        state.figures = _figures_after(state.figures, self)
        return state, write_state(config.settings.state_dir, earlier, state)

    @property
    def total(self) -> int:
        return sum(each.usage.bytes for each in self.classes)

    @property
    def prunable_bytes(self) -> int:
        return sum(each.freed for each in self.previews)

    @property
    def tiers(self) -> dict[str, int]:
        tiers = Counter[str]()
        for each in self.classes:
            if each.tier:
                tiers[each.tier] += each.usage.bytes
        return tiers

    @property
    def places(self) -> list[str]:
        paths = (path for each in self.classes for path in (*each.paths, *each.usage.mounts))
        return [*paths, *(place for each in self.listed for place in each.places)]

    @property
    def drift(self) -> list[str]:
        """Forbidden paths that exist, escaped."""
        return [escape(path) for each in self.classes if each.tier == FORBIDDEN for path in each.paths]

    @property
    def problems(self) -> list[str]:
        """What could not be read, so that the figures are too low."""
        found = list(dict.fromkeys(problem for each in self.classes for problem in each.usage.problems))
        return found + [f"{each.name}: {gap}" for each in self.listed for gap in each.gaps()]

    @property
    def notes(self) -> list[str]:
        missing = [f"{each.label} does not exist" for each in self.classes if each.missing]
        mounts = [escape(path) for each in self.classes for path in each.usage.mounts]
        aborts = [
            f"{each.name} would abort ({abort.guard}): {escape(abort.message)}"
            for each in self.previews
            for abort in each.aborts
            if abort.guard != "root"  # those are problems
        ]
        return missing + aborts + [f"not counted, as it is a mount point: {path}" for path in mounts]

    def covers(self, path: str) -> bool:
        """Whether a resolved path is measured, by itself or in a directory."""
        return any(
            is_within(path, os.path.normpath(os.path.join(directory, name)))
            for each in self.classes
            for directory, names in each.entries
            if is_within(path, os.path.normpath(directory))
            for name in names
        )

    def prunable_in_words(self) -> str:
        """Returns what a run would do now, or "" if nothing."""
        counts = sum((each.by_verb for each in self.previews if each.has_sizes), Counter[Verb]())
        unsized = Counter[str]()
        for each in self.previews:
            unsized[each.description.noun] += 0 if each.has_sizes else each.going
        gone = sum(count for verb, count in counts.items() if verb.is_final)
        parts = [f"{plural(gone, 'item')} ({human_size(self.prunable_bytes)})"] if gone else []
        parts += (plural(count, noun) for noun, count in unsized.items() if count)
        for verb, amount in counted(counts, "item"):
            if verb.is_undoable:
                parts.append(f"{amount} to move to the trash, which frees nothing yet")
            elif not verb.is_final:
                parts.append(f"{amount} to {verb.present}")
        return ", ".join(parts)

    def _findings(self) -> Iterator[UsageFinding]:
        if severity := self._severity():
            review = ["--all"] if any(each.due and each.policy.review for each in self.previews) else []
            words = ["purge", *review, "--execute"] if self.prunable_in_words() else ["forecast"]
            remedy = self._viewing.config.command(*words, *self._viewing.selection)
            yield UsageFinding(SIZE_FINDING, severity, self._summary(), remedy, self.now, self.now)
        if drift := self.drift:
            summary = (
                f"{plural(len(drift), 'forbidden path')} ({human_size(self.tiers[FORBIDDEN])}): "
                f"{some_of(drift, _MAX_NAMED)}. Remove each, and stop whatever creates it."
            )
            yield UsageFinding("forbidden-paths", "low", summary, None, self.now, self.now)

    def _severity(self) -> str | None:
        if self.warn_size is not None and self.total >= self.warn_size:
            return "medium" if self.total > _MEDIUM_FACTOR * self.warn_size else "low"
        return "info" if self.prunable_in_words() else None

    def _summary(self) -> str:
        size = f"{'At least ' if self.problems else ''}{human_size(self.total)} in use"
        if self.warn_size is not None:
            size += f", {self.total / self.warn_size:.0%} of warn_size ({human_size(self.warn_size)})"
        if prunable := self.prunable_in_words():
            return f"{size}. Prunable now: {prunable}."
        largest = max(self.classes, key=lambda each: each.usage.bytes)
        return (
            f"{size}. Nothing is prunable; the largest class is {largest.label} "
            f"({human_size(largest.usage.bytes)}). Tighten its rules or raise warn_size."
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "total_bytes": self.total,
            "prunable_bytes": self.prunable_bytes,
            "warn_size": self.warn_size,
            "incomplete": bool(self.problems),
            "problems": self.problems,
            "notes": self.notes,
            "classes": [
                {
                    "label": each.label,
                    "tier": each.tier,
                    "bytes": each.usage.bytes,
                    "apparent_bytes": each.usage.apparent,
                    "paths": list(map(escape, each.paths)),
                }
                for each in self.classes
            ],
            "tiers": self.tiers,
            "drift": self.drift,
        }


def _figures_after(figures: Figures, measurement: Measurement) -> Figures:
    places = {(directory, id(each)) for each in measurement.classes for directory, _ in each.entries}
    sizes: dict[str, int] = {}
    for each in measurement.classes:
        with suppress(OSError):
            for path, size in _whole_path(each):
                # What an inner class holds is missing from this one.
                if not any(owner != id(each) and is_within(directory, path) for directory, owner in places):
                    sizes[path] = size
    roots = {root.inventory.directory for preview in measurement.listed for root in preview.roots}
    by_device, used = {}, {}
    for directory in filter(None, (*roots, *sizes)):
        with suppress(OSError):
            by_device[os.stat(directory).st_dev] = directory
    for directory in by_device.values():
        with suppress(OSError):
            used[mount_point_of(directory)] = byte_capacity(os.statvfs(directory)).used
    return figures.after(Reading(measurement.now, sizes), used)


def _whole_path(data: DataClass) -> Iterator[tuple[str, int]]:
    """Yields the path and its size if the class is all of one, since only that compares with what `top` measures."""
    directories = {directory for directory, _ in data.entries}
    if len(directories) != 1 or data.usage.problems:
        return
    directory, names = os.path.normpath(directories.pop()), {name for _, some in data.entries for name in some}
    if len(names) == 1:
        yield os.path.join(directory, *names), data.usage.bytes
    if not data.paths and names.issuperset(os.listdir(directory)):
        yield directory, data.usage.bytes + os.stat(directory).st_blocks * BLOCK
