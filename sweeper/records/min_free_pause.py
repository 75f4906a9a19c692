"""Remembers that deleting freed no space on a filesystem, so that later runs do not lose more items to finding out."""

import os
from typing import Annotated

from sweeper._dataclass import dataclass
from sweeper._text import escape, human_size, utc_stamp
from sweeper.core.problem import Problem
from sweeper.records.state_file import Count, StateFile, Time, count_between, named_path

_LEAST_EVIDENCE_BYTES = 1 << 20  # any background write could hide less
_FIRST_SECONDS = 3600
_MOST_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Pause:
    deleted: Count = 0
    """Bytes deleted since a deletion last freed space."""
    free: Count = 0
    """Bytes free after the last of them."""
    since: Time = 0
    seconds: Annotated[int, count_between(0, _MOST_SECONDS)] = 0
    """How long the pause lasts at most. 0 while too little was deleted to tell."""

    def extended(self, deleted: int, free: int, now: float) -> "Pause":
        """Returns the pause after more was deleted in vain. Each lasts twice as long as the one before."""
        total, seconds = self.deleted + deleted, min(2 * self.seconds or _FIRST_SECONDS, _MOST_SECONDS)
        return Pause(total, free, int(now), seconds if total >= _LEAST_EVIDENCE_BYTES else 0)

    def applies(self, free: float, now: float) -> bool:
        """A rise means that the space was released. After a steep fall, or some time, one more try is worth an item."""
        is_current = self.since <= now < self.since + self.seconds
        return is_current and self.free / 2 <= free < self.free + self.deleted / 2

    def problem(self, key: str, root: str, path: str) -> Problem:
        return Problem(
            "limit-missed",
            f"{key} is missed in {escape(root)}, and takes no more items, as deleting {human_size(self.deleted)} "
            "freed no space; snapshots or reflinked copies may hold the data. It tries again when free space rises "
            f"or halves, or after {utc_stamp(self.since + self.seconds)}; to try sooner, remove {escape(path)}",
        )


def pause_path(state_dir: str, policy: str, root: str) -> str:
    """Names the filesystem by its id, because btrfs and ZFS get new device numbers at each mount."""
    return named_path(state_dir, "min-free", f"{policy}-{os.statvfs(root).f_fsid:x}")


def read_pause(path: str) -> Pause:
    """Returns an empty pause for a record that is missing or unusable. The next try then writes a new one."""
    return StateFile(path, Pause).read_or(Pause())


def write_pause(path: str, pause: Pause) -> None:
    StateFile(path, Pause).write(pause)
