"""The sets that a kill or a failure has split. What is left of one is invalid: it counts for nothing, and so goes.

The journal lists the sets that each batch begins, of whichever policy. Before the journal goes, those that may be split
move to a file for that policy and its root. Each scan looks at them again, since the missing members can come back.
It also reads the files of policies that have left the config, as it may be one of those under a new name.
"""

import contextlib
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, count, filterfalse, product
from math import inf
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper._text import escape, with_parents
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.inventory import Inventory
from sweeper.core.items import Health
from sweeper.core.listing import SEPARATOR
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.veto import Veto
from sweeper.linux.files import sync_directory
from sweeper.records.approvals import former_names
from sweeper.records.provenance import item_key
from sweeper.records.state_file import NewerStateError, StateError, StateFile, Time, named_path


@dataclass
class _SetRemoval:
    began: Time
    set_by: str
    """Under another value, the members may be no set."""
    saver: str
    """Another policy that was trashing or moving the set, and so must be the one to take the rest. Or empty."""


@dataclass
class _StoredSets:
    sets: dict[str, _SetRemoval]
    """By the targets of a set's items, joined by `SEPARATOR`."""


class _SetOrigin(NamedTuple):
    """Whose sets they are, and the facts of a `_SetRemoval` that all of them share."""

    policy: str
    root: str
    set_by: str
    saver: str = ""


class _Set(NamedTuple):
    origin: _SetOrigin
    members: str


class SplitSet(NamedTuple):
    inventory: Inventory
    members: str
    removal: _SetRemoval
    left: list[int]
    """The members that are still as they were."""
    gone: list[str]
    record: str
    """The file that lists it."""


def note_begun(state_dir: str, batches: Iterable[JournalData], began: float) -> None:
    """Adds the sets that the batches of a dead run may have split. Raises `OSError`."""
    groups = (group for batch in batches for group in batch.get("sets", ()))
    sets = (_Set(_SetOrigin(*origin), members) for origin, its_sets in groups for members in its_sets)
    _update(state_dir, {each: began for each in sets if _may_be_split(each.members)})


def mark_split_sets(config: Config, policy: str, inventories: Sequence[Inventory]) -> list[SplitSet]:
    """Call it before the rules see a scan. Makes invalid what is left of each split set, and returns those."""
    if not (set_by := _set_by(config.policies[policy])):
        return []
    found = []
    for inventory, name in product(inventories, (policy, *former_names(config))):
        for each in _split_in(inventory, _file(config.settings.state_dir, name, inventory.root), set_by):
            found.append(each)
            inventory.items.split.update(each.left)
            for index in each.left:
                inventory.items.health.setdefault(index, Health.INVALID)
    return found


def leave_to_savers(split: Iterable[SplitSet]) -> None:
    """Keeps the running policy from deleting the rest of a set whose other part is in a trash or an archive."""
    for each in split:
        if saver := each.removal.saver:
            veto = Veto("policy", f"policy {saver} has taken part of its set, and takes the rest")
            each.inventory.add_vetoes(dict.fromkeys(each.left, veto))


def split_set_problems(config: Config, plan: Plan, split: Iterable[SplitSet]) -> Iterator[Problem]:
    """Yields a problem for each set that the plan does not finish, and for each file that cannot be read."""
    if not _set_by(plan.policy):
        return
    masks = {root.inventory.root: root.delete_mask for root in plan.roots}
    for root in masks:
        try:
            _file(config.settings.state_dir, plan.name, root).read()
        except StateError as error:
            fix = "look for a set that lacks a member, then remove the file"
            yield Problem("damaged-state", f"{error}, so part of a set may count as a whole one; {fix}")
    for inventory, _, _, left, gone, record in split:
        if staying := [index for index in left if not masks[inventory.root][index]]:
            yield Problem(
                "unfinished-work",
                f"an earlier run was cut short, so the set of {escape(inventory.target(staying[0]))} lacks "
                f"{escape(os.path.basename(gone[0]))} and is not counted; restore what is missing, or remove the rest. "
                f"To count it again, remove {escape(record)}",
            )


