"""The directory index on disk. It is a cache: whatever is wrong with it, it reads as empty, and nobody is told.

An index is two files. The base has most notes, and is seldom written. The head says which of them still hold, and has
those that were made since.
"""

import os
import re
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import field
from functools import cached_property, partial
from hashlib import sha256
from io import BufferedReader
from itertools import accumulate, compress
from typing import Any

from sweeper._dataclass import dataclass
from sweeper._text import encode
from sweeper.linux.files import new_file, open_private, refuse_foreign_link

WEEK = 7 * 86400
"""No note is trusted for longer."""
_FILE_NAME = re.compile(r".+-[0-9a-f]{12}\.(?:head|base)")
_MAGIC = b"sweeper index 1\n"
_HEADER = struct.Struct("=16s32sqI8QI")
"""Magic, a digest of rules and environment, the time, the base's checksum, the sections' lengths, and the checksum."""
_ONES = re.compile(b"\x01+")
_NEVER_ENTERED = (b"/./", b"/../", b"//", b"/.sweeper-", b"/lost+found/")


@dataclass
class Notes:
    """What was read in some directories, as columns with a row for each."""

    keys: "array[int]" = field(default_factory=lambda: array("q"))
    """Each stands for a path, an inode and a ctime."""
    oldest: "array[float]" = field(default_factory=lambda: array("d"))
    newest: "array[float]" = field(default_factory=lambda: array("d"))
    counts: "array[int]" = field(default_factory=lambda: array("I"))
    times: "array[float]" = field(default_factory=lambda: array("d"))
    """Of the items in each directory, in the order of their names."""
    to_search: list[str] = field(default_factory=list)
    """The subdirectories to look for items in, as in `/a/b/`. Empty if there are none."""
    names: list[str] = field(default_factory=list)
    """Of the items, joined by slashes. Empty in a large root, where they would cost too much memory."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return 32 * len(self.keys) + 8 * len(self.times)

    def add_tree(self, key: int, time: float) -> None:
        """Adds the row of a directory that is itself an item."""
        self.keys.append(key)
        self.oldest.append(time)
        self.newest.append(time)
        self.counts.append(0)
        self.to_search.append("")
        self.names.append("")

    def extend(self, more: "Notes") -> None:
        self.keys += more.keys
        self.oldest += more.oldest
        self.newest += more.newest
        self.counts += more.counts
        self.times += more.times
        self.to_search += more.to_search
        self.names += more.names

    def where(self, mask: bytes | bytearray, start: int = 0) -> "Notes":
        """Returns the rows that a mask picks among those from `start` on."""
        if not start and 0 not in mask:
            return self
        return Notes(
            array("q", compress(self.keys[start:], mask)),
            array("d", compress(self.oldest[start:], mask)),
            array("d", compress(self.newest[start:], mask)),
            array("I", compress(self.counts[start:], mask)),
            self.times_of(mask, start),
            list(compress(self.to_search[start:], mask)),
            list(compress(self.names[start:], mask)),
        )

    def times_of(self, mask: bytes | bytearray, start: int) -> "array[float]":
        found, times, starts = array("d"), self.times, self._starts
        for first, end in map(re.Match.span, _ONES.finditer(mask)):
            found += times[starts[start + first] : starts[start + end]]
        return found

    @cached_property
    def _starts(self) -> "array[int]":
        """Ask only once all rows are in."""
        return array("Q", accumulate(self.counts, initial=0))


class IndexFile:
    """The index of one policy under one set of rules."""

    def __init__(self, state_dir: str, policy: str, rules: str, environment: str) -> None:
        """`environment` is all else that the notes depend on. Ad hoc runs share a name, but not their rules."""
        self._directory, self._digest = os.path.join(state_dir, "index"), sha256(encode(rules + environment)).digest()
        self._path = os.path.join(self._directory, f"{policy}-{sha256(encode(rules)).hexdigest()[:12]}")
        self.notes = Notes()
        self.in_force = b""
        """1 for each note that the last run left in force."""
        self.written = 0
        """The time of that run."""
        self._base_rows = self._base_checksum = 0

    def exists(self) -> bool:
        return os.path.lexists(self._path + ".head")

    def load(self) -> None:
        with suppress(OSError, ValueError, struct.error):
            recent, in_force, written, wanted, _ = self._read(".head")
            notes, _, _, _, checksum = self._read(".base")
            if checksum == wanted and len(in_force) == len(notes):
                self._base_rows, self._base_checksum = len(notes), checksum
                notes.extend(recent)
                self.notes, self.in_force, self.written = notes, in_force + b"\1" * len(recent), written

    def keep_only(self, mask: bytearray) -> None:
        """Forgets the other notes, so that `save` writes a new base."""
        self.notes, self.in_force, self._base_rows = self.notes.where(mask), b"", 0

    def save(self, kept: bytearray, new: Notes, now: float) -> None:
        """Replaces the index with the loaded notes that `kept` picks, and some new ones."""
        with suppress(OSError):
            refuse_foreign_link(self._directory)
            with suppress(OSError):
                self._remove_expired(now)
            if 1 not in kept and not new:
                os.unlink(self._path + ".head")
                os.unlink(self._path + ".base")
                return
            os.makedirs(self._directory, 0o750, exist_ok=True)
            in_force, checksum = kept[: self._base_rows], self._base_checksum
            recent = [self.notes.where(kept[self._base_rows :], self._base_rows), new] if self._base_rows else [new]
            if 1 not in in_force or 4 * sum(each.size for each in recent) > self.notes.size:
                parts = [self.notes.where(kept), new]
                checksum = self._write(".base", parts, b"", now, 0)
                in_force, recent = bytearray(b"\1") * sum(map(len, parts)), []
            else:
                os.utime(self._path + ".base")  # so that it does not look abandoned
            self._write(".head", recent, in_force, now, checksum)

    def _remove_expired(self, now: float) -> None:
        """Those of removed policies and of earlier rules go once their notes are too old for any run to use."""
        with os.scandir(self._directory) as entries:
            for entry in entries:
                if _FILE_NAME.fullmatch(entry.name) and abs(now - entry.stat(follow_symlinks=False).st_mtime) > WEEK:
                    os.unlink(entry.path)

    def _read(self, suffix: str) -> tuple[Notes, bytes, int, int, int]:
        """Returns the notes, the mask over the base, the time, the base's checksum and the file's own."""
        with open(self._path + suffix, "rb", opener=open_private) as file:
            header, size = file.read(_HEADER.size) or b"", os.fstat(file.fileno()).st_size
            magic, digest, written, base_checksum, *lengths, checksum = _HEADER.unpack(header)
            if (magic, digest) != (_MAGIC, self._digest) or len(header) + sum(lengths) != size:
                raise ValueError
            columns = list(map(partial(_read_column, file), "qddId", lengths))
            to_search, names, in_force = map(file.read, lengths[len(columns) :])
        if _checksum([header[:-4], *(memoryview(each) for each in columns), to_search, names, in_force]) != checksum:
            raise ValueError
        notes = Notes(columns[0], columns[1], columns[2], columns[3], columns[4])
        notes.to_search, notes.names = (os.fsdecode(each).split("\0")[:-1] for each in (to_search, names))
        is_table = {*map(len, columns[:-1]), len(notes.to_search), len(notes.names)} == {len(notes)}
        if not is_table or sum(notes.counts) != len(notes.times) or any(each in to_search for each in _NEVER_ENTERED):
            raise ValueError
        return notes, in_force, written, base_checksum, checksum

    def _write(self, suffix: str, parts: Sequence[Notes], in_force: bytes | bytearray, now: float, base: int) -> int:
        """Returns the checksum."""
        sections = [*_sections(parts), [memoryview(in_force)]]
        pieces = [piece for section in sections for piece in section]
        lengths = (sum(map(len, section)) for section in sections)
        header = _HEADER.pack(_MAGIC, self._digest, int(now), base, *lengths, 0)[:-4]
        checksum = _checksum([header, *pieces])
        # What a power cut tears fails its checksum.
        with (
            new_file(self._path + suffix, 0o600, sync=False) as descriptor,
            open(descriptor, "wb", closefd=False) as file,
        ):
            file.writelines([header, struct.pack("=I", checksum), *pieces])
        return checksum


def _read_column(file: BufferedReader, code: str, length: int) -> "array[Any]":
    """Makes no copy, which would stay in the heap that the workers inherit."""
    column = array(code, [0])
    column *= length // column.itemsize
    file.readinto(column)
    return column


def _sections(parts: Sequence[Notes]) -> Iterator[list[memoryview]]:
    for column in ("keys", "oldest", "newest", "counts", "times"):
        yield [memoryview(getattr(each, column)).cast("B") for each in parts]
    for column in ("to_search", "names"):
        yield [memoryview(os.fsencode("\0".join(getattr(each, column)) + "\0")) for each in parts if each]


def _checksum(pieces: Iterable[bytes | memoryview]) -> int:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return checksum
