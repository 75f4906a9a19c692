"""What a policy has in its trash, as planning sees it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field

from sweeper._dataclass import dataclass
from sweeper.core.inventory import Listing
from sweeper.core.ties import Tie
from sweeper.core.weight import Weight, combined

ENTRY_BYTES = 256
"""What an entry adds to the trash, with its share of a large batch."""
BATCH_BYTES = 8192
"""A directory and a manifest."""


@dataclass(kw_only=True)
class TrashListing(Listing):
    """Entries of one batch in the trash. The prefix is the batch's directory, and the names are numbers."""

    run: str
    trashed: float
    expires: float
    is_half_deleted: bool
    origins: Sequence[str]
    """The path that each entry had."""
    weights: Sequence[Weight]
    inodes: Sequence[int] = ()
    ties: Mapping[int, Tie] = field(default_factory=dict)
    """By position. They give the order in which the entries go, and which go together."""
    all_ties: Mapping[int, Sequence[Tie]] = field(default_factory=dict)
    """Each entry's place in the sets and chains of every policy. They tell what it needs."""
    restored: Collection[int] = ()
    """In another policy's batch: the entries that are back in their root."""

    def weigh(self, positions: Sequence[int]) -> Weight:
        return combined(map(self.weights.__getitem__, positions))

    def families(self) -> list[list[int]]:
        """Returns the positions of each item and its companions."""
        found: dict[int, list[int]] = {}
        for position in range(len(self.origins)):
            found.setdefault(self.owners.get(position, position), []).append(position)
        return list(found.values())
