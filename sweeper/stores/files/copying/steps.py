"""The names that an entry and its copy have on the way, and the steps that a worker and recovery share."""

import errno
import os
from typing import NamedTuple

from sweeper.linux import copying
from sweeper.linux.copying import Name
from sweeper.linux.remove import remove_tree
from sweeper.linux.stopping import Throttle
from sweeper.linux.syscalls import rename_new
from sweeper.stores.files.renaming import inode_of
from sweeper.stores.selection.names import REMNANT_PREFIX


class Form(NamedTuple):
    """How a copy differs from its source."""

    suffix: str
    encoding: copying.Encoding


class Transfer(NamedTuple):
    """One entry. No scan selects any of the passing names."""

    source: Name
    copy: Name
    partial: Name
    """The copy until it is complete."""
    aside: Name
    """A source directory during the last look at it."""
    spent: Name
    """A source directory that has passed that look, while it is removed."""
    released: Name
    """An empty directory. It says that a source directory which cannot be renamed is being removed where it is."""
    inode: int
    """The source's."""
    is_tree: bool

    @classmethod
    def of(cls, form: Form, source: Name, target: int, token: str, inode: int, is_tree: bool) -> "Transfer":
        # The parts of a split batch share its token. No two of its entries share an inode: hard links are not copied.
        stem = f"{REMNANT_PREFIX}{token}-{inode}"
        copy, partial = Name(target, source.name + form.suffix), Name(target, stem + ".part")
        aside, spent, released = (source._replace(name=stem + suffix) for suffix in (".look", ".done", ".gone"))
        return cls(source, copy, partial, aside, spent, released, inode, is_tree)

    @property
    def at_last_look(self) -> Name:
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

    def give_up_source(self, present: Name) -> None:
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


def _try_rename(old: Name, new: Name) -> bool:
    """Returns False for a directory in a lower layer of overlayfs, which cannot be renamed."""
    try:
        rename(old, new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def rename(old: Name, new: Name) -> None:
    rename_new(old.directory, old.name, new.name)


def is_there(entry: Name) -> bool:
    return inode_of(*entry) is not None
