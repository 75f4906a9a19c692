"""The `policy` guard in a bucket: no policy deletes what another needs, or changes the age of another's item."""

from collections.abc import Iterator
from functools import cache

from sweeper.config.globs import Matcher
from sweeper.config.policy import S3Policy
from sweeper.core.objection import Objection
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.stores.files.select import select
from sweeper.stores.s3.guards import inside_directory
from sweeper.stores.s3.snapshot import Snapshot
from sweeper.stores.s3.walk import Entry


class Neighbour:
    """Another policy whose root is in, at or above the running one's."""

    def __init__(self, name: str, policy: S3Policy, snapshot: Snapshot) -> None:
        self._name, self._policy, self._snapshot = name, policy, snapshot
        self._newest_in = cache(lambda key: snapshot.summary(snapshot.starting_with(key + "/")).newest)

    def objection(self, key: str, entry: Entry) -> Objection | None:
        what = self._need(key, entry)
        return Objection("policy", f"{what} of policy {self._name}") if what else None

    def _need(self, key: str, entry: Entry) -> str | None:
        policy, prefix = self._policy, self._policy.prefix
        if entry.is_directory and prefix.startswith(key + "/"):
            return None if policy.missing_ok else "the root"
        if not key.startswith(prefix):
            return None
        if policy.require_file and is_within(prefix + policy.require_file, key):
            return "the require_file"
        if not entry.is_directory and policy.keep_marker.among([entry.name]):
            return "a keep marker"
        path = key[len(prefix) :]
        if (item := self._item_around(path)) is None:
            return None
        if policy.valid_marker and is_within(f"{item}/{policy.valid_marker}", path):
            return "a valid_marker"
        exclude = Matcher.for_exclude(policy.exclude)
        for depth, name in enumerate(path.split("/")):
            if exclude.test(name):
                return "an exclusion"
            exclude = (exclude.for_contents() if depth == item.count("/") else exclude).enter(name)
        if entry.is_directory and inside_directory(
            self._snapshot, entry.span, prefix, path, policy.keep_marker, exclude
        ):
            return "an exclusion or a keep marker"
        # No time can be put back, as it is for files.
        is_newest = self._snapshot.summary(entry.span).newest >= self._newest_in(prefix + item)
        return "the newest object in an item" if is_newest and "mtime" in self._policy.clocks else None

    def _item_around(self, path: str) -> str | None:
        """Returns the policy's item that a path lies in, whatever its size."""
        parts = tuple(path.split("/"))
        match, exclude = Matcher.for_match(self._policy.patterns), Matcher.for_exclude(self._policy.exclude)
        for depth, name in enumerate(parts[:-1]):
            chosen = select(self._policy, parts[:depth], match, exclude, [name], [])
            if chosen.directories or not chosen.passages:
                return "/".join(parts[: depth + 1]) if chosen.directories else None
            match, exclude = match.enter(name), exclude.enter(name)
        return None


def neighbours(context: RunContext, snapshot: Snapshot) -> Iterator[Neighbour]:
    """Endpoints are not compared: two addresses may lead to one server."""
    root = context.policy_as(S3Policy).root
    for name, other in context.config.policies.items():
        if name != context.name and isinstance(other, S3Policy) and other.overlaps(root):
            yield Neighbour(name, other, snapshot)
