"""Looks at a batch again just before it goes. Conditions are not enough: some servers ignore them."""

from dataclasses import dataclass
from functools import partial
from time import monotonic

from sweeper.config.policy import S3Policy
from sweeper.core.batch import Batch
from sweeper.core.objection import Objection
from sweeper.stores.files.opener import VANISHED
from sweeper.stores.s3.bucket import Bucket, in_parallel
from sweeper.stores.s3.guards import Markers, marked
from sweeper.stores.s3.listing import ObjectListing
from sweeper.stores.s3.snapshot import Snapshot

MODIFIED = Objection("changed")
_QUICK_SECONDS = 0.5


@dataclass
class Member:
    """An item or a companion, as it is now."""

    position: int
    name: str
    is_directory: bool
    snapshot: Snapshot
    objection: Objection | None = None


class Recheck:
    def __init__(self, policy: S3Policy, bucket: Bucket) -> None:
        self._policy, self._bucket = policy, bucket
        self._slow_listings: dict[str, tuple[float, Markers]] = {}

    def families(self, batch: Batch) -> list[list[Member]]:
        """Returns each item, followed by its companions. An objection to one of them is given to all."""
        listing, prefix = batch.listing, self._policy.prefix
        assert isinstance(listing, ObjectListing)
        names = dict(zip(batch.positions, batch.names(), strict=True))
        above = list({directory for name in names.values() for directory in directories_above(name)})
        markers = dict(zip(above, in_parallel(self._markers, above), strict=True))
        # The objects come last, so that the least time passes before they are deleted.
        trees = [position for position in names if position in listing.directories]
        snapshots = in_parallel(lambda at: Snapshot(self._bucket.objects(f"{prefix}{names[at]}/")), trees)
        now = dict(zip(trees, snapshots, strict=True))
        found = self._bucket.find(prefix + name for position, name in names.items() if position not in now)
        families: dict[int, list[Member]] = {}
        for position, name in names.items():
            snapshot = now[position] if position in now else Snapshot(filter(None, [found.get(prefix + name)]))
            member = Member(position, name, position in now, snapshot)
            if not snapshot:
                member.objection = VANISHED
            elif marker := _marker_of(name, markers):
                member.objection = marked(marker)
            elif snapshot.summary(range(len(snapshot))) != listing.fingerprint(position):
                member.objection = MODIFIED
            families.setdefault(listing.owners.get(position, position), []).append(member)
        return list(map(_sharing_objections, families.values()))

    def _markers(self, directory: str) -> Markers:
        """A marker with a wildcard or {name} can take many pages to find. Such a listing is kept for a while."""
        expires, markers = self._slow_listings.pop(directory, (0.0, Markers(None, {})))
        if (began := monotonic()) >= expires:
            marker = self._policy.keep_marker
            markers = Markers.read(marker, partial(self._bucket.names, self._policy.prefix + directory))
            seconds = monotonic() - began
            is_slow = seconds > _QUICK_SECONDS and (marker.has_wildcards or marker.is_per_item)
            expires = began + 4 * seconds if is_slow else 0.0
        if expires:
            self._slow_listings[directory] = expires, markers
        return markers


def directories_above(path: str) -> list[str]:
    """Returns the root, which is empty, and each directory down to an entry's own, with its final slash."""
    return ["", *(path[: end + 1] for end, character in enumerate(path) if character == "/")] if "/" in path else [""]


def _marker_of(path: str, markers: dict[str, Markers]) -> str | None:
    for directory in directories_above(path):
        if found := markers[directory].of(path[len(directory) :].partition("/")[0]):
            return directory + found
    return None


def _sharing_objections(family: list[Member]) -> list[Member]:
    """A companion that has gone keeps nothing."""
    objections = (each.objection for each in family if each is family[0] or each.objection != VANISHED)
    shared = next(filter(None, objections), None)
    for member in family:
        member.objection = member.objection or shared
    return family
