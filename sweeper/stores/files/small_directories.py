"""Goes through the directories in which no guard objects to a file. Each is skipped, read in bulk, or handed back.

A listing, a visit and a round of guards for each directory would cost more than its few files do. So small directories
of ordinary files share one listing, and only those that call for a closer look get a visit of their own.
"""

import stat
from array import array
from collections.abc import Iterator
from itertools import compress, filterfalse
from time import monotonic

from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import DEFAULT_MARKER
from sweeper.config.policy import PathsPolicy
from sweeper.core.inventory import SEPARATOR
from sweeper.guards.facts import GuardContext, Root
from sweeper.linux.cursor import Cursor, list_directory
from sweeper.linux.statuses import StatusCollector, Statuses
from sweeper.linux.stopping import Stop
from sweeper.stores.files import listing as packed
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.index import DirectoryIndex
from sweeper.stores.files.listing import WideListing
from sweeper.stores.files.prune import Folder
from sweeper.stores.files.visit import Findings, Visit, subdirectory_visits
from sweeper.stores.selection.names import REMNANT_PREFIX, nearly_excluded

_LARGE_DIRECTORY = 8192  # bytes, which is a few hundred names
_MOST_FILES = 512
_MOST_SUBDIRECTORIES = 512
_FILES_PER_LISTING = 1536
_RESERVED = (f"\0{REMNANT_PREFIX}", "\0lost+found")


class _Patterns:
    """`match` and `exclude` as seen from one directory, with their tests looked up once."""

    __slots__ = ("_below", "_first_tests", "descends", "exclude", "excludes", "match", "selects")

    def __init__(self, match: Matcher, exclude: Matcher) -> None:
        self.match, self.selects, self.descends = match, match.test, match.descends
        self.exclude, self.excludes = exclude, exclude.test if exclude else None
        self._first_tests = (*match.first_tests, *exclude.first_tests)
        self._below: dict[tuple[bool, ...], _Patterns | None] = {}

    def enter(self, name: str) -> "_Patterns | None":
        """Returns None if nothing in that subdirectory can match."""
        key = tuple([not test(name) for test in self._first_tests])
        if key not in self._below:
            match, exclude = self.match.enter(name), self.exclude.enter(name)
            is_same = (match, exclude) == (self.match, self.exclude)
            self._below[key] = self if is_same else _Patterns(match, exclude) if match else None
        return self._below[key]


_Directory = tuple[str, int, list[str], _Patterns, int | None, list[str]]
"""Its path from the root with a final slash, its inode, its selected files, its patterns, its key in the
index, and its subdirectories to enter."""


def can_scan_in_bulk(policy: PathsPolicy) -> bool:
    """Whether a regular file's name and status are all that the policy needs to know of it."""
    needs_more = policy.name_format or policy.companions or policy.valid_marker or policy.valid_min_size
    return policy.type in ("file", "any") and not (needs_more or policy.grouped or "btime" in policy.clocks)


