"""The packed form of scanned paths."""

import os
import stat
import struct
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from functools import lru_cache

from sweeper._dataclass import dataclass
from sweeper.core.batch import Batch, JournalData
from sweeper.core.listing import SEPARATOR, DirectoryPart, Listing, paths_by_directory
from sweeper.core.weight import Weight
from sweeper.guards.facts import Fingerprint, Root
from sweeper.linux.cursor import Cursor, MovedError, open_directory
from sweeper.linux.statuses import Statuses, distinct
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity
from sweeper.linux.tree import BLOCK, Link, Tree, TreeScanOptions, is_hard_linked, link_of, read_tree
from sweeper.stores.files.renaming import Renamer, Take
from sweeper.stores.selection.names import REMNANT_PREFIX

RECORD = struct.Struct("=dQqH2xIq")
"""mtime, inode, size, mode, links, blocks. A directory has its tree's digest, entries and blocks."""
FINGERPRINT = struct.Struct("=dQqH")
_WORDS = RECORD.size // 8
_LAST_WORD = struct.Struct(f"={RECORD.size - 8}xq")
MTIME, INODE, SIZE, MODE_AND_LINKS, BLOCKS = range(5)
_MOST_SETBACKS = 4


def pack_records(found: Statuses) -> bytes:
    records = memoryview(bytearray(RECORD.size * len(found)))
    records.cast("d")[MTIME::_WORDS] = array("d", found.times("mtime"))
    for word, values in ((INODE, found.inodes), (SIZE, found.sizes), (BLOCKS, found.blocks)):
        records.cast("Q")[word::_WORDS] = values
    records.cast("H")[4 * MODE_AND_LINKS :: 4 * _WORDS] = found.modes
    records.cast("I")[2 * MODE_AND_LINKS + 1 :: 2 * _WORDS] = found.links
    return records.tobytes()


def times_of(found: Statuses, records: bytes, clock: str) -> "array[float]":
    """The mtimes are packed already."""
    return array("d", column(records, MTIME).tobytes() if clock == "mtime" else found.times(clock))


def column(records: bytes | bytearray, word: int) -> memoryview:
    """One 8-byte word of every record, without copying."""
    return memoryview(records).cast("Q")[word::_WORDS]


def modes(records: bytes | bytearray) -> memoryview:
    return memoryview(records).cast("H")[4 * MODE_AND_LINKS :: 4 * _WORDS]


def modes_and_links(records: bytes | bytearray) -> list[tuple[int, int]]:
    """The distinct pairs, of which a directory rarely has more than a few."""
    return [struct.unpack("=H2xI", struct.pack("=Q", word)) for word in distinct(column(records, MODE_AND_LINKS))]


def fingerprint(status: os.stat_result, tree: Tree | None) -> tuple[float, int, int, int]:
    return status.st_mtime, status.st_ino, tree.digest if tree else status.st_size, status.st_mode


def weight_of(status: os.stat_result, tree: Tree | None) -> Weight:
    if tree:
        return Weight(tree.blocks * BLOCK, tree.entries - len(tree.links), tree.links)
    return Weight(0, 0, [link_of(status)]) if is_hard_linked(status) else Weight(status.st_blocks * BLOCK, 1)


@lru_cache(maxsize=1024)  # sizes on disk repeat, and finding one is quicker than making it
def _weight_of_file(blocks: tuple[int]) -> Weight:
    return Weight(blocks[0] * BLOCK, 1)


def open_directory_of(root: Root, parts: Sequence[str] = ()) -> Cursor:
    """Goes down anew from the root, which must still be the same one. So a directory moved out of it is not found."""
    cursor = Cursor(open_directory(root.path))
    try:
        if cursor.identity != root.identity:
            raise MovedError
        cursor.go_to(parts)
    except OSError:
        cursor.close()
        raise
    return cursor


