"""Works out where the symlinks among a policy's entries lead."""

from collections.abc import Iterator, Sequence

from sweeper.core.inventory import Inventory
from sweeper.core.items import Role
from sweeper.linux.trace import Resolver, with_parents
from sweeper.stores.files.listing import PathListing


def connect_links(inventories: Sequence[Inventory]) -> None:
    """Records the entry that each link leads to, in its own root or in another of the policy."""
    by_root, resolver = {inventory.root: inventory for inventory in inventories}, Resolver()
    for inventory in inventories:
        for link in (index for index, role in inventory.items.roles.items() if role is Role.LINK):
            inventory.has_links = True
            if (found := next(_targets(inventory, link, by_root, resolver), None)) is None:
                continue
            listing, position = inventory.locate(link)
            assert isinstance(listing, PathListing)
            listing.links_to_items.add(position)
            if found[0] == inventory.root:
                inventory.items.link_targets[link] = found[1]
            else:
                inventory.links_to_other_roots[link] = found


def _targets(
    inventory: Inventory, link: int, by_root: dict[str, Inventory], resolver: Resolver
) -> Iterator[tuple[str, int]]:
    """Yields the root and index of the other entries on a link's way, from its end backwards."""
    resolved = resolver.resolve(inventory.target(link))
    for path in (resolved.path, *reversed(resolved.links[1:])) if resolved.is_complete else ():
        root = next(filter(by_root.__contains__, with_parents(path)[1:]), None)  # a root can be an entry
        if root and (index := by_root[root].find(path)) is not None and (root, index) != (inventory.root, link):
            yield root, index
