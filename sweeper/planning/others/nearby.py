"""Finds the policies that may have a say on some entries, and pairs their entries with those."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cache, partial
from itertools import compress
from typing import NamedTuple

from sweeper._text import with_parents
from sweeper.config.globs import Matcher
from sweeper.config.narrowing import as_paths
from sweeper.config.policy import LogfilePolicy, Policy, RowsPolicy, S3Policy
from sweeper.core.inventory import Inventory
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.stores.selection.names import is_companion, parse_name


class Other(NamedTuple):
    name: str
    policy: Policy
    roots: tuple[str, ...] = ()
    """Those that overlap the running policy's, resolved. None for a table."""
    is_afterwards: bool = False
    """It stands for those of the policy's items that have been compressed or moved. Only its ties and markers bind."""

    @property
    def key(self) -> tuple[str, int]:
        """A policy can have several stand-ins for its moved items."""
        return self.name, id(self.policy)


def policies_near(context: RunContext, roots: Sequence[str]) -> list[Other]:
    """Returns the other policies with a root in, at or above one of `roots`, or with the same table."""
    policy, policies = context.policy, context.config.policies
    if isinstance(policy, RowsPolicy):
        from sweeper.stores.sql.protection import neighbours

        return [Other(each.name, each.policy) for each in neighbours(context) if _table(each) == _table(context)]
    found: dict[str, list[str]] = {}
    followed: list[Other] = []
    if isinstance(policy, S3Policy):
        for name, other in policies.items():
            if isinstance(other, S3Policy) and other.overlaps(policy.root):
                found[name] = [other.root]
    else:
        index = context.host.neighbours(roots)
        for name, path in index.roots_near(roots):
            found.setdefault(name, []).append(path)
        followed = [Other(*each, is_afterwards=True) for each in index.afterwards_near(roots)]
    near = (Other(name, policies[name], (*dict.fromkeys(found[name]),)) for name in found)
    return [other for other in (*near, *followed) if other.name != context.name]


def entries_in_reach(other: Other, inventory: Inventory, mask: bytes | bytearray) -> set[int]:
    """Returns those of the entries in `mask` that may be, contain or lie in an item of a policy, `exclude` aside."""
    if not other.roots:
        return set(compress(range(len(mask)), mask))
    roots, found = set(other.roots), set[int]()
    around = {above for root in roots for above in with_parents(root)}
    for prefix, names, span in inventory.by_directory():
        if 1 not in (part := mask[span.start : span.stop]):
            continue
        entries, directory = dict(compress(zip(names, span, strict=True), part)), prefix.removesuffix("/")
        if directory in around:
            found.update(index for name, index in entries.items() if prefix + name in around)
        for root in roots.intersection(with_parents(directory)):
            found.update(_matching(other.policy, _parts(directory, root), entries, partial(_is_directory, inventory)))
    return found


def excludes(other: Other, target: str) -> bool:
    """Whether a policy's `exclude` names a path, or a directory above it, where the policy looks."""
    keys = as_paths(other.policy)
    for root in (root for root in other.roots if is_within(target, root)):
        match, exclude = _matcher(other.policy), Matcher.for_exclude(getattr(other.policy, "exclude", ()))
        for name in _parts(target, root):
            if exclude.test(name):
                return True
            is_item = bool(keys and keys.type in ("any", "dir") and match.test(name))
            match = match.enter(name)
            exclude = (exclude.for_contents() if is_item or not match else exclude).enter(name)
    return False


def _matching(
    policy: Policy, parts: tuple[str, ...], entries: dict[str, int], is_directory: Callable[[int], bool]
) -> Iterator[int]:
    keys, match = as_paths(policy), _matcher(policy)
    for name in parts:
        if keys and keys.type != "file" and (match.test(name) or is_companion(name, keys)):
            yield from entries.values()
            return
        if not (match := match.enter(name)):
            return
    test, descends = _item_test(policy, parts, match), match.descends
    for name, index in entries.items():
        if test(name) or (descends and is_directory(index) and match.enter(name)):
            yield index


