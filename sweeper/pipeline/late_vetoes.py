"""Keeps what must stay after all, once a run is under way: what is newly held, and all that goes only after it."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, filterfalse

from sweeper.core.batch import Batch, Outcome
from sweeper.core.holds import Hold
from sweeper.core.listing import SEPARATOR, TrashListing
from sweeper.core.plan import Plan, Step
from sweeper.core.ties import Tie, goes_after, stays_with
from sweeper.core.veto import Veto
from sweeper.host.context import RunContext
from sweeper.planning.gates import guard_for
from sweeper.records.holds.store import holds_path, read_holds, state_dirs
from sweeper.records.locks import claim
from sweeper.stores.holds import HoldGuard
from sweeper.stores.interface import Actor

Skipped = list[tuple[str, Veto]]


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


class _Progress:
    """How far the sets of one root and of its trash have got. A member of a chain that is in no set counts as one."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._batches = batches
        self.sizes = Counter[Tie]()
        """How many items each set has in the plan."""
        self.gone = Counter[Tie]()
        """How many of them have gone. A set is a key here only once it has begun to go."""
        self.refused: dict[Tie, Veto] = {}
        self.stayed: dict[Tie, str] = {}
        """The path of a set's member that was refused or has failed. The others may have gone before it."""
        in_trash = [batch for batch in batches if isinstance(batch.listing, TrashListing)]
        for batch in batches:
            if not isinstance(batch.listing, TrashListing):
                self.sizes.update(_sets_of(batch, _without_companions(batch)))
        # In a root the plan's order will not do, since a limit can give another policy's chain any order.
        self.after = goes_after(self.sizes)
        """From a set to the next in its chain, which must have gone first."""
        latest: dict[str, Tie] = {}
        for batch in in_trash:  # a chain there spans runs, whose places do not compare
            for position, each in zip(batch.positions, _sets_of(batch, batch.positions), strict=True):
                if each not in self.sizes:
                    if later := latest.get(chain := batch.ties[position].name):
                        self.after[each] = later
                    latest[chain] = each
                self.sizes[each] += position not in batch.listing.owners

    def left(self, each: Tie) -> int:
        """Returns how many of a set's items have not gone yet."""
        return self.sizes[each] - self.gone[each]

    @cached_property
    def parts(self) -> dict[Tie, list[tuple[Batch, list[int]]]]:
        """Where each set is in the plan. Most runs never ask."""
        parts = defaultdict(list)
        for batch in self._batches:
            for each, positions in _by_set(batch):
                parts[each].append((batch, positions))
        return parts


