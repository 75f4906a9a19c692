"""Works out, from the disk, how far an interrupted batch had come."""

import contextlib
import os
import stat
import time
from array import array
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence

from sweeper._text import escape
from sweeper.core.batch import JournalData, Outcome
from sweeper.linux.cursor import Cursor, MovedError, open_directory
from sweeper.linux.files import exists
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import rename_new
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.stores.files import listing as packed
from sweeper.stores.files.listing import PathBatch, WideListing
from sweeper.stores.files.remnants import companion_note, is_written_since, remnant_note, trusted_birth_time
from sweeper.stores.files.timestamps import restored_after_recovery


def journal_entry(batch: PathBatch) -> JournalData:
    listing = batch.listing
    if isinstance(listing, WideListing):
        return {
            "root": listing.root.path,
            "root_inode": listing.root.identity[1],
            "at": time.time(),
            "directory_inodes": _encode(batch.pick(listing.directory_inodes)),
            "inodes": _pack(batch, packed.INODE),
            "mtimes": _pack(batch, packed.MTIME),
        }
    trees = {}
    if batch.verb.takes_items and not (listing.plain or listing.rmdir_only):
        for offset, position in enumerate(batch.positions):
            _, _, digest, mode, _, _ = listing.record(position)
            if stat.S_ISDIR(mode):
                aside = None if batch.in_place or listing.remnant else packed.aside_name(batch.token, position)
                trees[str(offset)] = {"digest": digest, "aside": aside}
    return {
        "root": listing.root.path,
        "root_inode": listing.root.identity[1],
        "parts": listing.parts,
        "directory_inode": listing.directory[1],
        "at": time.time(),
        "inodes": _pack(batch, packed.INODE),
        "mtimes": _pack(batch, packed.MTIME),
        "trees": trees,
        "remnant": None if listing.companion_note else listing.remnant,
        **({"companions": _companions(batch)} if listing.owners else {}),
    }


def _companions(batch: PathBatch) -> list[tuple[int, int, int]]:
    """Returns the offset of each companion in the batch, that of its item, and its size or digest."""
    owners, offsets = batch.listing.owners, {position: offset for offset, position in enumerate(batch.positions)}
    sizes = array("q", packed.column(batch.listing.records, packed.SIZE).tobytes())
    return [
        (offset, offsets[owners[position]], sizes[position])
        for position, offset in offsets.items()
        if owners.get(position) in offsets
    ]


def recover(names: list[str], note: JournalData) -> Outcome:
    # Device numbers change across boots, so only inodes are compared.
    with Cursor(open_directory(note["root"])) as cursor:
        if cursor.status.st_ino != note["root_inode"]:
            raise MovedError
        if "directory_inodes" in note:
            return _recover_wide(cursor, names, note)
        cursor.go_to(note["parts"])
        if cursor.status.st_ino != note["directory_inode"]:
            raise MovedError
        outcome = Outcome()
        inodes, mtimes = array("Q", a2b_base64(note["inodes"])), array("d", a2b_base64(note["mtimes"]))
        with restored_after_recovery(cursor.descriptor, note, outcome):
            for offset, name in enumerate(names):
                item = _Item(cursor.descriptor, note, inodes[offset], mtimes[offset])
                if not item.is_left(name, note["trees"].get(str(offset)), outcome):
                    outcome.done.append(name)
        gone, remnants = set(outcome.done), {each["name"]: each for each in outcome.unfinished}
        # An item that somebody has renamed since is not gone, and still needs its companions.
        present = _inodes_in(cursor.descriptor) if note.get("companions") else set()
        for offset, item_offset, size in note.get("companions", ()):
            name, owner = names[offset], names[item_offset]
            if (
                ((owner in gone and inodes[item_offset] not in present) or owner in remnants)
                and name not in gone
                and name not in remnants
            ):
                left = remnant_note(note["root"], note["parts"], cursor.descriptor, name, name)
                left |= {"inode": inodes[offset], "at": note["at"]}
                outcome.unfinished.append(companion_note(left, owner, mtimes[offset], size, remnants.get(owner)))
        return outcome


