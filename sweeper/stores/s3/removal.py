"""Looks at a batch again, and deletes what has not changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import monotonic

from sweeper.config.policy import S3Policy
from sweeper.core.batch import Batch, Outcome
from sweeper.core.ties import Staying, Tie
from sweeper.core.veto import Veto, marked_by
from sweeper.linux.stopping import Stop
from sweeper.stores.files.opener import VANISHED
from sweeper.stores.files.renaming import ITEM_STAYED
from sweeper.stores.s3.bucket import MOST_KEYS, Bucket, ObjectDeleter, in_parallel
from sweeper.stores.s3.client import in_words
from sweeper.stores.s3.guards import KeyMarkers
from sweeper.stores.s3.snapshot import KeySnapshot, Leftover, Object, ObjectListing, directories_above

MODIFIED = Veto("changed")
_QUICK_SECONDS = 0.5
_VETOES = {"PreconditionFailed": MODIFIED, "412": MODIFIED, "NoSuchKey": VANISHED, "404": VANISHED}
_STILL_LISTED = "the server still lists it after the delete; remove its version by hand"
_STOPPED = "the run was stopped"
_LAST_STAGE = 2
_TIED_SECONDS = 2.0  # after that, the rest of a long chain gets a new look at its markers and holds


@dataclass
class FamilyMember:
    """An item or a companion, as it is now."""

    position: int
    name: str
    is_directory: bool
    snapshot: KeySnapshot
    veto: Veto | None = None


class S3Recheck:
    """Looks at a batch again just before it goes. Conditions are not enough: some servers ignore them."""

    def __init__(self, policy: S3Policy, bucket: Bucket) -> None:
        self._policy, self._bucket = policy, bucket
        self._slow_listings: dict[str, tuple[float, KeyMarkers]] = {}

    def families(self, batch: Batch) -> list[list[FamilyMember]]:
        """Returns each item, followed by its companions. A veto on one of them is given to all."""
        listing, prefix = batch.listing, self._policy.prefix
        assert isinstance(listing, ObjectListing)
        names = dict(zip(batch.positions, batch.names(), strict=True))
        above = list({directory for name in names.values() for directory in directories_above(name)})
        markers = dict(zip(above, in_parallel(self._markers, above), strict=True))
        # The objects come last, so that the least time passes before they are deleted.
        trees = [position for position in names if position in listing.directories]
        snapshots = in_parallel(lambda at: KeySnapshot(self._bucket.objects(f"{prefix}{names[at]}/")), trees)
        now = dict(zip(trees, snapshots, strict=True))
        found = self._bucket.find(prefix + name for position, name in names.items() if position not in now)
        families: dict[int, list[FamilyMember]] = {}
        for position, name in names.items():
            snapshot = now[position] if position in now else KeySnapshot(filter(None, [found.get(prefix + name)]))
            member = FamilyMember(position, name, position in now, snapshot)
            if not snapshot:
                member.veto = VANISHED
            elif marker := _marker_of(name, markers):
                member.veto = marked_by(marker)
            elif snapshot.summary(range(len(snapshot))) != listing.fingerprint(position):
                member.veto = MODIFIED
            families.setdefault(listing.owners.get(position, position), []).append(member)
        return list(map(_sharing_vetoes, families.values()))

    def _markers(self, directory: str) -> KeyMarkers:
        """A marker with a wildcard or {name} can take many pages to find. Such a listing is kept for a while."""
        expires, markers = self._slow_listings.pop(directory, (0.0, KeyMarkers(None, {})))
        if (began := monotonic()) >= expires:
            marker = self._policy.keep_marker
            markers = KeyMarkers.read(marker, partial(self._bucket.names, self._policy.prefix + directory))
            seconds = monotonic() - began
            is_slow = seconds > _QUICK_SECONDS and (marker.has_wildcards or marker.is_per_item)
            expires = began + 4 * seconds if is_slow else 0.0
        if expires:
            self._slow_listings[directory] = expires, markers
        return markers


def _marker_of(path: str, markers: dict[str, KeyMarkers]) -> str | None:
    for directory in directories_above(path):
        if found := markers[directory].of(path[len(directory) :].partition("/")[0]):
            return directory + found
    return None


def _sharing_vetoes(family: list[FamilyMember]) -> list[FamilyMember]:
    """A companion that has gone keeps nothing."""
    vetoes = (each.veto for each in family if each is family[0] or each.veto != VANISHED)
    shared = next(filter(None, vetoes), None)
    for member in family:
        member.veto = member.veto or shared
    return family


_Pairs = list[tuple[FamilyMember, Object]]


class S3Removal:
    """S3 cannot remove a directory at once, so the order of its objects is what keeps a kill safe."""

    def __init__(self, policy: S3Policy, bucket: Bucket, deleter: ObjectDeleter, stop: Stop, batch: Batch) -> None:
        assert isinstance(batch.listing, ObjectListing)
        self._policy, self._bucket, self._stop, self._listing = policy, bucket, stop, batch.listing
        self._deleter, self._batch = deleter, batch
        self._frees_space, self._has_sent = batch.frees_space, False
        self._trouble: dict[int, Veto | str] = {}
        """By position: why a member stays, or why its deletion failed."""
        self._begun: set[int] = set()

    def run(self, families: list[list[FamilyMember]]) -> Outcome:
        self._trouble = {each.position: each.veto for family in families for each in family if each.veto}
        items = [item for item, *_ in families]
        rest: list[int] = []
        if len(items) > 1 and self._batch.ties:
            rest = self._remove_tied(items)
        else:
            self._remove(items)
        for item, *companions in families:
            if trouble := self._trouble.get(item.position):
                for each in companions:
                    self._trouble.setdefault(each.position, trouble if isinstance(trouble, Veto) else ITEM_STAYED)
        self._remove([each for _, *companions in families for each in companions])
        outcome = self._outcome(families)
        if rest and not self._stop.requested:
            outcome.again.append(self._batch.part(rest))
        return outcome

    def _remove_tied(self, items: list[FamilyMember]) -> list[int]:
        """Removes sets and chains side by side, and returns the positions of the sets that it had no time to begin.

        A request can fail for any one of its keys. So it takes only the next member of each set or chain.
        """
        ties, staying, begun = self._batch.ties, Staying(), set[Tie]()
        seen, waves = Counter[str](), defaultdict[int, list[FamilyMember]](list)
        for item in items:
            waves[seen[ties[item.position].name]].append(item)
            seen[ties[item.position].name] += 1
        rest, looked_at, deadline = list[int](), items, monotonic() + _TIED_SECONDS
        for wave in waves.values():
            for item in looked_at:
                if (trouble := self._trouble.get(item.position)) == _STOPPED:
                    begun.discard(ties[item.position])  # its turn was in a request that was not sent
                elif trouble:
                    staying.add(ties[item.position], item.name)
            must_end = self._stop.requested or (self._has_sent and monotonic() > deadline)
            looked_at = [item for item in wave if item.position not in self._trouble]
            for item in looked_at:
                if veto := staying.veto(tie := ties[item.position]):
                    self._trouble[item.position] = veto
                elif must_end and tie not in begun:
                    self._trouble[item.position] = _STOPPED
                    rest.append(item.position)
                else:
                    begun.add(tie)
            self._remove(looked_at)
        return sorted(rest)

    def _remove(self, members: list[FamilyMember]) -> None:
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

    def _keep_those_that_grew(self, members: list[FamilyMember]) -> None:
        """With none of its old objects left, such a directory would pass for the newest backup."""

        def has_grown(member: FamilyMember) -> bool:
            return self._bucket.has_other_than(member.snapshot, f"{self._policy.prefix}{member.name}/")

        directories = [each for each in members if each.is_directory and each.position not in self._trouble]
        for member, grew in zip(directories, in_parallel(has_grown, directories), strict=True):
            if grew:
                self._trouble[member.position] = MODIFIED

    def _stages(self, member: FamilyMember) -> list[Iterator[tuple[FamilyMember, Object]]]:
        snapshot = member.snapshot
        positions = range(len(snapshot))
        last = [max(positions, key=lambda position: snapshot[position].time)]
        first = range(0)
        if member.is_directory:
            # A server that has real directories removes one only once it is empty, so the deepest goes first.
            placeholders = [position for position in reversed(positions) if snapshot.key(position).endswith("/")]
            last = [each for each in last if each not in placeholders] + placeholders
            if marker := self._policy.valid_marker:
                first = snapshot.entry(f"{self._policy.prefix}{member.name}/{marker}")[0][::-1]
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
            elif not member.is_directory or _VETOES.get(code) != VANISHED:
                where = f" at {each.key[-200:]}" if member.is_directory else ""
                self._trouble[member.position] = _VETOES.get(code) or in_words(code) + where

    def _outcome(self, families: list[list[FamilyMember]]) -> Outcome:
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
                if isinstance(trouble, Veto) and not is_begun:
                    outcome.skipped.append((member.name, trouble))
                elif trouble != _STOPPED:
                    outcome.failed.append((member.name, f"half removed: {trouble}" if is_begun else str(trouble)))
        outcome.freed = self._listing.weigh(gone if self._frees_space else ())
        return outcome


def _take(pairs: Iterator[tuple[FamilyMember, Object]], count: int) -> _Pairs:
    return list(islice(pairs, count))


def _keys(pairs: _Pairs) -> set[str]:
    """Leaves out the directories' placeholders, which servers list in different ways."""
    return {each.key for _, each in pairs if not each.key.endswith("/")}
