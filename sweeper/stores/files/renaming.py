"""Renames an item and its companions into another directory, all or none."""

import contextlib
import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from sweeper.core.batch import Outcome
from sweeper.core.veto import Veto
from sweeper.errors import cause
from sweeper.guards.facts import Item
from sweeper.linux.syscalls import rename_new

LastLook = Callable[[Item], Veto | None]
Take = Callable[[int, str, Sequence[Item], LastLook, Outcome], None]
"""What is done, in place of deletion, with an item and its companions. It gets their directory and its path."""
ITEM_STAYED = Veto("changed", "its item stayed")
COMPANION_STAYED = Veto("changed", "its companion stayed")


class Renamer(ABC):
    """An open directory on the same mount as the items, inside a worker."""

    failure = "not moved"

    def __init__(self, descriptor: int, path: str) -> None:
        self._descriptor, self._path = descriptor, path

    @abstractmethod
    def mover(self, prefix: str) -> Callable[[int, str, str], None]:
        """Returns a function that moves a file, given its directory, its name there and its name after `prefix`."""

    @abstractmethod
    def new_name(self, prefix: str, name: str) -> str: ...

    @classmethod
    def why_not_moved(cls, error: OSError) -> str:
        # The mount is the same, so this is a directory of an overlay's lower layer, or one under another quota.
        return f"{cls.failure}: {'the filesystem cannot rename it' if error.errno == errno.EXDEV else cause(error)}"

    def move_family(
        self, directory: int, prefix: str, items: Sequence[Item], last_look: LastLook, outcome: Outcome
    ) -> None:
        """Moves an item and its companions, or none of them. `last_look` is asked after a directory's move."""
        move, moved = self.mover(prefix), list[str]()
        veto = failed = None
        for item in items:
            try:
                move(directory, item.name, item.name)
            except FileNotFoundError:
                outcome.skipped.append((item.name, Veto("changed", "vanished")))
                if not moved:
                    outcome.skipped += [(each.name, ITEM_STAYED) for each in items[1:]]
                    return
                items = [each for each in items if each is not item]
                continue
            except OSError as error:
                outcome.failed.append((failed := item.name, self.why_not_moved(error)))
                veto = COMPANION_STAYED if moved else ITEM_STAYED
                break
            moved.append(item.name)
            if item.tree and (veto := self._replaced(prefix, item) or last_look(item)):
                break
        if veto is None:
            outcome.done += moved
            return
        stuck = [name for name in reversed(moved) if not self._put_back(directory, prefix, name, veto, outcome)]
        outcome.skipped += [(each.name, veto) for each in items if each.name not in (failed, *stuck)]

    def _replaced(self, prefix: str, item: Item) -> Veto | None:
        assert item.planned
        found = os.lstat(self.new_name(prefix, item.name), dir_fd=self._descriptor)
        return None if found.st_ino == item.planned.inode else Veto("changed")

    def _put_back(self, directory: int, prefix: str, name: str, veto: Veto, outcome: Outcome) -> bool:
        new_name = self.new_name(prefix, name)
        try:
            rename_new(self._descriptor, new_name, name, directory)
        except OSError as error:
            outcome.done.append(name)
            reason = f"kept by {veto}, but could not be renamed back from {self._path}/{new_name}: {cause(error)}"
            outcome.failed.append((name, reason))
            return False
        return True


def inode_of(directory: int, name: str) -> int | None:
    with contextlib.suppress(FileNotFoundError):
        return os.lstat(name, dir_fd=directory).st_ino
    return None
