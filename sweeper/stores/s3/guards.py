"""What keeps an entry of a bucket. The scan and the removal both ask here."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import USUAL_MARKER, KeepMarker, is_usual_marker
from sweeper.config.s3_urls import is_plain_key
from sweeper.core.objection import Objection, contains_excluded, marked_by
from sweeper.stores.s3.snapshot import Snapshot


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


def marked(path: str) -> Objection:
    """`path` is the marker's, from the root."""
    return marked_by(path)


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
                return marked(directory + name)
            if here and here.test(name):
                objection = objection or contains_excluded(directory + name)
            here, directory = here.enter(name) if here else here, f"{directory}{name}/"
    return objection


def spans_of(snapshot: Snapshot, key: str) -> tuple[range, bool]:
    """Returns the object with a key, or else the objects beneath it, and whether it is a directory."""
    return (found, False) if (found := snapshot.exactly(key)) else (snapshot.starting_with(key + "/"), True)


def _protects_something(snapshot: Snapshot, directory: str, name: str, marker: KeepMarker) -> bool:
    if not marker.is_per_item or is_usual_marker(name):
        return True
    return any(spans_of(snapshot, directory + item)[0] for item in marker.by_item([name]))
