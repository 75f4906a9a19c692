"""Finds the items in a snapshot of the root, by the same selection as for paths, and makes an inventory of them."""

from array import array
from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from sweeper._text import escape, plural
from sweeper.config.globs import Matcher
from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import is_plain_key
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.items import Health, Role
from sweeper.core.listing import SEPARATOR
from sweeper.core.veto import Cause, Veto, marked_by
from sweeper.core.weight import Weight
from sweeper.host.context import RunContext
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import is_within
from sweeper.stores.files.filters import Filter
from sweeper.stores.s3.guards import KeyMarkers, Neighbour, inside_directory, overlapping
from sweeper.stores.s3.snapshot import RECORD, KeyEntry, KeySnapshot, Leftover, ObjectListing, Summary, leftovers_in
from sweeper.stores.selection.classify import Classified, is_valid
from sweeper.stores.selection.findings import SAMPLE, NameFindings, RejectedNames
from sweeper.stores.selection.names import Selection, formatted_part, left_out_unasked, select

_NAMES_AT_ONCE = 4096
_ITEMS_PER_LISTING = 1000
_WRITTEN_SINCE = Veto("changed", "half removed, and written to since; remove it by hand")


class Prefix(NamedTuple):
    """A directory in which items are looked for."""

    path: str
    """From the root. It is empty or ends in a slash."""
    match: Matcher
    exclude: Matcher
    outer_marker: str | None = None
    markers: KeyMarkers = KeyMarkers(None, {})

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.path.split("/")[:-1])

    def marker_of(self, name: str) -> str | None:
        """Returns the path of the marker that protects an entry, unless it is inside the entry."""
        return self.outer_marker or ((own := self.markers.of(name)) and self.path + own)


class PrefixWalk:
    def __init__(self, policy: S3Policy, snapshot: KeySnapshot, stop: Stop, leftovers: Container[str] = ()) -> None:
        self._policy, self._snapshot, self._stop = policy, snapshot, stop
        self._filter, self._leftovers = Filter(self._policy), leftovers
        self.left_companions: list[tuple[Prefix, KeyEntry]] = []
        """The `leftovers` whose item an interrupted run removed."""
        self.findings, self.odd_keys = NameFindings(), RejectedNames()
        self.markers: list[str] = []
        """The paths of those that cover a directory above the items."""
        self.others: list[str] = []
        """The paths that are neither items nor lead to any, packed. A directory's ends in a slash."""

    def families(self) -> Iterator[tuple[Prefix, KeyEntry, Sequence[KeyEntry]]]:
        """Yields each item with its companions."""
        policy, snapshot = self._policy, self._snapshot
        pending = [Prefix("", Matcher.for_match(self._policy.patterns), Matcher.for_exclude(policy.exclude))]
        while pending:
            place = self._with_markers(pending.pop())
            children = snapshot.children(policy.prefix + place.path)
            to_search: list[Prefix] = []
            # Only companions need all the names of a directory at once.
            while entries := list(islice(children, None if policy.companions else _NAMES_AT_ONCE)):
                self._stop.check()
                yield from self._among(place, entries, to_search)
            pending += reversed(to_search)

    def _with_markers(self, place: Prefix) -> Prefix:
        directory, children = self._policy.prefix + place.path, self._snapshot.children
        markers = KeyMarkers.read(
            self._policy.keep_marker, lambda lead: (each.name for each in children(directory, lead)), any_case=True
        )
        self.markers += [place.path + markers.for_all] if markers.for_all else []
        return place._replace(markers=markers)

    def _among(
        self, place: Prefix, entries: list[KeyEntry], to_search: list[Prefix]
    ) -> Iterator[tuple[Prefix, KeyEntry, Sequence[KeyEntry]]]:
        files, directories = self._by_name(place, entries)
        parts, directory = place.parts, self._policy.prefix + place.path
        chosen = select(self._policy, parts, place.match, place.exclude, [*directories], [*files])
        self._note_strays(place, chosen, directories | files)
        items = [files[name] for name in chosen.files]
        # An object can have a directory's name. The log could not tell them apart, so the directory is left alone.
        is_alone = self._policy.type == "dir"
        items += [directories[n] for n in chosen.directories if is_alone or not self._snapshot.exactly(directory + n)]
        used: set[KeyEntry] = set()
        if self._filter:  # a half-removed directory no longer has the size that it was selected by
            items = [each for each in items if place.path + each.name in self._leftovers or self._has_size(each)]
        for item in items:
            names = chosen.companions.get(item.name, ())
            companions = [KeyEntry(name, *self._snapshot.entry(directory + name)) for name in names]
            used.update((item, *companions))
            yield place, item, companions
        for name in chosen.to_search:
            if match := place.match.enter(name):
                to_search.append(
                    Prefix(f"{place.path}{name}/", match, place.exclude.enter(name), place.marker_of(name))
                )
                used.add(directories[name])
        unused = (each for each in entries if each not in used)
        if others := [place.path + (f"{each.name}/" if each.is_directory else each.name) for each in unused]:
            self.others.append(SEPARATOR.join(each for each in others if SEPARATOR not in each))

    def _by_name(self, place: Prefix, entries: list[KeyEntry]) -> tuple[dict[str, KeyEntry], dict[str, KeyEntry]]:
        """Returns the objects and the directories, without those whose name could lead elsewhere."""
        found: tuple[dict[str, KeyEntry], dict[str, KeyEntry]] = {}, {}
        for entry in entries:
            if is_plain_key(entry.name + "/"):
                found[entry.is_directory][entry.name] = entry
            else:
                sample = self._snapshot.key(entry.span[0]), self._snapshot.summary(entry.span).newest
                self.odd_keys.add(len(entry.span), [sample])
        return found

    def _note_strays(self, place: Prefix, chosen: Selection, entries: dict[str, KeyEntry]) -> None:
        self.findings.near_misses += chosen.near_misses
        for name in chosen.orphans:
            if place.path + name in self._leftovers:
                self.left_companions.append((place, entries[name]))
            else:
                self.findings.orphans.append(f"{self._policy.root}/{place.path}{name}")
        if names := [name for name in chosen.rejected if self._has_size(entries[name])]:
            sample = [
                (formatted_part(self._policy, place.parts, name), self._snapshot.summary(entries[name].span).newest)
                for name in sorted(names)[-SAMPLE:]
            ]
            self.findings.rejected.add(len(names), sample)

    def _has_size(self, entry: KeyEntry) -> bool:
        return not self._filter or self._filter.takes_size(self._snapshot.summary(entry.span).size)


