"""What a listing does not tell: whether a delete destroys an object or only adds a marker, and an upload's true age."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sweeper._text import escape
from sweeper.config.policy import S3Policy
from sweeper.core.veto import Veto, obstacle
from sweeper.stores.s3.snapshot import KeySnapshot, Object, directories_above

_ONLY_A_MARKER = "a delete only adds a marker and frees nothing, until a lifecycle rule expires old versions"
_LONGEST_UPLOAD = 86400
_MAY_BE_YOUNG = Veto("upload", "it came in parts, and may have been completed within min_age")
_HAS_OTHER_VERSIONS = obstacle("version", "versioning is suspended, and a delete would destroy one of its versions")


@dataclass(frozen=True)
class Versioning:
    status: str | None
    """One of "Enabled", "Suspended" and "Off". None if the server will not say."""
    excluded: tuple[str, ...] = ()
    """The prefixes that MinIO does not version. They can have the wildcards * and ?."""

    @property
    def is_off(self) -> bool:
        return self.status in ("Off", None)

    def is_suspended_for(self, key: str) -> bool:
        return self.status == "Suspended" or bool(self.excluded and self._exclusions.match(key))

    def may_be_suspended_beneath(self, prefix: str) -> bool:
        return self.status == "Suspended" or bool(self._excluded_near(prefix))

    def cautions(self, root: str, prefix: str) -> Iterator[str]:
        """Yields what a user who knows that the bucket has versions could get wrong."""
        bucket = f"the bucket of {escape(root)}"
        if self.status is None:
            doubt = f"the server does not say whether {bucket} is versioned (s3:GetBucketVersioning)"
            yield f"{doubt}; take each delete as final, though with versions it frees nothing"
        elif self.status == "Suspended":
            yield f"{bucket} has versioning suspended, so deleting an object that has no version is final"
        elif self.is_suspended_for(prefix):
            yield f"{escape(root)} is excluded from its bucket's versioning, so a delete is final"
        elif near := self._excluded_near(prefix):
            final = f"a delete beneath {escape(', '.join(near))} is final"
            yield f"{bucket} is versioned only in part: {final}, and any other frees nothing"
        elif self.status == "Enabled":
            yield f"{bucket} is versioned, so {_ONLY_A_MARKER}"

    def _excluded_near(self, prefix: str) -> list[str]:
        leads = ((re.split(r"[*?]", each)[0], each) for each in self.excluded)
        return [each for lead, each in leads if lead.startswith(prefix) or prefix.startswith(lead)]

    @cached_property
    def _exclusions(self) -> re.Pattern[str]:
        patterns = (re.escape(each).replace(r"\*", ".*").replace(r"\?", ".") for each in self.excluded)
        return re.compile("|".join(patterns), re.DOTALL)


class Caveats:
    """Which deletes free nothing, and which must not be sent. A directory's key ends in a slash."""

    def __init__(self, policy: S3Policy, versioning: Versioning, now: float) -> None:
        self.versioning = versioning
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
                self._young.update([each.key, *directories_above(each.key)])
            yield each

    def note_versions(self, versions: Iterable[tuple[str, str]], snapshot: KeySnapshot) -> None:
        """Notes the keys that have versions with an id, although versioning is suspended for them.

        Deleting one frees nothing. If it also has a null version, that is destroyed, whichever one was listed.
        """
        with_id, null = set[str](), set[str]()
        for key, version in versions:
            if self.versioning.is_suspended_for(key):
                (null if version == "null" else with_id).add(key)
        for key in filter(snapshot.exactly, sorted(with_id)):
            self._versioned.update([key, *directories_above(key)])
            if key in null:
                self._mixed.update([key, *directories_above(key)])

    def veto(self, key: str) -> Veto | None:
        if key in self._mixed:
            return _HAS_OTHER_VERSIONS
        return _MAY_BE_YOUNG if key in self._young else None

    def frees_space(self, key: str) -> bool:
        return self.versioning.is_off or (self.versioning.is_suspended_for(key) and key not in self._versioned)
