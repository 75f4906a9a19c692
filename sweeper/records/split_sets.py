"""The sets that a kill or a failure has split. What is left of one is invalid: it counts for nothing, and so goes.

The journal lists the sets that each batch begins. Those that may be split move to a file for their root before the
journal goes. Only a scan tells whether one is, since its missing members can come back.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.core.batch import Batch, Outcome
from sweeper.core.inventory import SEPARATOR, Inventory
from sweeper.core.items import Health
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.linux.files import sync_directory
from sweeper.records.provenance import item_key
from sweeper.records.state_file import StateFile, Time


@dataclass
class _Stored:
    sets: dict[str, Time]
    """From the targets of a set's items, joined by `SEPARATOR`, to when its removal began."""


class SplitSet(NamedTuple):
    inventory: Inventory
    members: str
    began: float
    left: list[int]
    """The members that are still as they were."""
    gone: list[str]


def note_begun(state_dir: str, policy: str, root: str, sets: Iterable[str], began: float) -> None:
    """Adds the sets that a dead run may have split. Raises `OSError`."""
    file = _file(state_dir, policy, root)
    _write(file, _read(file) | dict.fromkeys(sets, began))


def mark_split_sets(config: Config, policy: str, inventories: Sequence[Inventory]) -> list[SplitSet]:
    """Call it before the rules see a scan. Makes invalid what is left of each split set, and returns those."""
    if not ((keys := config.policies[policy].arrangement) and keys.set_by):
        return []
    found = []
    for inventory in inventories:
        for each in _split_in(inventory, _read(_file(config.settings.state_dir, policy, inventory.root))):
            found.append(each)
            inventory.items.split.update(each.left)
            for index in each.left:
                inventory.items.health.setdefault(index, Health.INVALID)
    return found


def split_set_problems(config: Config, plan: Plan, split: Iterable[SplitSet]) -> Iterator[Problem]:
    """Yields a problem for each set that the plan does not finish."""
    masks = {root.inventory.root: root.delete_mask for root in plan.roots}
    for inventory, _, _, left, gone in split:
        if staying := [index for index in left if not masks[inventory.root][index]]:
            yield Problem(
                "unfinished-work",
                f"an earlier run removed only part of a set, so {escape(inventory.target(staying[0]))} lacks "
                f"{escape(os.path.basename(gone[0]))} and is not counted; restore what is missing, or remove the rest. "
                f"To count it again, remove {escape(_file(config.settings.state_dir, plan.name, inventory.root).path)}",
            )


class SetWatch:
    """Follows the sets of one root while a run removes them."""

    def __init__(self, state_dir: str, policy: str, root: RootPlan) -> None:
        self._inventory, self._file = root.inventory, _file(state_dir, policy, root.inventory.root)
        self._by_first = {min(entries): entries for entries in root.decision.items.sets.values()}
        self._stored = _read(self._file)
        earlier = list(_split_in(root.inventory, self._stored))
        self._begun = {each.members: each.began for each in earlier}
        self._gone = {target for each in earlier for target in each.gone}
        self._failed: set[str] = set()

    def begin(self, batch: Batch) -> list[str]:
        """Returns, for the journal, the sets whose first entry a batch takes."""
        if not batch.ties or not batch.verb.takes_items or batch.verb.is_in_place:
            return []
        target, companions = self._inventory.target, self._inventory.items.owners
        sets = [
            SEPARATOR.join([target(index) for index in entries if index not in companions])
            for entries in filter(None, map(self._by_first.get, map(batch.index_of, batch.positions)))
        ]
        self._begun |= dict.fromkeys(sets, time.time())
        return sets

    def note(self, batch: Batch, outcome: Outcome) -> None:
        if self._begun:
            self._gone.update(batch.listing.prefix + name for name in outcome.done)
            self._failed.update(batch.listing.prefix + name for name, _ in outcome.failed)  # part of a tree may be gone

    def save(self) -> None:
        """Call it before a window's journal goes. Raises `OSError`."""
        self._begun = {members: began for members, began in self._begun.items() if self._may_be_split(members)}
        if self._begun != self._stored:
            _write(self._file, self._begun)
            self._stored = dict(self._begun)
        self._gone.intersection_update(SEPARATOR.join(self._begun).split(SEPARATOR))

    def _may_be_split(self, members: str) -> bool:
        targets = members.split(SEPARATOR)
        if self._gone.issuperset(targets):
            return False
        return not (self._gone.isdisjoint(targets) and self._failed.isdisjoint(targets))


def watch_sets(state_dir: str, plan: Plan) -> dict[str, SetWatch]:
    """By root. One that is empty or partly unread is left out, so that it forgets nothing."""
    if not ((keys := plan.policy.arrangement) and keys.set_by):
        return {}
    seen = (root for root in plan.roots if len(root.inventory) and not root.inventory.incomplete)
    return {root.inventory.root: SetWatch(state_dir, plan.name, root) for root in seen}


def _split_in(inventory: Inventory, sets: dict[str, float]) -> Iterator[SplitSet]:
    for members, began in sets.items():
        left, gone = [], []
        for target in members.split(SEPARATOR):
            index = inventory.find(target)
            is_there = index is not None and inventory.target(index) == target
            if index is None or not is_there or inventory.items.health.get(index) is Health.UNFINISHED:
                gone.append(target)
            elif _mtime(inventory, index) <= began:  # else the name may belong to a new set by now
                left.append(index)
        if left and gone:
            yield SplitSet(inventory, members, began, left, gone)


def _mtime(inventory: Inventory, index: int) -> float:
    listing, position = inventory.locate(index)
    return listing.fingerprint(position)[0]


def _file(state_dir: str, policy: str, root: str) -> StateFile[_Stored]:
    return StateFile(os.path.join(state_dir, f"split-sets-{item_key(policy, root)}.json"), _Stored)


def _read(file: StateFile[_Stored]) -> dict[str, float]:
    return file.read_or(_Stored({})).sets


def _write(file: StateFile[_Stored], sets: dict[str, float]) -> None:
    if sets:
        file.write(_Stored(sets))
        sync_directory(os.path.dirname(file.path))
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(file.path)
