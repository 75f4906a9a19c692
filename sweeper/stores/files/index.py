"""The directory index: what earlier runs read, so that a scan can skip what is unchanged and has nothing due.

An entry that comes, goes or is renamed changes its directory's ctime. A write does not, but only makes an item younger.
So a noted time can be early, but not late. Backdating is the exception, for which each note lapses once a week.
"""

import heapq
import sys
import time
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, repeat
from math import inf
from operator import not_
from zlib import crc32

from sweeper._text import encode
from sweeper._version import __version__
from sweeper.config.policy import PathsPolicy
from sweeper.core.inventory import SEPARATOR
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux.cursor import Cursor, open_known
from sweeper.linux.mounts import filesystem_type
from sweeper.linux.statuses import Statuses
from sweeper.records.index_file import WEEK, IndexFile, Notes

_TRUSTED = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs")
"""These keep directory times themselves. FUSE, CIFS and overlayfs need not, and NFS caches them."""
_RACY_SECONDS = 2.0
"""Times are coarse: a second change this soon after the first may leave the ctime as it was."""
_SPARE_WITNESSES = 4


@dataclass
class Trail:
    """What a scan of one root has to tell the index."""

    notes: Notes = field(default_factory=Notes)
    """On what it read."""
    skipped: "array[int]" = field(default_factory=lambda: array("I"))
    """The rows of the directories that it did not read."""
    packed_paths: list[str] = field(default_factory=list)
    """Their paths from the root, each with a final slash, and joined by `SEPARATOR` in any portions."""
    skipped_trees: "array[int]" = field(default_factory=lambda: array("I"))
    """The rows of the directory items that it did not read."""

    def add(self, more: "Trail") -> None:
        self.notes.extend(more.notes)
        self.skipped += more.skipped
        self.packed_paths += more.packed_paths
        self.skipped_trees += more.skipped_trees


def age_alone_decides(policy: PathsPolicy) -> bool:
    """Whether an item stays for as long as its time is recent, and is an item whatever is written to it."""
    by_others = policy.ranks_items or policy.grouped or policy.min_free
    by_status = (
        policy.selects_by_size or policy.owner or policy.exclude_owner or policy.type in ("dangling", "empty_dir")
    )
    # A tree gets older by btime when its youngest file is removed.
    by_contents = policy.valid_marker or policy.valid_min_size or "btime" in policy.clocks
    return policy.kind == "paths" and policy.max_age is not None and not (by_others or by_status or by_contents)