class SetWatch:
    """Follows the sets in one root, the policy's own and those of others, while a run removes them."""

    def __init__(self, config: Config, plan: Plan, root: RootPlan) -> None:
        self._state_dir, self._inventory = config.settings.state_dir, root.inventory
        self._by_first: dict[int, list[tuple[_SetOrigin, Sequence[str] | None, Sequence[int]]]] = {}
        self._begun: dict[_Set, tuple[float, Sequence[str]]] = {}
        """Each with its time, and the targets by which this run removes it."""
        self._enclosed: dict[int, tuple[Batch, float, list[tuple[_SetOrigin, str, list[str]]]]] = {}
        """By a batch's `id`, the sets that lie wholly in it. They join `_begun` only if it is not all done."""
        self._saved: set[_Set] = set()
        self._gone: set[str] = set()
        self._failed: set[str] = set()
        self._find_first_entries(plan, root)
        # A root that is empty or partly unread forgets nothing.
        if (set_by := _set_by(plan.policy)) and len(root.inventory) and not root.inventory.incomplete:
            own = _SetOrigin(plan.name, root.inventory.root, set_by)
            self._saved = {_Set(own, members) for members in _read(_file(self._state_dir, own.policy, own.root))}
            for name in (plan.name, *former_names(config)):
                self._resume(own._replace(policy=name))

    def begin(self, batch: Batch) -> list[tuple[_SetOrigin, list[str]]]:
        """Returns, for the journal, the sets whose first entry a batch takes."""
        if not _takes_tied_items(batch):
            return []
        companions, now, indexes = self._inventory.items.owners, time.time(), batch.indexes()
        in_batch = dict(zip(indexes, batch.targets(), strict=True))
        found, enclosed = defaultdict[_SetOrigin, list[str]](list), []
        for first in filter(self._by_first.__contains__, indexes):
            for origin, their_targets, entries in self._by_first[first]:
                items = entries if their_targets or not companions else [*filterfalse(companions.__contains__, entries)]
                is_enclosed = all(map(in_batch.__contains__, items))
                targets = list(map(in_batch.__getitem__ if is_enclosed else self._inventory.target, items))
                found[origin].append(members := SEPARATOR.join(their_targets or targets))
                if is_enclosed:
                    enclosed.append((origin, members, targets))
                else:
                    self._begun[_Set(origin, members)] = now, targets
        self._enclosed[id(batch)] = batch, now, enclosed
        return list(found.items())

    def note(self, batch: Batch, outcome: Outcome) -> None:
        if len(outcome.done) < len(batch.positions):
            _, began, enclosed = self._enclosed.pop(id(batch), (batch, 0.0, []))
            self._begun |= {_Set(origin, members): (began, targets) for origin, members, targets in enclosed}
        if self._begun:
            self._gone.update(map(batch.listing.prefix.__add__, outcome.done))
            self._failed.update(batch.listing.prefix + name for name, _ in outcome.failed)  # part of a tree may be gone

    def save(self) -> None:
        """Call it before a window's journal goes. Raises `OSError`."""
        self._enclosed.clear()
        self._begun = {each: its for each, its in self._begun.items() if self._is_under_way(its[1])}
        split = {each: began for each, (began, _) in self._begun.items() if _may_be_split(each.members)}
        _update(self._state_dir, split, dropped=self._saved - split.keys())
        self._saved = set(split)
        self._gone.intersection_update(target for _, targets in self._begun.values() for target in targets)

    def _is_under_way(self, targets: Sequence[str]) -> bool:
        if self._gone.issuperset(targets):
            return False
        return not (self._gone.isdisjoint(targets) and self._failed.isdisjoint(targets))

    def _find_first_entries(self, plan: Plan, root: RootPlan) -> None:
        """The plan's order tells, since the ties of other policies can change it."""
        batches = [batch for its, batch in plan.steps() if its is root and _takes_tied_items(batch)]
        removal_order = defaultdict[int, float](
            lambda: inf, zip(chain.from_iterable(map(Batch.indexes, batches)), count())
        )

        def add(origin: _SetOrigin, their_targets: Sequence[str] | None, entries: Sequence[int]) -> None:
            if removal_order[entries[0]] < inf:
                first = min(entries, key=removal_order.__getitem__)
                self._by_first.setdefault(first, []).append((origin, their_targets, entries))

        own = _SetOrigin(plan.name, root.inventory.root, _set_by(plan.policy))
        for own_entries in root.decision.items.sets.values():
            add(own, None, own_entries)
        for other, targets, entries in root.other_sets:
            verb = root.verb_of(entries[0])
            saver = plan.name if verb.keeps_data or verb.is_undoable else ""
            add(_SetOrigin(other.name, other.inventory.root, _set_by(other.policy), saver), targets, entries)

    def _resume(self, origin: _SetOrigin) -> None:
        """Goes on with the sets on record that are still split. The next `save` drops the policy's others."""
        for each in _split_in(self._inventory, _file(self._state_dir, origin.policy, origin.root), origin.set_by):
            self._saved.add(begun := _Set(origin._replace(saver=each.removal.saver), each.members))
            self._begun[begun] = each.removal.began, each.members.split(SEPARATOR)
            self._gone.update(each.gone)


