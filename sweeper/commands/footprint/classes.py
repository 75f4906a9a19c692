"""Divides the data into classes that do not overlap, and measures them, so that they add up to the total."""

import os
import stat
from collections.abc import Container, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from sweeper._text import escape, with_parents
from sweeper.config.locations import PathGlob
from sweeper.config.model import Config
from sweeper.databases.sqlite import SIDECARS
from sweeper.errors import cause
from sweeper.guards.facts import TIERS
from sweeper.host.snapshot import Host
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.linux.statuses import Statuses, distinct
from sweeper.linux.syscalls import Identity, identity
from sweeper.linux.tree import BLOCK
from sweeper.operations.trash.contents import find_trash
from sweeper.pipeline.runner import Options
from sweeper.usage.walk import Counted, Tally, survey, survey_files
from sweeper.views.preview import Preview

FORBIDDEN = "forbidden"
_DELETION_GUARDS = ("in-use", "active", "current", "tier")


@dataclass
class ClassSize:
    bytes: int = 0
    """Allocated, as du counts."""
    apparent: int = 0
    problems: list[str] = field(default_factory=list)
    """What could not be measured. With any, the sizes are too low."""
    mounts: list[str] = field(default_factory=list)
    """Other filesystems, which were not entered."""

    def cannot_read(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):  # what is not there takes no space
            self.problems.append(_unreadable(path, cause(error)))


class Meter:
    """Adds up disk usage. Each entry counts where it is first met, so measure inner paths before outer ones."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._counted, self._linked, self._entries = Counted(), set[Identity](), 0

    def measure(self, directory: str, names: Sequence[str], usage: ClassSize) -> None:
        try:
            descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
        except OSError as error:
            usage.cannot_read(directory, error)
            return
        try:
            self._options.stop.check()
            place = identity(os.fstat(descriptor))
            self._measure_entries(directory, place, Statuses(descriptor, self._counted.without(place, [*names])), usage)
            self._counted.add(place, names)
        except OSError as error:
            usage.cannot_read(directory, error)
        finally:
            os.close(descriptor)
        self._entries += len(names)
        self._show(0)

    def _measure_entries(self, directory: str, place: Identity, entries: Statuses, usage: ClassSize) -> None:
        if any(map(stat.S_ISDIR, distinct(entries.modes))):
            are_files = [not stat.S_ISDIR(mode) for mode in entries.modes]
            for position in filterfalse(are_files.__getitem__, range(len(entries))):
                self._measure_tree(os.path.join(directory, entries.names[position]), identity(entries[position]), usage)
            entries = entries.where(are_files)
        self._count(survey_files(entries), place[0], usage)

    def _measure_tree(self, path: str, directory: Identity, usage: ClassSize) -> None:
        if directory in self._counted.directories:
            return
        try:
            found = survey(path, (), self._options.stop, self._show, self._counted)
        except OSError as error:
            usage.cannot_read(path, error)
            return
        finally:
            self._counted.directories.add(directory)
        self._count(found, directory[0], usage)
        usage.mounts += (os.path.join(path, *parts) for parts in found.mounts)
        usage.problems += (_unreadable(os.path.join(path, *parts), why) for parts, why in found.unreadable.items())
        self._entries += round(found.unlinked.inodes)

    def _count(self, found: Tally, device: int, usage: ClassSize) -> None:
        """A file with several names counts under the first that is met."""
        new = [inode for inode in found.linked if (device, inode) not in self._linked]
        self._linked.update((device, inode) for inode in new)
        usage.bytes += BLOCK * (round(found.unlinked.blocks) + sum(found.linked[inode] for inode in new))
        usage.apparent += found.apparent + sum(found.linked_apparent[inode] for inode in new)

    def _show(self, more: int) -> None:
        self._options.progress("Measuring", self._entries + more, None)


def _unreadable(path: str, why: str) -> str:
    return f"{escape(path)} cannot be read ({why})"


@dataclass
class DataClass:
    name: str
    """Escaped."""
    tier: str | None = None
    paths: list[str] = field(default_factory=list)
    """Those of its paths that exist. Empty for a policy's items."""
    missing: bool = False
    usage: ClassSize = field(default_factory=ClassSize)
    entries: list[tuple[str, Sequence[str]]] = field(default_factory=list)
    """What to measure: resolved directories, each with some names in it."""

    @property
    def label(self) -> str:
        return f"{self.tier}: {self.name}" if self.tier else self.name


def despite_guards(config: Config, preview: Preview, options: Options) -> Preview:
    """Plans a policy again, for measuring only, if a guard aborted it before its scan. Its data is what piles up."""
    if not any(abort.guard in _DELETION_GUARDS for abort in preview.aborts):
        return preview
    config = replace(config, policies={preview.name: preview.description.for_measuring()})
    return Preview.of(config, preview.name, options, Host(config))


