"""Goes through the directories in which no guard vetoes a file. Each is skipped, read in bulk, or handed back.

A listing, a visit and a round of guards for each directory would cost more than its few files do. So small directories
of ordinary files share one listing, and only those that call for a closer look get a visit of their own.

Each step is done for a few dozen directories before the next. Going back and forth between the kernel and much Python
for each directory takes half as long again, since they push each other out of the CPU's caches.
"""

import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, compress, filterfalse, groupby
from operator import attrgetter, itemgetter
from time import monotonic

from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import DEFAULT_MARKER
from sweeper.config.limits import TREE_DEPTH
from sweeper.config.policy import RootedPolicy
from sweeper.core.listing import SEPARATOR
from sweeper.guards.facts import GuardContext, Root
from sweeper.linux.cursor import Cursor, list_directory
from sweeper.linux.statuses import Statuses, distinct
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.index import DirectoryIndex, ReadDirectory
from sweeper.stores.files.inspect import PERMALINKS
from sweeper.stores.files.packing import Packer, once_for_each, spans
from sweeper.stores.files.prune import Folder
from sweeper.stores.files.visit import Findings, Visit, subdirectory_visits
from sweeper.stores.selection.names import REMNANT_PREFIX, nearly_excluded

_LARGE_DIRECTORY = 8192  # bytes, which is a few hundred names
_MOST_FILES = 512
_MOST_SUBDIRECTORIES = 512
_DESCRIPTORS = 96
"""About this many directories are open at once. Each level takes a third of what is left, and at least one."""
_MOST_LEVELS = 24
_RESERVED = (f"\0{REMNANT_PREFIX}", "\0lost+found", f"\0{PERMALINKS}\0")
_FILES, _TO_SEARCH, _DESCRIPTOR, _PATTERNS = map(attrgetter, ("files", "to_search", "descriptor", "patterns"))


class _Patterns:
    """`match` and `exclude` as seen from one directory, with their tests looked up once."""

    __slots__ = ("_below", "_first_tests", "descends", "exclude", "excludes", "match", "selects")

    def __init__(self, match: Matcher, exclude: Matcher) -> None:
        self.match, self.selects, self.descends = match, match.test, match.descends
        self.exclude, self.excludes = exclude, exclude.test if exclude else None
        self._first_tests = (*match.first_tests, *exclude.first_tests)
        self._below: dict[tuple[bool, ...], _Patterns | None] = {}

    def enter(self, names: list[str]) -> list["_Patterns | None"]:
        """Returns those in each of some subdirectories, or None where nothing can match."""
        answers = [map(bool, map(test, names)) for test in self._first_tests]
        keys = list(zip(*answers, strict=True)) if answers else [()] * len(names)
        for key in set(keys).difference(self._below):
            name = names[keys.index(key)]
            match, exclude = self.match.enter(name), self.exclude.enter(name)
            is_same = (match, exclude) == (self.match, self.exclude)
            self._below[key] = self if is_same else _Patterns(match, exclude) if match else None
        return list(map(self._below.__getitem__, keys))


class _Directory(ReadDirectory):
    """One that the scanner has opened. Its descriptor is closed once its subdirectories are done or handed back."""

    __slots__ = ("above", "blocks", "descriptor", "entries", "patterns")
    above: Identity
    blocks: int
    entries: int

    def __init__(
        self, path: str, patterns: _Patterns, descriptor: int, identity: Identity, ctime: tuple[int, int]
    ) -> None:
        self.path, self.identity, self.ctime = path, identity, ctime
        self.patterns, self.descriptor = patterns, descriptor


_Subdirectory = tuple[_Directory, str, _Patterns | None, int | None]
"""Its parent, its name, the patterns in it, and its row in the index if it need only be passed through."""


def can_scan_in_bulk(policy: RootedPolicy) -> bool:
    """Whether a regular file's name and status are all that the policy needs to know of it."""
    needs_more = policy.name_format or policy.companions or policy.valid_marker or policy.valid_min_size
    return policy.type in ("file", "any") and not (needs_more or policy.grouped or "btime" in policy.clocks)


