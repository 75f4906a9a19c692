"""What somebody saw in a plan and agreed to, precisely enough to notice a change since."""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence

from sweeper._dataclass import dataclass
from sweeper.core.inventory import Listing
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.errors import AbortError

StepKey = tuple[str, str]
"""An extra step's action, in lower case, and its target."""
_PARTS = 64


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