class InventoryBuilder:
    def __init__(self, context: RunContext, snapshot: KeySnapshot) -> None:
        self._policy = policy = context.policy_as(S3Policy)
        self._context, self._snapshot = context, snapshot
        self._neighbours = [Neighbour(name, other, snapshot) for name, other in overlapping(context)]
        self._leftovers = leftovers_in(snapshot, policy, context.unfinished)
        self._walk = PrefixWalk(policy, snapshot, context.stop, self._leftovers)
        self._before_marking: dict[str, float] = {}
        """By URL, for each directory with a keep marker: the time of its newest other object."""

    def add_to(self, result: ScanResult) -> None:
        policy, walk = self._policy, self._walk
        listings, families = [], walk.families()
        while some := list(islice(families, _ITEMS_PER_LISTING)):
            listings.append(self._listing(some))
        listings += self._left_companions()
        inventory = Inventory(policy.root, listings)
        inventory.has_paths = True
        # None of these may refer to the snapshot, whose memory the rules need next.
        inventory.passed_over = partial(_passed_over, self._context, walk.others)
        inventory.items.file_size = partial(_size, inventory)
        inventory.items.uploaded = partial(_uploaded, inventory)
        if (times := self._before_marking) and "name" not in policy.clocks:
            inventory.items.time_before_marking = lambda index: times.get(inventory.target(index))
        inventory.markers = [f"{policy.root}/{path}" for path in walk.markers]
        inventory.others = partial(_unpacked, policy.root, walk.others)
        walk.findings.finish(policy, inventory, result)
        if example := walk.odd_keys.example:
            result.warnings.append(
                f"left alone, as '//', '.' or '..' could lead elsewhere: {plural(walk.odd_keys.count, 'key')} "
                f"in {escape(policy.root)}, such as {escape(example)}"
            )

    def _listing(self, families: Sequence[tuple[Prefix, KeyEntry, Sequence[KeyEntry]]]) -> ObjectListing:
        listing, paths, groups = self._new_listing(), list[str](), list[str]()
        for place, run in groupby(families, itemgetter(0)):
            start, entries, owners = len(paths), list[KeyEntry](), dict[int, int]()
            for _, item, companions in run:
                owners.update((len(entries) + 1 + number, len(entries)) for number in range(len(companions)))
                entries += (item, *companions)
            paths += [place.path + entry.name for entry in entries]
            listing.owners.update((start + position, start + owner) for position, owner in owners.items())
            mtimes = {"mtime": array("d", [self._add(listing, place, entry).newest for entry in entries])}
            classified = Classified(self._policy, place.parts, [entry.name for entry in entries], owners)
            listing.times += classified.times(mtimes.__getitem__, self._context.now)
            groups += classified.groups(self._walk.findings.fields) or ()
            for position, veto in classified.excluded_companions(place.exclude).items():
                listing.add_vetoes({start + position: veto})
        for position, path in enumerate(paths):
            if position not in listing.owners:
                self._judge_health(listing, position, path)
        listing.packed_names, listing.groups = SEPARATOR.join(paths), groups or None
        return listing

    def _new_listing(self) -> ObjectListing:
        return ObjectListing(prefix=self._policy.root + "/", packed_names="")

    def _add(self, listing: ObjectListing, place: Prefix, entry: KeyEntry) -> Summary:
        policy, position = self._policy, len(listing.records) // RECORD.size
        listing.records += RECORD.pack(*(summary := self._snapshot.summary(entry.span)))
        path = place.path + entry.name
        veto = marked_by(marker) if (marker := place.marker_of(entry.name)) else None
        if entry.is_directory:
            listing.directories.add(position)
            listing.has_directories = True
            exclude = place.exclude.for_contents().enter(entry.name)
            veto = veto or inside_directory(
                self._snapshot, entry.span, policy.prefix, path, policy.keep_marker, exclude
            )
            if veto and veto.cause is Cause.MARKER and (times := self._unmarked_times(entry, path)):
                self._before_marking[f"{policy.root}/{path}"] = max(times)
            if any(neighbour.works_in(policy.prefix + path) for neighbour in self._neighbours):
                listing.roles[position] = Role.OWN
        if policy.require_file and is_within(policy.require_file, path):
            listing.roles[position] = Role.OWN
            listing.add_vetoes({position: Veto("self", "the policy's require_file")})
        for neighbour in self._neighbours:
            veto = veto or neighbour.veto(policy.prefix + path, entry)
        if veto:
            listing.add_vetoes({position: veto})
        return summary

    def _unmarked_times(self, directory: KeyEntry, path: str) -> list[float]:
        """Returns the times of a directory's objects, but for keep markers and the placeholders of their parents."""
        snapshot, start = self._snapshot, len(self._policy.prefix + path)
        rows = {snapshot.key(row)[start:]: row for row in directory.span}
        markers = {key for key in rows if self._policy.keep_marker.among(key.split("/"))}
        renewed = markers | {key.rstrip("/").rpartition("/")[0] + "/" for key in markers}
        return [snapshot.summary(range(row, row + 1)).newest for key, row in rows.items() if key not in renewed]

    def _judge_health(self, listing: ObjectListing, position: int, path: str) -> None:
        key, is_directory = self._policy.prefix + path, listing.is_directory(position)
        size = listing.fingerprint(position).size
        if not is_valid(self._policy, size, is_directory, lambda inner: self._snapshot.entry(f"{key}/{inner}")[0]):
            listing.health[position] = Health.INVALID
        if is_directory and (leftover := self._leftovers.get(path)):
            _mark_unfinished(listing, position, leftover)

    def _left_companions(self) -> Iterator[ObjectListing]:
        for place, entry in self._walk.left_companions:
            listing, path = self._new_listing(), place.path + entry.name
            self._add(listing, place, entry)
            listing.packed_names = path
            listing.groups = [""] if self._policy.grouped and not self._policy.groups_by_shape else None
            listing.times.append(self._leftovers[path].newest)
            listing.roles[0] = Role.COMPANION
            _mark_unfinished(listing, 0, self._leftovers[path])
            yield listing


def _mark_unfinished(listing: ObjectListing, position: int, leftover: Leftover) -> None:
    listing.health[position] = Health.UNFINISHED
    if listing.fingerprint(position).newest > leftover.newest:
        listing.vetoes.setdefault(position, _WRITTEN_SINCE)


def _size(inventory: Inventory, index: int) -> int | None:
    listing, position = inventory.locate(index)
    return None if listing.is_directory(position) else int(listing.fingerprint(position)[2])


def _uploaded(inventory: Inventory, index: int) -> Weight | None:
    listing, position = inventory.locate(index)
    return listing.weigh([position]) if listing.is_directory(position) else None


def _passed_over(context: RunContext, packed: list[str]) -> Iterator[str]:
    policy = context.policy_as(S3Policy)
    paths = (path for each in packed for path in each.split(SEPARATOR) if path and path[-1] != "/")
    others = [(each.root, each) for each in context.config.policies.values() if isinstance(each, S3Policy)]
    return left_out_unasked(paths, policy.root, policy, others)


def _unpacked(root: str, packed: list[str]) -> Iterator[tuple[str, bool]]:
    for path in filter(None, (path for each in packed for path in each.split(SEPARATOR))):
        yield f"{root}/{path.removesuffix('/')}", path.endswith("/")
