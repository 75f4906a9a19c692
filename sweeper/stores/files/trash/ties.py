"""What a manifest says of sets, chains and companions, so that they hold in the trash too."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from sweeper.core.batch import Batch
from sweeper.core.inventory import SEPARATOR
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.ties import Tie
from sweeper.core.trash import TrashListing
from sweeper.host.context import RunContext
from sweeper.records.trash_format import ManifestError, as_seen_by, entry_numbers, read_entries
from sweeper.stores.files.trash.departures import read_departed
from sweeper.stores.files.trash.directory import open_trash, opened
from sweeper.stores.files.trash.survey import batches_near


class ManifestTies:
    """For one root of a plan."""

    def __init__(self, plan: Plan, root: RootPlan) -> None:
        keys = plan.policy.arrangement
        self._has_own = bool(keys and (keys.set_by or keys.chain_start))
        self._items, self._owners = root.decision.items, root.inventory.items.owners
        self._of_others: dict[int, list[Tie]] = {}
        """By item. Its companions go with it, and so share its ties."""
        for index, tie in root.other_ties:
            self._of_others.setdefault(self._owners.get(index, index), []).append(tie)
        self._longest: dict[str, Tie] = {}
        """For each of the plan's merged chains, the highest place in any that it is made of."""
        if root.other_ties:
            for its_root, batch in plan.steps():
                if its_root is root and batch.verb.takes_items and batch.ties:
                    self._note_longest(batch)

    def of(self, batch: Batch) -> tuple[Sequence[Tie], Sequence[Sequence[Tie]]]:
        """Returns a manifest's `ties` and `all_ties`."""
        if not (self._has_own or self._of_others):
            return (), ()
        own = self._items.lasting_ties(map(batch.index_of, batch.positions))
        if not self._of_others:
            return own, ()
        all_ties = self._all_ties(batch)
        if not batch.ties:
            return [_highest(ties or [tie]) for tie, ties in zip(own, all_ties, strict=True)], all_ties
        # The plan's names are only good for this run, and a chain can come into the trash over several.
        planned = map(batch.ties.__getitem__, batch.positions)
        return [Tie(self._longest[name].name, place) for name, place in planned], all_ties

    def _all_ties(self, batch: Batch) -> list[list[Tie]]:
        indexes = list(map(batch.index_of, batch.positions))
        of_others = [self._of_others.get(self._owners.get(index, index), []) for index in indexes]
        if not self._has_own:
            return of_others
        return [[own, *others] for own, others in zip(self._items.lasting_ties(indexes), of_others, strict=True)]

    def _note_longest(self, batch: Batch) -> None:
        for position, ties in zip(batch.positions, self._all_ties(batch), strict=True):
            name = batch.ties[position].name
            self._longest[name] = _highest([*ties, self._longest.get(name, Tie(name, -1))])


def _highest(ties: Sequence[Tie]) -> Tie:
    return max(ties, key=lambda tie: (tie.place, tie.name))


def tied_in_other_trash(context: RunContext, root: str) -> Iterator[TrashListing]:
    """Yields the tied entries that other policies have trashed near a root, and what was restored from them."""
    for path, header in batches_near(context.host, root):
        if header.policy == context.name:
            continue
        trash, name = os.path.split(path)
        writer = header.policy if header.policy in context.config.policies else context.name  # it may be renamed
        # Its own policy reports a batch that cannot be read.
        with contextlib.suppress(OSError, ManifestError), open_trash(trash) as above, opened(name, above) as batch:
            entries = read_entries(batch)
            present = set(entry_numbers(batch))
            back = {each.path for each in read_departed(path) if each.is_in_place}
            paths = [f"{header.root}/{each}" for each in entries.paths]
            if numbers := [n for n in range(len(entries.ties)) if n in present or paths[n] in back]:
                ties = ([as_seen_by(context.name, tie, writer) for tie in entries.ties_of(n)] for n in numbers)
                yield TrashListing(
                    prefix=path + "/",
                    packed_names=SEPARATOR.join(map(str, numbers)),
                    run=header.run,
                    trashed=header.time,
                    expires=header.expires,
                    is_half_deleted=False,
                    origins=[paths[number] for number in numbers],
                    weights=(),
                    all_ties=dict(enumerate(ties)),
                )
