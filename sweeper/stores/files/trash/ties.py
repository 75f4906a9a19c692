"""What a manifest says of sets, chains and companions, so that they hold in the trash and after a restore."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from itertools import compress, count

from sweeper.core.batch import Batch
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.ties import Departed, Tie
from sweeper.core.verbs import SUFFIXES
from sweeper.linux.cursor import opened
from sweeper.records.trash_format import (
    MANIFEST,
    RESTORED,
    ManifestError,
    as_seen_by,
    batch_names,
    entry_numbers,
    read_entries,
    read_header,
    remove_if_empty,
)
from sweeper.stores.files.trash.directory import open_batch, open_trash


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
        going = list(compress(count(), root.delete_mask)) if self._items.chains else []
        self._left: dict[str, list[tuple[str, Tie]]] = {}
        """What stays of each chain, by the chain's name."""
        for path, tie in (*(self._items.left_by(going) if going else ()), *root.others_left):
            self._left.setdefault(tie.name, []).append((path, tie))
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

    def left_behind(self, batch: Batch) -> list[tuple[str, Tie]]:
        """Returns a manifest's `left_behind`."""
        names = {tie.name for ties in self._all_ties(batch) for tie in ties} if self._left else ()
        return [each for name in sorted(names) for each in self._left.get(name, ())]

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


def keep_manifest(batch: int) -> None:
    """Call it before a tied entry is restored from an open batch. Raises `OSError`."""
    os.close(os.open(RESTORED, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=batch))
    os.fsync(batch)


def read_departed(path: str) -> Iterator[Departed]:
    """Yields the tied entries that a batch lists, but does not have. Reading its entries reports any damage."""
    try:
        with open_batch(path) as batch:
            header, entries, present = read_header(batch), read_entries(batch), set(entry_numbers(batch))
    except (OSError, ManifestError):
        return
    for number, name in enumerate(entries.paths):
        if number not in present and (ties := entries.ties_of(number)):
            former, inode = f"{header.root}/{name}", entries.inodes[number] if number < len(entries.inodes) else None
            is_in_place = _is_at(former, inode)
            if not is_in_place and (renamed := next(filter(os.path.lexists, map(former.__add__, SUFFIXES)), None)):
                former, inode, is_in_place = renamed, None, True
            yield from (Departed(tie, header.run, header.time, former, inode, is_in_place) for tie in ties)


def remove_spent_manifests(path: str, policy: str) -> None:
    """Removes a policy's batches without entries that nothing in a trash needs. The caller must hold its locks."""
    with contextlib.suppress(OSError, ManifestError), open_trash(path) as trash:  # a later run tries again
        contents = {name: _names_in(trash, name) for name in batch_names(trash)}
        if not (spent := [name for name, names in contents.items() if names == {MANIFEST, RESTORED}]):
            return
        needed = {tie for name in contents.keys() - spent for tie in _tie_names(trash, name, policy)}
        for name in spent:
            with opened(name, trash) as batch:
                if read_header(batch).policy != policy or not needed.isdisjoint(_tie_names(trash, name, policy)):
                    continue
                os.unlink(RESTORED, dir_fd=batch)
            remove_if_empty(trash, name)


def _names_in(trash: int, name: str) -> set[str]:
    with opened(name, trash) as batch:
        return set(os.listdir(batch))


def _tie_names(trash: int, name: str, policy: str) -> set[str]:
    """Returns the names that `policy` has for the ties in any policy's batch."""
    with opened(name, trash) as batch:
        writer, entries = read_header(batch).policy, read_entries(batch)
    ties = (tie for number in range(len(entries.ties)) for tie in entries.ties_of(number))
    return {as_seen_by(policy, tie, writer).name for tie in ties}


def _is_at(path: str, inode: int | None) -> bool:
    """True also where that cannot be told."""
    try:
        found = os.lstat(path).st_ino
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return inode in (None, found)
