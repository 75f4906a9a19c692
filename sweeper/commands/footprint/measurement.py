"""One measurement, the findings that follow from it, and what it adds to the stored figures."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweeper._text import escape, human_size, plural, some_of
from sweeper.commands.footprint.classes import FORBIDDEN, DataClass
from sweeper.core.verbs import Verb
from sweeper.linux.trace import is_within
from sweeper.linux.tree import BLOCK
from sweeper.stores.registry import describe
from sweeper.usage.figures import Figures, Reading, byte_capacity, mount_point_of
from sweeper.usage.state import SIZE_FINDING, Finding
from sweeper.views.preview import Preview

_MEDIUM_FACTOR = 4
_MAX_NAMED = 5


@dataclass(frozen=True)
class Measurement:
    now: float
    classes: Sequence[DataClass]
    previews: Sequence[Preview]
    listed: Sequence[Preview]
    """The plans from which the classes were measured."""
    warn_size: int | None

    @property
    def total(self) -> int:
        return sum(each.usage.bytes for each in self.classes)

    @property
    def prunable_bytes(self) -> int:
        return sum(each.freed for each in self.previews)

    @property
    def tiers(self) -> dict[str, int]:
        tiers: dict[str, int] = {}
        for each in self.classes:
            if each.tier:
                tiers[each.tier] = tiers.get(each.tier, 0) + each.usage.bytes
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
        """Returns what a run would delete or rotate now, or "" if nothing."""
        counts = sum((each.by_verb for each in self.previews if each.has_sizes), Counter[Verb]())
        items, moved, logs = counts[Verb.DELETE] + counts[Verb.EXPIRE], counts[Verb.TRASH], counts[Verb.ROTATE]
        unsized: Counter[str] = Counter()
        for each in self.previews:
            unsized[describe(each.policy).noun] += 0 if each.has_sizes else each.going
        parts = [
            f"{plural(items, 'item')} ({human_size(self.prunable_bytes)})" if items else "",
            *(plural(count, noun) for noun, count in unsized.items() if count),
            f"{plural(moved, 'item')} to move to the trash, which frees nothing yet" if moved else "",
            *(f"{plural(counts[verb], 'item')} to {verb.present}" for verb in Verb if verb.keeps_data and counts[verb]),
            f"{plural(logs, 'log')} to rotate" if logs else "",
        ]
        return ", ".join(filter(None, parts))

    def findings(self, command: Callable[..., str]) -> Iterator[Finding]:
        """Yields the findings. `command` builds a sweeper command line from arguments."""
        if severity := self._severity():
            review = ["--all"] if any(each.due and each.policy.review for each in self.previews) else []
            remedy = command("purge", *review, "--execute") if self.prunable_in_words() else command("forecast")
            yield Finding(SIZE_FINDING, severity, self._summary(), remedy, self.now, self.now)
        if drift := self.drift:
            summary = (
                f"{plural(len(drift), 'forbidden path')} ({human_size(self.tiers[FORBIDDEN])}): "
                f"{some_of(drift, _MAX_NAMED)}. Remove each, and stop whatever creates it."
            )
            yield Finding("forbidden-paths", "low", summary, None, self.now, self.now)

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


def figures_after(figures: Figures, measurement: Measurement) -> Figures:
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
