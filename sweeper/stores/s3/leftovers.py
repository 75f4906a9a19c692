"""What an interrupted run left: a half-removed directory, or a companion without its item. S3 cannot rename them."""

from collections.abc import Sequence
from typing import NamedTuple

from sweeper.config.policy import S3Policy
from sweeper.core.batch import JournalData
from sweeper.stores.s3.snapshot import Snapshot


class Leftover(NamedTuple):
    """As a dict, it is an entry of `Outcome.unfinished`."""

    key: str
    is_directory: bool
    newest: float
    """The time of its newest object when it was planned. Any later object is not a part of it."""

    def is_in(self, snapshot: Snapshot) -> bool:
        span = snapshot.starting_with(self.key + "/") if self.is_directory else snapshot.exactly(self.key)
        return any(snapshot[position].time <= self.newest for position in span)


def leftovers_in(snapshot: Snapshot, policy: S3Policy, notes: Sequence[JournalData]) -> dict[str, Leftover]:
    """Returns those that are still there, by their path from the root."""
    leftovers = (Leftover(**note) for note in notes)
    return {each.key.removeprefix(policy.prefix): each for each in leftovers if each.is_in(snapshot)}