class TieWatch:
    """Lets a set start only once all that it goes after has gone, and the guards have passed all of it.

    Tied batches run one at a time. Within one that has several items, the actor does the same.
    """

    def __init__(self, plan: Plan, actor: Actor, holds: HoldWatch) -> None:
        self._actor, self._holds = actor, holds
        by_root: dict[int, list[Batch]] = {}
        for root, batch in plan.steps():
            if _is_tied(batch):
                by_root.setdefault(id(root), []).append(batch)
        self._progress = {root: _Progress(batches) for root, batches in by_root.items()}

    def has_begun(self, step: Step) -> bool:
        """Whether a part of the step's first set has gone, so that the rest must follow."""
        root, batch = step
        return _is_tied(batch) and _set_at(batch, batch.positions[0]) in self._progress[id(root)].gone

    def starts_set(self, step: Step) -> bool:
        """Whether the step begins a set that further steps must finish."""
        if not _is_tied(batch := step.batch) or self.has_begun(step):
            return False
        last = _set_at(batch, batch.positions[-1])
        left = self._progress[id(step.root)].left(last)
        return left > _sets_of(batch, _without_companions(batch)[-left:]).count(last)

    def split(self, step: Step) -> tuple[Skipped, Batch | None]:
        """Call it just before a step starts. Returns what must stay, and the rest of the batch."""
        if not _is_tied(batch := step.batch):
            return [], batch
        sets, counts = self._progress[id(step.root)], Counter(_sets_of(batch, _without_companions(batch)))
        self._refuse_what_must_wait(sets, counts)
        if sets.refused.keys().isdisjoint(counts):
            return [], batch
        skipped, rest = Skipped(), list[int]()
        for each, positions in _by_set(batch):
            if each in sets.refused and each in counts:  # companions that were handed back must follow their item
                skipped += self._with_vetoes(batch.part(positions), sets.refused[each])
            else:
                rest += positions
        return skipped, batch.part(rest) if rest else None

    def note(self, step: Step, outcome: Outcome) -> None:
        if not _is_tied(batch := step.batch):
            return
        sets, positions = self._progress[id(step.root)], _without_companions(batch)
        if len(outcome.done) == len(batch.positions):
            sets.gone.update(_sets_of(batch, positions))
            return
        items = replace(batch, positions=positions).names()
        done, stayed = set(outcome.done), {name for name, _ in (*outcome.skipped, *outcome.failed)}
        sets.gone.update(_sets_of(batch, compress(positions, map(done.__contains__, items))))
        for position in compress(positions, map((stayed - done).__contains__, items)):
            if (each := _set_at(batch, position)) not in sets.refused:
                sets.stayed[each] = _path(batch, position)
                sets.refused[each] = stays_with(sets.stayed[each], is_same_set=True)

    def _refuse_what_must_wait(self, sets: _Progress, counts: Mapping[Tie, int]) -> None:
        """`counts` has the sets of a step in order, each with how many of its items the step takes."""
        going: set[Tie] = set()
        for each, count in counts.items():
            if each in sets.refused:
                continue
            if each not in sets.gone:
                if (later := sets.after.get(each)) and later not in going and sets.left(later):
                    batch, positions = sets.parts[later][0]
                    needing = sets.stayed.get(later) or _path(batch, positions[0])
                    sets.refused[each] = stays_with(needing, is_same_set=False)
                    continue
                if sets.sizes[each] > count and (veto := self._recheck(sets.parts[each])):
                    sets.refused[each] = veto
                    continue
            going.add(each)

    def _recheck(self, parts: Iterable[tuple[Batch, list[int]]]) -> Veto | None:
        """Asks the guards about every member of a set before the first one goes."""
        for whole in (batch.part(positions) for batch, positions in parts):
            if self._own_veto(whole):
                culprit = next(filter(self._own_veto, _items(whole)), whole)
                return stays_with(_path(culprit, culprit.positions[0]), is_same_set=True)
        return None

    def _with_vetoes(self, batch: Batch, refusal: Veto) -> Iterator[tuple[str, Veto]]:
        """The member for whose sake a set stays is shown with its own reason."""
        for item in _items(batch):
            veto = (refusal.guard == "set" and self._own_veto(item)) or refusal
            yield from ((name, veto) for name in item.names())

    def _own_veto(self, batch: Batch) -> Veto | None:
        return next((veto for _, veto in self._holds.split(batch)[0]), None) or self._actor.recheck(batch)


def _is_tied(batch: Batch) -> bool:
    return bool(batch.ties) and not batch.veto


def _sets_of(batch: Batch, positions: Iterable[int]) -> list[Tie]:
    """Returns the set of each position. In the trash, the run tells a set from a later one with the same names."""
    ties = map(batch.ties.__getitem__, positions)
    if isinstance(batch.listing, TrashListing):
        return [Tie(batch.listing.run + SEPARATOR + name, place) for name, place in ties]
    return list(ties)


def _set_at(batch: Batch, position: int) -> Tie:
    return _sets_of(batch, [position])[0]


def _by_set(batch: Batch) -> Iterator[tuple[Tie, list[int]]]:
    return ((_set_at(batch, positions[0]), positions) for _, positions in batch.sets())


def _without_companions(batch: Batch) -> Sequence[int]:
    owners = batch.listing.owners
    return list(filterfalse(owners.__contains__, batch.positions)) if owners else batch.positions


def _items(batch: Batch) -> Iterator[Batch]:
    """Yields each item with its companions."""
    return map(batch.part, batch.families())


def _path(batch: Batch, position: int) -> str:
    listing = batch.listing
    return listing.origins[position] if isinstance(listing, TrashListing) else batch.part([position]).names()[0]