class DirectoryIndex:
    """For one scan. Workers inherit it, and tell what they did in a `Trail`."""

    def __init__(self, context: RunContext, roots: Sequence[Root] = (), guards: GuardContext | None = None) -> None:
        """Without roots, or where the index does not apply, it skips nothing and notes nothing."""
        self._file: IndexFile | None = None
        self._rows: dict[int, int] = {}
        """By key, the notes that let this run skip."""
        self._roots: set[str] = set()
        self._is_kept = False
        self.notes = Notes()
        # What earlier runs left half done is looked for directory by directory.
        if not guards or context.unfinished or not (context.incremental or context.keeps_index):
            return
        if not isinstance(policy := context.policy, PathsPolicy) or not age_alone_decides(policy):
            return
        self._file = file = IndexFile(context.config.settings.state_dir, context.name, repr(policy), _setting(guards))
        self._now, self._cutoff = context.now, context.now - (policy.max_age or 0)
        self._prunes, self._witnesses = policy.prune_empty_dirs, policy.floor + _SPARE_WITNESSES
        self._watched, self._roots = guards.inodes, _on_trusted_filesystems(roots)
        # A one-off command leaves no index behind.
        self._is_kept = context.keeps_index and (context.incremental or not context.config.is_adhoc or file.exists())
        if context.incremental and self._roots:
            file.load()
            self.notes, self._rows = file.notes, self._usable(file)

    def key_for_note(self, cursor: Cursor, root: Root, path: str) -> int | None:
        """Returns None unless the directory that was entered last can be noted. Call it before reading there."""
        if not self._is_kept or root.path not in self._roots:
            return None
        seconds, nanoseconds = cursor.ctime
        if seconds + nanoseconds * 1e-9 > self._now - _RACY_SECONDS:
            return None
        return hash((cursor.identity[1], seconds, nanoseconds, crc32(encode(f"{root.path}/{path}"))))

    def note(self, trail: Trail, key: int, times: "array[float]", passages: Sequence[str]) -> None:
        """Notes a directory whose items, if any, are files that concern no guard."""
        if times:
            oldest, newest = min(times), max(times)
        elif self._prunes and passages:
            return  # whether it can be pruned is known only by reading it
        else:
            oldest, newest = inf, -inf
        if self._cutoff < oldest and newest <= self._now:  # a write would make an item from the future older
            trail.notes.add(key, oldest, newest, times, f"/{'/'.join(passages)}/" if passages else "")

    def skip(self, directory: int, root: Root, prefix: str, names: list[str], trail: Trail) -> dict[str, int | None]:
        """Skips those of some subdirectories that need no visit, and returns the others.

        One that need only be passed through comes with its row, for `pass_through`.
        """
        if not self._rows or root.path not in self._roots:
            return dict.fromkeys(names)
        try:
            found = Statuses(directory, names)
        except OSError:  # the scan will meet it too, and report it
            return dict.fromkeys(names)
        rows, passages = self._rows_of(found, f"{root.path}/{prefix}"), self.notes.passages
        is_done = [row is not None and not passages[row] for row in rows]
        if True in is_done:
            trail.skipped.extend(compress(rows, is_done))  # type: ignore[arg-type]
            trail.packed_paths.append(prefix + f"/{SEPARATOR}{prefix}".join(compress(found.names, is_done)) + "/")
        return dict(compress(zip(found.names, rows, strict=True), map(not_, is_done)))

    def passages(self, row: int) -> list[str]:
        return self.notes.passages[row].split("/")[1:-1]

    def pass_through(self, row: int, path: str, trail: Trail) -> None:
        trail.skipped.append(row)
        trail.packed_paths.append(path)

    def trees_in(self, root: Root, prefix: str, trail: Trail, found: Statuses) -> "TreeNotes | None":
        """Returns None if the index has nothing to do with these entries of a directory."""
        return TreeNotes(self, found, prefix, trail) if root.path in self._roots else None

    def end_scan(self) -> None:
        self._rows = {}

    def save(self, trails: Iterable[Trail]) -> None:
        if not self._file or not self._is_kept:
            return
        kept, new = bytearray(len(self.notes)), Notes()
        for trail in trails:
            rows, fresh = trail.skipped + trail.skipped_trees, bytearray(b"\1") * len(trail.notes)
            for row in rows:
                kept[row] = 1
            self._leave_out_newest(rows, kept, trail.notes, fresh)
            new.extend(trail.notes.where(fresh))
            trail.notes = Notes()
        self._file.save(kept, new, self._now)

    def _leave_out_newest(self, rows: "array[int]", kept: bytearray, new: Notes, fresh: bytearray) -> None:
        """The next run reads a root's newest items, since floors and doubts count on those."""
        times = [*map(self.notes.newest.__getitem__, rows), *new.newest]
        needed = self._witnesses
        for at in heapq.nlargest(needed, range(len(times)), key=times.__getitem__):
            if needed > 0 and times[at] > -inf:
                notes, mask, row = (self.notes, kept, rows[at]) if at < len(rows) else (new, fresh, at - len(rows))
                mask[row], needed = 0, needed - (notes.counts[row] or 1)

    def _usable(self, file: IndexFile) -> dict[int, int]:
        """Each key has its own second of the week, and a note lapses when that has passed since the last run."""
        elapsed, first, cutoff = int(self._now) - file.written, file.written + 1, self._cutoff
        if elapsed < 0:  # the clock has stepped back, so a write can have made an item older
            return {}
        notes = compress(zip(count(), file.notes.keys, file.notes.oldest), file.holds)
        return {key: row for row, key, oldest in notes if oldest > cutoff and (key - first) % WEEK >= elapsed}

    def _rows_of(self, found: Statuses, prefix: str) -> list[int | None]:
        rows = list(map(self._rows.get, _keys(found, prefix)))
        if self._watched.isdisjoint(found.inodes):
            return rows
        return [None if inode in self._watched else row for inode, row in zip(found.inodes, rows, strict=True)]


class TreeNotes:
    """The index as it concerns some directory items. An item is at least as young as it was when it was last read."""

    def __init__(self, index: DirectoryIndex, found: Statuses, prefix: str, trail: Trail) -> None:
        self._index, self._trail, self._ctimes = index, trail, found.clock("ctime")
        self._keys = list(_keys(found, prefix))
        self._rows = index._rows_of(found, prefix) if index._rows else [None] * len(found)

    def skip(self, position: int) -> float | None:
        """Returns an item's noted time, if it need not be read."""
        if (row := self._rows[position]) is None:
            return None
        self._trail.skipped_trees.append(row)
        return self._index.notes.oldest[row]

    def note(self, position: int, time: float) -> None:
        """Notes an item in which nothing concerns a guard."""
        index, (seconds, nanoseconds) = self._index, self._ctimes
        is_settled = seconds[position] + nanoseconds[position] * 1e-9 <= index._now - _RACY_SECONDS
        if index._is_kept and is_settled and index._cutoff < time <= index._now:
            self._trail.notes.add(self._keys[position], time, time, array("d"), "")


def _keys(found: Statuses, prefix: str) -> Iterable[int]:
    """Does for many entries what `key_for_note` does for one."""
    names = encode(f"/{SEPARATOR}".join(found.names) + "/").split(b"\0")
    paths = map(crc32, names, repeat(crc32(encode(prefix))))
    return map(hash, zip(found.inodes, *found.clock("ctime"), paths, strict=False))


def _setting(guards: GuardContext) -> str:
    """What a note depends on besides its directory and the rules. A mount changes no ctime, and a key is a `hash`."""
    return repr((__version__, sys.hexversion, sys.byteorder, time.tzname, time.timezone, sorted(guards.mounts)))


def _on_trusted_filesystems(roots: Iterable[Root]) -> set[str]:
    by_device: dict[int, bool] = {}
    for root in roots:
        if root.identity[0] not in by_device:
            by_device[root.identity[0]] = _is_trusted(root)
    return {root.path for root in roots if by_device[root.identity[0]]}


def _is_trusted(root: Root) -> bool:
    try:
        with Cursor(open_known(root.path, root.identity)) as cursor:
            return filesystem_type(cursor.descriptor) in _TRUSTED
    except OSError:
        return False
