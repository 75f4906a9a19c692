"""Applies the holds that are placed while a run is deleting."""

import contextlib
import os
from collections.abc import Iterator

from sweeper.core.batch import Batch
from sweeper.core.holds import Hold
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.host.context import RunContext
from sweeper.planning.gates.holds import guard_for
from sweeper.records.holds.claims import claim, end_claim
from sweeper.records.holds.store import holds_path, read_holds, state_dirs
from sweeper.stores.holds import HoldGuard


class HoldWatch:
    """Costs one look at the file's status for each batch, for as long as no hold is new since the plan."""

    def __init__(self, plan: Plan, context: RunContext) -> None:
        self._plan, self._context = plan, context
        self._serials = dict.fromkeys(state_dirs(context.config), 0)
        self._seen: list[object] | None = None
        self._guard: HoldGuard | None = None

    @property
    def is_stale(self) -> bool:
        """Whether the holds have changed since they were read."""
        return self._versions() != self._seen

    def refresh(self) -> None:
        """Reads the holds again if they have changed. Raises `SweeperError` if they cannot be read."""
        if (versions := self._versions()) == self._seen:
            return
        holds: set[Hold] = set()
        for directory in self._serials:
            stored = read_holds(directory)
            self._serials[directory] = stored.serial
            holds.update(hold for hold in stored.holds if hold.terms.is_active(self._plan.now))
        is_bound = any(batch.verb.obeys_holds for _, batch in self._plan.steps())
        new = list(holds.difference(self._plan.holds)) if is_bound else []
        self._guard = guard_for(new, [root.inventory for root in self._plan.roots], self._context)
        self._seen = versions

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes a new hold wait for the block's end. In the block, start no batch once `is_stale`."""
        with contextlib.ExitStack() as claims:
            for directory, serial in self._serials.items():
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # it has no holds either
                    claims.callback(end_claim, claim(directory, serial))
            yield

    def split(self, batch: Batch) -> tuple[list[tuple[str, Objection]], Batch | None]:
        """Returns the names that new holds keep, and what is left of the batch."""
        if not (guard := self._guard) or batch.veto:
            return [], batch
        parts = list(guard.sift(batch))
        skipped = [(name, part.veto) for part in parts if part.veto for name in part.names()]
        if not skipped:
            return [], parts[0]
        rest = [position for part in parts if not part.veto for position in part.positions]
        return skipped, batch.part(rest) if rest else None

    def _versions(self) -> list[object]:
        return [_version(holds_path(directory)) for directory in self._serials]


def _version(path: str) -> object:
    try:
        status = os.lstat(path)
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
