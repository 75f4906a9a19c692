"""Half-removed directories, as the journal names them."""

import os
from collections.abc import Iterable, Sequence

from sweeper.guards.facts import Place
from sweeper.stores.base import Note
from sweeper.system.cursor import Cursor, open_directory
from sweeper.system.syscalls import birth_time


def remnant_note(root: str, parts: Sequence[str], directory: int, name: str, remnant: str) -> Note:
    inode, born = os.lstat(remnant, dir_fd=directory).st_ino, birth_time(directory, remnant)
    return {"root": root, "parts": list(parts), "name": name, "remnant": remnant, "inode": inode, "born": born}


def remnant_exists(note: Note) -> bool:
    try:
        with Cursor(open_directory(note["root"])) as cursor:
            cursor.go_to(note["parts"])
            return _is_there(note, cursor.descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True


class Remnants:
    def __init__(self, notes: Iterable[Note]) -> None:
        self._notes: dict[tuple[str, ...], list[Note]] = {}
        for note in notes:
            if "remnant" in note:
                self._notes.setdefault((note["root"], *note["parts"]), []).append(note)

    def in_directory(self, place: Place, descriptor: int) -> dict[str, str]:
        """From each remnant's present name to its original one."""
        notes = self._notes.get((place.root.path, *place.parts), ())
        return {note["remnant"]: note["name"] for note in notes if _is_there(note, descriptor)}


def _is_there(note: Note, directory: int) -> bool:
    try:
        status = os.lstat(note["remnant"], dir_fd=directory)
    except FileNotFoundError:
        return False
    # A remnant left in place has an ordinary name, and its inode number is reused as soon as it is free.
    return bool(status.st_ino == note["inode"] and birth_time(directory, note["remnant"]) == note["born"])
