"""Cuts deletions into batches, and joins those that are too small to be worth one."""

import stat
from array import array
from collections.abc import Iterator, Sequence
from typing import cast

from sweeper.core.inventory import SEPARATOR, Inventory, Selection
from sweeper.stores.files.listing import RECORD, PathBatch, PathListing, WideListing

_ENTRIES_PER_BATCH = 1024
_SMALLEST_OWN_BATCH = 32
_DEEPEST_JOINED = 64


def batches(inventory: Inventory, selection: Selection, *, join: bool) -> Iterator[PathBatch]:
    """Keeps the order of the selection. With `join`, a batch of ordinary files can span directories."""
    small: list[tuple[PathListing, Sequence[int]]] = []
    count = 0
    for listing, positions in selection:
        assert isinstance(listing, PathListing)
        is_small = join and len(positions) < _SMALLEST_OWN_BATCH and _can_join(listing)
        if small and (not is_small or count >= _ENTRIES_PER_BATCH):
            yield _joined(inventory, small)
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
        yield _joined(inventory, small)


def joinable(inventory: Inventory) -> bytes:
    """Returns 1 for each regular file that has no companion and needs no other special care."""
    mask = bytearray(len(inventory))
    for listing, span in inventory.spans():
        assert isinstance(listing, PathListing)
        if _is_ordinary(listing):
            modes = (record[3] for record in RECORD.iter_unpack(listing.records))
            mask[span.start : span.stop] = b"\1" * len(span) if listing.plain else bytes(map(stat.S_ISREG, modes))
    for companion, owner in inventory.items.owners.items():
        mask[companion] = mask[owner] = 0
    return bytes(mask)


def join(inventory: Inventory, indexes: Sequence[int]) -> PathBatch:
    """Returns one batch of regular files from any listings, in the order given."""
    entries = cast("list[tuple[PathListing, int]]", list(map(inventory.locate, indexes)))
    root = entries[0][0].root
    joined = WideListing.of(
        root,
        SEPARATOR.join([inventory.target(index)[len(root.path) + 1 :] for index in indexes]),
        b"".join([listing.records[at * RECORD.size : (at + 1) * RECORD.size] for listing, at in entries]),
        array("Q", [listing.directory_inode(position) for listing, position in entries]),
    )
    joined.indexes = array("q", indexes)
    return PathBatch(listing=joined, positions=range(len(entries)))


def _is_ordinary(listing: PathListing) -> bool:
    return not (listing.remnant or listing.in_outer_item) and len(listing.parts) <= _DEEPEST_JOINED


def _can_join(listing: PathListing) -> bool:
    return listing.plain and not listing.owners and _is_ordinary(listing)


def _joined(inventory: Inventory, parts: list[tuple[PathListing, Sequence[int]]]) -> PathBatch:
    if len(parts) == 1:
        return PathBatch(listing=parts[0][0], positions=parts[0][1])
    return join(inventory, [listing.start + position for listing, positions in parts for position in positions])


def _items_per_batch(listing: PathListing, positions: Sequence[int]) -> int:
    """Returns how many of the items make a batch, counting what is in directories."""
    entries = 0
    for count, position in enumerate(positions if listing.has_directories else (), start=1):
        entries += listing.entries(position)
        if entries >= _ENTRIES_PER_BATCH:
            return count
    return _ENTRIES_PER_BATCH
