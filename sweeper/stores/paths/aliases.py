"""Finds links such as `latest`, which are only a second name for another item."""

import os
import stat
from collections.abc import Sequence
from functools import cache

from sweeper.retention.items import Flaw
from sweeper.stores.paths.listing import PathListing, modes_and_links
from sweeper.system.trace import is_within


def mark_aliases(listings: Sequence[PathListing]) -> None:
    """In a slot, the link would be the one item that `keep_last = 1` keeps, and its target would go."""
    by_prefix: dict[str, list[PathListing]] = {}
    for listing in listings:
        by_prefix.setdefault(listing.prefix, []).append(listing)

    @cache
    def names_in(prefix: str) -> set[str]:
        return {name for listing in by_prefix[prefix] for name in listing.names()}

    def lies_in_an_item(path: str) -> bool:
        directory, _, name = path.rpartition("/")
        while name:
            if f"{directory}/" in by_prefix and name in names_in(f"{directory}/"):
                return True
            directory, _, name = directory.rpartition("/")
        return False

    @cache
    def holding_items() -> set[str]:
        found: set[str] = set()
        for prefix in by_prefix:
            while (prefix := prefix.rpartition("/")[0]) and prefix not in found:
                found.add(prefix)
        return found

    def is_alias(link: str, root: str) -> bool:
        target = os.path.realpath(link)
        # One whose item has gone must not come into a slot on the next run.
        return is_within(target, root) and (
            not os.path.exists(link) or lies_in_an_item(target) or target in holding_items()
        )

    for listing in listings:
        if not any(stat.S_ISLNK(mode) for mode, _ in modes_and_links(listing.records)):
            continue
        for position, name in enumerate(listing.names()):
            link, is_link = listing.prefix + name, stat.S_ISLNK(listing.fingerprint(position).mode)
            if is_link and is_alias(link, listing.root.path):
                listing.flaws.setdefault(position, Flaw.ALIAS)
