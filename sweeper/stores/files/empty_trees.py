"""`type = "empty_dir"`: tells the directories that have nothing in them but empty directories."""

import os

from sweeper.config.globs import is_reserved
from sweeper.linux.cursor import Cursor, open_directory
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity


class EmptyTrees:
    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._filled: set[Identity] = set()
        """Directories above some content. Without them, a walk would search a deep tree anew from each level."""

    def is_empty(self, parent: int, name: str) -> bool:
        """False for a tree that has a mount, a reserved name or a part that cannot be read."""
        with Cursor(os.dup(parent)) as cursor:
            try:
                if self._is_empty(cursor, name):
                    return True
            except PermissionError:
                if not cursor.parts:
                    return True  # it may be: as an item, it is held and reported as unreadable
            except OSError:
                pass
            self._filled.update(cursor.lineage[2:])
        return False

    def is_empty_at(self, path: str) -> bool:
        try:
            parent = open_directory(os.path.dirname(path))
        except OSError:
            return False
        try:
            return self.is_empty(parent, os.path.basename(path))
        finally:
            os.close(parent)

    def _is_empty(self, cursor: Cursor, name: str) -> bool:
        for subdirectories in cursor.descend([name]):
            self._stop.check()
            if cursor.identity in self._filled:
                return False
            with os.scandir(cursor.descriptor) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False) or is_reserved(entry.name):
                        return False
                    subdirectories.append(entry.name)
        return True
