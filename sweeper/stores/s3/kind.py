"""The `s3` kind. Importing it imports boto3 only once a server is to be asked."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import TYPE_CHECKING

from sweeper.config.policy import Policy, S3Policy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.listing import SEPARATOR, Listing, Positions
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto, Vetoes
from sweeper.errors import AbortError, SweeperError
from sweeper.host.context import RunContext
from sweeper.linux.stopping import Stop
from sweeper.stores.interface import Actor, Kind, Resources, Scan
from sweeper.stores.s3.guards import item_around, overlapping
from sweeper.stores.s3.inventory import InventoryBuilder, PrefixWalk
from sweeper.stores.s3.snapshot import RECORD, KeySnapshot, Leftover, Object, ObjectListing
from sweeper.stores.s3.versioning import Caveats
from sweeper.stores.selection.misleading import OuterItem, SizeMargins

# Both bound the time between the look at a batch and its deletion.
_OBJECTS_PER_BATCH = 1000
_DIRECTORIES_PER_BATCH = 64


if TYPE_CHECKING:
    from sweeper.stores.s3.bucket import Bucket


class S3Kind:
    def lock_keys(self, policy: S3Policy) -> list[str]:
        return [policy.root]

    def resources(self, context: RunContext) -> Resources:
        return Resources((), network=True)

    def scan(self, context: RunContext) -> Scan:
        return _S3Scan(context)

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterator[str]:
        policy = context.policy_as(S3Policy)
        if any(map(policy.overlaps, near)):
            with open_bucket(policy, context.stop) as bucket:
                snapshot = KeySnapshot(bucket.objects(policy.prefix))
            for place, item, companions in PrefixWalk(policy, snapshot, context.stop).families():
                yield from (f"{policy.root}/{place.path}{each.name}" for each in (item, *companions))

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        with open_bucket(policy, Stop()) as bucket:
            from sweeper.stores.s3.actor import recover

            return recover(bucket, names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        left = Leftover(**entry)
        try:
            with open_bucket(policy, Stop()) as bucket:
                objects = bucket.objects(left.key + "/") if left.is_directory else bucket.find([left.key]).values()
                return left.is_in(KeySnapshot(objects))
        except SweeperError:
            return True


def open_bucket(policy: Policy | None, stop: Stop) -> "closing[Bucket]":
    from sweeper.stores.s3.bucket import Bucket

    assert isinstance(policy, S3Policy)
    return closing(Bucket(policy, stop))


def _keeping_others_valid(context: RunContext, inventory: Inventory, mask: bytes) -> Vetoes:
    """Lists each item around what goes, and as its own policy would: it can reach beyond this one's root."""
    if not (sized := {name: other for name, other in overlapping(context) if other.valid_min_size}):
        return {}

    def around(directory: str) -> Iterator[OuterItem]:
        for name, other in sized.items():
            parts = directory.removeprefix(other.root + "/").split("/")
            if directory.startswith(other.root + "/") and (outer := item_around(name, other, parts)):
                yield outer

    def measure(outer: OuterItem) -> int | None:
        prefix = f"{sized[outer.name].prefix}{outer.path.removeprefix(outer.root + '/')}/"
        try:
            return sum(each.size for each in bucket_of(outer.name).objects(prefix))
        except SweeperError:
            return None

    with ExitStack() as stack:
        bucket_of = cache(lambda name: stack.enter_context(open_bucket(sized[name], context.stop)))
        return SizeMargins(around, measure).vetoes(inventory, mask, lambda index: inventory.weigh(index).bytes)


