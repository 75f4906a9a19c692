"""Works out where the symlinks among a policy's entries lead."""

from collections.abc import Sequence
from functools import lru_cache

from sweeper.core.inventory import Inventory
from sweeper.core.items import Role
from sweeper.linux.trace import Resolver, with_parents
from sweeper.stores.files.listing import PathListing


def connect_links(inventories: Sequence[Inventory]) -> None:
    """Records the entry that each link leads to, in its own root or in another of the policy."""
    by_root, resolver = {inventory.root: inventory for inventory in inventories}, Resolver()

    @lru_cache(maxsize=4096)
    def around(directory: str) -> Inventory | None:
        return next((by_root[each] for each in with_parents(directory) if each in by_root), None)

    def entry_at(path: str) -> tuple[str, int] | None:
        other = around(path.rpartition("/")[0] or "/")  # a root can be an entry
        return None if other is None or (index := other.find(path)) is None else (other.root, index)

    for inventory in inventories:
        for listing, position, path in inventory.picked(_links_in(inventory)):
            inventory.has_links, link = True, listing.start + position
            end, links, is_complete = resolver.resolve(path)
            on_the_way = map(entry_at, (end, *links[:0:-1]))  # from its end backwards
            others = (each for each in on_the_way if each and each != (inventory.root, link))
            if not is_complete or (found := next(others, None)) is None:
                continue
            assert isinstance(listing, PathListing)
            listing.links_to_items.add(position)
            if found[0] == inventory.root:
                inventory.items.link_targets[link] = found[1]
            else:
                inventory.links_to_other_roots[link] = found


def _links_in(inventory: Inventory) -> bytearray:
    mask = bytearray(len(inventory))
    for index, role in inventory.items.roles.items():
        mask[index] = role is Role.LINK
    return mask
