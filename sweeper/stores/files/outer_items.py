"""Keeps the entries whose removal would change what another policy decides about the item around them."""

import contextlib
import os
import stat
from collections.abc import Iterator

from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import KeepMarker
from sweeper.core.objection import Objection
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import Resolver, is_within, with_parents
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.stores.files.enclosing import EnclosingItems, OuterItem
from sweeper.stores.files.listing import PathListing, open_directory_of


def protect(listing: PathListing, enclosing: EnclosingItems, own_name: str) -> None:
    """Adds objections to a listing."""
    directory = listing.prefix.removesuffix("/")
    others = [(name, policy) for name, policy in enclosing.policies_over(directory) if name != own_name]
    names = listing.names() if others or listing.in_outer_item else []
    for name, policy in others:
        markers = set(policy.keep_marker.among(names))
        for position in (position for position, each in enumerate(names) if each in markers):
            listing.objections.setdefault(position, Objection("policy", f"a keep marker of {name}"))
    for outer in enclosing.of_directory(directory):
        if outer.name == own_name and is_within(os.path.dirname(outer.path), listing.root.path):
            continue  # it only looks like an item of an outer root, whose scan does not enter this one
        for position, detail in _entries_to_keep(listing, names, outer, enclosing.marker_of(own_name)):
            listing.objections.setdefault(position, Objection("policy", detail))


def _entries_to_keep(
    listing: PathListing, names: list[str], outer: OuterItem, own_marker: KeepMarker
) -> Iterator[tuple[int, str]]:
    if reason := _why_rank_would_change(listing, outer):
        yield from ((position, reason) for position in range(len(names)))
        return
    if outer.policy.valid_marker:
        resolved = Resolver().resolve(f"{outer.path}/{outer.policy.valid_marker}")
        on_the_way = {above for path in (resolved.path, *resolved.links) for above in with_parents(path)}
        detail = f"the valid_marker of {outer.name}"
        yield from ((position, detail) for position, name in enumerate(names) if listing.prefix + name in on_the_way)
    yield from _pins(listing, names, outer, own_marker)


def _pins(
    listing: PathListing, names: list[str], outer: OuterItem, own_marker: KeepMarker
) -> Iterator[tuple[int, str]]:
    """Yields the entries that are or contain something for which the outer policy keeps its item."""
    parts = listing.prefix[len(outer.root) :].strip("/").split("/")
    exclude = Matcher.for_exclude(outer.policy.exclude).along(parts, outer.path.count("/") - outer.root.count("/"))
    excluded = f"{outer.name} excludes it, and keeps {outer.path} for that"
    if exclude is None:
        yield from ((position, excluded) for position in range(len(names)))
        return
    yield from ((position, excluded) for position, name in enumerate(names) if exclude and exclude.test(name))
    if not listing.has_directories or listing.remnant or not (exclude or outer.policy.keep_marker != own_marker):
        return
    options = TreeScanOptions(Stop(), marker=outer.policy.keep_marker)
    # A directory that cannot be opened or read is kept by its own guards.
    with contextlib.suppress(OSError), open_directory_of(listing.root, listing.parts) as cursor:
        for position, name in enumerate(names):
            if stat.S_ISDIR(listing.fingerprint(position).mode):
                tree = read_tree(cursor.descriptor, name, options, exclude)
                if tree.marker or tree.excluded:
                    yield position, f"{outer.name} keeps {outer.path} for {tree.marker or tree.excluded}"[:400]


def _why_rank_would_change(listing: PathListing, outer: OuterItem) -> str | None:
    """Only an mtime can be put back, and only by its directory's owner or by root."""
    policy = outer.policy
    ranks = f"{outer.name} ranks {outer.path} by"
    # What is put back is the newest removed mtime, which keeps the tree's age but not the directory's own.
    if policy.arrangement and policy.arrangement.order_by == "own_mtime" and listing.prefix == outer.path + "/":
        return f"{ranks} own_mtime, which a change directly inside it would move"
    if not policy.ranks_items or policy.clocks == ("name",):
        return None
    if clock := next((clock for clock in policy.clocks if clock not in ("mtime", "name")), None):
        return f"{ranks} {clock}, which a change inside it would move"
    try:
        may_set_times = os.geteuid() in (0, os.stat(listing.prefix).st_uid)
    except OSError:
        may_set_times = False
    return None if may_set_times else f"{ranks} mtime, which only the directory's owner could put back"
