"""What a listing's times and sizes do not tell: which deletes free nothing, and which must not be sent."""

from collections.abc import Iterable, Iterator

from sweeper.config.policy import S3Policy
from sweeper.core.objection import Objection, obstacle
from sweeper.stores.s3.snapshot import Object, Snapshot
from sweeper.stores.s3.versioning import Histories

_LONGEST_UPLOAD = 86400
_MAY_BE_YOUNG = Objection("upload", "it came in parts, and may have been completed within min_age")
_HAS_OTHER_VERSIONS = obstacle("version", "versioning is suspended, and a delete would destroy one of its versions")


class Caveats:
    """An entry is named by its key, which for a directory ends in a slash."""

    def __init__(self, policy: S3Policy, now: float) -> None:
        counts_from_upload = policy.min_age is not None and "mtime" in policy.clocks
        self._since = now - (policy.min_age or 0) - _LONGEST_UPLOAD if counts_from_upload else None
        self._young, self._mixed, self._versioned = set[str](), set[str](), set[str]()

    @property
    def may_object(self) -> bool:
        return bool(self._young or self._mixed)

    def noting_uploads(self, objects: Iterable[Object]) -> Iterator[Object]:
        """AWS dates a multipart object, whose ETag ends in its number of parts, by when its upload began."""
        for each in objects:
            if self._since is not None and each.time > self._since and "-" in each.etag:
                self._young.update(_with_directories(each.key))
            yield each

    def note_versions(self, histories: Histories, snapshot: Snapshot) -> None:
        for keys, noted in ((histories.versioned, self._versioned), (histories.mixed, self._mixed)):
            for key in filter(snapshot.exactly, keys):
                noted.update(_with_directories(key))

    def objection(self, key: str) -> Objection | None:
        if key in self._mixed:
            return _HAS_OTHER_VERSIONS
        return _MAY_BE_YOUNG if key in self._young else None

    def has_versions(self, key: str) -> bool:
        return key in self._versioned


def _with_directories(key: str) -> list[str]:
    return [key, *(key[: end + 1] for end, character in enumerate(key) if character == "/")]
