"""Tells from the bucket what an interrupted batch had done."""

from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.stores.s3.bucket import Bucket, in_parallel
from sweeper.stores.s3.leftovers import Leftover
from sweeper.stores.s3.listing import ObjectListing
from sweeper.stores.s3.snapshot import Snapshot


def journal_entry(batch: Batch, prefix: str) -> JournalData:
    """Lists only the directories and the companions: a plain object is either there or gone."""
    listing = batch.listing
    assert isinstance(listing, ObjectListing)
    numbers = {position: number for number, position in enumerate(batch.positions)}
    details = [
        [number, position in listing.directories, *listing.fingerprint(position)[:2], numbers.get(owner)]
        for position, number in numbers.items()
        if (owner := listing.owners.get(position, -1)) >= 0 or position in listing.directories
    ]
    return {"prefix": prefix, "details": details}


def recover(bucket: Bucket, names: list[str], entry: JournalData) -> Outcome:
    keys = [entry["prefix"] + name for name in names]
    directories = [number for number, is_directory, *_ in entry["details"] if is_directory]
    listings = in_parallel(lambda number: [each.time for each in bucket.objects(keys[number] + "/")], directories)
    times = dict(zip(directories, listings, strict=True))
    left = {number: len(each) for number, each in times.items()}
    found = bucket.find(key for number, key in enumerate(keys) if number not in left)
    left |= {number: int(key in found) for number, key in enumerate(keys) if number not in left}
    outcome = Outcome(done=[name for number, name in enumerate(names) if not left[number]])
    for number, is_directory, newest, planned, owner in entry["details"]:
        # Objects that came since must not make up for those that went.
        old = sum(time <= newest for time in times[number]) if is_directory else left[number]
        if old and (old < planned or (owner is not None and not left[owner])):
            outcome.unfinished.append(Leftover(keys[number], is_directory, newest)._asdict())
    return outcome


def is_unfinished(bucket: Bucket, note: JournalData) -> bool:
    leftover = Leftover(**note)
    objects = bucket.objects(leftover.key + "/") if leftover.is_directory else bucket.find([leftover.key]).values()
    return leftover.is_in(Snapshot(objects))