class _S3Scan(Scan):
    def __init__(self, context: RunContext) -> None:
        self._policy = policy = context.policy_as(S3Policy)
        self._context, self.result = context, ScanResult()
        with open_bucket(policy, context.stop) as bucket:
            versioning = bucket.versioning()
            self._caveats = Caveats(policy, versioning, context.now)
            snapshot = KeySnapshot(self._counted(self._caveats.noting_uploads(bucket.objects(policy.prefix))))
            if snapshot and versioning.may_be_suspended_beneath(policy.prefix):
                self._caveats.note_versions(bucket.versions(policy.prefix), snapshot)
        self._frees_space = versioning.is_off or versioning.is_suspended_for(policy.prefix)
        if not snapshot and policy.prefix:
            if policy.missing_ok:
                return
            raise AbortError("root", f"there is no object beneath {policy.root}/; correct root, or set missing_ok")
        if policy.require_file and not snapshot.entry(policy.prefix + policy.require_file)[0]:
            raise AbortError("root", f"{policy.root} has no {policy.require_file}, which require_file asks for")
        InventoryBuilder(context, snapshot).add_to(self.result)
        self.result.cautions += versioning.cautions(policy.root, policy.prefix)
        self.result.keeping_others_valid = partial(_keeping_others_valid, context)

    def check_due(self, inventory: Inventory, mask: bytes) -> dict[int, Veto]:
        if not self._caveats.may_object:
            return {}
        return {
            listing.start + position: veto
            for listing, positions in inventory.select(mask)
            for position, key in self._keys(listing, positions).items()
            if (veto := self._caveats.veto(key))
        }

    def batches(self, inventory: Inventory, selection: Positions) -> Iterator[Batch]:
        for listing, positions in selection:
            assert isinstance(listing, ObjectListing)
            names, start, objects, directories = listing.names(), 0, 0, set[str]()
            lasting = self._items_that_free_nothing(listing, positions)
            batch = partial(Batch, listing=listing)
            frees = [listing.owners.get(position, position) not in lasting for position in positions]
            for number, position in enumerate(positions):
                is_full = objects >= _OBJECTS_PER_BATCH or len(directories) >= _DIRECTORIES_PER_BATCH
                if (is_full or frees[number] != frees[start]) and position not in listing.owners:
                    yield batch(positions=positions[start:number], frees_space=frees[start])
                    start, objects, directories = number, 0, set()
                objects += listing.fingerprint(position).objects
                name = names[position]
                directories.add(name if position in listing.directories else name.rpartition("/")[0])
            yield batch(positions=positions[start:], frees_space=frees[start])

    def joinable(self, inventory: Inventory) -> bytes:
        """Takes the objects without companions whose deletion frees space if that of a new one at the root would."""
        mask = bytearray(len(inventory))
        for listing, span in inventory.spans():
            positions = range(len(span))
            lasting, families = self._items_that_free_nothing(listing, positions), {*listing.owners.values()}
            for at in positions:
                is_plain = not (listing.is_directory(at) or at in listing.owners or at in families)
                mask[span.start + at] = is_plain and (at not in lasting) == self._frees_space
        return bytes(mask)

    def join(self, inventory: Inventory, indexes: Sequence[int]) -> Batch:
        prefix = inventory.root + "/"
        names = SEPARATOR.join([inventory.target(index)[len(prefix) :] for index in indexes])
        joined = ObjectListing(prefix=prefix, packed_names=names, indexes=array("q", indexes))
        for listing, position in map(inventory.locate, indexes):
            joined.records += RECORD.pack(*listing.fingerprint(position))
        return Batch(listing=joined, positions=range(len(indexes)), frees_space=self._frees_space)

    def open(self, plan: Plan) -> Actor:
        from sweeper.stores.s3.actor import S3Actor

        return S3Actor(self._policy, self._context.stop)

    def _keys(self, listing: Listing, positions: Sequence[int]) -> dict[int, str]:
        """Returns the entries' keys by position. A directory's ends in a slash."""
        names, prefix = listing.names(), self._policy.prefix
        return {at: prefix + names[at] + ("/" if listing.is_directory(at) else "") for at in positions}

    def _items_that_free_nothing(self, listing: Listing, positions: Sequence[int]) -> set[int]:
        """An item counts among them if any part of it or of its companions stays as a version."""
        if self._caveats.versioning.is_off:
            return set()
        return {
            listing.owners.get(position, position)
            for position, key in self._keys(listing, positions).items()
            if not self._caveats.frees_space(key)
        }

    def _counted(self, objects: Iterable[Object]) -> Iterator[Object]:
        for count, each in enumerate(objects, 1):
            if not count % 1000:
                self._context.progress("Scanning", count, None)
            yield each


KIND: Kind[S3Policy] = S3Kind()
