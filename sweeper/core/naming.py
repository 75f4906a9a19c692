"""What an entry's name says about its version, its rank, its set and its chain."""

import math
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import UTC
from functools import reduce
from itertools import chain, compress, count, repeat

from sweeper.config.globs import Matcher, NameTest
from sweeper.config.policy import Arrangement
from sweeper.core.items import Items, natural_key
from sweeper.core.shapes import moment_in

VersionKey = tuple[tuple[int, ...], int, str]
RankKey = VersionKey | str | float
_LONGEST_BACKUP = 2 * 86400
_LONGEST_OVERLAP = 12 * 3600
"""A job's full backups follow each other. This allows for a manual one beside them, and for a slow copy."""
_HEXADECIMAL = re.compile(r"(?=.*[A-Fa-f])[0-9A-Fa-f]+")
# A number that is a word of its own: not the 3 of "python3", the 64 of "x86_64" or the 7 of ".7z".
_START = r"(?<![a-z0-9])(?<!x86_)v?"
_DOTTED = re.compile(rf"{_START}([0-9]+(?:\.(?!7z)[0-9]+)+)")
_GLUED = re.compile(r"([0-9]+(?:\.(?!7z)[0-9]+)+)")
_PLAIN = re.compile(rf"{_START}([0-9]+)(?![a-z0-9])")
_STAGES = ("dev|snapshot|nightly|canary", "alpha|a(?=[0-9])", "beta|b(?=[0-9])", "m(?=[0-9])|preview|pre", "rc")
_PRE_RELEASE = re.compile(
    rf"[-_.~]?(?:{'|'.join(f'({words})' for words in _STAGES)})[-_.]?([0-9]*)(?![a-z0-9])",
)
_PATCH = re.compile(r"[-_.]?(?:post|patch|rev|p|r)[0-9]|[-_+][0-9]|[+a-z]")
_OTHER_PRE_RELEASE, _RELEASE, _AFTER_RELEASE = range(len(_STAGES) + 1, len(_STAGES) + 4)


class Naming:
    def __init__(self, items: Items, keys: Arrangement) -> None:
        self._items, self._keys = items, keys
        self._chain_start = Matcher.for_any_depth(keys.chain_start)
        self._starts: dict[int, bool] = {}
        self._tests: dict[str, NameTest] = {}
        """`chain_start` in each directory."""

    def rank_keys(self) -> Sequence[RankKey | None]:
        """Returns what `order_by` sorts each entry by, or None for a name that has no version."""
        items = self._items
        if self._keys.order_by == "time":
            return items.times
        if self._keys.order_by == "own_mtime":
            return list(map(items.own_mtime, range(len(items))))
        paths = items.paths
        if self._keys.order_by == "name":
            return paths if _is_hexadecimal(paths) else [natural_key(path)[0] for path in paths]
        versions = zip(paths, items.readings.fields.get("version") or repeat(None), strict=False)
        return [version_key(version or path.rpartition("/")[2]) for path, version in versions]

    def set_keys(self) -> Sequence[Hashable]:
        """Returns, for each entry, what the members of its set share. One that is in no set has its index."""
        if not self._keys.set_by:
            return range(len(self._items))
        readings = self._items.readings
        columns: dict[str, Sequence[Hashable]] = {"stamp": readings.starts, **readings.fields}
        keys = zip(*(columns.get(each, readings.starts) for each in self._keys.set_by), strict=True)
        return [index if None in key else key for index, key in enumerate(keys)]

    def starts(self) -> set[int]:
        """Returns all entries for which `starts_chain` holds."""
        tests = (map(self._test_in(directory), names) for directory, names in self._items.by_directory())
        return set(compress(count(), chain.from_iterable(tests)))

    def starts_chain(self, index: int) -> bool:
        if (starts := self._starts.get(index)) is None:
            directory, slash, name = self._items.path_of(index).rpartition("/")
            starts = self._starts[index] = bool(self._test_in(directory + slash)(name))
        return starts

    def _test_in(self, directory: str) -> NameTest:
        if directory not in self._tests:
            self._tests[directory] = reduce(Matcher.enter, directory.split("/")[:-1], self._chain_start).test
        return self._tests[directory]

    def began(self, index: int) -> float:
        """Returns when a full backup began: by the time in its name, or else its creation. Its own time is its end."""
        ended = self._items.times[index]
        if not self._keys.by_file_times or self._keys.order_by != "time":
            return ended
        if index not in (known := self._items.beginnings):
            likely = (time for time in self._signs_of_start(index) if time and ended - _LONGEST_BACKUP < time <= ended)
            known[index] = next(likely, ended)
        return known[index]

    def earliest_start(self, index: int, earlier: Iterable[float]) -> float:
        """Returns the earliest time at which a full backup may have begun.

        Only its name can tell. Its file may be a copy, or may have been packed once the work was done.
        Otherwise the times of its job's `earlier` full backups, newest first, limit the guess.
        """
        path, ended = self._items.path_of(index), self._items.times[index]
        if not self._keys.by_file_times:
            return ended
        named = (moment_in(path, zone, or_midnight=True) for zone in (self._keys.zone, UTC))
        if start := next((time for time in named if time and time <= ended), None):
            return start
        previous = next((time for time in earlier if time <= ended - _LONGEST_OVERLAP), -math.inf)
        return max(previous, ended - _LONGEST_BACKUP)

    def _signs_of_start(self, index: int) -> Iterator[float | None]:
        """Yields the times at which a backup may have begun, the likeliest first."""
        path = self._items.path_of(index)
        if local := moment_in(path, self._keys.zone):
            yield local
            yield moment_in(path, UTC)
        if self._items.birth:
            yield self._items.birth(index)


def _is_hexadecimal(paths: Iterable[str]) -> bool:
    """Whether like names have one width, and some differ only in a hexadecimal number."""
    stems: dict[tuple[str, str], set[str]] = {}
    for directory, name in map(os.path.split, paths):
        stem, _, extension = name.partition(".")
        stems.setdefault((directory, extension), set()).add(stem)
    if any(len({*map(len, alike)}) > 1 for alike in stems.values()):
        return False
    for alike in stems.values():
        start = len(os.path.commonprefix([*alike]))  # noqa: RUF071 - these are no paths
        if _HEXADECIMAL.fullmatch("".join(stem[start:] for stem in alike)):
            return True
    return False


def version_key(text: str) -> VersionKey | None:
    """Returns a key that sorts older versions first, or None if the text has no version."""
    text = text.lower()
    if not (found := _DOTTED.search(text) or _GLUED.search(text) or _PLAIN.search(text)):
        return None
    numbers, rest = [int(number) for number in found[1].split(".")], text[found.end() :]
    while numbers and not numbers[-1]:  # 1.0 is 1.0.0
        numbers.pop()
    if pre_release := _PRE_RELEASE.match(rest):
        *words, number = pre_release.groups()
        stage = next(position for position, word in enumerate(words) if word)
        return tuple(numbers), stage, natural_key(f"{number or 0}{rest[pre_release.end() :]}")[0]
    stage = _OTHER_PRE_RELEASE if rest.startswith(("-", "~")) else _RELEASE
    return tuple(numbers), _AFTER_RELEASE if _PATCH.match(rest) else stage, natural_key(rest)[0]
