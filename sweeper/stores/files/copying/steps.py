"""The steps from an entry to its copy, and their recovery, which leaves each item in exactly one place."""

import contextlib
import errno
import os
from typing import NamedTuple

from sweeper._text import escape
from sweeper.core.batch import JournalData, Outcome
from sweeper.errors import cause
from sweeper.linux import copying
from sweeper.linux.copying import NameAt, is_copy
from sweeper.linux.cursor import Cursor, MountError, open_directory
from sweeper.linux.remove import remove_tree
from sweeper.linux.stopping import Throttle
from sweeper.linux.syscalls import rename_new
from sweeper.stores.files.recovery import NotedBatch, go_to_noted, noted_directory, noted_path, put_back_parted
from sweeper.stores.files.renaming import inode_of
from sweeper.stores.files.timestamps import restored_after_recovery
from sweeper.stores.selection.names import REMNANT_PREFIX

_COARSEST_MTIME = 2.0  # that of FAT


class Form(NamedTuple):
    """How a copy differs from its source."""

    suffix: str
    encoding: copying.Encoding


class Transfer(NamedTuple):
    """One entry. No scan selects any of the passing names."""

    source: NameAt
    copy: NameAt
    partial: NameAt
    """The copy until it is complete."""
    aside: NameAt
    """A source directory during the last look at it."""
    spent: NameAt
    """A source directory that has passed that look, while it is removed."""
    released: NameAt
    """An empty directory. It says that a source directory which cannot be renamed is being removed where it is."""
    inode: int
    """The source's."""
    is_tree: bool

    @classmethod
    def of(cls, form: Form, source: NameAt, target: int, token: str, inode: int, is_tree: bool) -> "Transfer":
        # The parts of a split batch share its token. No two of its entries share an inode: hard links are not copied.
        stem = f"{REMNANT_PREFIX}{token}-{inode}"
        copy, partial = NameAt(target, source.name + form.suffix), NameAt(target, stem + ".part")
        aside, spent, released = (source._replace(name=stem + suffix) for suffix in (".look", ".done", ".gone"))
        return cls(source, copy, partial, aside, spent, released, inode, is_tree)

    @property
    def at_last_look(self) -> NameAt:
        return self.aside if self.is_tree and is_there(self.aside) else self.source

    def set_aside(self) -> None:
        _try_rename(self.source, self.aside)

    def put_back(self) -> None:
        if is_there(self.aside):
            rename(self.aside, self.source)

    def withdraw_copy(self) -> None:
        """Renames it first, so that a kill cannot leave a part of it under its real name."""
        rename(self.copy, self.partial)
        self.remove_partial()

    def remove_partial(self) -> None:
        if (inode := inode_of(*self.partial)) is None:
            return
        if not self.is_tree:
            os.unlink(self.partial.name, dir_fd=self.partial.directory)
        elif failure := remove_tree(*self.partial, inode):
            raise failure

    def give_up_source(self, present: NameAt) -> None:
        """The step after which the entry counts as done. A directory is then still to be removed."""
        if not self.is_tree:
            os.unlink(present.name, dir_fd=present.directory)
        elif not _try_rename(present, self.spent):
            os.mkdir(self.released.name, 0o700, dir_fd=self.released.directory)

    def remove_spent(self, throttle: Throttle | None = None) -> None:
        """What a stop leaves under the `throttle` goes at once, since no later run would look for it."""
        if self.is_tree and is_there(self.released):
            self._remove_in_place(throttle)
            return
        if throttle and self.is_tree:
            remove_tree(*self.spent, self.inode, throttle)
        if self.is_tree and is_there(self.spent) and (failure := remove_tree(*self.spent, self.inode)):
            raise failure

    def _remove_in_place(self, throttle: Throttle | None) -> None:
        def pace() -> None:
            if throttle and throttle.wait():
                throttle.count(1)

        try:
            if is_there(self.source):
                copying.remove_copied(self.source, self.copy, pace)
        finally:
            os.rmdir(self.released.name, dir_fd=self.released.directory)


def staged_directory(token: str, first_inode: int) -> str:
    """Returns the name under which a batch prepares a directory."""
    return f"{REMNANT_PREFIX}{token}-{first_inode}.dir"


