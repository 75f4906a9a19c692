"""Measures disk usage, counting everything once however many classes or hard links lead to it."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import not_

from sweeper._text import escape
from sweeper.errors import cause
from sweeper.linux.statuses import Statuses
from sweeper.linux.syscalls import Identity, identity
from sweeper.linux.tree import BLOCK
from sweeper.pipeline.runner import Options
from sweeper.usage import totals
from sweeper.usage.totals import Survey, add_statuses
from sweeper.usage.walk import Counted, survey

_CHUNK = 4096


@dataclass
class Usage:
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

    def measure(self, directory: str, names: Sequence[str], usage: Usage) -> None:
        try:
            descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
        except OSError as error:
            usage.cannot_read(directory, error)
            return
        try:
            place = identity(os.fstat(descriptor))
            for start in range(0, len(names), _CHUNK):
                self._options.stop.check()
                entries = Statuses(descriptor, self._counted.without(place, list(names[start : start + _CHUNK])))
                self._measure_entries(directory, place, entries, usage)
            self._counted.add(place, names)
        except OSError as error:
            usage.cannot_read(directory, error)
        finally:
            os.close(descriptor)

    def _measure_entries(self, directory: str, place: Identity, entries: Statuses, usage: Usage) -> None:
        are_directories, files = list(map(stat.S_ISDIR, entries.modes)), Survey(is_plain=True)
        add_statuses(entries.where(list(map(not_, are_directories))), (), totals.Usage(), files, totals.Usage())
        self._add(directory, place[0], files, usage)
        for position in compress(count(), are_directories):
            path, found = os.path.join(directory, entries.names[position]), identity(entries[position])
            if found not in self._counted.directories:
                try:
                    self._add(path, found[0], survey(path, (), self._options.stop, self._show, self._counted), usage)
                except OSError as error:
                    usage.cannot_read(path, error)
                self._counted.directories.add(found)

    def _add(self, path: str, device: int, found: Survey, usage: Usage) -> None:
        new = [inode for inode in found.linked if (device, inode) not in self._linked]
        self._linked.update((device, inode) for inode in new)
        usage.bytes += BLOCK * (round(found.unlinked.blocks) + sum(found.linked[inode] for inode in new))
        usage.apparent += found.apparent + sum(found.linked_apparent[inode] for inode in new)
        usage.mounts += (os.path.join(path, *parts) for parts in found.mounts)
        usage.problems += (_unreadable(os.path.join(path, *parts), why) for parts, why in found.unreadable.items())
        self._entries += round(found.unlinked.inodes)
        self._show(0)

    def _show(self, more: int) -> None:
        self._options.progress("Measuring", self._entries + more, None)


def _unreadable(path: str, why: str) -> str:
    return f"{escape(path)} cannot be read ({why})"