def is_still_there(directory: int, name: str, note: JournalData, inode: int, mtime: float) -> bool:
    """Whether a name still has the entry that a batch was about."""
    return _Item(directory, note, inode, mtime).is_at(name)


def _inodes_in(directory: int) -> set[int]:
    with os.scandir(directory) as entries:
        return {entry.inode() for entry in entries}


def _recover_wide(cursor: Cursor, paths: list[str], note: JournalData) -> Outcome:
    """For a batch that spans directories. One that has gone must not hold up the lines for all the others."""
    inodes, directory_inodes = (array("Q", a2b_base64(note[key])) for key in ("inodes", "directory_inodes"))
    mtimes = array("d", a2b_base64(note["mtimes"]))
    outcome, lost = Outcome(), []
    for path, inode, mtime, directory_inode in zip(paths, inodes, mtimes, directory_inodes, strict=True):
        *parts, name = path.split("/")
        try:
            cursor.go_to(parts)
            if cursor.identity[1] != directory_inode:
                raise MovedError
        except (FileNotFoundError, NotADirectoryError, MovedError) as error:
            lost.append(("/".join((note["root"], *parts)), error))
            continue
        if not _Item(cursor.descriptor, note, inode, mtime).is_at(name):
            outcome.done.append(path)
    if len(lost) == len(paths):
        raise lost[0][1]
    outcome.warnings += [
        f"cannot tell what an interrupted run removed, as the directory is gone or replaced: {escape(directory)}/"
        for directory in dict(lost)
    ]
    return outcome


def _pack(batch: PathBatch, word: int) -> str:
    return _encode(batch.pick(packed.column(batch.listing.records, word)))


def _encode(values: Sequence[int]) -> str:
    return b2a_base64(array("Q", values), newline=False).decode()


class _Item:
    def __init__(self, directory: int, note: JournalData, inode: int, mtime: float) -> None:
        self._directory, self._note, self._inode, self._mtime = directory, note, inode, mtime

    def is_left(self, name: str, tree: JournalData | None, outcome: Outcome) -> bool:
        """Whether anything is left of the item. A directory that was set aside but is whole gets its name back."""
        if self._note["remnant"] or tree is None:
            return self.is_at(self._note["remnant"] or name)
        doomed = tree["aside"] or name
        if not self.is_at(doomed):
            return self._undo_wrong_rename(name, doomed, outcome) or self.is_at(name)
        if read_tree(self._directory, doomed, TreeScanOptions(Stop())).digest == tree["digest"]:
            with contextlib.suppress(OSError):
                if doomed != name:
                    rename_new(self._directory, doomed, name)
                return True
        root, parts = self._note["root"], self._note["parts"]
        if doomed == name and is_written_since(self._directory, name, self._note["at"]):
            path = escape("/".join((root, *parts, name)))
            outcome.warnings.append(f"an interrupted run may have removed part of it, but it is in use again: {path}")
            return True
        outcome.unfinished.append(remnant_note(root, parts, self._directory, name, doomed))
        outcome.failed.append((name, f"the rest is in {'/'.join((root, *parts, doomed))}"))
        return True

    def _undo_wrong_rename(self, name: str, doomed: str, outcome: Outcome) -> bool:
        """Something else took the item's name just before the rename, and was set aside in its place."""
        if doomed == name or not exists(doomed, self._directory):
            return False
        try:
            rename_new(self._directory, doomed, name)
        except OSError:
            outcome.warnings.append(f"{doomed} was set aside in place of {escape(name)}; rename it back")
        return True

    def is_at(self, name: str) -> bool:
        try:
            status = os.lstat(name, dir_fd=self._directory)
        except FileNotFoundError:
            return False
        if status.st_ino != self._inode or status.st_mtime == self._mtime:
            return status.st_ino == self._inode
        # Either the item was changed, or a new one was given its inode number, as ext4 does at once.
        return bool((trusted_birth_time(self._directory, name, status) or 0) <= self._note["at"])