def watch_sets(config: Config, plan: Plan) -> dict[str, SetWatch]:
    """By root."""
    with_sets = (root for root in plan.roots if _set_by(plan.policy) or root.other_sets)
    return {root.inventory.root: SetWatch(config, plan, root) for root in with_sets}


def _set_by(policy: Policy) -> str:
    return " ".join(sorted(keys.set_by or ())) if (keys := policy.arrangement) else ""


def _takes_tied_items(batch: Batch) -> bool:
    return bool(batch.ties) and batch.verb.takes_items and not batch.verb.is_in_place


def _may_be_split(members: str) -> bool:
    """Asked at once, since a later run may compress one member of a whole set, or restore one of a set that has gone.

    A tree may have lost part of its content. Of a bucket, only a scan can tell.
    """
    if not os.path.isabs(members):
        return True
    try:
        kinds = set(map(_file_type, members.split(SEPARATOR)))
    except OSError:
        return True
    return stat.S_IFDIR in kinds or (None in kinds and len(kinds) > 1)


def _file_type(path: str) -> int | None:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_missing(inventory: Inventory, target: str, unselected: Callable[[], set[str]]) -> bool:
    """For a target that is not in the scan. The policy may only have ceased to select it."""
    try:
        return _file_type(target) is None if inventory.directory else unselected().isdisjoint(with_parents(target))
    except OSError:
        return False


def _split_in(inventory: Inventory, file: StateFile[_StoredSets], set_by: str) -> Iterator[SplitSet]:
    unselected = cache(lambda: {url for url, _ in (inventory.others or tuple)()})
    for members, removal in _read(file).items():
        left, gone = [], []
        for target in members.split(SEPARATOR):
            index = inventory.find(target)
            if index is None or inventory.target(index) != target:
                gone += [target] if _is_missing(inventory, target, unselected) else []
            elif inventory.items.health.get(index) is Health.UNFINISHED:
                gone.append(target)
            elif _mtime(inventory, index) <= removal.began:  # else the name may belong to a new set by now
                left.append(index)
        if left and gone and removal.set_by == set_by:
            yield SplitSet(inventory, members, removal, left, gone, file.path)


def _mtime(inventory: Inventory, index: int) -> float:
    listing, position = inventory.locate(index)
    return listing.fingerprint(position)[0]


def _file(state_dir: str, policy: str, root: str) -> StateFile[_StoredSets]:
    return StateFile(named_path(state_dir, "split-sets", item_key(policy, root)), _StoredSets)


def _read(file: StateFile[_StoredSets]) -> dict[str, _SetRemoval]:
    return file.read_or(_StoredSets({})).sets


def _update(state_dir: str, added: Mapping[_Set, float], dropped: Iterable[_Set] = ()) -> None:
    """`added` has the time at which each removal began. Raises `OSError`."""
    changes: dict[tuple[str, str], dict[str, _SetRemoval | None]] = {}
    for origin, members in dropped:
        changes.setdefault((origin.policy, origin.root), {})[members] = None
    for (origin, members), began in added.items():
        changes.setdefault((origin.policy, origin.root), {})[members] = _SetRemoval(began, origin.set_by, origin.saver)
    for (policy, root), its_changes in changes.items():
        _write(_file(state_dir, policy, root), its_changes)


def _write(file: StateFile[_StoredSets], changes: Mapping[str, _SetRemoval | None]) -> None:
    try:
        before = (file.read() or _StoredSets({})).sets
    except NewerStateError:
        return
    except StateError:
        before = {}
    after = {members: removal for members, removal in {**before, **changes}.items() if removal}
    if not after:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(file.path)
    elif after != before:
        file.write(_StoredSets(after))
        sync_directory(os.path.dirname(file.path))
