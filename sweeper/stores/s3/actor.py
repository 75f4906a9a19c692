"""Carries out batches, a few at a time since most time goes to waiting, and tells what an interrupted one had done."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from sweeper.config.policy import S3Policy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.veto import Veto
from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.stores.s3.bucket import Bucket, ObjectDeleter, in_parallel
from sweeper.stores.s3.removal import S3Recheck, S3Removal
from sweeper.stores.s3.snapshot import Leftover, ObjectListing

_BATCHES_AT_ONCE = 4
_Ending = tuple[Outcome | None, Exception | None]
"""What became of a batch, if that is known, and what ends the run."""


class S3Actor:
    def __init__(self, policy: S3Policy, stop: Stop) -> None:
        self._policy, self._stop = policy, stop
        self._bucket = Bucket(policy, stop)
        self._deleter = ObjectDeleter(policy, self._bucket, stop)
        self._recheck, self._pool = S3Recheck(policy, self._bucket), ThreadPoolExecutor(_BATCHES_AT_ONCE)

    def journal_entry(self, batch: Batch) -> JournalData:
        """Lists only the directories and the companions: a plain object is either there or gone."""
        listing = batch.listing
        assert isinstance(listing, ObjectListing)
        numbers = {position: number for number, position in enumerate(batch.positions)}
        details = [
            [number, position in listing.directories, *listing.fingerprint(position)[:2], numbers.get(owner)]
            for position, number in numbers.items()
            if (owner := listing.owners.get(position, -1)) >= 0 or position in listing.directories
        ]
        return {"prefix": self._policy.prefix, "details": details}

    def recheck(self, batch: Batch) -> Veto | None:
        return next((item.veto for item, *_ in self._recheck.families(batch) if item.veto), None)

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        """After a failure it starts no batch, and still reports those under way."""
        running: deque[tuple[Batch, Future[_Ending]]] = deque()
        failure = None
        while True:
            while not failure and len(running) < (1 if ordered else _BATCHES_AT_ONCE) and (new := next(batches, None)):
                running.append((new, self._pool.submit(self._perform, new)))
            if not running:
                break
            batch, future = running.popleft()
            outcome, error = future.result()
            failure = failure or error
            if outcome:
                yield batch, outcome
        if failure:
            raise failure

    def close(self) -> None:
        self._pool.shutdown()
        self._bucket.close()

    def _perform(self, batch: Batch) -> _Ending:
        try:
            families = self._recheck.families(batch)
        except (SweeperError, StoppedError) as error:
            return Outcome(), error  # nothing was sent, so there is nothing to recover
        try:
            return S3Removal(self._policy, self._bucket, self._deleter, self._stop, batch).run(families), None
        except SweeperError as error:
            return None, SweeperError(f"{error}; the next run logs what the last requests deleted")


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
