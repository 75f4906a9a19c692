"""Works out, from the disk, how far an interrupted batch had come."""

import contextlib
import os
import stat
import time
from array import array
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator, Sequence

from sweeper._text import escape
from sweeper.core.batch import JournalData, Outcome
from sweeper.errors import cause
from sweeper.linux.cursor import Cursor, MovedError, open_directory
from sweeper.linux.files import exists
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import rename_new
from sweeper.linux.trace import is_within
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.stores.files import listing as packed
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.remnants import companion_note, is_written_since, remnant_note, trusted_birth_time
from sweeper.stores.files.renaming import inode_of
from sweeper.stores.files.timestamps import restored_after_recovery


def journal_entry(batch: PathBatch) -> JournalData:
    listing = batch.listing
    note = {
        "root": listing.root.path,
        "root_inode": listing.root.identity[1],
        "at": time.time(),
        "inodes": _pack(batch, packed.column(listing.records, packed.INODE)),
        "mtimes": _pack(batch, packed.column(listing.records, packed.MTIME)),
    }
    if listing.directory_inodes:
        return note | {"directory_inodes": _pack(batch, listing.directory_inodes)}
    trees = {}
    if batch.verb.takes_items and not (listing.plain or listing.rmdir_only):
        for offset, position in enumerate(batch.positions):
            _, _, digest, mode, _, _ = listing.record(position)
            if stat.S_ISDIR(mode):
                aside = None if batch.in_place or listing.remnant else packed.aside_name(batch.token, position)
                trees[str(offset)] = {"digest": digest, "aside": aside}
    return note | {
        "parts": listing.parts,
        "directory_inode": listing.directory[1],
        "trees": trees,
        "remnant": None if listing.companion_note else listing.remnant,
        **({"companions": _companions(batch)} if listing.owners else {}),
    }


def _pack(batch: PathBatch, column: Sequence[int]) -> str:
    return b2a_base64(array("Q", batch.pick(column)), newline=False).decode()


def _companions(batch: PathBatch) -> list[tuple[int, int, int]]:
    """Returns the offset of each companion in the batch, that of its item, and its size or digest."""
    owners, offsets = batch.listing.owners, {position: offset for offset, position in enumerate(batch.positions)}
    sizes = array("q", packed.column(batch.listing.records, packed.SIZE).tobytes())
    return [
        (offset, offsets[owners[position]], sizes[position])
        for position, offset in offsets.items()
        if owners.get(position) in offsets
    ]


def go_to_noted(cursor: Cursor, parts: Sequence[str], inode: int) -> None:
    """Raises `MovedError` if it is another directory. Device numbers change across boots, so only inodes count."""
    cursor.go_to(parts)
    if cursor.identity[1] != inode:
        raise MovedError


@contextlib.contextmanager
def noted_directory(note: JournalData, outcome: Outcome | None = None) -> Iterator[int]:
    """Yields the directory of an interrupted batch, and then puts its mtime back. Raises `OSError`."""
    with Cursor(open_directory(note["root"])) as cursor:
        if "root_inode" in note:  # a rotation's has none
            go_to_noted(cursor, (), note["root_inode"])
        go_to_noted(cursor, note["parts"], note["directory_inode"])
        with restored_after_recovery(cursor.descriptor, note, outcome):
            yield cursor.descriptor


def noted_path(note: JournalData, name: str) -> str:
    return "/".join((note["root"], *note["parts"], name))


class NotedBatch:
    """The entries of an interrupted batch, by their offset in it."""

    def __init__(self, names: list[str], note: JournalData) -> None:
        self.names, self.note = names, note
        self.inodes, self.mtimes = array("Q", a2b_base64(note["inodes"])), array("d", a2b_base64(note["mtimes"]))

    def tree(self, offset: int) -> JournalData | None:
        tree: JournalData | None = self.note["trees"].get(str(offset))
        return tree

    def families(self) -> list[list[int]]:
        """Returns each item, followed by its companions."""
        families = {offset: [offset] for offset in range(len(self.names))}
        for companion, item, _ in self.note.get("companions", ()):
            families[item] += families.pop(companion)
        return list(families.values())

    def is_at(self, offset: int, directory: int, name: str) -> bool:
        """Whether a name has the entry that the batch was about."""
        try:
            status = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            return False
        if status.st_ino != self.inodes[offset] or status.st_mtime == self.mtimes[offset]:
            return status.st_ino == self.inodes[offset]
        # Either the item was changed, or a new one was given its inode number, as ext4 does at once.
        return bool((trusted_birth_time(directory, name, status) or 0) <= self.note["at"])


def recover(names: list[str], note: JournalData) -> Outcome:
    batch, outcome = NotedBatch(names, note), Outcome()
    if "directory_inodes" in note:
        return _recover_across_directories(batch)
    with noted_directory(note, outcome) as directory:
        outcome.done = [name for offset, name in enumerate(names) if not _is_left(batch, offset, directory, outcome)]
        if note.get("companions"):
            _note_left_companions(batch, directory, outcome)
    return outcome


