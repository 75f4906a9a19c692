"""Keeps what must stay after all, once a run is under way: what is newly held, and all that goes only after it."""

import contextlib
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import field
from functools import partial
from itertools import islice

from sweeper._dataclass import dataclass
from sweeper.core.batch import Batch, Outcome
from sweeper.core.holds import Hold
from sweeper.core.inventory import TrashListing
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, Step
from sweeper.core.ties import Tie, goes_after, stays_with
from sweeper.host.context import RunContext
from sweeper.planning.gates import guard_for
from sweeper.records.holds.store import holds_path, read_holds, state_dirs
from sweeper.records.locks import claim
from sweeper.stores.holds import HoldGuard
from sweeper.stores.interface import Actor

Skipped = list[tuple[str, Objection]]


class HoldWatch:
    """Applies the holds that are new since the plan. While there is none, it costs one `lstat` for each batch."""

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
                    claims.enter_context(claim(directory, serial))
            yield

    def split(self, batch: Batch) -> tuple[Skipped, Batch | None]:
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


@dataclass(slots=True, eq=False)
class _Set:
    """A set, or a member of a chain that is in none."""

    after: "_Set | None" = None
    """The one of its chain that must have gone first."""
    parts: list[tuple[Batch, list[int]]] = field(default_factory=list)
    left: int = 0
    """How many of its items have not gone yet."""
    has_begun: bool = False
    refused: Objection | None = None
    stayed: str = ""
    """A member that was refused or has failed. The others may have gone before it."""


class TieWatch:
    """Lets a set start only once all that it goes after has gone, and the guards have passed all of it.

    Tied batches run one at a time. Within one that has several items, the actor does the same.
    """

    def __init__(self, plan: Plan, actor: Actor, holds: HoldWatch) -> None:
        self._actor, self._holds = actor, holds
        self._sets = defaultdict[tuple[int, str], dict[Tie, _Set]](partial(defaultdict, _Set))
        latest_in_trash: dict[tuple[int, str], _Set] = {}
        for step in plan.steps():
            root, run = _scope(step)
            for found, positions in self._sets_in(step):
                if run and not found.parts:  # a chain there spans runs, whose places do not compare
                    chain = root, step.batch.ties[positions[0]].name
                    found.after, latest_in_trash[chain] = latest_in_trash.get(chain), found
                found.parts.append((step.batch, positions))
                found.left += _count_items(step.batch, positions)
        # In a root the plan's order will not do, since a limit can give another policy's chain any order.
        for sets in (sets for (_, run), sets in self._sets.items() if not run):
            for earlier, later in goes_after(sets).items():
                sets[earlier].after = sets[later]

    def has_begun(self, step: Step) -> bool:
        """Whether a part of the step's first set has gone, so that the rest must follow."""
        return any(found.has_begun for found, _ in islice(self._sets_in(step), 1))

    def starts_set(self, step: Step) -> bool:
        """Whether the step begins a set that further steps must finish."""
        last = deque(self._sets_in(step), maxlen=1)
        return any(found.left > _count_items(step.batch, its) for found, its in last) and not self.has_begun(step)

    def split(self, step: Step) -> tuple[Skipped, Batch | None]:
        """Call it just before a step starts. Returns what must stay, and the rest of the batch."""
        batch, skipped, rest = step.batch, Skipped(), list[int]()
        going: set[_Set] = set()
        for found, positions in self._sets_in(step):
            # Companions that were handed back must follow their item.
            if (count := _count_items(batch, positions)) and not found.refused and not found.has_begun:
                if (later := found.after) and later.left and later not in going:
                    needing = later.stayed or _path(later.parts[0][0], later.parts[0][1][0])
                    found.refused = stays_with(needing, is_same_set=False)
                elif found.left > count:
                    self._recheck(found)
            if count and found.refused:
                skipped += self._with_objections(batch.part(positions), found.refused)
            else:
                going.add(found)
                rest += positions
        if not skipped:
            return [], batch
        return skipped, batch.part(rest) if rest else None

    def note(self, step: Step, outcome: Outcome) -> None:
        if not _is_tied(batch := step.batch):
            return
        done, stayed = set(outcome.done), {name for name, _ in (*outcome.skipped, *outcome.failed)}
        sets = self._sets[_scope(step)]
        for position, name in zip(batch.positions, batch.names(), strict=True):
            if position in batch.listing.owners:
                continue
            found = sets[batch.ties[position]]
            if name in done:
                found.left, found.has_begun = found.left - 1, True
            elif name in stayed and not found.refused:
                found.stayed = _path(batch, position)
                found.refused = stays_with(found.stayed, is_same_set=True)

    def _sets_in(self, step: Step) -> Iterator[tuple[_Set, list[int]]]:
        if _is_tied(step.batch):
            sets = self._sets[_scope(step)]
            yield from ((sets[tie], positions) for tie, positions in step.batch.sets())

    def _recheck(self, found: _Set) -> None:
        """Asks the guards about every member before the first one goes."""
        for whole in (batch.part(positions) for batch, positions in found.parts):
            if self._own_objection(whole):
                culprit = next(filter(self._own_objection, _items(whole)), whole)
                found.refused = stays_with(_path(culprit, culprit.positions[0]), is_same_set=True)
                return

    def _with_objections(self, batch: Batch, refusal: Objection) -> Iterator[tuple[str, Objection]]:
        """The member for whose sake a set stays is shown with its own reason."""
        for item in _items(batch):
            objection = (refusal.guard == "set" and self._own_objection(item)) or refusal
            yield from ((name, objection) for name in item.names())

    def _own_objection(self, batch: Batch) -> Objection | None:
        return next((objection for _, objection in self._holds.split(batch)[0]), None) or self._actor.recheck(batch)


def _is_tied(batch: Batch) -> bool:
    return bool(batch.ties) and not batch.veto


def _scope(step: Step) -> tuple[int, str]:
    """In the trash, the run tells a set from a later one with the same names."""
    listing = step.batch.listing
    return id(step.root), listing.run if isinstance(listing, TrashListing) else ""


def _count_items(batch: Batch, positions: list[int]) -> int:
    owners = batch.listing.owners
    return sum(each not in owners for each in positions) if owners else len(positions)


def _items(batch: Batch) -> Iterator[Batch]:
    """Yields each item with its companions."""
    return map(batch.part, batch.families())


def _path(batch: Batch, position: int) -> str:
    listing = batch.listing
    return listing.origins[position] if isinstance(listing, TrashListing) else batch.part([position]).names()[0]