def _item_test(policy: Policy, parts: tuple[str, ...], match: Matcher) -> Callable[[str], object]:
    test = match.test
    if not (keys := as_paths(policy)):
        return lambda name: test(name) or test(name.rsplit(".", 2)[0])  # a log, or its archive
    if not keys.name_format and not keys.companions:
        return test
    return lambda name: (
        is_companion(name, keys) or (test(name) and (not keys.name_format or parse_name(keys, parts, name)))
    )


def _matcher(policy: Policy) -> Matcher:
    if isinstance(policy, LogfilePolicy):
        return Matcher.for_match(policy.match)
    keys = as_paths(policy)
    return Matcher.for_match(keys.patterns if keys else ())


def _is_directory(inventory: Inventory, index: int) -> bool:
    listing, position = inventory.locate(index)
    return listing.has_directories and listing.is_directory(position)


def _parts(path: str, root: str) -> tuple[str, ...]:
    return tuple(path[len(root) :].split("/")[1:])


def _table(context: RunContext) -> str:
    """Without schema, quotes or letter case: names that might be one table's are equal."""
    return context.policy_as(RowsPolicy).table.rpartition(".")[2].strip('"').lower()


class Overlap(Enum):
    """What an entry of the running policy is to an entry of another."""

    SAME = auto()
    CONTAINS = auto()
    PART = auto()
    CONTENTS = auto()
    """A part too, but the running policy selects every file in that item, and so can empty it."""


class Pair(NamedTuple):
    ours: int
    theirs: int
    overlap: Overlap


def pairs(ours: Inventory, indexes: set[int], theirs: Inventory, their_policy: Policy) -> Iterator[Pair]:
    """Yields each entry of `theirs` that one of some entries of `ours` is, contains or lies in."""
    if not (is_within(ours.root, theirs.root) or is_within(theirs.root, ours.root)):
        return
    if not ours.has_paths:
        by_name = {target: index for index, target in enumerate(theirs.targets())}
        yield from (Pair(i, by_name[ours.target(i)], Overlap.SAME) for i in indexes if ours.target(i) in by_name)
        return
    is_emptied = cache(partial(_selects_all_in, ours, theirs, their_policy))
    for index in indexes:
        if (found := theirs.find(target := ours.target(index))) is None:
            continue
        if theirs.target(found) == target:
            yield Pair(index, found, Overlap.SAME)
        else:
            yield Pair(index, found, Overlap.CONTENTS if is_emptied(found) else Overlap.PART)
    if ours.has_directories:
        yield from _contained(ours, indexes, theirs)


def _contained(ours: Inventory, indexes: Container[int], theirs: Inventory) -> Iterator[Pair]:
    for prefix, _, span in theirs.by_directory():
        if (around := ours.find(prefix.removesuffix("/"))) is not None and around in indexes:
            yield from (Pair(around, index, Overlap.CONTAINS) for index in span)


def _selects_all_in(ours: Inventory, theirs: Inventory, their_policy: Policy, item: int) -> bool:
    """Hidden files, symlinks and the `valid_marker` do not count: they are no backup without the rest."""
    top, keys = theirs.target(item), as_paths(their_policy)
    if not is_within(top, ours.root):
        return False
    marker = f"{top}/{keys.valid_marker}" if keys and keys.valid_marker else None
    return all(path == marker or "/." in path[len(top) :] or os.path.islink(path) for path in _left_out(ours, top))


def _left_out(inventory: Inventory, top: str) -> Iterable[str]:
    """Yields what lies beneath a directory, and in no entry."""
    if inventory.others:
        yield from (path for path, _ in inventory.others() if is_within(path, top))
        return
    for directory, subdirectories, files in os.walk(top):
        yield from (path for name in files if inventory.find(path := f"{directory}/{name}") is None)
        subdirectories[:] = [name for name in subdirectories if inventory.find(f"{directory}/{name}") is None]