def _try_rename(old: NameAt, new: NameAt) -> bool:
    """Returns False for a directory in a lower layer of overlayfs, which cannot be renamed."""
    try:
        rename(old, new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def rename(old: NameAt, new: NameAt) -> None:
    rename_new(old.directory, old.name, new.name)


def is_there(entry: NameAt) -> bool:
    return inode_of(*entry) is not None


def recover(form: Form, names: list[str], note: JournalData) -> Outcome:
    """Raises `OSError` if it cannot tell yet, as when a disk is not mounted."""
    batch, outcome = NotedBatch(names, note), Outcome()
    with contextlib.ExitStack() as stack:
        target = source = stack.enter_context(noted_directory(note))
        if destination := note.get("destination"):
            cursor = stack.enter_context(Cursor(open_directory(destination["path"])))
            go_to_noted(cursor, (), destination["inode"])
            if not _go_down(cursor, note, staged_directory(note["token"], batch.inodes[0])):
                return outcome
            stack.enter_context(_restored(cursor, note))
            target = cursor.descriptor
            if destination["renames"]:  # it may still have copied what the filesystem would not rename
                outcome = _recover_renames(batch, source, target)
        return _Copies(form, batch, source, target, outcome).recover()


def _restored(cursor: Cursor, note: JournalData) -> contextlib.AbstractContextManager[None]:
    mtime = note["destination"]["mtimes"][len(cursor.parts)]
    return restored_after_recovery(cursor.descriptor, {"at": note["at"], "directory_mtime": mtime})


def _go_down(cursor: Cursor, note: JournalData, staged: str) -> bool:
    """Goes from `move_to` to the batch's directory, tidying on the way. Returns False if it was never made."""
    for name in note["destination"]["parts"]:
        with _restored(cursor, note), contextlib.suppress(FileNotFoundError):
            os.rmdir(staged, dir_fd=cursor.descriptor)
        try:
            cursor.enter(name)
        except (FileNotFoundError, NotADirectoryError, MountError):
            return False
    return True


def _recover_renames(batch: NotedBatch, source: int, target: int) -> Outcome:
    moved = {
        offset: name
        for offset, name in enumerate(batch.names)
        if offset not in batch.note["taken"] and inode_of(target, name) == batch.inodes[offset]
    }
    warnings = put_back_parted(batch, source, target, moved, "move_to")
    return Outcome(done=list(moved.values()), warnings=warnings)


class _Copies:
    """A family is done exactly if its item's source has gone and its copy is there."""

    def __init__(self, form: Form, batch: NotedBatch, source: int, target: int, renames: Outcome) -> None:
        self._batch, self._outcome = batch, renames
        self._renamed = set(renames.done)
        self._encoding = form.encoding
        self._transfers = [
            Transfer.of(form, NameAt(source, name), target, batch.note["token"], inode, bool(batch.tree(offset)))
            for offset, (name, inode) in enumerate(zip(batch.names, batch.inodes, strict=True))
        ]

    def recover(self) -> Outcome:
        for transfer in self._transfers:
            transfer.remove_partial()
            try:
                transfer.put_back()
            except FileExistsError:
                self._warn("an interrupted run set it aside, and something else has its name now", transfer.aside)
        for family in self._batch.families():
            is_done = self._has_copy(family[0]) and not self._has_source(family[0])
            for offset in filter(self._has_copy, family):
                if is_done:
                    self._complete(offset)
                elif self._has_source(offset) and self._is_duplicate(offset):
                    self._transfers[offset].withdraw_copy()
        return self._outcome

    def _complete(self, offset: int) -> None:
        transfer = self._transfers[offset]
        if self._has_source(offset):  # a companion
            if not self._is_duplicate(offset):
                return
            transfer.give_up_source(transfer.source)
        self._outcome.done.append(transfer.source.name)
        try:
            transfer.remove_spent()
        except OSError as error:
            left = transfer.spent if is_there(transfer.spent) else transfer.source
            self._warn(f"its copy is complete, but it cannot be removed ({cause(error)})", left)

    def _has_source(self, offset: int) -> bool:
        transfer = self._transfers[offset]
        return not is_there(transfer.released) and self._batch.is_at(offset, *transfer.source)

    def _has_copy(self, offset: int) -> bool:
        """Whether what has the copy's name is the dead run's work."""
        copy = self._transfers[offset].copy
        if offset in self._batch.note["taken"] or copy.name in self._renamed or not is_there(copy):
            return False
        return abs(copy.status().st_mtime - self._batch.mtimes[offset]) <= _COARSEST_MTIME

    def _is_duplicate(self, offset: int) -> bool:
        transfer = self._transfers[offset]
        if not (is_same := is_copy(transfer.source, transfer.copy, self._encoding)):
            self._warn("an interrupted run had copied it, and the two now differ, so both stay", transfer.source)
        return is_same

    def _warn(self, text: str, entry: NameAt) -> None:
        self._outcome.warnings.append(f"{text}: {escape(noted_path(self._batch.note, entry.name))}")
