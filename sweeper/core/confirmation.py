"""What somebody saw in a plan and agreed to, precisely enough to notice a change since."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from sweeper.core.inventory import Listing
from sweeper.core.plan import Plan, RootPlan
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
        items, steps, trashed = {}, {}, set()
        for root in plan.roots:
            for listing, positions in root.inventory.select(root.delete_mask):
                names = listing.names()
                for position in positions:
                    items[target := listing.prefix + names[position]] = item_fingerprint(root, listing, position)
                    if root.goes_to_trash(listing.start + position):
                        trashed.add(target)
        for step in (step for step in plan.extra_steps if not step.veto):
            for position, target in zip(step.positions, step.targets(), strict=True):
                steps[step.verb.present, target] = step_fingerprint(step.listing, position)
        return cls(items, steps, plan.aborts, trashed=trashed)


def item_fingerprint(root: RootPlan, listing: Listing, position: int) -> str:
    """Saved plans hold this text, so its form must not change. As a number, `jq` would round a digest."""
    parts = listing.fingerprint(position) or [root.inventory.items.times[listing.start + position]]
    return ":".join(map(str, parts))


def step_fingerprint(listing: Listing, position: int) -> str:
    """Returns just the inode: a log that has grown is still the one to rotate."""
    return "".join(map(str, listing.fingerprint(position)[1:2]))
