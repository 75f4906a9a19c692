"""What a measurement of the footprint adds to the stored figures."""

import os
from collections.abc import Iterator
from contextlib import suppress

from sweeper.commands.footprint.classes import DataClass
from sweeper.commands.footprint.measurement import Measurement
from sweeper.linux.trace import is_within
from sweeper.linux.tree import BLOCK
from sweeper.usage.figures import Figures, Reading, byte_capacity, mount_point_of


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
