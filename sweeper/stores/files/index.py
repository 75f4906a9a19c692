"""The directory index: what earlier runs read, so that a scan can skip what is unchanged and has nothing due.

It has a note for each directory: a key that changes with the directory, the times of its items, and its subdirectories.

An entry that comes, goes or is renamed changes its directory's ctime. A write does not, but only makes an item younger.
So a noted time can be early, but not late. Backdating is the exception, for which each note lapses once a week.
"""

import heapq
import sys
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from functools import reduce
from itertools import accumulate, chain, compress, count, repeat
from math import inf
from operator import and_, attrgetter, itemgetter, le, lt, not_, rshift
from typing import NamedTuple
from zlib import crc32

from sweeper._dataclass import dataclass
from sweeper._version import __version__
from sweeper.config.policy import PathsPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.listing import SEPARATOR
from sweeper.core.rules.producers import HUGE
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux.mounts import filesystem_type
from sweeper.linux.statuses import Statuses
from sweeper.linux.syscalls import Identity
from sweeper.records.index_file import WEEK, IndexFile, Notes
from sweeper.stores.files.listing import open_directory_of

_TRUSTED = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs")
"""These keep directory times themselves. FUSE, CIFS and overlayfs need not, and NFS caches them."""
_RACY_SECONDS = 2.0
"""Times are coarse: a second change this soon after the first may leave the ctime as it was."""
_NEWEST_BEYOND_FLOOR = 4
"""A run reads this many more of the newest items than `min_keep` needs, in case some do not count."""
_FEW_NAMES = 1000
"""Without `min_keep`, the doubts seldom ask for the names of a larger series."""
_CODEC = ("utf-8", "surrogatepass")
_UNUSED_BITS = 5
"""An int of under 60 bits takes a third less memory."""
_SLOTS = 256
"""The week is cut into this many slots, and each note lapses in one of them."""
_SLOT_SECONDS = WEEK / _SLOTS


@dataclass
class IndexUpdate:
    """What a scan of one root read and skipped. The next index is made from it."""

    notes: Notes = field(default_factory=Notes)
    """For the directories that it read."""
    skipped: "array[int]" = field(default_factory=lambda: array("I"))
    """The rows of the directories that it did not read."""
    packed_paths: list[str] = field(default_factory=list)
    """Their paths from the root, each with a final slash, and joined by `SEPARATOR` in any portions."""
    skipped_trees: "array[int]" = field(default_factory=lambda: array("I"))
    """The rows of the directory items that it did not read."""

    def add(self, more: "IndexUpdate") -> None:
        self.notes.extend(more.notes)
        self.skipped += more.skipped
        self.packed_paths += more.packed_paths
        self.skipped_trees += more.skipped_trees


@dataclass(slots=True, eq=False)
class ReadDirectory:
    """A directory that this scan has read, and whose items, if any, are files that concern no guard."""

    path: str
    """From the root, with a final slash."""
    identity: Identity
    ctime: tuple[int, int]
    """In seconds and nanoseconds, from before it was read."""
    files: list[str]
    """Its items, sorted."""
    to_search: list[str]
    """The subdirectories to look for items in."""


_FACTS = attrgetter("path", "identity", "ctime", "files", "to_search")


