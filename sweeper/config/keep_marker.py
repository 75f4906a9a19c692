"""`keep_marker`: the name of the file that protects items."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice

from sweeper._dataclass import dataclass
from sweeper.config import globs

_NAME = "{name}"
USUAL_MARKER = ".sweeper-keep"
"""Counts under every `keep_marker`."""
_NAMES_AT_ONCE = 2048


@dataclass(frozen=True)
class KeepMarker:
    """A marker for a whole directory or, with `{name}`, for the one entry that it names.

    A name that differs only in letter case or Unicode form is a marker too.
    """

    text: str
    patterns: tuple[tuple[str, ...], ...] = ()
    """For each brace alternative: one glob, or the globs before and after `{name}`. Empty for a plain name."""

    def __str__(self) -> str:
        return self.text

    @property
    def is_per_item(self) -> bool:
        return _NAME in self.text

    @property
    def has_wildcards(self) -> bool:
        return bool(re.search(r"[*?\[\\{]", self.text.replace(_NAME, "")))

    @cached_property
    def plain_names(self) -> tuple[str, ...]:
        """The markers for a whole directory that can be looked up by name."""
        return (USUAL_MARKER,) if self.patterns or self.text == USUAL_MARKER else (self.text, USUAL_MARKER)

    def name_for(self, item: str) -> str:
        """Returns the name of an item's marker, if the marker has no wildcards."""
        return self.text.replace(_NAME, item)

    def among(self, names: Collection[str]) -> list[str]:
        """Returns the names that are markers, those that are spelt right first."""
        if self._lowered and not _mentions(names, self._lowered):
            return []
        return sorted(filter(self._loose_test, names), key=lambda name: (self.nearly_matches(name), name))

    def nearly_matches(self, name: str) -> bool:
        """Whether a name is a marker only if letter case and Unicode form are ignored."""
        return not self._exact_test(name) and bool(self._loose_test(name))

    def for_directory(self, names: Collection[str]) -> str | None:
        """Returns the marker that protects every entry of a directory with these names, if there is one."""
        found = self.among(names)
        return next(filter(is_usual_marker, found) if self.is_per_item else iter(found), None)

    def by_item(self, names: Collection[str]) -> dict[str, str]:
        """Maps each name that a marker among `names` protects to that marker."""
        if not self.is_per_item:
            return {}
        found = {item: marker for marker in self.among(names) for item in self._items_of(marker)}
        # A marker whose item is not there may have misspelt it.
        absent = {_folded(item): found[item] for item in found.keys() - names}
        near = {name: marker for name in names if (marker := absent.get(_folded(name)))} if absent else {}
        return near | found

    def inside_tree(self, names: Collection[str]) -> str | None:
        """Returns a marker that protects something in a directory with these names, if there is one."""
        if not (found := self.among(names)):
            return None
        markers = self.by_item(names)
        return self.for_directory(found) or next((markers[name] for name in names if name in markers), None)

    @cached_property
    def _lowered(self) -> tuple[str, ...]:
        """`plain_names` in lower case, if a search for those finds every marker."""
        return () if self.patterns or not self.text.isascii() else tuple(map(str.lower, self.plain_names))

    @cached_property
    def _exact_test(self) -> globs.NameTest:
        return self._test(loose=False)

    @cached_property
    def _loose_test(self) -> globs.NameTest:
        return self._test(loose=True)

    def _test(self, loose: bool) -> globs.NameTest:
        # The text itself always counts: a file may really be called "[keep]".
        components = (USUAL_MARKER, globs.escape(self.text), *("?*".join(parts) for parts in self.patterns))
        return globs.name_test(components, True, loose)

    def _items_of(self, marker: str) -> Iterator[str]:
        for before, after in self.patterns:
            fits_before, fits_after = (globs.name_test((each,), True, True) for each in (before, after))
            starts = [start for start in range(len(marker)) if fits_before(marker[:start])] if before else [0]
            ends = [end for end in range(len(marker) + 1) if fits_after(marker[end:])] if after else [len(marker)]
            yield from (marker[start:end] for start in starts for end in ends if start < end)


DEFAULT_MARKER = KeepMarker(USUAL_MARKER)


def is_usual_marker(name: str) -> bool:
    return name.lower() == USUAL_MARKER


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _mentions(names: Collection[str], lowered: tuple[str, ...]) -> bool:
    """Searches many names as one text, which is far quicker than testing each."""
    if len(names) > _NAMES_AT_ONCE:
        rest = iter(names)
        return any(_mentions(some, lowered) for some in iter(lambda: list(islice(rest, _NAMES_AT_ONCE)), []))
    text = "/".join(names).lower()
    return lowered[0] in text or (len(lowered) > 1 and lowered[1] in text)


def parse_keep_marker(text: str) -> KeepMarker:
    hint = 'write a file name like ".keep", a glob like "KEEP*", or "{name}.keep" to keep one item'
    if "/" in text or text in (".", ".."):
        raise ValueError(f"{text!r} must be a file name with no directory; {hint}")
    if re.findall(r"\{[^{},]*\}", text) not in ([], [_NAME]):
        raise ValueError(f"{text!r} can only have {_NAME} in braces, and only once; {hint}")
    if not re.search(r"[*?\[\\{]", text):
        return KeepMarker(text)
    patterns = tuple(tuple(each.split(_NAME)) for each in globs.expand_braces(text))
    if any(len(parts) != 1 + (_NAME in text) or not "".join(parts).strip("*") for parts in patterns):
        raise ValueError(f"{text!r} does not tell markers from items; {hint}")
    return KeepMarker(text, patterns)
