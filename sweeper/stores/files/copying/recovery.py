"""Works out how far an interrupted compression or move had come, and leaves each item in exactly one place."""

import contextlib
import os
from array import array
from binascii import a2b_base64

from sweeper._text import escape
from sweeper.core.batch import JournalData, Outcome
from sweeper.errors import cause
from sweeper.linux.copying import Name, is_copy
from sweeper.linux.cursor import Cursor, MountError, MovedError, open_directory
from sweeper.stores.files.copying import steps
from sweeper.stores.files.copying.destination import staged_directory
from sweeper.stores.files.copying.steps import Form, Transfer
from sweeper.stores.files.recovery import is_still_there
from sweeper.stores.files.renaming import families_of, inode_of, put_back_parted
from sweeper.stores.files.timestamps import restored_after_recovery

_COARSEST_MTIME = 2.0  # that of FAT


def recover(form: Form, names: list[str], note: JournalData) -> Outcome:
    """Raises `OSError` if it cannot tell yet, as when a disk is not mounted."""
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(_open(note["root"], note["root_inode"]))
        source.go_to(note["parts"])
        if source.identity[1] != note["directory_inode"]:
            raise MovedError
        stack.enter_context(restored_after_recovery(source.descriptor, note))
        target = source
        if destination := note.get("destination"):
            target = stack.enter_context(_open(destination["path"], destination["inode"]))
            if not _go_down(target, note):
                return Outcome()
            stack.enter_context(_restored(target, note))
        outcome = Outcome()
        if destination and destination["renames"]:  # it may still have copied what the filesystem would not rename
            outcome = _recover_renames(source.descriptor, target.descriptor, names, note)
        return _Copies(form, source.descriptor, target.descriptor, names, note, outcome).recover()


def _open(path: str, inode: int) -> Cursor:
    cursor = Cursor(open_directory(path))
    if cursor.identity[1] != inode:
        cursor.close()
        raise MovedError
    return cursor


def _restored(cursor: Cursor, note: JournalData) -> contextlib.AbstractContextManager[None]:
    mtime = note["destination"]["mtimes"][len(cursor.parts)]
    return restored_after_recovery(cursor.descriptor, {"at": note["at"], "directory_mtime": mtime})


def _go_down(cursor: Cursor, note: JournalData) -> bool:
    """Goes from `move_to` to the batch's directory, tidying on the way. Returns False if it was never made."""
    staged = staged_directory(note["token"], array("Q", a2b_base64(note["inodes"]))[0])
    for name in note["destination"]["parts"]:
        with _restored(cursor, note), contextlib.suppress(FileNotFoundError):
            os.rmdir(staged, dir_fd=cursor.descriptor)
        try:
            cursor.enter(name)
        except (FileNotFoundError, NotADirectoryError, MountError):
            return False
    return True


def _recover_renames(source: int, target: int, names: list[str], note: JournalData) -> Outcome:
    inodes = array("Q", a2b_base64(note["inodes"]))
    moved = {
        offset: name
        for offset, name in enumerate(names)
        if offset not in note["taken"] and inode_of(target, name) == inodes[offset]
    }
    warnings = put_back_parted(source, names, note, target, moved, "move_to")
    return Outcome(done=list(moved.values()), warnings=warnings)


class _Copies:
    """A family is done exactly if its item's source has gone and its copy is there."""

    def __init__(
        self, form: Form, source: int, target: int, names: list[str], note: JournalData, renames: Outcome
    ) -> None:
        self._note, self._outcome = note, renames
        self._renamed = set(renames.done)
        self._encoding = form.encoding
        self._inodes, self._mtimes = array("Q", a2b_base64(note["inodes"])), array("d", a2b_base64(note["mtimes"]))
        self._transfers = [
            Transfer.of(form, Name(source, name), target, note["token"], inode, str(offset) in note["trees"])
            for offset, (name, inode) in enumerate(zip(names, self._inodes, strict=True))
        ]

    def recover(self) -> Outcome:
        for transfer in self._transfers:
            transfer.remove_partial()
            try:
                transfer.put_back()
            except FileExistsError:
                self._warn("an interrupted run set it aside, and something else has its name now", transfer.aside)
        for family in families_of(len(self._transfers), self._note):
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
            left = transfer.spent if steps.is_there(transfer.spent) else transfer.source
            self._warn(f"its copy is complete, but it cannot be removed ({cause(error)})", left)

    def _has_source(self, offset: int) -> bool:
        if steps.is_there(self._transfers[offset].released):
            return False
        return is_still_there(*self._transfers[offset].source, self._note, self._inodes[offset], self._mtimes[offset])

    def _has_copy(self, offset: int) -> bool:
        """Whether what has the copy's name is the dead run's work."""
        copy = self._transfers[offset].copy
        if offset in self._note["taken"] or copy.name in self._renamed or not steps.is_there(copy):
            return False
        return abs(copy.status().st_mtime - self._mtimes[offset]) <= _COARSEST_MTIME

    def _is_duplicate(self, offset: int) -> bool:
        transfer = self._transfers[offset]
        if not (is_same := is_copy(transfer.source, transfer.copy, self._encoding)):
            self._warn("an interrupted run had copied it, and the two now differ, so both stay", transfer.source)
        return is_same

    def _warn(self, text: str, entry: Name) -> None:
        path = "/".join((self._note["root"], *self._note["parts"], entry.name))
        self._outcome.warnings.append(f"{text}: {escape(path)}")
