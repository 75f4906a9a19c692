"""Turns some names of one directory into a listing: their times, roles and health, and the guards' vetoes."""

import errno
import os
import stat
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from functools import partial, reduce
from itertools import chain, filterfalse

from sweeper._dataclass import dataclass
from sweeper.config.globs import Matcher
from sweeper.config.name_format import Readings
from sweeper.config.policy import RootedPolicy
from sweeper.core.items import Health, Role
from sweeper.core.listing import SEPARATOR
from sweeper.core.rules.judge import FUTURE_AFTER, YoungItems, surely_kept_after
from sweeper.core.veto import Veto
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext, Item, Place
from sweeper.guards.item_guards import first_veto, needs_in, own_file
from sweeper.host.context import RunContext
from sweeper.linux.files import closed_after, exists, open_file
from sweeper.linux.statuses import NEVER, UNKNOWN, Statuses, distinct
from sweeper.linux.tree import TreeReader, TreeScanOptions
from sweeper.linux.users import user_name
from sweeper.stores.files import listing as packed
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.index import TreeNotes
from sweeper.stores.files.inspect import (
    inspect,
    is_unremarkable,
    links_among,
    links_are_like_files,
    needing_a_look,
    veto_on_any_file,
)
from sweeper.stores.files.listing import RECORD, PathListing
from sweeper.stores.selection.classify import Classified, FieldValues, is_valid

_MOST_ENTRIES = 2**32 - 1
_IMMUTABLE = Veto("immutable", "chattr +i or +a is set on it")
_TYPES = {
    "any": (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO, stat.S_IFSOCK),
    "dir": (stat.S_IFDIR,),
    "empty_dir": (stat.S_IFDIR,),
    "file": (stat.S_IFREG,),
    "symlink": (stat.S_IFLNK,),
    "dangling": (stat.S_IFLNK,),
}


@dataclass
class Group:
    """Names to examine together, in an open directory."""

    directory: int
    place: Place
    exclude: Matcher
    names: list[str]
    companions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    original: str | None = None
    """The former name of a remnant."""
    all_stay: bool = False
    tree_notes: Callable[[Statuses], TreeNotes | None] = lambda found: None
    most_entries: int | None = None
    """A larger tree raises `LargeTreeError`."""
    readings: Readings | None = None
    """What `name_format` has already read of the names."""


