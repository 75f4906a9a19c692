"""Reads the times that `age_from` can name."""

import errno
import os
import stat
from collections.abc import Sequence
from operator import attrgetter

from sweeper.system.syscalls import birth_time

NEVER = float("-inf")


def file_times(clock: str, directory: int, names: Sequence[str], stats: Sequence[os.stat_result]) -> list[float]:
    if clock == "btime":
        return [_birth(directory, name) for name in names]
    if clock == "atime":
        # Any look, a dry run's too, refreshes the access time of a directory or a link.
        return [each.st_atime if stat.S_ISREG(each.st_mode) else each.st_mtime for each in stats]
    return list(map(attrgetter("st_" + clock), stats))


def _birth(directory: int, name: str) -> float:
    seconds = birth_time(directory, name)
    if seconds is None:
        raise OSError(errno.ENODATA, "the filesystem records no btime")
    return seconds
