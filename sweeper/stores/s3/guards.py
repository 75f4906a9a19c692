"""What keeps an entry of a bucket: markers, exclusions, and what other policies need."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import USUAL_MARKER, KeepMarker, is_usual_marker
from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import is_plain_key
from sweeper.core.objection import Objection, contains_excluded, marked_by
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.stores.s3.snapshot import Entry, Snapshot
from sweeper.stores.selection.names import item_depth


class Markers(NamedTuple):
    """Those in one directory, by name."""

    for_all: str | None
    by_item: Mapping[str, str]

    @classmethod
    def read(
        cls, marker: KeepMarker, names_starting_with: Callable[[str], Iterable[str]], any_case: bool = False
    ) -> "Markers":
        """With `any_case` it also finds the near misses, which takes more listings."""
        leads = {USUAL_MARKER, re.split(r"[*?\[\\{]", marker.text)[0]}
        if any_case:
            forms = {unicodedata.normalize(form, lead)[:1] for lead in leads for form in ("NFC", "NFD")}
            leads = {each for first in forms for each in (first, first.lower(), first.upper())}
        listings = map(names_starting_with, [""] if "" in leads else sorted(leads))
        found = [
            name for names in listings for name in names if (any_case and marker.is_per_item) or marker.among([name])
        ]
        return cls(marker.for_directory(found), marker.by_item(found))

    def of(self, name: str) -> str | None:
        return self.for_all or self.by_item.get(name)


def inside_directory(
    snapshot: Snapshot, span: range, root: str, path: str, marker: KeepMarker, exclude: Matcher
) -> Objection | None:
    """Returns what in a directory keeps all of it. `exclude` is positioned in the directory."""
    objection, start = None, len(root + path) + 1
    for key in map(snapshot.key, span):
        if not is_plain_key(key):
            objection = Objection("prefix", f"the key {key[-200:]} could lead elsewhere")
            continue
        here, directory = exclude, path + "/"
        for name in filter(None, key[start:].split("/")):
            if marker.among([name]) and _protects_something(snapshot, root + directory, name, marker):
                return marked_by(directory + name)
            if here and here.test(name):
                objection = objection or contains_excluded(directory + name)
            here, directory = here.enter(name) if here else here, f"{directory}{name}/"
    return objection


def _protects_something(snapshot: Snapshot, directory: str, name: str, marker: KeepMarker) -> bool:
    if not marker.is_per_item or is_usual_marker(name):
        return True
    return any(snapshot.entry(directory + item)[0] for item in marker.by_item([name]))


class Neighbour:
    """Another policy whose root is in, at or above the running one's."""

    def __init__(self, name: str, policy: S3Policy, snapshot: Snapshot) -> None:
        self._name, self._policy, self._snapshot = name, policy, snapshot
        self._newest_in = cache(lambda key: snapshot.summary(snapshot.starting_with(key + "/")).newest)

    def objection(self, key: str, entry: Entry) -> Objection | None:
        what = self._need(key, entry)
        return Objection("policy", f"{what} of policy {self._name}") if what else None

    def works_in(self, key: str) -> bool:
        """Whether a directory is or contains the policy's root, and stays for that."""
        return self._policy.prefix.startswith(key + "/") and not self._policy.missing_ok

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
        parts = tuple(path.split("/"))
        if not (item := "/".join(parts[: item_depth(policy, parts[:-1], is_directory=True)])):
            return None
        if policy.valid_marker and is_within(f"{item}/{policy.valid_marker}", path):
            return "a valid_marker"
        if (exclude := Matcher.for_exclude(policy.exclude).along(parts, item.count("/") + 1)) is None:
            return "an exclusion"
        if entry.is_directory and inside_directory(
            self._snapshot, entry.span, prefix, path, policy.keep_marker, exclude
        ):
            return "an exclusion or a keep marker"
        # No time can be put back, as it is for files.
        is_newest = self._snapshot.summary(entry.span).newest >= self._newest_in(prefix + item)
        return "the newest object in an item" if is_newest and "mtime" in self._policy.clocks else None


def neighbours(context: RunContext, snapshot: Snapshot) -> Iterator[Neighbour]:
    """Endpoints are not compared: two addresses may lead to one server."""
    root = context.policy_as(S3Policy).root
    for name, other in context.config.policies.items():
        if name != context.name and isinstance(other, S3Policy) and other.overlaps(root):
            yield Neighbour(name, other, snapshot)
