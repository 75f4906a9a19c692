"""Removes directories that the guards have passed. Each loses its name first, so that no part passes for the whole."""

import contextlib
import errno
import os

from sweeper.core.batch import Outcome
from sweeper.core.veto import Veto
from sweeper.errors import cause
from sweeper.guards.facts import Item
from sweeper.linux.files import OUT_OF_SPACE
from sweeper.linux.remove import remove_tree
from sweeper.linux.stopping import Throttle
from sweeper.linux.syscalls import rename_new
from sweeper.stores.files.listing import PathBatch, aside_name
from sweeper.stores.files.opener import VANISHED
from sweeper.stores.files.recheck import Recheck
from sweeper.stores.files.remnants import remnant_note
from sweeper.stores.files.unlinking import report

_CANNOT_RENAME = (*OUT_OF_SPACE, errno.EXDEV)  # overlayfs cannot rename a directory of a lower layer
_NOT_EMPTY = (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR, errno.ESTALE)


class TreeRemoval:
    """For one batch, in the directory that `recheck` has entered. It records in `outcome` why a tree did not go."""

    def __init__(self, batch: PathBatch, recheck: Recheck, outcome: Outcome) -> None:
        self._listing, self._token, self._names = batch.listing, batch.token, recheck.names
        self._recheck, self._outcome = recheck, outcome
        self.renames_aside = not (batch.listing.rmdir_only or batch.listing.remnant or batch.in_place)

    def remove(self, position: int, item: Item, throttle: Throttle | None) -> bool | None:
        """Returns whether the directory was removed, or None if it must be tried again without renaming."""
        if not self._listing.rmdir_only:
            return self.set_aside(position, item) and self.finish(position, item, throttle)
        assert item.planned
        failure = remove_tree(self._recheck.descriptor, item.name, item.planned.inode, throttle, rmdir_only=True)
        if failure and failure.errno in _NOT_EMPTY:
            self._outcome.skipped.append((self._names[position], Veto("changed", "no longer empty")))
        elif failure:
            report(self._outcome, self._names[position], failure)
        return failure is None

    def set_aside(self, position: int, item: Item) -> bool | None:
        """The first half of `remove`. Returns whether to `finish`, or None if the tree cannot be renamed."""
        name, doomed = self._names[position], self._doomed_name(position, item)
        if self.renames_aside:
            try:
                rename_new(self._recheck.descriptor, name, doomed)
            except OSError as error:
                if error.errno in _CANNOT_RENAME:
                    return None
                report(self._outcome, name, error)
                return False
        if veto := self._last_look(item, doomed):
            self._put_back(name, item.name, doomed, veto)
        return not veto

    def finish(self, position: int, item: Item, throttle: Throttle | None = None) -> bool:
        """Removes a tree that was set aside, and returns whether all of it went."""
        assert item.planned and item.tree
        name, doomed = self._names[position], self._doomed_name(position, item)
        if throttle and doomed == name:
            # Under its own name, a part of it would pass for the whole. So it goes at once, and the wait comes after.
            throttle.count(item.tree.entries - 1)
            throttle = None
        try:
            failure = remove_tree(self._recheck.cursor, doomed, item.planned.inode, throttle, files=item.tree.files)
        except OSError as error:  # there is no cursor
            failure = error
        if failure:
            self._leave_remnant(name, doomed, cause(failure))
        return failure is None

    def _doomed_name(self, position: int, item: Item) -> str:
        return aside_name(self._token, position) if self.renames_aside else item.name

    def _last_look(self, item: Item, doomed: str) -> Veto | None:
        """Once the directory has lost its name, no link can newly be pointed at it."""
        assert item.planned
        try:
            if os.lstat(doomed, dir_fd=self._recheck.descriptor).st_ino != item.planned.inode:
                return Veto("changed")
        except OSError:
            return VANISHED
        return self._recheck.links.veto(item, self.renames_aside)

    def _put_back(self, name: str, former: str, doomed: str, veto: Veto) -> None:
        try:
            if doomed != former and veto != VANISHED:
                rename_new(self._recheck.descriptor, doomed, former)
            self._outcome.skipped.append((name, veto))
        except OSError as error:
            # Not journalled as a remnant: a guard wants it kept, so a person must decide.
            reason = f"kept by {veto}, but could not be renamed back from {doomed}: {cause(error)}"
            self._outcome.failed.append((name, reason))

    def _leave_remnant(self, name: str, remnant: str, reason: str) -> None:
        listing = self._listing
        self._outcome.failed.append((name, f"{reason}; the rest is in {listing.prefix}{remnant}"))
        if not listing.remnant or listing.companion_note:
            with contextlib.suppress(OSError):  # somebody has moved it: it is no longer ours to finish
                note = remnant_note(listing.root.path, listing.parts, self._recheck.descriptor, name, remnant)
                self._outcome.unfinished.append(note)
