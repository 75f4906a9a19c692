"""Tells whose items a keep marker keeps, and looks for markers again just before removal."""

import os
from collections.abc import Collection, Iterable, Mapping
from math import inf
from time import monotonic
from typing import NamedTuple

from sweeper.config.policy import RootedPolicy
from sweeper.linux.cursor import Cursor
from sweeper.linux.files import exists
from sweeper.linux.statuses import Statuses
from sweeper.linux.syscalls import Identity

_QUICK_SECONDS = 0.01
_FRESH_SECONDS = 1.0
_MOST_LISTED_BYTES = 1 << 20
"""Some 30,000 names. Every worker would list a larger directory that they share."""


class Markers(NamedTuple):
    """The markers in a directory and above it, relative to the root."""

    for_all: str | None = None
    by_owner: Mapping[int, str] = {}

    def plus(self, policy: RootedPolicy, cursor: Cursor, names: Collection[str]) -> "Markers":
        """Adds the markers among some names in the cursor's directory."""
        if self.for_all or not (first := policy.keep_marker.for_directory(names)):
            return self
        if policy.keep_marker_scope == "all":
            return self._replace(for_all=cursor.relative(first))
        found = Statuses(cursor.descriptor, policy.keep_marker.among(names))
        by_owner = {**dict(zip(found.uids, map(cursor.relative, found.names), strict=True)), **self.by_owner}
        # Root's keeps everything: an operator who pins a user's files with sudo must not lose them.
        return Markers(by_owner.get(0), by_owner)


class MarkerReader:
    """A plain marker is looked up by name. A glob takes a listing, which in a huge directory is kept for a moment.

    A misspelt marker takes one too, so it is looked for only in directories that have changed since `scanned`.
    """

    def __init__(self, policy: RootedPolicy, scanned: float = inf) -> None:
        self._policy, self._marker = policy, policy.keep_marker
        self._since = scanned - 2  # a filesystem's clock may tick only once a second
        self._misspelt: dict[Identity, list[str]] = {}
        self._misspelt_until = 0.0
        self._look_up = self._present if self._marker.has_wildcards and not self._marker.is_per_item else _existing
        self._slow_listings: dict[Identity, tuple[float, list[str]]] = {}

    def for_directory(self, cursor: Cursor, above: Markers) -> Markers:
        """Returns the markers that apply in the directory that the cursor has just entered."""
        if above.for_all:
            return above
        found = self._look_up(cursor, self._marker.plain_names)
        if cursor.ctime[0] > self._since and cursor.size <= _MOST_LISTED_BYTES:
            found = found + self._misspelt_in(cursor)
        return above.plus(self._policy, cursor, found) if found else above

    def by_item(self, cursor: Cursor, names: Iterable[str]) -> dict[str, str]:
        """Maps those of some names that have a marker of their own to that marker, relative to the root."""
        if not self._marker.is_per_item:
            return {}
        markers = self._marker.by_item(self._present(cursor, map(self._marker.name_for, names)))
        return {name: cursor.relative(marker) for name, marker in markers.items()}

    def _misspelt_in(self, cursor: Cursor) -> list[str]:
        if (now := monotonic()) > self._misspelt_until:
            self._misspelt, self._misspelt_until = {}, now + _FRESH_SECONDS
        if cursor.identity not in self._misspelt:
            markers = self._marker.among(os.listdir(cursor.descriptor))
            self._misspelt[cursor.identity] = list(filter(self._marker.nearly_matches, markers))
        return self._misspelt[cursor.identity]

    def _present(self, cursor: Cursor, plain_names: Iterable[str]) -> list[str]:
        if not self._marker.has_wildcards:
            return _existing(cursor, plain_names) + self._misspelt.get(cursor.identity, [])
        expires, markers = self._slow_listings.pop(cursor.identity, (0.0, []))
        if (began := monotonic()) >= expires:
            markers = self._marker.among(os.listdir(cursor.descriptor))
            seconds = monotonic() - began
            expires = began + max(_FRESH_SECONDS, 4 * seconds) if seconds > _QUICK_SECONDS else 0.0
        if expires:
            self._slow_listings[cursor.identity] = expires, markers
        return markers


def _existing(cursor: Cursor, names: Iterable[str]) -> list[str]:
    return [name for name in names if exists(name, cursor.descriptor)]
