"""Cuts deletions into batches, and joins those that are too small to be worth one."""

import stat
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, repeat, starmap
from typing import TypeVar, cast

from sweeper.core.inventory import Inventory
from sweeper.core.listing import SEPARATOR, Positions
from sweeper.stores.files.listing import RECORD, PathBatch, PathListing, modes_and_links

_ENTRIES_PER_BATCH = 1024
_SMALLEST_OWN_BATCH = 32
_DEEPEST_JOINED = 64
_LARGEST_JOINED_TREE = 256
_FILES = 1
_Part = tuple[PathListing, Sequence[int]]
_T = TypeVar("_T")


def batches(inventory: Inventory, selection: Positions, *, join: bool) -> Iterator[PathBatch]:
    """Keeps the order of the selection. With `join`, a batch of ordinary files can span directories."""
    small: list[_Part] = []
    count = 0
    for listing, positions in selection:
        assert isinstance(listing, PathListing)
        is_small = join and len(positions) < _SMALLEST_OWN_BATCH and _can_join(listing)
        if small and (not is_small or count >= _ENTRIES_PER_BATCH):
            yield _joined(small)
            small, count = [], 0
        if is_small:
            small.append((listing, positions))
            count += len(positions)
            continue
        rest: PathBatch | None = PathBatch(listing=listing, positions=positions)
        while rest:
            batch, rest = rest.split(_items_per_batch(listing, rest.positions))
            yield batch
    if small:
        yield _joined(small)


def joinable(inventory: Inventory) -> Sequence[int]:
    """Gives the same number to the entries that can share a batch of sets, and 0 to those that need their own.

    Regular files can, wherever they are. A directory with anything else in it has a number of its own.
    """
    numbers, mixed = array("I", [0]) * len(inventory), dict[tuple[str, ...], int]()
    listings = cast("Sequence[PathListing]", inventory.listings)
    for listing in listings:
        if listing.owners or not (
            listing.plain or all(stat.S_ISREG(mode) for mode, _ in modes_and_links(listing.records))
        ):
            mixed.setdefault(listing.parts, _FILES + 1 + len(mixed))
    for listing in listings:
        if not _is_ordinary(listing) or listing.rmdir_only:
            continue
        number = _FILES if listing.directory_inodes else mixed.get(listing.parts, _FILES)
        size = len(listing.records) // RECORD.size
        numbers[listing.start : listing.start + size] = array("I", [number]) * size
        if listing.has_directories:
            for position in (each for each in range(size) if listing.entries(each) > _LARGEST_JOINED_TREE):
                numbers[listing.start + position] = 0
    return numbers


def join(inventory: Inventory, indexes: Sequence[int]) -> PathBatch:
    """Returns one batch of entries that are `joinable`, in the order given."""
    rest, parts = sorted(indexes), list[_Part]()
    while rest:
        listing, _ = inventory.locate(rest[0])
        assert isinstance(listing, PathListing)
        end = bisect_left(rest, listing.start + len(listing.records) // RECORD.size)
        parts.append((listing, [index - listing.start for index in rest[:end]]))
        del rest[:end]
    return _join(parts, indexes)


def _join(parts: list[_Part], indexes: Sequence[int]) -> PathBatch:
    """Returns one batch of some listings' parts. `indexes` has the same entries, in the order of the batch."""

    def in_order(read: Callable[[PathListing, Sequence[int]], Iterable[_T]]) -> list[_T]:
        values = list(chain.from_iterable(starmap(read, parts)))
        return list(map(values.__getitem__, rows))

    rows = list(map({index: row for row, index in enumerate(_indexes(parts))}.__getitem__, indexes))
    root, records = parts[0][0].root, b"".join(in_order(_records))
    are_files = all(stat.S_ISREG(mode) for mode, _ in modes_and_links(records))
    if not are_files or any(listing.owners for listing, _ in parts):
        entries = in_order(lambda listing, positions: zip(repeat(listing), positions))
        return PathBatch(listing=_in_one_directory(entries, indexes, records), positions=range(len(indexes)))
    inodes = array("Q", in_order(lambda listing, positions: map(listing.directory_inode, positions)))
    joined = PathListing.spanning(root, SEPARATOR.join(in_order(_paths)), records, inodes)
    joined.indexes = array("q", indexes)
    return PathBatch(listing=joined, positions=range(len(indexes)))


def _indexes(parts: list[_Part]) -> list[int]:
    return [listing.start + position for listing, positions in parts for position in positions]


def _records(listing: PathListing, positions: Sequence[int]) -> list[bytes]:
    records, size = listing.records, RECORD.size
    return [records[at * size : (at + 1) * size] for at in positions]


def _paths(listing: PathListing, positions: Sequence[int]) -> list[str]:
    """Returns some entries' paths from the root."""
    directory = listing.prefix[len(listing.root.path) + 1 :]
    if len(positions) < _SMALLEST_OWN_BATCH:
        return [directory + listing.name_at(position) for position in positions]
    return [directory + name for name in PathBatch(listing=listing, positions=positions).names()]


def _in_one_directory(entries: list[tuple[PathListing, int]], indexes: Sequence[int], records: bytes) -> PathListing:
    first, numbered = entries[0][0], [(position, *entry) for position, entry in enumerate(entries)]
    return PathListing(
        prefix=first.prefix,
        packed_names=SEPARATOR.join([listing.name_at(at) for listing, at in entries]),
        indexes=array("q", indexes),
        root=first.root,
        parts=first.parts,
        directory=first.directory,
        records=records,
        has_directories=any(listing.has_directories for listing, _ in entries),
        owners={new: new - (at - listing.owners[at]) for new, listing, at in numbered if at in listing.owners},
        linked_trees={new for new, listing, at in numbered if at in listing.linked_trees},
        links_to_items={new for new, listing, at in numbered if at in listing.links_to_items},
    )


def _is_ordinary(listing: PathListing) -> bool:
    return not (listing.remnant or listing.in_outer_item) and len(listing.parts) <= _DEEPEST_JOINED


def _can_join(listing: PathListing) -> bool:
    return listing.plain and not listing.owners and _is_ordinary(listing)


def _joined(parts: list[_Part]) -> PathBatch:
    if len(parts) == 1:
        return PathBatch(listing=parts[0][0], positions=parts[0][1])
    return _join(parts, _indexes(parts))


def _items_per_batch(listing: PathListing, positions: Sequence[int]) -> int:
    """Returns how many of the items make a batch, counting what is in directories."""
    if listing.has_directories:
        for count, entries in enumerate(accumulate(map(listing.entries, positions)), start=1):
            if entries >= _ENTRIES_PER_BATCH:
                return count
    return _ENTRIES_PER_BATCH
