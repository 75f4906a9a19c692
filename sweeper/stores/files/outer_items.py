"""Describes a removal on a disk, or a file that is written under a new name, to the policies that it could mislead."""

import contextlib
import os
import stat
from array import array
from collections.abc import Container, Iterator
from functools import partial
from itertools import islice

from sweeper._text import escape, with_parents
from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import KeepMarker
from sweeper.config.policy import Arrangement, PathsPolicy, TreePolicy
from sweeper.core.items import Items
from sweeper.core.naming import Naming
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import Resolver, is_within
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.listing import PathListing, open_directory_of
from sweeper.stores.selection.misleading import ItemChange, OuterItem, misjudged, needed
from sweeper.stores.selection.names import is_companion, item_depth, read_paths

_MOST_TRIED = 3
_GZIP_FRAME_BYTES = 18
_BEST_RATIO = 1032  # deflate's limit
_INSIDE = dict.fromkeys(("ctime", "atime", "btime"), "a change inside it would move")


def protect(listing: PathListing, enclosing: EnclosingItems, own_name: str) -> None:
    """Vetoes the entries whose removal would change what another policy decides."""
    directory = listing.prefix.removesuffix("/")
    others = [(name, policy) for name, policy in enclosing.policies_over(directory) if name != own_name]
    names = listing.names() if others or listing.in_outer_item else []
    for name, policy in others:
        markers = set(policy.keep_marker.among(names))
        for position in (position for position, each in enumerate(names) if each in markers):
            listing.vetoes.setdefault(position, Veto("policy", f"a keep marker of {name}"))
    for outer in enclosing.of_directory(directory):
        if outer.name == own_name and is_within(os.path.dirname(outer.path), listing.root.path):
            continue  # it only looks like an item of an outer root, whose scan does not enter this one
        inside = partial(_pins_inside, listing, outer.policy.keep_marker, enclosing.marker_of(own_name))
        for position, detail in needed(outer, _removal(listing, outer), listing.prefix, names, inside, _way_to):
            listing.vetoes.setdefault(position, Veto("policy", detail))


def _removal(listing: PathListing, outer: OuterItem) -> ItemChange:
    """Only an mtime can be put back, and only by its directory's owner or by root."""
    renews = _INSIDE | {"mtime": "only the directory's owner could put back"}
    with contextlib.suppress(OSError):
        if not os.geteuid() or os.geteuid() == os.stat(listing.prefix).st_uid:
            del renews["mtime"]
    # What is put back is the newest removed mtime, which keeps the tree's age but not the directory's own.
    if listing.prefix == outer.path + "/":
        renews["own_mtime"] = "a change directly inside it would move"
    return ItemChange(renews)


def _way_to(path: str) -> set[str]:
    resolved = Resolver().resolve(path)
    return {above for each in (resolved.path, *resolved.links) for above in with_parents(each)}


def _pins_inside(
    listing: PathListing, marker: KeepMarker, own_marker: KeepMarker, exclude: Matcher
) -> Iterator[tuple[int, str]]:
    if not listing.has_directories or listing.remnant or not (exclude or marker != own_marker):
        return
    options = TreeScanOptions(Stop(), marker=marker)
    # A directory that cannot be opened or read is kept by its own guards.
    with contextlib.suppress(OSError), open_directory_of(listing.root, listing.parts) as cursor:
        for position, name in enumerate(listing.names()):
            if stat.S_ISDIR(listing.fingerprint(position).mode):
                tree = read_tree(cursor.descriptor, name, options, exclude)
                if pin := tree.marker or tree.excluded:
                    yield position, pin


