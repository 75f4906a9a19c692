"""`prune_empty_dirs`: finds the directories that a plan empties."""

import stat
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from sweeper.core.batch import Batch
from sweeper.core.inventory import Inventory
from sweeper.core.verbs import Verb
from sweeper.guards.facts import Root
from sweeper.linux.syscalls import Identity
from sweeper.stores.files import outer_items
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.listing import RECORD, PathBatch, PathListing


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
    delete_mask: bytearray,
    enclosing: EnclosingItems,
    policy_name: str,
) -> list[Batch]:
    """Returns a batch for each directory that the deletions leave empty, deepest first."""
    leaving: Counter[tuple[str, ...]] = Counter()
    for listing, span in inventory.spans():
        assert isinstance(listing, PathListing)
        for prefix, names, position in listing.by_directory() if 1 in delete_mask[span.start : span.stop] else ():
            parts, start = tuple(prefix[len(root.path) + 1 :].split("/")[:-1]), span.start + position
            leaving[parts] += delete_mask.count(1, start, start + len(names))
    batches: list[Batch] = []
    for parts in sorted(folders, key=lambda parts: (-len(parts), parts)):
        folder = folders[parts]
        if folder.may_go and folder.entries == leaving.get(parts, 0):
            listing = PathListing(
                prefix="/".join((root.path, *parts[:-1], "")),
                packed_names=parts[-1],
                root=root,
                parts=parts[:-1],
                directory=folder.parent,
                in_outer_item=bool(enclosing.of_directory("/".join((root.path, *parts[:-1])))),
                records=RECORD.pack(0, folder.identity[1], 0, stat.S_IFDIR, 1, folder.blocks),
            )
            if enclosing:
                outer_items.protect(listing, enclosing, policy_name)
            if listing.objections:
                continue
            leaving[parts[:-1]] += 1
            batches.append(PathBatch(verb=Verb.PRUNE, listing=listing, positions=[0]))
    return batches
