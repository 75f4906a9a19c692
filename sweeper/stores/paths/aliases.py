"""Finds links such as `latest`, which are only a second name for another item."""

import os
import stat
from collections.abc import Sequence
from functools import cache

from sweeper.retention.items import Flaw
from sweeper.stores.paths.listing import PathListing, modes_and_links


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

    for listing in listings:
        if not any(stat.S_ISLNK(mode) for mode, _ in modes_and_links(listing.records)):
            continue
        for position, name in enumerate(listing.names()):
            link, is_link = listing.prefix + name, stat.S_ISLNK(listing.fingerprint(position).mode)
            if is_link and os.path.exists(link) and lies_in_an_item(os.path.realpath(link)):
                listing.flaws.setdefault(position, Flaw.ALIAS)