class Renaming:
    """The rewrite of one listing's files, each under its name with a suffix."""

    def __init__(
        self, listing: PathListing, enclosing: EnclosingItems, own_name: str, rewrite: ItemChange, suffix: str
    ) -> None:
        self._listing, self._enclosing, self._rewrite, self._suffix = listing, enclosing, rewrite, suffix
        over = enclosing.policies_over(listing.prefix.removesuffix("/"))
        self._others = {name: each for name, each in over if name != own_name and isinstance(each, PathsPolicy)}
        deleting = {name for name, each in self._others.items() if not Verb.of(each).keeps_data}
        self._rivals = deleting if len(deleting) > 1 else set()
        """The deleting policies, if one can keep a file from another."""
        self._marked = {
            name: _marked(listing, each)
            for name, each in self._others.items()
            if name in self._rivals or self._matters_to(each)
        }
        """For each policy that can be misled, the names that have a marker of their own."""

    def vetoes(self) -> dict[int, Veto]:
        names = self._listing.names() if self._marked else []
        reasons = {position: next(self._reasons(position, name), None) for position, name in enumerate(names)}
        return {position: Veto("policy", reason) for position, reason in reasons.items() if reason}

    def lifted_exclusions(self, known: Container[str]) -> dict[str, str]:
        """Returns a note, by policy, for each `exclude` that a file would leave.

        That is no veto: `exclude = "*.log"` is a usual way to delete only what has been compressed.
        """
        notes, prefix = {}, self._listing.prefix
        for other, policy in self._others.items():
            if other in known or not policy.exclude or Verb.of(policy).keeps_data:
                continue
            is_excluded = Matcher.for_exclude(policy.exclude).test
            names = self._listing.names()
            # A few names stand for the rest, as a close look at each would slow every run.
            for name in (*islice(filter(is_excluded, names), _MOST_TRIED), *names[:_MOST_TRIED]):
                if self._is_let_in(other, prefix + name):
                    notes[other] = escape(
                        f"policy {other} excludes {prefix}{name}, but can delete it once it is "
                        f"{self._rewrite.shrinks}; if that is meant, say so there with a match such as "
                        f'"*{self._suffix}", or else exclude both names'
                    )
                    break
        return notes

    def _is_let_in(self, other: str, path: str) -> bool:
        """Whether a policy selects a file under its new name, and only `exclude` keeps it from that now."""
        for outer in self._enclosing.of_file(copy := path + self._suffix):
            if (outer.name, outer.path) == (other, copy):
                parts = tuple(path[len(outer.root) :].strip("/").split("/"))
                wider = outer.policy.model_copy(update={"exclude": ()})
                return not item_depth(outer.policy, parts, False) and bool(item_depth(wider, parts, False))
        return False

    def _matters_to(self, policy: PathsPolicy) -> bool:
        goes_by_names = policy.companions or policy.keep_marker.is_per_item or _tying_keys(policy)
        return bool(
            goes_by_names or policy.valid_min_size or policy.smaller_than or self._rewrite.renewed_clock(policy)
        )

    def _reasons(self, position: int, name: str) -> Iterator[str]:
        source = self._listing.prefix + name
        before, after = (
            [outer for outer in self._enclosing.of_file(path) if outer.name in self._marked]
            for path in (source, source + self._suffix)
        )
        for outer in (outer for outer in before if outer.path == source):
            is_lost = all(each.name != outer.name for each in after)
            if is_lost and _tying_keys(outer.policy):
                yield f"its new name would take it out of the sets or chains of {outer.name}"
            if is_lost and (wider := self._kept_by(outer, before, after)):
                yield f"its new name would take it from {outer.name}, and leave it to {wider}"
            if any(os.path.lexists(self._listing.prefix + name.join(each)) for each in outer.policy.companions):
                yield f"its new name would part it from its companions in {outer.name}"
        for outer in after:
            is_item = outer.path == source + self._suffix
            if is_item and is_companion(name, outer.policy):
                yield f"it is a companion in {outer.name}, where it would count as an item once {self._rewrite.shrinks}"
            if is_item and name in self._marked[outer.name]:
                yield f"its keep marker of {outer.name} would not fit its new name"
            if any(each.name == outer.name for each in before):
                yield from self._misjudged(outer, source, self._listing.fingerprint(position).size, is_item)
        for other in self._marked:
            if any(self._is_item_of(other, item) for item in self._items_left(name, self._others[other])):
                yield f"its new name would part it from its item in {other}"

    def _kept_by(self, outer: OuterItem, before: list[OuterItem], after: list[OuterItem]) -> str | None:
        """Returns a policy that can delete a file under both names, and that the one which loses it can hold back."""
        if outer.name not in self._rivals:
            return None
        wider = self._rivals.intersection(each.name for each in after)
        # Only a floor that is spelt out keeps a directory around the file for long.
        has_floor = outer.policy.min_keep or outer.policy.keep_first or outer.policy.min_age
        return next((it.name for it in before if it.name in wider and (it.path == outer.path or has_floor)), None)

    def _misjudged(self, outer: OuterItem, source: str, size: int, is_item: bool) -> Iterator[str]:
        """For a policy that selects a file, or a directory around it, both before and after."""
        if reason := misjudged(outer, self._rewrite, is_item):
            yield reason
        limit = outer.policy.smaller_than or 0
        if _GZIP_FRAME_BYTES + size // _BEST_RATIO < limit and (size >= limit or not is_item):
            yield f"once {self._rewrite.shrinks}, it could be under the smaller_than of {outer.name}"
        keys = _tying_keys(outer.policy)
        if is_item and keys and _ties(outer, keys, source) != _ties(outer, keys, outer.path):
            yield f"its new name would change its place in the sets or chains of {outer.name}"

    def _items_left(self, name: str, policy: PathsPolicy) -> Iterator[str]:
        """Yields the paths of the items whose companion a file would be now, and no longer under its new name."""
        for before, after in policy.companions:
            item = name[len(before) : len(name) - len(after)]
            if before + item + after == name and (before, after + self._suffix) not in policy.companions:
                yield self._listing.prefix + item

    def _is_item_of(self, other: str, path: str) -> bool:
        around = self._enclosing.of_directory(path) if os.path.isdir(path) else self._enclosing.of_file(path)
        return os.path.lexists(path) and any((outer.name, outer.path) == (other, path) for outer in around)


def _tying_keys(policy: TreePolicy) -> Arrangement | None:
    return keys if (keys := policy.arrangement) and (keys.set_by or keys.chain_start) else None


def _ties(outer: OuterItem, keys: Arrangement, path: str) -> object:
    """Returns the series and the set that a policy reads from a file's name, and whether it starts a chain."""
    policy, items = outer.policy, Items(array("d", [0]), lambda _: path, outer.root)
    if policy.name_format:
        items.read_paths = partial(read_paths, policy)
    naming = Naming(items, keys)
    return items.readings.fields.get(policy.group_by or ""), naming.set_keys(), naming.starts()


def _marked(listing: PathListing, policy: PathsPolicy) -> set[str]:
    """Returns the names in a listing's directory that have a marker of their own."""
    if not policy.keep_marker.is_per_item:
        return set()
    try:
        with open_directory_of(listing.root, listing.parts) as cursor:
            return set(policy.keep_marker.by_item(os.listdir(cursor.descriptor)))
    except OSError:
        return set(listing.names())