class SubdirectoryScanner:
    """Scans the subdirectories of a directory in which no guard vetoes a file.

    The guards' answer can differ further down only where a directory has a marker, or an inode or name that they watch.
    Such a one is handed back, and so is one with any error, which the general scan will meet too, and report.
    """

    def __init__(
        self, policy: RootedPolicy, guard_context: GuardContext, stop: Stop, index: DirectoryIndex, in_bulk: bool
    ) -> None:
        """Without `in_bulk`, every directory that must be read is handed back."""
        self._policy, self._guards, self._stop, self._index, self._in_bulk = policy, guard_context, stop, index, in_bulk
        self._filter, marker = Filter(policy), policy.keep_marker
        self._special_names = _RESERVED if marker == DEFAULT_MARKER else (*_RESERVED, f"\0{marker.text.lower()}\0")

    @contextmanager
    def adding_to(self, root: Root, findings: Findings) -> Iterator[None]:
        """Surrounds some walks in one root. They share listings, since small ones make many small batches."""
        self._root, self._findings = root, findings
        self._packer = Packer(self._policy, self._filter, self._stop, self._index, root, findings)
        yield
        self._packer.flush()

    def walk(self, cursor: Cursor, start: Visit, names: list[str], deadline: float) -> list[Visit]:
        """Scans some subdirectories of the cursor's directory. Returns what is left, for any worker to visit."""
        self._cursor, self._deadline = cursor, deadline
        self._left: list[Visit] = []
        self._has_begun = False  # each visit gets somewhere, however slow the disk
        path, patterns = "".join(f"{each}/" for each in start.parts), _Patterns(start.match, start.exclude)
        top = _Directory(path, patterns, cursor.descriptor, cursor.identity, cursor.ctime)
        top.to_search = names
        self._scan_below([top], min(_MOST_LEVELS, TREE_DEPTH - len(start.parts)), _DESCRIPTORS)
        return self._left

    def _scan_below(self, parents: Iterable[_Directory], levels: int, descriptors: int) -> None:
        """Goes down from some open directories, by at most so many levels, and with about so many descriptors."""
        waiting, size = deque(parents), max(descriptors // 3, 1)
        pending: list[_Subdirectory] = []
        while (waiting or pending) and not self._must_end():
            self._has_begun = True
            while waiting and len(pending) < size:
                pending += self._not_skipped(_take_some(waiting))
            some, pending = pending[:size], pending[size:]
            inner = self._scan(some, levels > 0)
            try:
                self._scan_below(inner, levels - 1, descriptors - len(inner))
            finally:
                _close(inner)
        for parent, run in groupby(pending, itemgetter(0)):
            self._share(parent, [name for _, name, _, _ in run])
        for parent in waiting:
            self._share(parent, parent.to_search)

    def _must_end(self) -> bool:
        return self._stop.requested or (self._has_begun and monotonic() > self._deadline)

    def _not_skipped(self, some: list[_Directory]) -> Iterator[_Subdirectory]:
        """Returns those of their subdirectories that the index does not let the scan skip."""
        lists = list(map(_TO_SEARCH, some))
        parents, names = list(once_for_each(some, lists)), list(chain.from_iterable(lists))
        paths = SEPARATOR.join([each.path + f"/{SEPARATOR}{each.path}".join(each.to_search) + "/" for each in some])
        descriptors = once_for_each(map(_DESCRIPTOR, some), lists)
        is_left, rows = self._index.skip(self._root, descriptors, names, paths, self._findings.index_update)
        parents, names = list(compress(parents, is_left)), list(compress(names, is_left))
        runs = groupby(zip(map(_PATTERNS, parents), names, strict=True), itemgetter(0))
        patterns = chain.from_iterable(above.enter(list(map(itemgetter(1), run))) for above, run in runs)
        return zip(parents, names, patterns, rows, strict=False)

    def _scan(self, some: list[_Subdirectory], may_enter: bool) -> list[_Directory]:
        """Returns those that have subdirectories to enter, which stay open."""
        opened: list[_Directory] = []
        inner: list[_Directory] = []
        try:
            passed, unread = self._open(some, may_enter, opened)
            for each in (*passed, *self._take_files(self._list(unread))):
                if len(each.to_search) > _MOST_SUBDIRECTORIES:
                    self._share(each, each.to_search)
                elif each.to_search:
                    inner.append(each)
            return inner
        finally:
            _close(set(opened).difference(inner) if inner else opened)

    def _open(
        self, some: list[_Subdirectory], may_enter: bool, opened: list[_Directory]
    ) -> tuple[list[_Directory], list[_Directory]]:
        """Returns those that the index lets the scan pass through, and those to read. Adds all to `opened`."""
        passed, unread = [], []
        open_beneath, watched = self._cursor.open_beneath, self._guards.inodes
        for parent, name, patterns, row in some:
            if patterns is None:
                continue
            path, noted = f"{parent.path}{name}/", () if row is None else self._index.to_search(row)
            needs_a_visit = not self._in_bulk if row is None else not self._guards.names.isdisjoint(noted)
            if needs_a_visit or not may_enter:
                self._hand_back(path, patterns)
                continue
            try:
                descriptor, identity, _, size, blocks, ctime = open_beneath(name, parent.descriptor)
            except OSError:
                self._hand_back(path, patterns)
                continue
            opened.append(each := _Directory(path, patterns, descriptor, identity, ctime))
            if row is not None:
                self._index.pass_through(row, path, self._findings.index_update)
                each.to_search = list(filterfalse(patterns.excludes, noted) if patterns.excludes else noted)
                passed.append(each)
            elif size > _LARGE_DIRECTORY or identity[1] in watched:
                self._hand_back(path, patterns)
            else:
                each.above, each.blocks = parent.identity, blocks
                unread.append(each)
        return passed, unread

    def _list(self, some: list[_Directory]) -> list[_Directory]:
        """Fills in what is selected in each, and returns those in which no name calls for a closer look."""
        try:
            listed = [list_directory(each.descriptor) for each in some]
        except OSError:
            return self._hand_back_all(some)
        any_special = self._has_special_name(chain.from_iterable(chain.from_iterable(listed)))
        ordinary = []
        for each, (directories, others) in zip(some, listed, strict=True):
            is_special = any_special and self._has_special_name(directories + others)
            if not is_special and self._select(each, directories, others):
                ordinary.append(each)
            else:
                self._hand_back(each.path, each.patterns)
        return ordinary

    def _has_special_name(self, names: Iterable[str]) -> bool:
        """Whether one is a marker, is reserved, or is watched by a guard."""
        joined = f"\0{SEPARATOR.join(names := list(names)).lower()}\0"
        is_watched = bool(self._guards.names) and not self._guards.names.isdisjoint(names)
        return is_watched or any(map(joined.__contains__, self._special_names))

    def _select(self, each: _Directory, directories: list[str], others: list[str]) -> bool:
        """Fills in a directory's items and where to search on. Returns False if that takes a visit of its own."""
        patterns, each.entries = each.patterns, len(directories) + len(others)
        if patterns.excludes and (excluded := list(filter(patterns.excludes, directories + others))):
            if nearly_excluded(self._policy.exclude, _parts(each.path), excluded):
                return False
            directories, others = (list(filterfalse(patterns.excludes, names)) for names in (directories, others))
        if directories and self._policy.type == "any" and any(map(patterns.selects, directories)):
            return False
        each.to_search = sorted(directories) if directories and patterns.descends else []
        each.files = files = sorted(filter(patterns.selects, others))
        return len(files) <= _MOST_FILES

    def _take_files(self, some: list[_Directory]) -> list[_Directory]:
        """Returns those whose selected files are all ordinary. These go into the next listing."""
        if not some:
            return []
        names = list(map(_FILES, some))
        descriptors = once_for_each(map(_DESCRIPTOR, some), names)
        if (found := Statuses.across(descriptors, list(chain.from_iterable(names)))) is None:
            return self._hand_back_all(some)
        if not self._are_ordinary(found):
            some, found = self._ordinary_among(some, found)
        if self._policy.prune_empty_dirs:
            self._findings.folders.update((_parts(each.path), self._folder(each)) for each in some if each.entries)
        self._packer.add(some, found)
        return some

    def _ordinary_among(self, some: list[_Directory], found: Statuses) -> tuple[list[_Directory], Statuses]:
        ordinary, parts = [], []
        for each, span in zip(some, list(spans(some)), strict=True):
            part = found.span(*span)
            if self._policy.type == "file":  # so links and the like are no items
                part = part.where(list(map(stat.S_ISREG, part.modes)))
            if self._are_ordinary(part):
                each.files = part.names
                ordinary.append(each)
                parts.append(part)
            else:
                self._hand_back(each.path, each.patterns)
        return ordinary, Statuses.joined(parts)

    def _are_ordinary(self, found: Statuses) -> bool:
        if self._policy.takes_kept_items and found.immutable():
            return False
        return all(map(stat.S_ISREG, distinct(found.modes))) and self._guards.inodes.isdisjoint(found.inodes)

    def _folder(self, each: _Directory) -> Folder:
        may_go = each.path[:-1] not in self._guards.active.above_names
        may_go &= not self._filter.by_owner or self._filter.takes_owner(os.fstat(each.descriptor).st_uid)
        return Folder(each.entries, each.blocks, each.identity, each.above, may_go)

    def _hand_back(self, path: str, patterns: _Patterns) -> None:
        self._left.append(Visit(self._root, _parts(path), patterns.match, patterns.exclude))

    def _hand_back_all(self, some: Iterable[_Directory]) -> list[_Directory]:
        """Returns those that remain, which is none."""
        for each in some:
            self._hand_back(each.path, each.patterns)
        return []

    def _share(self, parent: _Directory, names: list[str]) -> None:
        visit = Visit(self._root, _parts(parent.path), parent.patterns.match, parent.patterns.exclude)
        self._left += subdirectory_visits(visit, names)


def _take_some(waiting: deque[_Directory]) -> list[_Directory]:
    """Takes the first, and more until they have a few dozen subdirectories."""
    some, count = [], 0
    while waiting and count < _DESCRIPTORS:
        some.append(waiting.popleft())
        count += len(some[-1].to_search)
    return some


def _close(directories: Iterable[_Directory]) -> None:
    for each in directories:
        os.close(each.descriptor)


def _parts(path: str) -> tuple[str, ...]:
    return tuple(path.split("/")[:-1])