def measure_classes(config: Config, previews: Sequence[Preview], whole: bool, options: Options) -> list[DataClass]:
    """Measures the previewed policies' data and, with `whole`, the areas and `[footprint]` paths too."""
    areas = list(_areas(config)) if whole else []
    paths = config.footprint.paths if config.footprint and whole else {}
    named = [_of_globs(escape(name), globs) for name, globs in paths.items()]
    area_paths = {os.path.realpath(path) for area in areas for path in area.paths}
    trash = _of_trash(config, None if whole else [each.name for each in previews], area_paths)
    classes = [*areas, *named, *_of_policies(previews, area_paths), *trash]
    entries = [(directory, names, each.usage) for each in classes for directory, names in each.entries]
    meter = Meter(options)
    for directory, names, usage in sorted(entries, key=lambda entry: -entry[0].rstrip("/").count("/")):
        meter.measure(directory, names, usage)
    return classes


def _areas(config: Config) -> Iterator[DataClass]:
    if not config.areas:
        return
    for tier in (*TIERS, FORBIDDEN):
        for glob in getattr(config.areas, tier):
            area = _of_globs(escape(os.path.normpath(str(glob))), [glob], tier)
            if not area.missing:
                yield area


def _of_globs(name: str, globs: Iterable[PathGlob], tier: str | None = None) -> DataClass:
    found = DataClass(name, tier)
    for path in _existing(globs, found.usage):
        directory, base = os.path.split(os.path.realpath(path))
        sidecars = [base + suffix for suffix in SIDECARS] if os.path.isfile(path) else []
        found.paths.append(os.path.realpath(path) if ".." in path.split("/") else path)
        found.entries.append((directory, [base or ".", *sidecars]))
    found.missing = not found.paths and not found.usage.problems
    return found


def _existing(globs: Iterable[PathGlob], usage: ClassSize) -> list[str]:
    found: list[str] = []
    unreadable: list[tuple[str, OSError]] = []
    for glob in globs:
        try:
            paths = expand(glob, unreadable)
        except GlobLimitError as error:
            usage.problems.append(escape(str(error)))
            continue
        for path in paths:
            try:
                os.lstat(path)
                found.append(path)
            except OSError as error:
                unreadable.append((path, error))
    for path, problem in unreadable:
        usage.cannot_read(path, problem)
    return found


def _of_policies(previews: Sequence[Preview], area_paths: Set[str]) -> Iterator[DataClass]:
    """Yields the policies' data, but for what lies in an area: that counts there, so each tier has its whole size."""
    databases: dict[str, list[Preview]] = {}
    classes: list[DataClass] = []
    for preview in previews:
        if data_file := preview.description.data_file():
            databases.setdefault(data_file, []).append(preview)
        else:
            classes += _of_items(preview)
    for path, its_previews in databases.items():
        classes += _of_database(path, its_previews)
    for each in classes:
        outside = [entry for entry in each.entries if not _lies_in(entry[0], area_paths)]
        if outside or not each.entries or each.usage.problems:
            each.entries = outside
            yield each


def _of_database(path: str, previews: Sequence[Preview]) -> Iterator[DataClass]:
    name = escape(os.path.basename(path))
    yield _of_globs(f"{name} ({', '.join(each.name for each in previews)})", [PathGlob(path)])
    yield from _of_backups(name, path, previews)


def _of_backups(name: str, source: str, previews: Sequence[Preview]) -> Iterator[DataClass]:
    copies = DataClass(f"sweeper's backups of {name}")
    for preview in previews:
        try:
            if (backups := preview.backups()) and backups.names:
                copies.entries.append((backups.directory, backups.names))
        except OSError as error:
            copies.usage.cannot_read(error.filename or source, error)
    if copies.entries or copies.usage.problems:
        yield copies


def _of_items(preview: Preview) -> Iterator[DataClass]:
    found, description = DataClass(preview.name), preview.description
    for inventory in (root.inventory for root in preview.roots):
        if inventory.directory:  # otherwise the items are not on this host's disks
            found.entries += [(prefix, names) for prefix, names, _ in inventory.by_directory()]
        live = _existing(description.live_files(inventory.root), found.usage)
        found.entries += [(os.path.dirname(path), [os.path.basename(path)]) for path in live if os.path.isfile(path)]
    yield found
    yield from _of_backups(preview.name, preview.policy.sources[0], [preview])


def _of_trash(config: Config, names: Container[str] | None, area_paths: Set[str]) -> list[DataClass]:
    """Returns the trash of the named policies, or of all, present or gone."""
    trash, classes = find_trash(config), dict[str, DataClass]()
    for batch in trash.batches:
        if (names is None or batch.header.policy in names) and not _lies_in(batch.trash, area_paths):
            warning = ", which no run will delete" if batch.orphaned else ""
            label = f"trash of {escape(batch.header.policy)}{warning}"
            classes.setdefault(label, DataClass(label)).entries.append((batch.trash, [batch.name]))
    unreadable = [DataClass("unreadable trash", usage=ClassSize(problems=trash.problems))] if trash.problems else []
    return [*classes.values(), *unreadable]


def _lies_in(directory: str, paths: Set[str]) -> bool:
    return bool(paths) and not paths.isdisjoint(with_parents(os.path.normpath(directory)))
