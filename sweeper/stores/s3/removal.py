"""Deletes a batch. S3 cannot remove a directory at once, so the order of its objects is what keeps a kill safe."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from sweeper.config.policy import S3Policy
from sweeper.core.batch import Batch, Outcome
from sweeper.core.objection import Objection
from sweeper.linux.stopping import Stop
from sweeper.stores.files.opener import VANISHED
from sweeper.stores.files.renaming import ITEM_STAYED
from sweeper.stores.s3.bucket import MOST_KEYS, Bucket, in_parallel
from sweeper.stores.s3.client import in_words
from sweeper.stores.s3.deleting import Deleter
from sweeper.stores.s3.guards import spans_of
from sweeper.stores.s3.leftovers import Leftover
from sweeper.stores.s3.listing import ObjectListing
from sweeper.stores.s3.recheck import MODIFIED, Member
from sweeper.stores.s3.snapshot import Object

_OBJECTIONS = {"PreconditionFailed": MODIFIED, "412": MODIFIED, "NoSuchKey": VANISHED, "404": VANISHED}
_STILL_LISTED = "the server still lists it after the delete; remove its version by hand"
_STOPPED = "the run was stopped"
_LAST_STAGE = 2
_Pairs = list[tuple[Member, Object]]


class Removal:
    def __init__(self, policy: S3Policy, bucket: Bucket, deleter: Deleter, stop: Stop, batch: Batch) -> None:
        assert isinstance(batch.listing, ObjectListing)
        self._policy, self._bucket, self._stop, self._listing = policy, bucket, stop, batch.listing
        self._deleter = deleter
        self._frees_space, self._has_sent = batch.frees_space, False
        self._trouble: dict[int, Objection | str] = {}
        """By position: why a member stays, or why its deletion failed."""
        self._begun: set[int] = set()

    def run(self, families: list[list[Member]]) -> Outcome:
        self._trouble = {each.position: each.objection for family in families for each in family if each.objection}
        self._remove([item for item, *_ in families])
        for item, *companions in families:
            for each in companions if (trouble := self._trouble.get(item.position)) else ():
                reason = trouble if isinstance(trouble, Objection) else ITEM_STAYED
                self._trouble.setdefault(each.position, reason)
        self._remove([each for _, *companions in families for each in companions])
        return self._outcome(families)

    def _remove(self, members: list[Member]) -> None:
        """First each `valid_marker`, so that a part never passes for a backup. Last the newest, which is its age."""
        stages = [self._stages(member) for member in members if member.position not in self._trouble]
        for step, stage in enumerate(zip(*stages, strict=True)):
            if step == _LAST_STAGE and self._has_sent:
                self._keep_those_that_grew(members)
            waiting = (pair for part in stage for pair in part if pair[0].position not in self._trouble)
            size = min(self._stop.throttle.burst, MOST_KEYS) if self._stop.throttle else MOST_KEYS
            for number, pairs in enumerate(iter(partial(_take, waiting, size), [])):
                if number and self._stop.requested:  # a small directory is finished, and a large one is not
                    self._trouble.update((member.position, _STOPPED) for member, _ in pairs)
                else:
                    self._delete(self._unchanged(pairs) if self._has_sent else pairs)

    def _keep_those_that_grew(self, members: list[Member]) -> None:
        """With none of its old objects left, such a directory would pass for the newest backup."""

        def has_grown(member: Member) -> bool:
            return self._bucket.has_other_than(member.snapshot, f"{self._policy.prefix}{member.name}/")

        directories = [each for each in members if each.is_directory and each.position not in self._trouble]
        for member, grew in zip(directories, in_parallel(has_grown, directories), strict=True):
            if grew:
                self._trouble[member.position] = MODIFIED

    def _stages(self, member: Member) -> list[Iterator[tuple[Member, Object]]]:
        snapshot = member.snapshot
        positions = range(len(snapshot))
        last = [max(positions, key=lambda position: snapshot[position].time)]
        first = range(0)
        if member.is_directory:
            # A server that has real directories removes one only once it is empty, so the deepest goes first.
            placeholders = [position for position in reversed(positions) if snapshot.key(position).endswith("/")]
            last = [each for each in last if each not in placeholders] + placeholders
            if marker := self._policy.valid_marker:
                first = spans_of(snapshot, f"{self._policy.prefix}{member.name}/{marker}")[0][::-1]
                last = [each for each in last if each not in first]
        apart = {*first, *last}
        middle = (position for position in positions if position not in apart)
        return [((member, snapshot[position]) for position in each) for each in (first, middle, last)]

    def _unchanged(self, pairs: _Pairs) -> _Pairs:
        """Looks once more, since the look before the batch is good for only one request."""
        if self._stop.throttle:
            self._stop.throttle.wait()
        now = self._bucket.find(_keys(pairs))
        for member, each in pairs:
            if now.get(each.key, each) != each:
                self._trouble[member.position] = MODIFIED
            elif each.key not in now and not member.is_directory:
                self._trouble[member.position] = VANISHED
        return [pair for pair in pairs if pair[0].position not in self._trouble]

    def _delete(self, pairs: _Pairs) -> None:
        refused, self._has_sent = self._deleter.delete([each for _, each in pairs]), True
        if self._stop.throttle:  # the executor counts the items
            self._stop.throttle.count(sum(member.is_directory for member, _ in pairs))
        # In a versioned bucket, SeaweedFS keeps listing an object from before versioning was enabled.
        # So does MinIO with one from before its prefix was excluded.
        listed = {} if self._frees_space else self._bucket.find(_keys(pairs) - refused.keys(), expect_gone=True)
        for member, each in pairs:
            code = refused.get(each.key)
            if listed.get(each.key) == each:
                self._trouble[member.position] = _STILL_LISTED
            elif code is None:
                self._begun.add(member.position)
            elif not member.is_directory or _OBJECTIONS.get(code) != VANISHED:
                where = f" at {each.key[-200:]}" * member.is_directory
                self._trouble[member.position] = _OBJECTIONS.get(code) or in_words(code) + where

    def _outcome(self, families: list[list[Member]]) -> Outcome:
        outcome, gone = Outcome(), []
        for family in families:
            for member in family:
                trouble, is_begun = self._trouble.get(member.position), member.position in self._begun
                if trouble is None:
                    outcome.done.append(member.name)
                    gone.append(member.position)
                    continue
                if is_begun or (family[0].position not in self._trouble and isinstance(trouble, str)):
                    newest = self._listing.fingerprint(member.position).newest
                    leftover = Leftover(self._policy.prefix + member.name, member.is_directory, newest)
                    outcome.unfinished.append(leftover._asdict())
                if isinstance(trouble, Objection) and not is_begun:
                    outcome.skipped.append((member.name, trouble))
                elif trouble != _STOPPED:
                    outcome.failed.append((member.name, f"half removed: {trouble}" if is_begun else str(trouble)))
        outcome.freed = self._listing.weigh(gone if self._frees_space else ())
        return outcome


def _take(pairs: Iterator[tuple[Member, Object]], count: int) -> _Pairs:
    return list(islice(pairs, count))


def _keys(pairs: _Pairs) -> set[str]:
    """Leaves out the directories' placeholders, which servers list in different ways."""
    return {each.key for _, each in pairs if not each.key.endswith("/")}
