"""Turns the items of a walk into an inventory: their times, groups and health, and the guards' objections."""

from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from operator import itemgetter

from sweeper._text import escape, plural
from sweeper.config.policy import S3Policy
from sweeper.core.inventory import SEPARATOR, Inventory, ScanResult
from sweeper.core.items import Health, Role
from sweeper.core.objection import Objection, marked_by
from sweeper.core.weight import Weight
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.stores.s3.guards import inside_directory, neighbours
from sweeper.stores.s3.snapshot import RECORD, Entry, Leftover, ObjectListing, Snapshot, Summary, leftovers_in
from sweeper.stores.s3.walk import Prefix, Walk
from sweeper.stores.selection.classify import Classified, is_valid
from sweeper.stores.selection.names import left_out_unasked

_ITEMS_PER_LISTING = 1000
_WRITTEN_SINCE = Objection("changed", "half removed, and written to since; remove it by hand")


class InventoryBuilder:
    def __init__(self, context: RunContext, snapshot: Snapshot) -> None:
        self._policy = policy = context.policy_as(S3Policy)
        self._context, self._snapshot = context, snapshot
        self._neighbours = list(neighbours(context, snapshot))
        self._leftovers = leftovers_in(snapshot, policy, context.unfinished)
        self._walk = Walk(policy, snapshot, context.stop, self._leftovers)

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
        inventory.markers = [f"{policy.root}/{path}" for path in walk.markers]
        inventory.others = partial(_unpacked, policy.root, walk.others)
        walk.findings.finish(policy, inventory, result)
        if example := walk.odd_keys.example:
            result.warnings.append(
                f"left alone, as '//', '.' or '..' could lead elsewhere: {plural(walk.odd_keys.count, 'key')} "
                f"in {escape(policy.root)}, such as {escape(example)}"
            )

    def _listing(self, families: Sequence[tuple[Prefix, Entry, Sequence[Entry]]]) -> ObjectListing:
        listing, paths, groups = self._new_listing(), list[str](), list[str]()
        for place, run in groupby(families, itemgetter(0)):
            start, entries, owners = len(paths), list[Entry](), dict[int, int]()
            for _, item, companions in run:
                owners.update((len(entries) + 1 + number, len(entries)) for number in range(len(companions)))
                entries += (item, *companions)
            paths += [place.path + entry.name for entry in entries]
            listing.owners.update((start + position, start + owner) for position, owner in owners.items())
            mtimes = {"mtime": array("d", [self._add(listing, place, entry).newest for entry in entries])}
            classified = Classified(self._policy, place.parts, [entry.name for entry in entries], owners)
            listing.times += classified.times(mtimes.__getitem__, self._context.now)
            groups += classified.groups(self._walk.findings.fields) or ()
            for position, objection in classified.excluded_companions(place.exclude).items():
                listing.veto({start + position: objection})
        for position, path in enumerate(paths):
            if position not in listing.owners:
                self._judge_health(listing, position, path)
        listing.packed_names, listing.groups = SEPARATOR.join(paths), groups or None
        return listing

    def _new_listing(self) -> ObjectListing:
        return ObjectListing(prefix=self._policy.root + "/", packed_names="")

    def _add(self, listing: ObjectListing, place: Prefix, entry: Entry) -> Summary:
        policy, position = self._policy, len(listing.records) // RECORD.size
        listing.records += RECORD.pack(*(summary := self._snapshot.summary(entry.span)))
        path = place.path + entry.name
        objection = marked_by(marker) if (marker := place.marker_of(entry.name)) else None
        if entry.is_directory:
            listing.directories.add(position)
            listing.has_directories = True
            exclude = place.exclude.for_contents().enter(entry.name)
            objection = objection or inside_directory(
                self._snapshot, entry.span, policy.prefix, path, policy.keep_marker, exclude
            )
            if any(neighbour.works_in(policy.prefix + path) for neighbour in self._neighbours):
                listing.roles[position] = Role.OWN
        if policy.require_file and is_within(policy.require_file, path):
            listing.roles[position], objection = Role.OWN, Objection("self", "the policy's require_file")
        for neighbour in self._neighbours:
            objection = objection or neighbour.objection(policy.prefix + path, entry)
        if objection:
            listing.objections[position] = objection
        return summary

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
            listing.packed_names, listing.groups = (
                path,
                [""] if self._policy.grouped and not self._policy.groups_by_shape else None,
            )
            listing.times.append(self._leftovers[path].newest)
            listing.roles[0] = Role.COMPANION
            _mark_unfinished(listing, 0, self._leftovers[path])
            yield listing


def _mark_unfinished(listing: ObjectListing, position: int, leftover: Leftover) -> None:
    listing.health[position] = Health.UNFINISHED
    if listing.fingerprint(position).newest > leftover.newest:
        listing.objections.setdefault(position, _WRITTEN_SINCE)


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