@dataclass(kw_only=True)
class PathListing(Listing):
    """Entries of one directory, or of many: regular files, or directories to prune.

    One that spans directories has the root as its `directory`, and paths from there as its names.
    """

    root: Root
    parts: tuple[str, ...]
    directory: Identity
    records: bytes
    directory_inodes: Sequence[int] = ()
    """The inode of each entry's directory. Empty unless the listing spans directories."""
    plain: bool = False
    """Every item is a regular file with one name."""
    linked_trees: set[int] = field(default_factory=set)
    links_to_items: set[int] = field(default_factory=set)
    """Links that lead to another entry of the policy, and so go only once that is gone."""
    in_outer_item: bool = False
    """The directory is or lies in an item of some policy, so work here must leave its mtime as it was."""
    tree_mtimes: dict[int, float] = field(default_factory=dict)
    """With `in_outer_item`: the newest mtime in each directory that was read."""
    rmdir_only: bool = False
    """The items are empty directories. They are never renamed aside, so they leave no remnant."""
    remnant: str | None = None
    """The present name of the listing's only item, which an earlier run left half removed."""
    companion_note: JournalData | None = None
    """Set if that item is a companion whose own item an earlier run removed."""

    @classmethod
    def spanning(cls, root: Root, packed_paths: str, records: bytes, directory_inodes: Sequence[int]) -> "PathListing":
        return cls(
            prefix=root.path + "/",
            packed_names=packed_paths,
            root=root,
            parts=(),
            directory=root.identity,
            records=records,
            plain=all(links == 1 for _, links in modes_and_links(records)),
            directory_inodes=directory_inodes,
        )

    def narrowed(self, positions: Sequence[int]) -> "PathListing":
        """Returns a listing of one directory, from entries of a spanning one that all lie there."""
        paths = self.names()
        *parts, _ = paths[positions[0]].split("/")
        return PathListing(
            prefix="/".join((self.root.path, *parts, "")),
            packed_names=SEPARATOR.join(paths[position].rpartition("/")[2] for position in positions),
            root=self.root,
            parts=tuple(parts),
            directory=(self.directory[0], self.directory_inodes[positions[0]]),
            records=b"".join(RECORD.pack(*self.record(position)) for position in positions),
            plain=self.plain,
        )

    def by_directory(self) -> Iterator[DirectoryPart]:
        return paths_by_directory(self) if self.directory_inodes else super().by_directory()

    def record(self, position: int) -> tuple[float, int, int, int, int, int]:
        return RECORD.unpack_from(self.records, position * RECORD.size)

    def fingerprint(self, position: int) -> Fingerprint:
        return Fingerprint._make(self.record(position)[:4])

    def fingerprints(self, positions: Sequence[int]) -> list[tuple[float, ...]]:
        return [FINGERPRINT.unpack_from(self.records, position * RECORD.size) for position in positions]

    def directory_inode(self, position: int) -> int:
        return self.directory_inodes[position] if self.directory_inodes else self.directory[1]

    def newest_mtime(self, position: int) -> float:
        return self.tree_mtimes.get(position, self.record(position)[0])

    def entries(self, position: int) -> int:
        _, _, _, mode, count, _ = self.record(position)
        return count if stat.S_ISDIR(mode) else 1

    def weigh(self, positions: Sequence[int]) -> Weight:
        if self.plain and len(positions) == 1:  # limits weigh a million files one by one
            return _weight_of_file(_LAST_WORD.unpack_from(self.records, positions[0] * RECORD.size))
        if self.plain:
            return Weight(sum(map(column(self.records, BLOCKS).__getitem__, positions)) * BLOCK, len(positions))
        size = inodes = 0
        links: list[Link] = []
        for position in positions:
            _, inode, _, mode, count, blocks = self.record(position)
            if count > 1 and not stat.S_ISDIR(mode):
                links.append(((self.directory[0], inode), count, blocks * BLOCK))
                continue
            shared = self._links_in(position) if position in self.linked_trees else []
            size, inodes = size + blocks * BLOCK, inodes + count - len(shared)
            links += shared
        return Weight(size, inodes, links)

    def _links_in(self, position: int) -> list[Link]:
        """Read on demand: snapshot trees share millions of links, and most runs never ask."""
        try:
            with open_directory_of(self.root, self.parts) as cursor:
                name = self.remnant or self.names()[position]
                return read_tree(cursor.descriptor, name, TreeScanOptions(Stop(), list_links=True)).links
        except OSError:
            return []


def first_path(listing: PathListing) -> tuple[tuple[str, ...], str]:
    """Returns the directory and the name of a listing's first entry, which orders listings as a walk would."""
    *parts, name = listing.packed_names.partition(SEPARATOR)[0].split("/")
    return (*listing.parts, *parts), name


@dataclass(kw_only=True)
class PathBatch(Batch):
    listing: PathListing
    token: str = field(default_factory=lambda: os.urandom(6).hex())
    in_place: bool = False
    """The directory could not be renamed aside: the disk is full, or it is in a lower layer of an overlay."""
    setbacks: int = 0
    """With `ties`: how often it has been handed back for trouble with one of its sets."""
    note: JournalData | None = None
    """What its action has to tell the worker, once it is journalled."""
    bin: Renamer | None = None
    """Inside a worker: where its items are renamed to, in place of deletion."""
    take: Take | None = None
    """Inside a worker: what is done with each item that the guards pass, in place of deletion."""

    def handed_back(self, reached: int, end_of_set: int) -> list[Batch]:
        """For trouble with a set: returns the rest, so that the executor decides what must stay with what."""
        # Each time, all that follows is journalled anew. So after a few times, every item gets a batch of its own.
        end = len(self.positions) if self.setbacks >= _MOST_SETBACKS else end_of_set
        alone: list[Batch] = [self.part(family) for family in self.part(self.positions[reached:end]).families()]
        rest = self.positions[end:]
        return [*alone, replace(self.part(rest), setbacks=self.setbacks + 1)] if rest else alone


def aside_name(token: str, position: int) -> str:
    return f"{REMNANT_PREFIX}{token}-{position}"
