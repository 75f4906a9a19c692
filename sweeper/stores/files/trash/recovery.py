"""Works out, from the trash, how far an interrupted move or expiry had come."""

import contextlib
import os

from sweeper.core.batch import JournalData, Outcome
from sweeper.linux.cursor import Cursor, MovedError, open_directory
from sweeper.records.trash_format import DELETING, entry_numbers
from sweeper.stores.files.renaming import put_back_parted
from sweeper.stores.files.timestamps import restored_after_recovery
from sweeper.stores.files.trash.directory import open_trash, opened


def recover(names: list[str], note: JournalData) -> Outcome:
    """Raises `OSError` if it cannot tell yet."""
    if os.stat(note["root"]).st_ino != note["root_inode"]:  # its filesystem is not mounted
        raise MovedError
    with contextlib.ExitStack() as stack:
        try:
            trash = stack.enter_context(open_trash(note["trash"]))
            batch = stack.enter_context(opened(note["batch"], trash))
        except FileNotFoundError:  # a move had not begun; an expiry had ended, and removed the empty batch
            return Outcome(done=names if note.get("expiry") else [])
        if note.get("expiry"):
            left = {name.removesuffix(DELETING) for name in os.listdir(batch)}
            return Outcome(done=[name for name in names if name not in left])
        return _recover_move(batch, names, note)


def _recover_move(batch: int, names: list[str], note: JournalData) -> Outcome:
    """An item was trashed exactly if it is in the batch. That it has left its directory proves nothing."""
    outcome, moved = Outcome(), {number: str(number) for number in entry_numbers(batch)}
    if "parts" in note:  # a batch that spans directories has neither trees nor companions
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), Cursor(open_directory(note["root"])) as cursor:
            cursor.go_to(note["parts"])
            if cursor.status.st_ino == note["directory_inode"]:
                with restored_after_recovery(cursor.descriptor, note):
                    outcome.warnings = put_back_parted(cursor.descriptor, names, note, batch, moved, "the trash")
    outcome.done = [name for number, name in enumerate(names) if number in moved]
    return outcome
