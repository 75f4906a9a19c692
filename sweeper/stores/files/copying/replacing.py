"""Replaces an item and its companions by copies, compressed or elsewhere, inside a confined worker.

The copies are written under passing names, synced, read back and renamed. Only then, after a last look, do the sources
go, the item first. Until the item has gone, any trouble takes all the copies back.
"""

import contextlib
import errno
import os
from collections.abc import Iterator, Sequence

from sweeper._text import escape
from sweeper.core.batch import Outcome
from sweeper.core.veto import Veto
from sweeper.core.weight import Weight
from sweeper.errors import cause
from sweeper.guards.facts import Item
from sweeper.guards.item_guards import differs
from sweeper.linux import copying
from sweeper.linux.copying import NameAt
from sweeper.linux.lease import is_open_elsewhere
from sweeper.linux.mounts import space
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.linux.tree import BLOCK, TreeScanOptions, read_tree
from sweeper.stores.files.copying import steps
from sweeper.stores.files.copying.destination import HARD_LINKED, obstacle
from sweeper.stores.files.copying.steps import Form, Transfer
from sweeper.stores.files.listing import PathBatch, fingerprint, weight_of
from sweeper.stores.files.opener import VANISHED, VetoError
from sweeper.stores.files.renaming import COMPANION_STAYED, ITEM_STAYED, LastLook, inode_of


class Replacer:
    """For one batch. `target` is the open directory that gets the copies, and `path` is its path with a slash."""

    def __init__(self, form: Form, batch: PathBatch, stop: Stop, target: int, path: str, trust_leases: bool) -> None:
        self._form, self._verb, self._token, self._stop = form, batch.verb, batch.token, stop
        self._target, self._path, self._trust_leases = target, path, trust_leases
        self.freed: list[Weight] = []
        self._published: dict[Transfer, int | None] = {}
        self._culprit = ""

    def move_family(
        self, directory: int, prefix: str, items: Sequence[Item], last_look: LastLook, outcome: Outcome
    ) -> None:
        family = [(item, self._transfer(directory, item)) for item in items]
        self._published, self._culprit = {}, items[0].name
        try:
            weights = self._copy(family)
            self._check_sources(family, last_look)
            self._culprit = items[0].name
            family[0][1].give_up_source(family[0][1].at_last_look)
        except (OSError, StoppedError, VetoError) as error:
            self._report(error, family, outcome)
            self._take_back(family, prefix, outcome)
            return
        given_up = []
        for number, (item, transfer) in enumerate(family):
            with _noting_leftover(transfer, prefix, outcome):
                if number:
                    transfer.give_up_source(transfer.at_last_look)
                outcome.done.append(item.name)
                given_up.append((transfer, weights[number]))
        for transfer, weight in given_up:  # last, as a tree can take hours, and the last look would be stale by then
            with _noting_leftover(transfer, prefix, outcome):
                transfer.remove_spent(self._stop.throttle)
                self.freed.append(weight)

    def _transfer(self, directory: int, item: Item) -> Transfer:
        assert item.planned
        source = NameAt(directory, item.name)
        return Transfer.of(self._form, source, self._target, self._token, item.planned.inode, bool(item.tree))

    def _copy(self, family: Sequence[tuple[Item, Transfer]]) -> list[Weight]:
        """Puts the copies in place, and returns the space that each entry's replacement frees."""
        weights = [weight_of(transfer.source.status(), item.tree) for item, transfer in family]
        for (_, transfer), weight in zip(family, weights, strict=True):
            if veto := obstacle(transfer.copy, self._path) or (HARD_LINKED if weight.links else None):
                raise VetoError(veto)
        # Or each of a thousand items would first fill the disk for everybody.
        if not self._verb.is_in_place and sum(weight.bytes for weight in weights) > space(self._target).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        for item, transfer in family:
            self._culprit = item.name
            copying.copy(transfer.source, transfer.partial, self._form.encoding, self._stop)
        for item, transfer in reversed(family):  # whoever sees the item then finds its companions
            self._culprit, inode = item.name, inode_of(*transfer.partial)
            steps.rename(transfer.partial, transfer.copy)
            self._published[transfer] = inode
        os.fsync(self._target)
        if self._verb.is_in_place:
            taken = family[0][1].copy.status().st_blocks * BLOCK
            return [Weight(max(weights[0].occupied - taken, 0))]
        return weights

    def _check_sources(self, family: Sequence[tuple[Item, Transfer]], last_look: LastLook) -> None:
        """Copying takes time, so what the guards were told before it may no longer hold."""
        # Files come last: they keep their names, so they could be written to while a tree is read.
        for item, transfer in sorted(family, key=lambda member: not member[0].tree):
            self._culprit = item.name
            if item.tree:
                transfer.set_aside()
            present = transfer.at_last_look
            if self._trust_leases:
                with contextlib.closing(copying.regular_files(present, self._stop)) as files:
                    if any(map(is_open_elsewhere, files)):
                        raise VetoError(Veto("in-use", "a process has it open"))
            if veto := last_look(item):
                raise VetoError(veto)
            if self._differs(item, present) or inode_of(*transfer.copy) != self._published[transfer]:
                raise VetoError(Veto("changed"))

    def _differs(self, item: Item, present: NameAt) -> bool:
        assert item.planned
        tree = read_tree(*present, TreeScanOptions(Stop())) if item.tree else None
        return differs(item.planned, fingerprint(present.status(), tree))

    def _report(self, error: Exception, family: Sequence[tuple[Item, Transfer]], outcome: Outcome) -> None:
        """Gives each entry one line. A stopped run leaves them for the next without one."""
        names = [item.name for item, _ in family]
        if isinstance(error, VetoError):
            outcome.skipped += [(name, error.veto) for name in names]
        elif isinstance(error, OSError):
            item, transfer = family[names.index(self._culprit)]
            present = transfer.aside if steps.is_there(transfer.aside) else transfer.source
            if not steps.is_there(present):
                outcome.skipped.append((item.name, VANISHED))
            elif self._differs(item, present):  # and so the copy went wrong
                outcome.skipped.append((item.name, Veto("changed")))
            else:
                outcome.failed.append((item.name, f"not {self._verb.past}: {cause(error)}"))
            stayed = ITEM_STAYED if item.name == names[0] else COMPANION_STAYED
            outcome.skipped += [(name, stayed) for name in names if name != item.name]

    def _take_back(self, family: Sequence[tuple[Item, Transfer]], prefix: str, outcome: Outcome) -> None:
        for item, transfer in family:
            try:
                transfer.put_back()
            except OSError as error:
                outcome.failed.append(
                    (item.name, f"it could not be renamed back from {prefix}{transfer.aside.name}: {cause(error)}")
                )
            try:
                if transfer in self._published and inode_of(*transfer.copy) == self._published[transfer]:
                    transfer.withdraw_copy()
                transfer.remove_partial()
            except OSError as error:
                where = escape(self._path + (transfer.copy if transfer in self._published else transfer.partial).name)
                outcome.warnings.append(f"cannot remove a copy that is not needed ({cause(error)}): {where}")


@contextlib.contextmanager
def _noting_leftover(transfer: Transfer, prefix: str, outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        left = next(filter(steps.is_there, (transfer.spent, transfer.aside)), transfer.source).name
        reason = f"its copy is complete, but {prefix}{left} cannot be removed: {cause(error)}"
        outcome.failed.append((transfer.source.name, reason))
