"""What keeps an entry of a bucket: markers, exclusions, and what other policies need."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import USUAL_MARKER, KeepMarker, is_usual_marker
from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import is_plain_key
from sweeper.core.veto import Veto, contains_excluded, marked_by
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.stores.s3.snapshot import KeyEntry, KeySnapshot
from sweeper.stores.selection.misleading import ItemChange, OuterItem, needed
from sweeper.stores.selection.names import item_depth


class KeyMarkers(NamedTuple):
    """Those in one directory, by name."""

    for_all: str | None
    by_item: Mapping[str, str]

    @classmethod
    def read(
        cls, marker: KeepMarker, names_starting_with: Callable[[str], Iterable[str]], any_case: bool = False
    ) -> "KeyMarkers":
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
    snapshot: KeySnapshot, span: range, root: str, path: str, marker: KeepMarker, exclude: Matcher
) -> Veto | None:
    """Returns what in a directory keeps all of it. `exclude` is positioned in the directory."""
    veto, start = None, len(root + path) + 1
    for key in map(snapshot.key, span):
        if not is_plain_key(key):
            veto = Veto("prefix", f"the key {key[-200:]} could lead elsewhere")
            continue
        here, directory = exclude, path + "/"
        for name in filter(None, key[start:].split("/")):
            if marker.among([name]) and _protects_something(snapshot, root + directory, name, marker):
                return marked_by(directory + name)
            if here and here.test(name):
                veto = veto or contains_excluded(directory + name)
            here, directory = here.enter(name) if here else here, f"{directory}{name}/"
    return veto


def _protects_something(snapshot: KeySnapshot, directory: str, name: str, marker: KeepMarker) -> bool:
    if not marker.is_per_item or is_usual_marker(name):
        return True
    return any(snapshot.entry(directory + item)[0] for item in marker.by_item([name]))


class Neighbour:
    """Another policy whose root is in, at or above the running one's."""

    def __init__(self, name: str, policy: S3Policy, snapshot: KeySnapshot) -> None:
        self._name, self._policy, self._snapshot = name, policy, snapshot
        self._newest_in = cache(lambda key: snapshot.summary(snapshot.starting_with(key + "/")).newest)

    def veto(self, key: str, entry: KeyEntry) -> Veto | None:
        return next((Veto("policy", reason) for reason in self._reasons(key, entry)), None)

    def works_in(self, key: str) -> bool:
        """Whether a directory is or contains the policy's root, and stays for that."""
        return self._policy.prefix.startswith(key + "/") and not self._policy.missing_ok

    def _reasons(self, key: str, entry: KeyEntry) -> Iterator[str]:
        name, policy, prefix, snapshot = self._name, self._policy, self._policy.prefix, self._snapshot
        if entry.is_directory and self.works_in(key):
            yield f"the root of {name}"
        if not key.startswith(prefix):
            return
        if policy.require_file and is_within(prefix + policy.require_file, key):
            yield f"the require_file of {name}"
        if not entry.is_directory and policy.keep_marker.among([entry.name]):
            yield f"a keep marker of {name}"
        *above, _ = (path := key[len(prefix) :]).split("/")

        def pins_inside(exclude: Matcher) -> Iterator[tuple[int, str]]:
            arguments = snapshot, entry.span, prefix, path, policy.keep_marker, exclude.enter(entry.name)
            if entry.is_directory and (found := inside_directory(*arguments)):
                yield 0, found.path or found.detail

        if outer := item_around(name, policy, above):
            item = outer.path.removeprefix(policy.root + "/")
            # No time can be put back, as it is for files.
            removal = ItemChange(backdates=snapshot.summary(entry.span).newest >= self._newest_in(prefix + item))
            found = needed(outer, removal, "/".join((policy.root, *above, "")), [entry.name], pins_inside)
            yield from (reason for _, reason in found)


def item_around(name: str, policy: S3Policy, parts: Sequence[str]) -> OuterItem | None:
    """Returns the item that a directory is or lies in. Its `parts` are from the policy's root."""
    depth = item_depth(policy, tuple(parts), is_directory=True)
    return OuterItem(name, policy, "/".join((policy.root, *parts[:depth])), policy.root) if depth else None


def overlapping(context: RunContext) -> Iterator[tuple[str, S3Policy]]:
    """Yields the other policies near the root. Endpoints are not compared: two addresses may lead to one server."""
    root = context.policy_as(S3Policy).root
    for name, other in context.config.policies.items():
        if name != context.name and isinstance(other, S3Policy) and other.overlaps(root):
            yield name, other
