"""What somebody saw in a plan and agreed to, precisely enough to notice a change since."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from itertools import chain

from sweeper._dataclass import dataclass
from sweeper.core.compact import Digests, Packed
from sweeper.core.decision import flipped
from sweeper.core.listing import Listing
from sweeper.core.plan import Lapsed, Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.core.veto import Cause, Veto
from sweeper.errors import AbortError

StepKey = tuple[str, str]
"""An extra step's action, in lower case, and its target."""
_UNLOGGED = {verb.present for verb in Verb if not verb.word}
_FINAL = {verb.present for verb in Verb if verb.is_final}
_NOT_DUE = Veto("plan", "no longer due")
_NOT_FOUND = Veto("plan", "gone, or no longer selected")
_NOT_SCANNED = Veto("plan", "gone, or in a root that aborted")
_FOR_GOOD = "it was to go to the trash, but would now be deleted to free space"


@dataclass(frozen=True)
class Confirmation:
    """It only ever narrows a fresh plan."""

    steps: Mapping[StepKey, str] = field(default_factory=dict)
    aborts: Sequence[AbortError] = ()
    saved: list[Packed] | None = None
    """The targets, if it comes from a file."""
    _targets: Digests = field(default_factory=Digests)
    _items: Digests = field(default_factory=Digests)
    """Each target with its fingerprint."""
    _trashed: Digests = field(default_factory=Digests)
    """The targets that were shown as going to the trash."""

    @classmethod
    def of(cls, plan: Plan) -> "Confirmation":
        shown, has_trash = cls(step_fingerprints(plan), plan.aborts), Verb.of(plan.policy).is_undoable
        for root in plan.roots:
            for listing, positions, targets in root.inventory.picked_by_listing(root.delete_mask):
                pairs = zip(positions, targets, strict=True)
                trashed = (target for position, target in pairs if root.goes_to_trash(listing.start + position))
                shown.add(targets, item_fingerprints(root, listing, positions), trashed if has_trash else ())
        return shown

    def add(self, targets: list[str], fingerprints: Iterable[Hashable], trashed: Iterable[str]) -> None:
        """Adds some thousand items. Fingerprints from a file are text."""
        self._targets.add(targets)
        self._items.add(zip(targets, fingerprints, strict=True))
        self._trashed.add(trashed)
        if self.saved is not None:
            self.saved.append(Packed(targets))

    @property
    def is_saved(self) -> bool:
        """It comes from a file, so it does not show that a person has answered a question."""
        return self.saved is not None

    def lacking(self, targets: Sequence[str]) -> list[int]:
        """Returns the places of those items, or entries of the trash, that were not shown as going."""
        return [at for at in self._targets.lacking(targets) if targets[at] not in self._in_trash]

    @cached_property
    def _in_trash(self) -> set[str]:
        return {target for action, target in self.steps if action in _FINAL}

    def vetoes(self, root: RootPlan) -> dict[int, Veto]:
        """Vetoes the items that were not shown, or have changed since."""
        found, unshown, changed, for_good = {}, self._unshown, self._changed, self._veto(_FOR_GOOD)
        for listing, positions, targets in root.inventory.picked_by_listing(root.delete_mask):
            if self._trashed:
                for index, target in zip(map(listing.start.__add__, positions), targets, strict=True):
                    if not root.goes_to_trash(index) and target in self._trashed:
                        found[index] = for_good
            fingerprints = item_fingerprints(root, listing, positions)
            pairs = zip(targets, map(as_text, fingerprints) if self.is_saved else fingerprints, strict=True)
            for at in self._items.lacking(pairs):
                found[listing.start + positions[at]] = changed if targets[at] in self._targets else unshown
        return found

    def screen(self, verb: Verb, listing: Listing, position: int, target: str) -> Veto | None:
        """Vetoes an entry of a step that takes no item, if it was not shown or has changed since."""
        if (agreed := self.steps.get((verb.present, target))) is None:
            return self._unshown
        return None if agreed == step_fingerprint(listing, position) else self._changed

    @property
    def _unshown(self) -> Veto:
        return self._veto("not in the saved plan" if self.is_saved else "not among the items that were confirmed")

    @property
    def _changed(self) -> Veto:
        detail = "since the plan was saved" if self.is_saved else "since it was shown"
        return Veto("changed", detail, cause=Cause.UNCONFIRMED)

    def _veto(self, detail: str) -> Veto:
        return Veto("plan" if self.is_saved else "review", detail, cause=Cause.UNCONFIRMED)

    def report(self, plan: Plan) -> Plan:
        """Returns a finished plan with what it has lost to this confirmation."""
        of_items = (veto for root in plan.roots for veto in root.vetoes.values())
        vetoes = chain(of_items, filter(None, (step.veto for step in plan.extra_steps)))
        is_partial = plan.is_partial or any(each.cause is Cause.UNCONFIRMED for each in vetoes)
        aborts = plan.aborts or (self.aborts if is_partial else ())  # they are the reason why less was confirmed
        lapsed = tuple(self._lapsed(plan)) if self.is_saved else ()
        return replace(plan, lapsed=lapsed, is_partial=is_partial, aborts=aborts)

    def _shown_among(self, targets: list[str]) -> list[str]:
        unshown = set(self._targets.lacking(targets))
        return [target for at, target in enumerate(targets) if at not in unshown]

    def _lapsed(self, plan: Plan) -> Iterator[Lapsed]:
        """Yields what was saved but is no candidate any more, and so would stay without a word."""
        present = Digests()
        for root in plan.roots:
            staying = flipped(root.decision.candidates())
            for _, _, targets in root.inventory.picked_by_listing(staying):
                yield from _lapse(self._shown_among(targets), _NOT_DUE, are_items=True)
            for listing in root.inventory.listings:
                present.add(map(listing.prefix.__add__, listing.names()))
        for targets in map(Packed.unpack, self.saved or ()):
            missing = [targets[at] for at in present.lacking(targets)]
            yield from _lapse(missing, _NOT_SCANNED if plan.aborts else _NOT_FOUND)
        planned = {(step.verb.present, target) for step in plan.extra_steps for target in step.targets()}
        yield from _lapse([key[1] for key in self.steps if key[0] not in _UNLOGGED and key not in planned], _NOT_DUE)


def _lapse(targets: list[str], veto: Veto, are_items: bool = False) -> Iterator[Lapsed]:
    if targets:
        yield Lapsed(Packed(sorted(set(targets))), veto, are_items)


def step_fingerprints(plan: Plan) -> dict[StepKey, str]:
    return {
        (step.verb.present, target): step_fingerprint(step.listing, position)
        for step in plan.extra_steps
        if not step.veto
        for position, target in zip(step.positions, step.targets(), strict=True)
    }


def item_fingerprints(root: RootPlan, listing: Listing, positions: Sequence[int]) -> list[tuple[float, ...]]:
    times, found = root.inventory.items.times, zip(positions, listing.fingerprints(positions), strict=True)
    return [fingerprint or (times[listing.start + position],) for position, fingerprint in found]


def as_text(fingerprint: tuple[float, ...]) -> str:
    """Saved plans hold this text, so its form must not change. As a number, `jq` would round a digest."""
    return ":".join(map(str, fingerprint))


def step_fingerprint(listing: Listing, position: int) -> str:
    """Returns just the inode: a log that has grown is still the one to rotate."""
    return "".join(map(str, listing.fingerprint(position)[1:2]))
