"""What somebody saw in a plan and agreed to, precisely enough to notice a change since."""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from sweeper._dataclass import dataclass
from sweeper.core.inventory import Listing
from sweeper.core.objection import Cause, Objection
from sweeper.core.plan import Lapsed, Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.errors import AbortError

StepKey = tuple[str, str]
"""An extra step's action, in lower case, and its target."""
_PARTS = 64
_NOT_SHOWN = Objection("review", "not among the items that were confirmed")
_NOT_SAVED = Objection("plan", "not in the saved plan")
_NOT_DUE = Objection("plan", "no longer due")
_NOT_FOUND = Objection("plan", "gone, or no longer selected")
_NOT_SCANNED = Objection("plan", "gone, or in a root that aborted")
_FOR_GOOD = "it was to go to the trash, but would now be deleted to free space"


@dataclass(frozen=True)
class Confirmation:
    """It only ever narrows a fresh plan."""

    targets: Container[str]
    items: Container[tuple[str, str]]
    """Each target with its fingerprint."""
    steps: Mapping[StepKey, str]
    aborts: Sequence[AbortError] = ()
    trashed: Container[str] = ()
    """Those of `targets` that were shown as going to the trash."""
    saved: Collection[str] | None = None
    """The targets, if it comes from a file."""

    @classmethod
    def of(cls, plan: Plan) -> "Confirmation":
        trashed = (target for target, root, its, at in _going(plan) if root.goes_to_trash(its.start + at))
        return cls(
            Digests(target for target, _, _, _ in _going(plan)),
            Digests(fingerprints(plan)),
            step_fingerprints(plan),
            plan.aborts,
            Digests(trashed) if Verb.of(plan.policy).is_undoable else (),
        )

    @classmethod
    def from_file(
        cls, items: Mapping[str, str], steps: Mapping[StepKey, str], trashed: Container[str]
    ) -> "Confirmation":
        return cls(items, items.items(), steps, trashed=trashed, saved=items)

    @property
    def is_saved(self) -> bool:
        """It comes from a file, so it does not show that a person has answered a question."""
        return self.saved is not None

    def __contains__(self, target: object) -> bool:
        """Whether an item or an entry of the trash was shown as going."""
        return target in self.targets or (Verb.EXPIRE.present, target) in self.steps

    def screen(self, root: RootPlan, verb: Verb, listing: Listing, position: int, target: str) -> Objection | None:
        """Objects to what was not shown, or has changed since."""
        if verb.takes_items:
            is_unchanged = (target, item_fingerprint(root, listing, position)) in self.items
            was_shown = is_unchanged or target in self.targets
        else:
            agreed = self.steps.get((verb.present, target))
            was_shown, is_unchanged = agreed is not None, agreed == step_fingerprint(listing, position)
        if not was_shown:
            objection = _NOT_SAVED if self.is_saved else _NOT_SHOWN
        elif not is_unchanged:
            objection = Objection("changed", "since the plan was saved" if self.is_saved else "since it was shown")
        elif verb.takes_items and not verb.is_undoable and target in self.trashed:
            objection = Objection("plan" if self.is_saved else "review", _FOR_GOOD)
        else:
            return None
        return objection._replace(cause=Cause.UNCONFIRMED)

    def report(self, plan: Plan) -> Plan:
        """Returns a finished plan with what it has lost to this confirmation."""
        of_items = (objection for root in plan.roots for objection in root.inventory.objections.values())
        vetoes = chain(of_items, filter(None, (step.veto for step in plan.extra_steps)))
        is_partial = plan.is_partial or any(each.cause is Cause.UNCONFIRMED for each in vetoes)
        aborts = plan.aborts or (self.aborts if is_partial else ())  # they are the reason why less was confirmed
        lapsed = tuple(self._lapsed(plan)) if self.is_saved else ()
        return replace(plan, lapsed=lapsed, is_partial=is_partial, aborts=aborts)

    def _lapsed(self, plan: Plan) -> Iterator[Lapsed]:
        """Yields what was saved but is no candidate any more, and so would stay without a word."""
        missing = set(self.saved or ())
        for root in plan.roots:
            for index, target in enumerate(root.inventory.targets()):
                if target in missing and root.decision.stays(index):
                    yield Lapsed(target, _NOT_DUE, is_item=True)
                missing.discard(target)
        yield from (Lapsed(target, _NOT_SCANNED if plan.aborts else _NOT_FOUND) for target in sorted(missing))
        planned = {(step.verb.present, target) for step in plan.extra_steps for target in step.targets()}
        yield from (Lapsed(key[1], _NOT_DUE) for key in self.steps if key[0] != "maintain" and key not in planned)


def fingerprints(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yields each item that goes, with its fingerprint."""
    return ((target, item_fingerprint(root, listing, position)) for target, root, listing, position in _going(plan))


def step_fingerprints(plan: Plan) -> dict[StepKey, str]:
    return {
        (step.verb.present, target): step_fingerprint(step.listing, position)
        for step in plan.extra_steps
        if not step.veto
        for position, target in zip(step.positions, step.targets(), strict=True)
    }


def _going(plan: Plan) -> Iterator[tuple[str, RootPlan, Listing, int]]:
    for root in plan.roots:
        for listing, position, target in root.inventory.picked(root.delete_mask):
            yield target, root, listing, position


def item_fingerprint(root: RootPlan, listing: Listing, position: int) -> str:
    """Saved plans hold this text, so its form must not change. As a number, `jq` would round a digest."""
    parts = listing.fingerprint(position) or [root.inventory.items.times[listing.start + position]]
    return ":".join(map(str, parts))


def step_fingerprint(listing: Listing, position: int) -> str:
    """Returns just the inode: a log that has grown is still the one to rotate."""
    return "".join(map(str, listing.fingerprint(position)[1:2]))


class Digests:
    """Keeps only 64-bit hashes, so it cannot list its members, and means nothing to another process.

    Among a million members, one look-up in 10**13 finds what is not there. So it may only narrow what rules allow.
    """

    def __init__(self, members: Iterable[Hashable]) -> None:
        self._parts = [array("q") for _ in range(_PARTS)]
        for digest in map(hash, members):
            self._parts[digest % _PARTS].append(digest)
        for part in self._parts:
            part[:] = array("q", sorted(part))

    def __contains__(self, member: object) -> bool:
        part = self._parts[(digest := hash(member)) % _PARTS]
        at = bisect_left(part, digest)
        return at < len(part) and part[at] == digest