def mask_of(rows: Iterable[int], length: int) -> bytearray:
    mask = bytearray(length)
    for row in rows:
        mask[row] = 1
    return mask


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
    """For one scan. Workers inherit it, and hand back what they did as an `IndexUpdate`."""

    def __init__(self, context: RunContext, roots: Sequence[Root] = (), guards: GuardContext | None = None) -> None:
        """Without roots, or where the index does not apply, it skips nothing and notes nothing."""
        self._file: IndexFile | None = None
        self._rows: dict[int, int] = {}
        """By key, the notes that let this run skip."""
        self._roots: set[str] = set()
        self._will_save = False
        self._most_names = 0
        """The names in a root are noted only if it has no more items than this."""
        self._named = Counter[str]()
        """By root, how many items this process has noted."""
        self.notes = Notes()
        # What earlier runs left half done is looked for directory by directory.
        if not guards or context.unfinished or not (context.incremental or context.keeps_index):
            return
        if not isinstance(policy := context.policy, PathsPolicy) or not age_alone_decides(policy):
            return
        self._file = file = IndexFile(
            context.config.settings.state_dir, context.name, repr(policy), _environment(guards)
        )
        self._now, self._cutoff = context.now, context.now - (policy.max_age or 0)
        self._settled = divmod(int((context.now - _RACY_SECONDS) * 10**9), 10**9)
        self._prunes, self._newest_to_read = policy.prune_empty_dirs, policy.floor + _NEWEST_BEYOND_FLOOR
        self._most_names = HUGE if policy.min_keep else _FEW_NAMES
        self._watched, self._roots = guards.inodes, _on_trusted_filesystems(roots)
        # A one-off command leaves no index behind.
        self._will_save = context.keeps_index and (context.incremental or not context.config.is_adhoc or file.exists())
        if context.incremental and self._roots:
            file.load()
            self.notes, self._rows = file.notes, self._usable(file)

    def keeps_notes(self, root: Root) -> bool:
        return self._will_save and root.path in self._roots

    def note(self, update: IndexUpdate, root: Root, read: Sequence[ReadDirectory], times: "array[float]") -> None:
        """Notes those of some directories that a later run could skip. `times` are those of all their files."""
        if not self.keeps_notes(root):
            return
        chosen, oldest, newest, noted_times = list[ReadDirectory](), array("d"), array("d"), array("d")
        cutoff, now, settled, end = self._cutoff, self._now, self._settled, 0
        for each in read:
            own = times[end : (end := end + len(each.files))]
            if not own and self._prunes and each.to_search:
                continue  # whether it can be pruned is known only by reading it
            first, last = (min(own), max(own)) if own else (inf, -inf)
            if cutoff < first and last <= now and each.ctime <= settled:  # a write would make a future item older
                chosen.append(each)
                oldest.append(first)
                newest.append(last)
                noted_times += own
        if not chosen:
            return
        paths, identities, ctimes, files, to_search = zip(*map(_FACTS, chosen), strict=True)
        keys = _keys(root, SEPARATOR.join(paths), map(itemgetter(1), identities), *zip(*ctimes, strict=True))
        with_names = self._named[root.path] <= self._most_names
        self._named[root.path] += len(noted_times)
        update.notes.extend(
            Notes(
                array("q", keys),
                oldest,
                newest,
                array("I", map(len, files)),
                noted_times,
                [f"/{'/'.join(names)}/" if names else "" for names in to_search],
                list(map("/".join, files)) if with_names else [""] * len(files),
            )
        )

    def limit_names(self, update: IndexUpdate, items: int) -> None:
        """Call it once the number of items in the root is known."""
        if items > self._most_names:
            update.notes.names = [""] * len(update.notes)

    def skip(
        self, root: Root, parents: Iterable[int], names: list[str], packed_paths: str, update: IndexUpdate
    ) -> tuple[Iterable[bool], Iterable[int | None]]:
        """Skips those of some directories that need no visit. Each has an open parent, a name there, and a path.

        Returns a mask of the others, and for each of those its row if it need only be passed through, or else None.
        """
        # The scan will meet any error too, and report it.
        if not self._rows or root.path not in self._roots or not (found := Statuses.across(parents, names)):
            return repeat(True), repeat(None)
        rows, to_search = self._rows_of(_keys_of(root, packed_paths, found), found), self.notes.to_search
        is_done = [row is not None and not to_search[row] for row in rows]
        if True in is_done:
            update.skipped.extend(compress(rows, is_done))  # type: ignore[arg-type]
            update.packed_paths.append(SEPARATOR.join(compress(packed_paths.split(SEPARATOR), is_done)))
        is_left = list(map(not_, is_done))
        return is_left, compress(rows, is_left)

    def to_search(self, row: int) -> list[str]:
        """Returns the subdirectories of a noted directory."""
        return self.notes.to_search[row].split("/")[1:-1]

    def pass_through(self, row: int, path: str, update: IndexUpdate) -> None:
        """Counts a directory as skipped, although the scan enters it to reach its subdirectories."""
        update.skipped.append(row)
        update.packed_paths.append(path)

    def trees_in(self, root: Root, path: str, update: IndexUpdate, found: Statuses) -> "TreeNotes | None":
        """Returns None if the index has nothing to do with these entries of the directory at `path` in the root."""
        if root.path not in self._roots:
            return None
        keys = list(_keys_of(root, path + (SEPARATOR + path).join(found.names), found))
        rows, seconds = self._rows_of(keys, found), found.clock("ctime")[0]

        def skip(position: int) -> float | None:
            if (row := rows[position]) is None:
                return None
            update.skipped_trees.append(row)
            return self.notes.oldest[row]

        def note(position: int, time: float) -> None:
            if self._will_save and seconds[position] < self._settled[0] and self._cutoff < time <= self._now:
                update.notes.add_tree(keys[position], time)

        return TreeNotes(skip, note)

    def end_scan(self, updates: Sequence[IndexUpdate]) -> None:
        """Frees memory. A scan that has read most directories has its own records of them, and the notes can go."""
        self._rows = {}
        skipped = [rows for update in updates for rows in (update.skipped, update.skipped_trees)]
        if self._file and 2 * sum(map(len, skipped)) < len(self.notes):
            mask = mask_of(chain.from_iterable(skipped), len(self.notes))
            new_rows = array("I", accumulate(mask, initial=0))
            for rows in skipped:
                rows[:] = array("I", map(new_rows.__getitem__, rows))
            self._file.keep_only(mask)
            self.notes = self._file.notes

    def save(self, updates: Mapping[str, IndexUpdate], planned: Iterable[Inventory]) -> None:
        """`updates` are by root. The inventories are a plan's, since those show what is held."""
        if not self._file or not self._will_save:
            return
        kept, new = bytearray(len(self.notes)), Notes()
        for inventory in planned:
            update = updates[inventory.root]
            rows, fresh = update.skipped + update.skipped_trees, bytearray(b"\1") * len(update.notes)
            for row in rows:
                kept[row] = 1
            needed = self._newest_to_read + _held_among_newest(inventory, self._newest_to_read)
            self._leave_out_newest(needed, rows, kept, update.notes, fresh)
            new.extend(update.notes.where(fresh))
            update.notes = Notes()
        self._file.save(kept, new, self._now)

    def _leave_out_newest(self, needed: int, rows: "array[int]", kept: bytearray, new: Notes, fresh: bytearray) -> None:
        """Drops the notes on a root's newest items from both masks. Floors and doubts need those to be read."""
        times = [*map(self.notes.newest.__getitem__, rows), *new.newest]
        sample = sorted(times[::64])  # gives a bound that spares the heap most rows
        recent = compress(count(), map(le, repeat(sample[-needed] if len(sample) >= needed else -inf), times))
        for at in heapq.nlargest(needed, recent, key=times.__getitem__):
            if needed > 0 and times[at] > -inf:
                notes, mask, row = (self.notes, kept, rows[at]) if at < len(rows) else (new, fresh, at - len(rows))
                mask[row], needed = 0, needed - (notes.counts[row] or 1)

    def _usable(self, file: IndexFile) -> dict[int, int]:
        """Returns, by key, the rows of the notes that have nothing due and have not lapsed.

        A byte of its key is a note's slot in the week. It lapses if that slot has begun since the last run.
        """
        if self._now < file.written:  # the clock has stepped back, so a write can have made an item older
            return {}
        last, present, notes = int(file.written / _SLOT_SECONDS), int(int(self._now) / _SLOT_SECONDS), file.notes
        is_to_come = bytes((slot - last - 1) % _SLOTS >= present - last for slot in range(_SLOTS))
        masks = (
            file.in_force,
            notes.keys.tobytes()[3::8].translate(is_to_come),
            bytes(map(lt, repeat(self._cutoff), notes.oldest)),
        )
        usable = reduce(and_, map(int.from_bytes, masks)).to_bytes(len(notes))
        return dict(compress(zip(notes.keys, count()), usable))

    def _rows_of(self, keys: Iterable[int], found: Statuses) -> list[int | None]:
        rows = list(map(self._rows.get, keys))
        if self._watched.isdisjoint(found.inodes):
            return rows
        return [None if inode in self._watched else row for inode, row in zip(found.inodes, rows, strict=True)]