class Examiner:
    def __init__(self, policy: RootedPolicy, context: RunContext, enclosing: EnclosingItems, names_only: bool) -> None:
        """With `names_only`, no guard is asked, and a tree is read only to select it."""
        self._enclosing, self._names_only = enclosing, names_only
        self._policy, self._now, self._stop = policy, context.now, context.stop
        self.filter = Filter(policy)
        self._clocks = [clock for clock in policy.clocks if clock != "name"]
        self._can_be_invalid = bool(policy.valid_marker or policy.valid_min_size)
        self.young_after = float("inf") if context.measure else surely_kept_after(policy, context.now)
        """A directory whose own time is later stays, whatever is in it."""

    def examine(self, group: Group, guard_context: GuardContext, fields: FieldValues) -> PathListing | None:
        """Returns None if none of the names is an item. Adds what it learns of `name_format` to `fields`."""
        found, owners = self._stat(group)
        if not found:
            return None
        names, records = found.names, packed.pack_records(found)
        modes = packed.modes_and_links(records)
        listing = PathListing(
            prefix=group.place.path + "/",
            packed_names=group.original or SEPARATOR.join(names),
            root=group.place.root,
            parts=group.place.parts,
            directory=group.place.identity,
            records=records,
            plain=all(stat.S_ISREG(mode) and links == 1 for mode, links in modes),
            has_directories=any(stat.S_ISDIR(mode) for mode, _ in modes),
            in_outer_item=bool(self._enclosing and self._enclosing.of_directory(group.place.path)),
            owners=owners,
            rmdir_only=self._policy.type == "empty_dir",
        )
        if self._names_only:
            return listing
        classified = Classified(self._policy, group.place.parts, names, owners, group.readings)
        listing.times = classified.times(partial(packed.times_of, found, records), self._now)
        listing.groups = classified.groups(fields)
        if group.original:
            listing.times[0] = found[0].st_mtime
        self._ask_guards(listing, group, found, guard_context)
        listing.add_vetoes(classified.excluded_companions(group.exclude))
        if self._policy.takes_kept_items:  # a limit must know what cannot go, to take the next item instead
            listing.add_vetoes(dict.fromkeys(found.immutable(), _IMMUTABLE))
        if "btime" in self._clocks:
            self._flag_undated(listing)
        if group.original:
            listing.remnant, listing.health = names[0], {0: Health.UNFINISHED}
        return listing

    def own_times(self, group: Group) -> dict[str, float]:
        """Each name's time before anything inside it is read."""
        found = Statuses(group.directory, group.names)
        classified = Classified(self._policy, group.place.parts, found.names, {})
        times = classified.times(lambda clock: array("d", found.times(clock)), self._now)
        return dict(zip(found.names, times, strict=True))

    def passing(self, directory: int, names: list[str]) -> Statuses:
        """Returns the statuses of those entries that have the size and the owner that the policy asks for."""
        found = Statuses(directory, names)
        return found.where(self.filter.passing(directory, found, self._stop)) if self.filter else found

    def _flag_undated(self, listing: PathListing) -> None:
        for position in [position for position, time in enumerate(listing.times) if time == UNKNOWN]:
            listing.times[position] = self._now
            if position not in listing.owners and listing.health.get(position) is not Health.UNREADABLE:
                listing.health[position] = Health.UNDATED

    def _stat(self, group: Group) -> tuple[Statuses, dict[int, int]]:
        """Leaves out what has the wrong type, size or owner, and puts each item's companions right behind it."""
        if group.original:
            return Statuses(group.directory, group.names), {}
        found, types = self.passing(group.directory, group.names), _TYPES[self._policy.type]
        suitable = all(stat.S_IFMT(mode) in types for mode in distinct(found.modes))
        if suitable and not group.companions and self._policy.type != "dangling":
            return found, {}
        companions = Statuses(group.directory, list(chain.from_iterable(group.companions.values())))
        described = enumerate(zip(companions.names, companions.modes, strict=True))
        usable = {name: position for position, (name, mode) in described if stat.S_IFMT(mode) in _TYPES["any"]}
        rows: list[tuple[Statuses, int]] = []
        owners = {}
        for position, (name, mode) in enumerate(zip(found.names, found.modes, strict=True)):
            if has_type(self._policy, group.directory, name, mode):
                owner = len(rows)
                rows.append((found, position))
                for companion in filter(usable.__contains__, group.companions.get(name, ())):
                    owners[len(rows)] = owner
                    rows.append((companions, usable[companion]))
        return found.picked(rows), owners

    def _ask_guards(self, listing: PathListing, group: Group, found: Statuses, guard_context: GuardContext) -> None:
        policy, names, modes = self._policy, found.names, found.modes
        any_file = self._judge_as_plain_files(listing, group, found, guard_context)
        records = bytearray(listing.records)
        options = TreeScanOptions(
            self._stop,
            guard_context.inodes,
            policy.keep_marker,
            self._clocks,
            why_excluded=self.filter.contents_test,
            most_entries=group.most_entries,
        )
        reader = TreeReader(group.directory, options, group.exclude) if listing.has_directories else None
        # Young directories need no reading, once enough of them have proved to satisfy the floor.
        needed, young_after = (0, NEVER) if group.all_stay else (policy.floor, self.young_after)
        with_links = bool(any_file) or not links_are_like_files(guard_context)
        singled_out = needing_a_look(names, records, group.place.item_markers, guard_context, with_links)
        if not (listing.plain or with_links):
            listing.roles |= dict.fromkeys(links_among(records), Role.LINK)
        if by_owner := group.place.owner_markers:
            singled_out.update(position for position, uid in enumerate(found.uids) if uid in by_owner)
        is_clear = not (any_file or group.companions or group.original or by_owner or group.place.item_markers)
        notes, unread = group.tree_notes(found) if listing.has_directories and is_clear else None, []
        young_ones = set() if group.original else {each for each in singled_out if listing.times[each] > young_after}
        proved = YoungItems(needed, [names[each] for each in young_ones])

        def look_at(positions: Iterable[int]) -> Iterator[tuple[int, Item]]:
            for position in positions:
                if notes and (noted := notes.skip(position)) is not None:
                    listing.times[position] = noted
                    unread.append(position)
                else:
                    name, status = names[position], found[position]
                    yield position, inspect(group.directory, group.place, name, status, reader, group.original)

        def surely_stays(position: int) -> bool:
            return stat.S_ISDIR(modes[position]) and proved.are_enough_for(names[position])

        old = list(look_at(sorted(singled_out - young_ones)))  # quicker than reading and judging by turns
        highest_first = sorted(young_ones, key=names.__getitem__, reverse=True)
        for position, item in chain(old, look_at(filterfalse(surely_stays, highest_first))):
            young, name, status = position in young_ones, item.name, item.status
            assert status
            if item.tree:
                self._add_tree(listing, records, position, item, status, group)
            is_plain = not any_file and is_unremarkable(item, guard_context)
            if notes and is_plain and item.tree and not young:
                notes.note(position, listing.times[position])
            if not is_plain and _is_own(item, guard_context):
                listing.roles[position] = Role.OWN
            elif stat.S_ISLNK(status.st_mode):
                listing.roles[position] = Role.LINK
            listing.vetoes.pop(position, None)
            if not is_plain and (veto := first_veto(item, guard_context)):
                listing.vetoes[position] = veto
            elif young and item.tree and not group.companions:  # a companion may have a marker
                counts = not (item.marker or position in listing.health or position in listing.roles)
                if counts and listing.times[position] <= self._now + FUTURE_AFTER:
                    proved.add(name)
        listing.records, listing.unread = bytes(records), sorted(unread)
        for position in listing.owners:
            if not self.filter.takes_owner(uid := found.uids[position]):
                listing.add_vetoes({position: Veto("excluded", f"{names[position]} belongs to {user_name(uid)}")})

    def _judge_as_plain_files(
        self, listing: PathListing, group: Group, found: Statuses, guard_context: GuardContext
    ) -> Veto | None:
        """Fills in what holds for every entry that needs no closer look, and returns the guards' veto on those."""
        positions = range(len(found))
        if veto := veto_on_any_file(group.place, guard_context):
            listing.vetoes = dict.fromkeys(positions, veto)
            if _is_own(Item(group.place, "*"), guard_context):
                listing.roles = dict.fromkeys(positions, Role.OWN)
        if self._can_be_invalid:
            for position in filterfalse(listing.owners.__contains__, positions):
                if not self._is_valid(group, found.names[position], found[position], None):
                    listing.health[position] = Health.INVALID
        return veto

    def _add_tree(
        self, listing: PathListing, records: bytearray, position: int, item: Item, status: os.stat_result, group: Group
    ) -> None:
        tree = item.tree
        assert tree
        entries = min(tree.entries, _MOST_ENTRIES)
        RECORD.pack_into(records, position * RECORD.size, *packed.fingerprint(status, tree), entries, tree.blocks)
        if listing.in_outer_item:
            listing.tree_mtimes[position] = tree.newest_mtime
        if tree.linked:
            listing.linked_trees.add(position)
        if position in listing.owners:
            return
        if tree.newest > listing.times[position]:
            listing.times[position] = tree.newest
        try:
            if self._can_be_invalid and not tree.unreadable and not self._is_valid(group, item.name, status, tree.size):
                listing.health[position] = Health.INVALID
        except OSError as error:
            tree.unreadable = f"{cause(error)} at {item.name}/{self._policy.valid_marker}"
        if tree.unreadable:
            listing.health[position] = Health.UNREADABLE

    def _is_valid(self, group: Group, name: str, status: os.stat_result, tree_size: int | None) -> bool:
        if stat.S_ISLNK(status.st_mode):
            return True  # its size and contents are its target's business
        if stat.S_ISDIR(status.st_mode) and tree_size is None:
            return True  # judged once its tree has been read
        size, is_directory = status.st_size if tree_size is None else tree_size, stat.S_ISDIR(status.st_mode)
        if (suffix := self._policy.compressed_suffix) and name.endswith(suffix) and stat.S_ISREG(status.st_mode):
            size = self._size_before_compressing(group, name)
        return is_valid(
            self._policy,
            size,
            is_directory,
            lambda path: exists(f"{name}/{path}", group.directory, follow_symlinks=True),
        )

    def _size_before_compressing(self, group: Group, name: str) -> int:
        """Only the start of a chain is worth unpacking. One that cannot be read starts none, which keeps more."""
        from sweeper.linux.archive import content_size

        keys = self._policy.arrangement
        starts = reduce(Matcher.enter, group.place.parts, Matcher.for_any_depth(keys.chain_start if keys else ()))
        with suppress(OSError), closed_after(open_file(group.directory, name)) as archive:
            return content_size(archive, (self._policy.valid_min_size or 0) if starts.test(name) else 0)
        return 0


def has_type(policy: RootedPolicy, directory: int, name: str, mode: int) -> bool:
    """Whether an entry is of the policy's `type`."""
    return stat.S_IFMT(mode) in _TYPES[policy.type] and (policy.type != "dangling" or _dangles(directory, name))


def _is_own(item: Item, guard_context: GuardContext) -> bool:
    """Whether an entry is or contains a file that sweeper needs, or a place where it works."""
    if own_file(item, guard_context) is not None or _holds_a_root(item, guard_context):
        return True
    return bool(guard_context.other_policies) and any(need.is_written for need in needs_in(item, guard_context))


def _holds_a_root(item: Item, guard_context: GuardContext) -> bool:
    return any(entry.identity in guard_context.real_roots for entry in item.entries())


def _dangles(directory: int, name: str) -> bool:
    try:
        os.stat(name, dir_fd=directory)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError as error:  # a loop leads nowhere; a target that cannot be seen may well exist
        return error.errno == errno.ELOOP
    return False
