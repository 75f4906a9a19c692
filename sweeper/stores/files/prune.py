"""`prune_empty_dirs`: finds the directories that a plan empties."""

import stat
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from sweeper.core.batch import Batch
from sweeper.core.inventory import Inventory
from sweeper.core.listing import SEPARATOR
from sweeper.core.verbs import Verb
from sweeper.guards.facts import Root
from sweeper.linux.syscalls import Identity
from sweeper.stores.files import outer_items
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.listing import RECORD, PathBatch, PathListing

_DIRECTORIES_PER_BATCH = 256


class Folder(NamedTuple):
    """A directory that the scan passed through. An empty one is listed only if an earlier run emptied it."""

    entries: int
    blocks: int
    identity: Identity
    parent: Identity
    may_go: bool


def prunings(
    root: Root,
    folders: Mapping[tuple[str, ...], Folder],
    inventory: Inventory,
    delete_mask: bytes,
    enclosing: EnclosingItems,
    policy_name: str,
) -> list[Batch]:
    """Returns batches of the directories that the deletions leave empty, deepest first."""
    leaving: Counter[tuple[str, ...]] = Counter()
    for listing, span in inventory.spans():
        assert isinstance(listing, PathListing)
        if 1 not in delete_mask[span.start : span.stop]:
            continue
        for prefix, names, position in listing.by_directory():
            parts, start = tuple(prefix[len(root.path) + 1 :].split("/")[:-1]), span.start + position
            leaving[parts] += delete_mask.count(1, start, start + len(names))
    listings: list[PathListing] = []
    # A batch stays on one level, so that recovery still finds the parent of each directory in it.
    for _, level in groupby(sorted(folders, key=lambda parts: (-len(parts), parts)), len):
        ordinary = []
        for parts in level:
            folder = folders[parts]
            if not folder.may_go or folder.entries != leaving.get(parts, 0):
                continue
            alone = _guarded(root, parts, folder, enclosing, policy_name) if enclosing else None
            if alone and alone.vetoes:
                continue
            leaving[parts[:-1]] += 1
            if alone and alone.in_outer_item:  # its parent's mtime must be put back
                listings.append(alone)
            else:
                ordinary.append((parts, folder))
        for start in range(0, len(ordinary), _DIRECTORIES_PER_BATCH):
            listings.append(_listing_of(root, ordinary[start : start + _DIRECTORIES_PER_BATCH]))
    return [PathBatch(verb=Verb.PRUNE, listing=each, positions=range(len(each.names()))) for each in listings]


def _guarded(
    root: Root, parts: tuple[str, ...], folder: Folder, enclosing: EnclosingItems, policy_name: str
) -> PathListing:
    listing = _listing_of(root, [(parts, folder)])
    listing.in_outer_item = bool(enclosing.of_directory(listing.prefix[:-1]))
    outer_items.protect(listing, enclosing, policy_name)
    return listing


def _listing_of(root: Root, found: Sequence[tuple[tuple[str, ...], Folder]]) -> PathListing:
    listing = PathListing.spanning(
        root,
        SEPARATOR.join("/".join(parts) for parts, _ in found),
        b"".join(RECORD.pack(0, folder.identity[1], 0, stat.S_IFDIR, 1, folder.blocks) for _, folder in found),
        array("Q", [folder.parent[1] for _, folder in found]),
    )
    return listing if len(found) > 1 else listing.narrowed([0])
