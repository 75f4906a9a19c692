"""What somebody saw in a plan and agreed to, precisely enough to notice a change since."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sweeper.core.batch import Batch
from sweeper.core.inventory import Inventory, Listing
from sweeper.core.plan import Plan
from sweeper.errors import AbortError

StepKey = tuple[str, str]
"""An extra step's action, in lower case, and its target."""


@dataclass(frozen=True)
class Confirmation:
    """It only ever narrows a fresh plan."""

    items: Mapping[str, str]
    """From each target to its fingerprint."""
    steps: Mapping[StepKey, str]
    aborts: Sequence[AbortError] = ()
    is_saved: bool = False
    """It comes from a file, so it does not show that a person has answered a question."""
    trashed: Container[str] = ()
    """Those of `items` that were shown as going to the trash."""

    @classmethod
    def of(cls, plan: Plan) -> "Confirmation":
        items, trashed = {}, set()
        for root in plan.roots:
            for index, target, mark in deletions(root.inventory, root.delete_mask):
                items[target] = mark
                if root.goes_to_trash(index):
                    trashed.add(target)
        steps = {key: mark for step in plan.extra_steps if not step.veto for key, mark in step_fingerprints(step)}
        return cls(items, steps, plan.aborts, trashed=trashed)


def deletions(inventory: Inventory, delete_mask: bytearray) -> Iterator[tuple[int, str, str]]:
    """Yields the index, the target and the fingerprint of each entry that goes."""
    for listing, positions in inventory.select(delete_mask):
        names = listing.names()
        for position in positions:
            yield listing.start + position, listing.prefix + names[position], _fingerprint(inventory, listing, position)


def step_fingerprints(step: Batch) -> Iterator[tuple[StepKey, str]]:
    """Yields each target with just its inode: a log that has grown is still the one to rotate."""
    for position, name in zip(step.positions, step.names(), strict=True):
        inode = step.listing.fingerprint(position)[1:2]
        yield (step.verb.present, step.listing.prefix + name), "".join(map(str, inode))


def _fingerprint(inventory: Inventory, listing: Listing, position: int) -> str:
    """Saved plans hold this text, so its form must not change. As a number, `jq` would round a digest."""
    return ":".join(map(str, listing.fingerprint(position) or [inventory.items.times[listing.start + position]]))