class SubdirectoryScanner:
    """Scans the subdirectories of a directory in which no guard objects to a file.

    The guards' answer can differ further down only where a directory has a marker, or an inode or name that they watch.
    """

    def __init__(
        self, policy: PathsPolicy, guard_context: GuardContext, stop: Stop, index: DirectoryIndex, in_bulk: bool
    ) -> None:
        """Without `in_bulk`, every directory that must be read is handed back."""
        self._index, self._in_bulk = index, in_bulk
        self._clocks, self._stopping = policy.clocks, stop.flag
        self._selects_directories, self._prunes = policy.type == "any", policy.prune_empty_dirs
        self._inodes, self._watched_names = guard_context.inodes, guard_context.names
        self._exclude, marker = policy.exclude, policy.keep_marker
        self._own_marker = None if marker == DEFAULT_MARKER else f"\0{marker.text.lower()}\0"
        self._filter, self._stop = Filter(policy), stop
        self._above_active = guard_context.active.above_names
        self._statuses = StatusCollector(_FILES_PER_LISTING + _MOST_FILES)
        self._directories: list[_Directory] = []
        self._paths: list[str] = []

    def walk(self, cursor: Cursor, start: Visit, names: list[str], findings: Findings, deadline: float) -> list[Visit]:
        """Scans some subdirectories of the cursor's directory. Returns what is left, for any worker to visit."""
        left: list[Visit] = []
        # For each open directory: the subdirectories still to enter, last first; its patterns; its path from the root.
        stack: list[tuple[dict[str, int | None], _Patterns, str]] = []
        root, skip, update = start.root, self._index.skip, findings.index_update

        def push(names: list[str], patterns: _Patterns, prefix: str) -> None:
            stack.append((skip(cursor.descriptor, root, prefix, names[::-1], update), patterns, prefix))

        push(names, _Patterns(start.match, start.exclude), "".join(f"{each}/" for each in start.parts))
        self._clear()
        while stack:
            pending, patterns, prefix = stack[-1]
            if not pending:
                stack.pop()
                if stack:
                    cursor.leave()
                continue
            name, row = pending.popitem()
            if (inside := patterns.enter(name)) is None:
                continue
            path = f"{prefix}{name}/"
            if (to_search := self._enter(cursor, root, name, row, inside, path, findings)) is None:
                left.append(Visit(root, _parts(path), inside.match, inside.exclude))
            elif not to_search:
                cursor.leave()
            elif len(to_search) <= _MOST_SUBDIRECTORIES:
                push(to_search, inside, path)
            else:
                left += subdirectory_visits(Visit(root, _parts(path), inside.match, inside.exclude), to_search)
                cursor.leave()
            if self._statuses.count >= _FILES_PER_LISTING:
                left += self._flush(start, findings)
            if self._stopping[0] or monotonic() > deadline:
                break
        left += self._flush(start, findings)
        for pending, patterns, prefix in reversed(stack):
            left += subdirectory_visits(Visit(root, _parts(prefix), patterns.match, patterns.exclude), [*pending][::-1])
        return left

    def _enter(
        self, cursor: Cursor, root: Root, name: str, row: int | None, patterns: _Patterns, path: str, findings: Findings
    ) -> list[str] | None:
        """Enters a subdirectory, takes its files or its `row` in the index, and returns the directories to enter next.

        Returns None, with the cursor where it was, if the directory needs a closer look. That includes any error,
        which the general scan will meet too, and report.
        """
        noted = None if row is None else self._index.to_search(row)
        if not (self._watched_names.isdisjoint(noted) if noted else self._in_bulk):
            return None
        try:
            cursor.enter(name)
        except OSError:
            return None
        if noted and row is not None:
            self._index.pass_through(row, path, findings.index_update)
            return list(filterfalse(patterns.excludes, noted)) if patterns.excludes else noted
        try:
            to_search = self._read(cursor, root, patterns, path, findings)
        except OSError:
            to_search = None
        if to_search is None:
            cursor.leave()
        return to_search

    def _read(self, cursor: Cursor, root: Root, patterns: _Patterns, path: str, findings: Findings) -> list[str] | None:
        inode = cursor.identity[1]
        if inode in self._inodes or cursor.size > _LARGE_DIRECTORY:
            return None
        directories, others = list_directory(cursor.descriptor)
        names = directories + others
        joined = f"\0{SEPARATOR.join(names).lower()}\0"
        if _RESERVED[0] in joined or _RESERVED[1] in joined or (self._own_marker and self._own_marker in joined):
            return None
        if self._watched_names and not self._watched_names.isdisjoint(names):
            return None
        if patterns.excludes and (excluded := list(filter(patterns.excludes, names))):
            if nearly_excluded(self._exclude, _parts(path), excluded):
                return None
            directories, others = (list(filterfalse(patterns.excludes, each)) for each in (directories, others))
        if directories and self._selects_directories and any(map(patterns.selects, directories)):
            return None
        key = self._index.key_for_note(cursor, root, path)
        to_search = sorted(directories) if directories and patterns.descends else []
        if files := sorted(filter(patterns.selects, others)):
            if len(files) > _MOST_FILES or not self._statuses.add(cursor.descriptor, files):
                return None
            self._directories.append((path, inode, files, patterns, key, to_search))
            self._paths.append(path + (SEPARATOR + path).join(files))
        elif key is not None:
            self._index.note(findings.index_update, root, key, array("d"), (), to_search)
        if self._prunes and names:
            may_go = path[:-1] not in self._above_active
            may_go &= not self._filter.by_owner or self._filter.takes_owner(cursor.status.st_uid)
            folder = Folder(len(names), cursor.blocks, cursor.identity, cursor.parent_identity, may_go)
            findings.folders[tuple(cursor.parts)] = folder
        return to_search

    def _flush(self, start: Visit, findings: Findings) -> list[Visit]:
        """Makes a listing of the files so far. Returns a visit for each directory where one needs a closer look."""
        if not self._paths:
            return []
        packed_names = SEPARATOR.join(self._paths)
        found, directories = self._statuses.take(packed_names.split(SEPARATOR)), self._directories
        self._clear()
        visits: list[Visit] = []
        if not self._are_ordinary(found, slice(None)):
            rows: list[tuple[Statuses, int]] = []
            ordinary = [self._are_ordinary(found, span) for span in _spans(directories)]
            for (prefix, _, _, patterns, *_), span, keep in zip(
                directories, _spans(directories), ordinary, strict=True
            ):
                if keep:
                    rows += ((found, position) for position in range(span.start, span.stop))
                else:
                    names = SEPARATOR.join(path[len(prefix) :] for path in found.names[span])
                    visits.append(
                        Visit(start.root, _parts(prefix), patterns.match, patterns.exclude, packed_names=names)
                    )
            found, directories = found.picked(rows), list(compress(directories, ordinary))
            packed_names = SEPARATOR.join(found.names)
        inodes = array("Q", [inode for _, inode, files, _, _, _ in directories for _ in files])
        if self._filter:
            passes = self._filter.passing(-1, found, self._stop)  # none is a directory
            found, inodes = found.where(passes), array("Q", compress(inodes, passes))
            packed_names = SEPARATOR.join(found.names)
        if found:
            listing = WideListing.of(start.root, packed_names, packed.pack_records(found), inodes)
            listing.times = self._times(listing, found)
            findings.listings.append(listing)
            end = 0
            for _, _, files, _, key, to_search in directories:  # a policy with a filter has no keys
                first, end = end, end + len(files)
                if key is not None:
                    self._index.note(findings.index_update, start.root, key, listing.times[first:end], files, to_search)
        return visits

    def _are_ordinary(self, found: Statuses, span: slice) -> bool:
        return all(map(stat.S_ISREG, set(found.modes[span]))) and self._inodes.isdisjoint(found.inodes[span])

    def _times(self, listing: WideListing, found: Statuses) -> "array[float]":
        if self._clocks == ("mtime",):
            return array("d", packed.column(listing.records, packed.MTIME).tobytes())
        return array("d", map(max, zip(*map(found.times, self._clocks), strict=True)))

    def _clear(self) -> None:
        self._statuses.count, self._directories, self._paths = 0, [], []


def _parts(prefix: str) -> tuple[str, ...]:
    return tuple(prefix.split("/")[:-1])


def _spans(directories: list[_Directory]) -> Iterator[slice]:
    start = 0
    for _, _, files, *_ in directories:
        yield slice(start, start := start + len(files))