class TreeNotes(NamedTuple):
    """For some directory items, by position. An item is at least as young as it was when it was last read."""

    skip: Callable[[int], float | None]
    """Returns an item's noted time, if it need not be read."""
    note: Callable[[int, float], None]
    """Takes the time of an item in which nothing concerns a guard."""


def _held_among_newest(inventory: Inventory, wanted: int) -> int:
    """Returns how many held items come before the `wanted` newest others. They satisfy no floor."""
    times, held = inventory.items.times, {index for index, why in inventory.early_vetoes.items() if why.guard == "hold"}
    others = heapq.nlargest(wanted, (time for index, time in enumerate(times) if index not in held)) if held else []
    return sum(times[index] >= others[-1] for index in held) if others else 0


def _keys(root: Root, packed_paths: str, *numbers: Iterable[int]) -> Iterable[int]:
    """Returns the key for each path from the root. `numbers` are the inodes and both parts of the ctimes."""
    # Where the root ends is a part of the key, since `match` and `exclude` start there.
    start = crc32((root.path + SEPARATOR).encode(*_CODEC))
    paths = map(crc32, packed_paths.encode(*_CODEC).split(b"\0"), repeat(start))
    return map(rshift, map(hash, zip(*numbers, paths, strict=False)), repeat(_UNUSED_BITS))


def _keys_of(root: Root, packed_paths: str, found: Statuses) -> Iterable[int]:
    return _keys(root, packed_paths, found.inodes, *found.clock("ctime"))


def _environment(guards: GuardContext) -> str:
    """What a note depends on besides its directory and the rules. A mount changes no ctime, and a key is a `hash`."""
    return repr((__version__, sys.hexversion, sys.byteorder, time.tzname, time.timezone, sorted(guards.mounts)))


def _on_trusted_filesystems(roots: Sequence[Root]) -> set[str]:
    trusted = set()
    for device, root in {root.identity[0]: root for root in reversed(roots)}.items():
        with suppress(OSError), open_directory_of(root) as cursor:
            if filesystem_type(cursor.descriptor) in _TRUSTED:
                trusted.add(device)
    return {root.path for root in roots if root.identity[0] in trusted}
