"""Pairs the entries of two inventories."""

import os
from collections.abc import Container, Iterable, Iterator
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

from sweeper.config.narrowing import as_paths
from sweeper.config.policy import Policy
from sweeper.core.inventory import Inventory
from sweeper.linux.trace import is_within


class Relation(Enum):
    """What an entry of the running policy is to an entry of another."""

    SAME = auto()
    CONTAINS = auto()
    PART = auto()
    CONTENTS = auto()
    """A part too, but the running policy selects every file in that item, and so can empty it."""


class Pair(NamedTuple):
    ours: int
    theirs: int
    relation: Relation


def pairs(ours: Inventory, indexes: set[int], theirs: Inventory, their_policy: Policy) -> Iterator[Pair]:
    """Yields each entry of `theirs` that one of some entries of `ours` is, contains or lies in."""
    if not (is_within(ours.root, theirs.root) or is_within(theirs.root, ours.root)):
        return
    if not ours.has_paths:
        by_name = dict(_targets(theirs))
        yield from (Pair(i, by_name[ours.target(i)], Relation.SAME) for i in indexes if ours.target(i) in by_name)
        return
    is_emptied = cache(partial(_selects_all_in, ours, theirs, their_policy))
    for index in indexes:
        if (found := theirs.find(target := ours.target(index))) is None:
            continue
        if theirs.target(found) == target:
            yield Pair(index, found, Relation.SAME)
        else:
            yield Pair(index, found, Relation.CONTENTS if is_emptied(found) else Relation.PART)
    if any(listing.has_directories for listing in ours.listings):
        yield from _contained(ours, indexes, theirs)


def _contained(ours: Inventory, indexes: Container[int], theirs: Inventory) -> Iterator[Pair]:
    for prefix, _, span in theirs.by_directory():
        if (around := ours.find(prefix.removesuffix("/"))) is not None and around in indexes:
            yield from (Pair(around, index, Relation.CONTAINS) for index in span)


def _targets(inventory: Inventory) -> Iterator[tuple[str, int]]:
    for listing, span in inventory.spans():
        yield from zip(map(listing.prefix.__add__, listing.names()), span, strict=True)


def _selects_all_in(ours: Inventory, theirs: Inventory, their_policy: Policy, item: int) -> bool:
    """Hidden files and the `valid_marker` do not count: they are no backup without the rest."""
    top, keys = theirs.target(item), as_paths(their_policy)
    if not is_within(top, ours.root):
        return False
    marker = f"{top}/{keys.valid_marker}" if keys and keys.valid_marker else None
    return all(path == marker or "/." in path[len(top) :] for path in _left_out(ours, top))


def _left_out(inventory: Inventory, top: str) -> Iterable[str]:
    """Yields what lies beneath a directory, and in no entry."""
    if inventory.others:
        yield from (path for path, _ in inventory.others() if is_within(path, top))
        return
    for directory, subdirectories, files in os.walk(top):
        yield from (path for name in files if inventory.find(path := f"{directory}/{name}") is None)
        subdirectories[:] = [name for name in subdirectories if inventory.find(f"{directory}/{name}") is None]
