"""A worker's job for a batch that is compressed or moved: the guards are asked as for a deletion."""

import contextlib
import errno
import os
from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from sweeper._text import escape
from sweeper.core.batch import Outcome
from sweeper.core.weight import combined
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext, Item
from sweeper.linux.copying import Name
from sweeper.linux.cursor import MountError
from sweeper.linux.mounts import remote_mount_points
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import rename_new
from sweeper.linux.trace import is_within
from sweeper.stores.files.actions.destination import Destination, staged_directory
from sweeper.stores.files.actions.obstacles import blocked_way, obstacle
from sweeper.stores.files.actions.replacing import Replacer
from sweeper.stores.files.file_actor import Job
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.renaming import LastLook, Renamer


def fate_job(remove: Job, stop: Stop, destination: Destination | None, renamed: Container[str]) -> Job:
    """Returns the job. `renamed` has the roots whose items need no copying."""
    remote = remote_mount_points()

    def job(guard_context: GuardContext, batch: PathBatch) -> Outcome:
        if not batch.verb.keeps_data:
            return remove(guard_context, batch)
        root = batch.listing.root.path
        # An NFSv4 client that holds no delegation refuses a lease just as if the file were open.
        trust_leases = not any(is_within(root, mount) for mount in remote)
        with contextlib.ExitStack() as stack:
            taker = _Taker(batch, stop, destination, root in renamed, trust_leases, stack)
            outcome = remove(guard_context, replace(batch, take=taker.take))
            taker.finish(outcome)
        outcome.again = [replace(each, take=None) for each in outcome.again if isinstance(each, PathBatch)]
        return outcome

    return job


class _SameName(Renamer):
    """Leaves a family to `copier` if the filesystem will not rename it, as overlayfs and project quotas may."""

    def __init__(self, descriptor: int, path: str, copier: Replacer) -> None:
        super().__init__(descriptor, path)
        self._copier, self._must_copy = copier, False

    def mover(self, prefix: str) -> Callable[[int, str, str], None]:
        def move(directory: int, name: str, _: str) -> None:
            try:
                rename_new(directory, name, name, self._descriptor)
            except OSError as error:
                self._must_copy = error.errno == errno.EXDEV
                raise

        return move

    def new_name(self, prefix: str, name: str) -> str:
        return name

    def move_family(
        self, directory: int, prefix: str, items: Sequence[Item], last_look: LastLook, outcome: Outcome
    ) -> None:
        obstacles = (obstacle(Name(self._descriptor, item.name), self._path + "/") for item in items)
        if objection := next(filter(None, obstacles), None):
            outcome.skipped += [(item.name, objection) for item in items]
            return
        self._must_copy, tried = False, Outcome()
        super().move_family(directory, prefix, items, last_look, tried)
        if self._must_copy and not tried.done:
            self._copier.move_family(directory, prefix, items, last_look, outcome)
        else:
            outcome.done += tried.done
            outcome.skipped += tried.skipped
            outcome.failed += tried.failed


class _Taker:
    """Opens the directories only once the guards have passed an item, so that none is made for nothing."""

    def __init__(
        self,
        batch: PathBatch,
        stop: Stop,
        destination: Destination | None,
        renames: bool,
        trust_leases: bool,
        stack: contextlib.ExitStack,
    ) -> None:
        self._batch, self._stop, self._destination, self._stack = batch, stop, destination, stack
        self._renames, self._trust_leases = renames, trust_leases
        self._path = destination.path_for(batch.listing.prefix) if destination else batch.listing.prefix[:-1]
        self._mover: Renamer | Replacer | None = None
        self._to_sync: list[int] = []

    def take(self, directory: int, prefix: str, items: Sequence[Item], last_look: LastLook, outcome: Outcome) -> None:
        try:
            self._mover = self._mover or self._open(directory)
        except (NotADirectoryError, MountError) as error:
            outcome.skipped += [(item.name, blocked_way(error, self._path)) for item in items]
        except OSError as error:
            outcome.failed += [(item.name, f"not moved to {self._path}: {cause(error)}") for item in items]
        else:
            self._mover.move_family(directory, prefix, items, last_look, outcome)

    def finish(self, outcome: Outcome) -> None:
        """Syncs, or a power cut could bring back a source that the log says has gone, to stand in its copy's way."""
        if isinstance(self._mover, Replacer) and (self._batch.frees_space or not self._destination):
            outcome.freed = combined(self._mover.freed)
        try:
            for descriptor in self._to_sync if outcome.done else ():
                os.fsync(descriptor)
        except OSError as error:
            outcome.warnings.append(f"its changes may not be on disk yet ({cause(error)}): {escape(self._path)}")

    def _open(self, directory: int) -> Renamer | Replacer:
        self._stack.callback(os.close, target := os.dup(directory))
        self._to_sync = [target]
        if destination := self._destination:
            parts = destination.parts_for(self._batch.listing.prefix)
            staged = staged_directory(
                self._batch.token, self._batch.listing.fingerprint(self._batch.positions[0]).inode
            )
            target = self._stack.enter_context(destination.enter(parts, directory, staged)).descriptor
            self._to_sync.insert(0, target)
        copier = Replacer(self._batch, self._stop, target, self._path + "/", self._trust_leases)
        return _SameName(target, self._path, copier) if self._renames else copier