def _recover_across_directories(batch: NotedBatch) -> Outcome:
    """A directory that has gone must not hold up the lines for all the others."""
    note, outcome, lost = batch.note, Outcome(), []
    directory_inodes = array("Q", a2b_base64(note["directory_inodes"]))
    with Cursor(open_directory(note["root"])) as cursor:
        go_to_noted(cursor, (), note["root_inode"])
        for offset, (path, inode) in enumerate(zip(batch.names, directory_inodes, strict=True)):
            *parts, name = path.split("/")
            try:
                go_to_noted(cursor, parts, inode)
            except (FileNotFoundError, NotADirectoryError, MovedError) as error:
                lost.append(("/".join((note["root"], *parts)), error))
                continue
            if not batch.is_at(offset, cursor.descriptor, name):
                outcome.done.append(path)
    if len(lost) == len(batch.names):
        raise lost[0][1]
    outcome.warnings += [
        f"cannot tell what an interrupted run removed, as the directory is gone or replaced: {escape(directory)}/"
        for directory in dict(lost)
    ]
    return outcome


def _is_left(batch: NotedBatch, offset: int, directory: int, outcome: Outcome) -> bool:
    """Whether anything is left of an item. A directory that was set aside but is whole gets its name back."""
    note, name, tree = batch.note, batch.names[offset], batch.tree(offset)
    if note["remnant"] or tree is None:
        return batch.is_at(offset, directory, note["remnant"] or name)
    doomed = tree["aside"] or name
    if not batch.is_at(offset, directory, doomed):
        return _undo_wrong_rename(directory, name, doomed, outcome) or batch.is_at(offset, directory, name)
    if read_tree(directory, doomed, TreeScanOptions(Stop())).digest == tree["digest"]:
        with contextlib.suppress(OSError):
            if doomed != name:
                rename_new(directory, doomed, name)
            return True
    if doomed == name and is_written_since(directory, name, note["at"]):
        path = escape(noted_path(note, name))
        outcome.warnings.append(f"an interrupted run may have removed part of it, but it is in use again: {path}")
        return True
    outcome.unfinished.append(remnant_note(note["root"], note["parts"], directory, name, doomed))
    outcome.failed.append((name, f"the rest is in {noted_path(note, doomed)}"))
    return True


def _undo_wrong_rename(directory: int, name: str, doomed: str, outcome: Outcome) -> bool:
    """Something else took the item's name just before the rename, and was set aside in its place."""
    if doomed == name or not exists(doomed, directory):
        return False
    try:
        rename_new(directory, doomed, name)
    except OSError:
        outcome.warnings.append(f"{doomed} was set aside in place of {escape(name)}; rename it back")
    return True


def _note_left_companions(batch: NotedBatch, directory: int, outcome: Outcome) -> None:
    """Journals the companions that have outlived their item, so that a later run can remove them."""
    note, gone, remnants = batch.note, set(outcome.done), {each["name"]: each for each in outcome.unfinished}
    with os.scandir(directory) as entries:
        present = {entry.inode() for entry in entries}
    for offset, item_offset, size in note["companions"]:
        name, owner = batch.names[offset], batch.names[item_offset]
        # An item that somebody has renamed since is not gone, and still needs its companions.
        has_no_item = (owner in gone and batch.inodes[item_offset] not in present) or owner in remnants
        if has_no_item and name not in gone and name not in remnants:
            left = remnant_note(note["root"], note["parts"], directory, name, name)
            left |= {"inode": batch.inodes[offset], "at": note["at"]}
            outcome.unfinished.append(companion_note(left, owner, batch.mtimes[offset], size, remnants.get(owner)))


def put_back_parted(batch: NotedBatch, directory: int, target: int, moved: dict[int, str], where: str) -> list[str]:
    """Undoes the moves of each family that was parted, or that would have failed the last look. Returns warnings.

    `moved` has the name in `target` for each offset in the batch that got there. What is put back leaves it.
    """
    names, inodes, links = batch.names, batch.inodes, list(map(os.path.realpath, batch.note["links"]))
    paths = [noted_path(batch.note, name) for name in names]

    def must_return(offset: int) -> bool:
        if offset not in moved:
            return inode_of(directory, names[offset]) == inodes[offset]
        is_replaced = bool(batch.tree(offset)) and inode_of(target, moved[offset]) != inodes[offset]
        return is_replaced or any(is_within(link, paths[offset]) for link in links)

    families = (each for each in batch.families() if len(each) > 1 or batch.tree(each[0]))
    warnings = []
    for family in [each for each in families if any(map(must_return, each))]:
        # The item last: if this is interrupted too, the family still looks parted.
        for offset in filter(moved.__contains__, reversed(family)):
            try:
                rename_new(target, moved[offset], names[offset], directory)
                del moved[offset]
            except OSError as error:
                warnings.append(f"cannot put it back from {where} ({cause(error)}): {escape(paths[offset])}")
    return warnings
