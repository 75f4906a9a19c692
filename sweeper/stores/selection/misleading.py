"""Judges whether work on an entry would mislead a policy whose item it is or lies in, on a disk or in a bucket."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import compress, count
from typing import NamedTuple

from sweeper._text import with_parents
from sweeper.config.globs import Matcher
from sweeper.config.policy import Policy, TreePolicy
from sweeper.core.inventory import Inventory
from sweeper.core.veto import Veto
from sweeper.stores.selection.names import is_companion, item_depth, parse_name


class OuterItem(NamedTuple):
    name: str
    """Of the policy that selects it."""
    policy: TreePolicy
    path: str
    root: str


class ItemChange(NamedTuple):
    """What an action does to an item, or to a part of one."""

    renews: Mapping[str, str] = {}
    """The clocks that cannot be put back, each with the words that follow "which"."""
    backdates: bool = False
    """The item loses its newest mtime."""
    shrinks: str = ""
    """If it leaves a file smaller, the word for that."""

    def renewed_clock(self, policy: TreePolicy) -> str | None:
        clocks = (policy.arrangement.order_by, *policy.clocks) if policy.arrangement else policy.clocks
        return next((clock for clock in clocks if clock in self.renews and policy.ranks_items), None)


def misjudged(outer: OuterItem, change: ItemChange, is_item: bool = False) -> str | None:
    """Returns how a policy would misjudge its item. With `is_item`, the change is to that itself."""
    if change.shrinks and outer.policy.valid_min_size:
        return f"once {change.shrinks}, it could be under the valid_min_size of {outer.name}"
    if clock := change.renewed_clock(outer.policy):
        return f"{outer.name} ranks {'it' if is_item else outer.path} by {clock}, which {change.renews[clock]}"
    if change.backdates and "mtime" in outer.policy.clocks:
        return f"{outer.name} dates {outer.path} by it"
    return None


def leaves_its_series(policy: Policy, path: str, suffix: str) -> bool:
    """Whether a policy's item, given from its root, can leave its series once it is smaller and has a suffix."""
    *above, name = path.split("/")
    if not isinstance(policy, TreePolicy) or is_companion(name + suffix, policy):
        return False
    if policy.larger_than is not None or not item_depth(policy, (*above, name + suffix), False):
        return True
    if not policy.name_format or policy.group_by not in policy.name_format.fields:
        return False
    readings = (parse_name(policy, tuple(above), each) for each in (name, name + suffix))
    return len({each and each.fields[policy.group_by] for each in readings}) > 1


def needed(
    outer: OuterItem,
    change: ItemChange,
    prefix: str,
    names: Sequence[str],
    pins_inside: Callable[[Matcher], Iterable[tuple[int, str]]],
    way_to: Callable[[str], Container[str]] = with_parents,
) -> Iterator[tuple[int, str]]:
    """Yields the positions of those entries of a directory in an item that must not go, each with a reason.

    `pins_inside` is given the policy's `exclude`, and yields the directories that hold such a path or a keep marker.
    """
    if reason := misjudged(outer, change):
        yield from ((position, reason) for position in range(len(names)))
        return
    if outer.policy.valid_marker:
        way, reason = way_to(f"{outer.path}/{outer.policy.valid_marker}"), f"the valid_marker of {outer.name}"
        yield from ((position, reason) for position, name in enumerate(names) if prefix + name in way)
    parts = prefix[len(outer.root) :].strip("/").split("/")
    exclude = Matcher.for_exclude(outer.policy.exclude).along(parts, outer.path.count("/") - outer.root.count("/"))
    reason = f"{outer.name} excludes it, and keeps {outer.path} for that"
    yield from ((at, reason) for at, name in enumerate(names) if exclude is None or (exclude and exclude.test(name)))
    if exclude is not None:
        yield from ((at, f"{outer.name} keeps {outer.path} for {pin}"[:400]) for at, pin in pins_inside(exclude))


class SizeMargins:
    """The bytes that other policies' items can lose in one run, and still have their `valid_min_size`."""

    def __init__(
        self, around: Callable[[str], Iterable[OuterItem]], measure: Callable[[OuterItem], int | None]
    ) -> None:
        """`around` returns the items that a directory is or lies in. `measure` returns None if it cannot tell."""
        self._around, self._measure = cache(lambda directory: self._valid(around(directory))), measure
        self._left: dict[tuple[str, str], int] = {}
        """By policy and item. It is negative for an item that is too small already."""

    def matters_in(self, directory: str) -> bool:
        return bool(self._around(directory))

    def take(self, directory: str, size: int) -> Veto | None:
        """Counts some bytes in a directory as gone, unless an item around it needs them."""
        items = self._around(directory)
        for name, path in items:
            if size > self._left[name, path]:
                return Veto("policy", f"without it, {path} would be under the valid_min_size of {name}")
        for item in items:
            self._left[item] -= size
        return None

    def vetoes(self, inventory: Inventory, mask: bytes | bytearray, size_of: Callable[[int], int]) -> dict[int, Veto]:
        """Takes the items that are to go, oldest first and each with its companions, and vetoes the rest."""
        owners, companions = inventory.items.owners, dict[int, list[int]]()
        for companion, owner in owners.items():
            companions.setdefault(owner, []).append(companion)
        found = {}
        for index in sorted(compress(count(), mask), key=inventory.items.times.__getitem__):
            if index not in owners and self.matters_in(directory := inventory.target(index).rpartition("/")[0]):
                size = sum(map(size_of, (index, *companions.get(index, ()))))
                if veto := self.take(directory, size):
                    found[index] = veto
        return found

    def _valid(self, items: Iterable[OuterItem]) -> list[tuple[str, str]]:
        """Returns those that have a `valid_min_size`, and may reach it now."""
        found = []
        for outer in items:
            if least := outer.policy.valid_min_size:
                if (key := (outer.name, outer.path)) not in self._left:
                    size = self._measure(outer)
                    self._left[key] = 0 if size is None else size - least
                found += [key] if self._left[key] >= 0 else []
        return found
