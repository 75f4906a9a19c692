"""Turns the items of a walk into an inventory: their times, groups and health, and the guards' objections."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from sweeper._text import escape, plural
from sweeper.config.policy import S3Policy
from sweeper.core.inventory import SEPARATOR, Inventory, ScanResult
from sweeper.core.items import Health, Role
from sweeper.core.objection import Objection, marked_by
from sweeper.core.rules.producers import group_by_shape
from sweeper.core.weight import Weight
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.stores.files.chains import hold_if_out_of_order
from sweeper.stores.files.evidence import left_out_unasked
from sweeper.stores.files.fields import FieldValues
from sweeper.stores.files.near_misses import near_miss_problems
from sweeper.stores.files.orphans import orphans_note
from sweeper.stores.files.select import formatted_part, parse_entry, parse_name, time_in_name
from sweeper.stores.s3.guards import inside_directory, neighbours
from sweeper.stores.s3.snapshot import RECORD, Entry, Leftover, ObjectListing, Snapshot, leftovers_in
from sweeper.stores.s3.walk import Place, Walk

_ITEMS_PER_LISTING = 1000
_WRITTEN_SINCE = Objection("changed", "half removed, and written to since; remove it by hand")


class InventoryBuilder:
    def __init__(self, context: RunContext, snapshot: Snapshot) -> None:
        self._policy = policy = context.policy_as(S3Policy)
        self._now, self._snapshot = context.now, snapshot
        self._context, self._clocks = context, self._policy.clocks
        self._neighbours = list(neighbours(context, snapshot))
        self._leftovers = leftovers_in(snapshot, policy, context.unfinished)
        self._walk, self._fields = Walk(policy, snapshot, context.stop, self._leftovers), FieldValues()

    def add_to(self, result: ScanResult) -> None:
        policy, walk = self._policy, self._walk
        listings, families = [], walk.families()
        while some := list(islice(families, _ITEMS_PER_LISTING)):
            listings.append(self._listing(some))
        listings += self._left_companions()
        inventory = Inventory(policy.root, listings)
        inventory.has_paths, inventory.has_item_markers = True, policy.keep_marker.is_per_item
        inventory.items.file_size = partial(_size, inventory)
        inventory.items.uploaded = partial(_uploaded, inventory)
        inventory.items.own_mtime = partial(_last_modified, inventory)
        inventory.passed_over = self._passed_over
        inventory.markers = [f"{policy.root}/{path}" for path in walk.markers]
        inventory.others = partial(_unpacked, policy.root, walk.others)
        hold_if_out_of_order(self._policy, inventory, result)
        result.inventories.append(inventory)
        result.warnings += self._fields.warnings(policy.group_by)
        if example := walk.odd_keys.example:
            result.warnings.append(
                f"left alone, as '//', '.' or '..' could lead elsewhere: {plural(walk.odd_keys.count, 'key')} "
                f"in {escape(policy.root)}, such as {escape(example)}"
            )
        result.problems += near_miss_problems(self._policy, inventory, walk.near_misses)
        if walk.orphans:
            inventory.orphans = walk.orphans
            result.notes.append(orphans_note(walk.orphans, policy.root))
        if policy.name_format:
            inventory.items.parse_name = partial(parse_entry, self._policy, inventory)
            walk.rejected.report(policy.name_format, inventory, result)
        group_by_shape(inventory.items, self._policy)

    def _passed_over(self) -> Iterator[str]:
        paths = (path for each in self._walk.others for path in each.split(SEPARATOR) if path and path[-1] != "/")
        configured = self._context.config.policies.values()
        others = [(each.root, each) for each in configured if isinstance(each, S3Policy)]
        return left_out_unasked(paths, self._policy.root, self._policy, others)

    def _listing(self, families: Sequence[tuple[Place, Entry, Sequence[Entry]]]) -> ObjectListing:
        listing, paths, groups = self._new_listing(), list[str](), list[str]()
        for place, item, companions in families:
            owner = len(paths)
            for entry in (item, *companions):
                self._add(listing, place, entry)
                paths.append(place.path + entry.name)
            time, group = self._time_and_group(place, item.name, listing.fingerprint(owner).newest)
            listing.times.extend([time] * (len(paths) - owner))
            groups += [group] * (len(paths) - owner)
            if not self._is_valid(paths[owner], item, listing.fingerprint(owner).size):
                listing.health[owner] = Health.INVALID
            if item.is_directory and (leftover := self._leftovers.get(paths[owner])):
                _mark_unfinished(listing, owner, leftover)
            for position, companion in enumerate(companions, owner + 1):
                listing.owners[position] = owner
                if place.exclude.test(companion.name):
                    listing.objections[position] = Objection("excluded", f"companion of {item.name}")
        listing.packed_names, listing.groups = SEPARATOR.join(paths), groups if self._policy.grouped else None
        return listing

    def _new_listing(self) -> ObjectListing:
        return ObjectListing(prefix=self._policy.root + "/", packed_names="")

    def _add(self, listing: ObjectListing, place: Place, entry: Entry) -> None:
        policy, position = self._policy, len(listing.records) // RECORD.size
        listing.records += RECORD.pack(*self._snapshot.summary(entry.span))
        path = place.path + entry.name
        objection = marked_by(marker) if (marker := place.marker_of(entry.name)) else None
        if entry.is_directory:
            listing.directories.add(position)
            listing.has_directories = True
            exclude = place.exclude.for_contents().enter(entry.name)
            objection = objection or inside_directory(
                self._snapshot, entry.span, policy.prefix, path, policy.keep_marker, exclude
            )
        if objection and objection.guard == "active":
            listing.marked = [*listing.marked, position]
        if policy.require_file and is_within(policy.require_file, path):
            listing.roles[position], objection = Role.OWN, Objection("self", "the policy's require_file")
        for neighbour in self._neighbours:
            objection = objection or neighbour.objection(policy.prefix + path, entry)
        if objection:
            listing.objections[position] = objection

    def _time_and_group(self, place: Place, name: str, newest: float) -> tuple[float, str]:
        policy = self._policy
        parsed = parse_name(self._policy, place.parts, name) if policy.name_format else None
        time = max(time_in_name(parsed, self._now) if clock == "name" else newest for clock in self._clocks)
        if policy.group_by == "parent":
            return time, place.path[:-1]
        if parsed and policy.group_by != "none":
            self._fields.add(self._policy, formatted_part(self._policy, place.parts, name), parsed.fields)
        return time, parsed.fields.get(str(policy.group_by), "") if parsed else ""

    def _is_valid(self, path: str, item: Entry, size: int) -> bool:
        policy = self._policy
        if policy.valid_marker:
            marker = f"{policy.prefix}{path}/{policy.valid_marker}"
            if not item.is_directory or not self._snapshot.entry(marker)[0]:
                return False
        return size >= (policy.valid_min_size or 0)

    def _left_companions(self) -> Iterator[ObjectListing]:
        for place, entry in self._walk.left_companions:
            listing, path = self._new_listing(), place.path + entry.name
            self._add(listing, place, entry)
            listing.packed_names, listing.groups = path, [""] if self._policy.grouped else None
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


def _last_modified(inventory: Inventory, index: int) -> float:
    listing, position = inventory.locate(index)
    return listing.fingerprint(position)[0]


def _unpacked(root: str, packed: list[str]) -> Iterator[tuple[str, bool]]:
    for path in filter(None, (path for each in packed for path in each.split(SEPARATOR))):
        yield f"{root}/{path.removesuffix('/')}", path.endswith("/")
