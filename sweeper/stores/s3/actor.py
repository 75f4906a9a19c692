"""Carries out batches, a few at a time, since most of the time goes to waiting for the server."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from sweeper.config.policy import S3Policy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.objection import Objection
from sweeper.errors import SweeperError
from sweeper.linux.stopping import Stop, StoppedError
from sweeper.stores.s3 import recovery
from sweeper.stores.s3.bucket import Bucket
from sweeper.stores.s3.deleting import Deleter
from sweeper.stores.s3.recheck import Recheck
from sweeper.stores.s3.removal import Removal

_BATCHES_AT_ONCE = 4
_Ending = tuple[Outcome | None, Exception | None]
"""What became of a batch, if that is known, and what ends the run."""


class S3Actor:
    def __init__(self, policy: S3Policy, stop: Stop) -> None:
        self._policy, self._stop = policy, stop
        self._bucket = Bucket(policy, stop)
        self._deleter = Deleter(policy, self._bucket, stop)
        self._recheck, self._pool = Recheck(policy, self._bucket), ThreadPoolExecutor(_BATCHES_AT_ONCE)

    def journal_entry(self, batch: Batch) -> JournalData:
        return recovery.journal_entry(batch, self._policy.prefix)

    def recheck(self, batch: Batch) -> Objection | None:
        return self._recheck.families(batch)[0][0].objection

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
            return Removal(self._policy, self._bucket, self._deleter, self._stop, batch).run(families), None
        except SweeperError as error:
            return None, SweeperError(f"{error}; the next run logs what the last requests deleted")
