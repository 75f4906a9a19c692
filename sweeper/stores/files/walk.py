"""Walks a policy's roots, in this process while the job is small and in workers once it is not."""

import os
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

from sweeper.config.globs import Matcher
from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import JournalData
from sweeper.core.items import Role
from sweeper.core.listing import SEPARATOR
from sweeper.core.rules.judge import keeps_all
from sweeper.errors import SweeperError, cause
from sweeper.guards.facts import GuardContext, Item, Place, Root
from sweeper.guards.item_guards import first_veto
from sweeper.host.context import RunContext
from sweeper.linux.cursor import Cursor, MountError, list_directory
from sweeper.linux.pool import Crash, Pool
from sweeper.linux.statuses import Statuses
from sweeper.linux.stopping import StoppedError
from sweeper.linux.tree import TRASH_NAME, LargeTreeError
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.examine import Examiner, Group, has_type
from sweeper.stores.files.filters import EmptyTrees
from sweeper.stores.files.index import DirectoryIndex, ReadDirectory
from sweeper.stores.files.inspect import veto_on_any_file
from sweeper.stores.files.listing import PathListing, first_path, open_directory_of
from sweeper.stores.files.markers import Markers
from sweeper.stores.files.prune import Folder
from sweeper.stores.files.remnants import Remnants
from sweeper.stores.files.small_directories import SubdirectoryScanner
from sweeper.stores.files.unread import can_be_noted, unread_listings
from sweeper.stores.files.visit import Findings, Visit, shares_of, subdirectory_visits
from sweeper.stores.selection.findings import SAMPLE
from sweeper.stores.selection.names import Selection, formatted_part, select

_FILES_PER_LISTING = 2048
_TREES_PER_LISTING = 512
_FEW_TREES = 4096
_ALONE_SECONDS = 0.015
_LARGEST_TREE_ALONE = 2000
_MOST_NOTES_ALONE = 10_000
_TASK_SECONDS = 0.05
_LONGEST_TASK_SECONDS = 1.0
_VISITS_PER_TASK = 64


_Harvest = tuple[dict[str, Findings], list[Visit]]


def walk_names(policy: RootedPolicy, context: RunContext, roots: Sequence[Root]) -> Iterator[PathListing]:
    """Yields listings that have the selected names, but no times and no vetoes."""
    found = walk(policy, context, roots, GuardContext(), EnclosingItems(context, ()), names_only=True)
    return (listing for findings in found.values() for listing in findings.listings)


def walk(
    policy: RootedPolicy,
    context: RunContext,
    roots: Sequence[Root],
    guard_context: GuardContext,
    enclosing: EnclosingItems,
    names_only: bool = False,
    wide: bool = False,
    index: DirectoryIndex | None = None,
) -> dict[str, Findings]:
    """Returns what is in each root, by the root's path. With `wide`, a listing can span small directories."""
    examiner, no_index = Examiner(policy, context, enclosing, names_only), DirectoryIndex(context)
    scanner = _Scanner(policy, context, guard_context, examiner, wide, index := index or no_index)
    match, exclude = Matcher.for_match(policy.patterns), Matcher.for_exclude(policy.exclude)
    found = {root.path: Findings() for root in roots}
    pending = [Visit(root, (), match, exclude) for root in reversed(roots)]

    def next_task() -> list[Visit] | None:
        count = min(len(pending) // 8 + 1, _VISITS_PER_TASK)
        task, pending[-count:] = pending[-count:], []
        return task if task and not context.stop.requested else None

    def harvests(pool: Pool[float, list[Visit], _Harvest]) -> Iterator[_Harvest | Crash]:
        task = pending[:]
        pending.clear()
        scanner.has_no_workers = True
        yield scanner.work(0 if len(index.notes) > _MOST_NOTES_ALONE else _ALONE_SECONDS, task)
        scanner.has_no_workers = False
        yield from (result for _, result in pool.run(next_task, task_seconds))

    def task_seconds() -> float:
        # On a slow disk, short tasks would give a great many small listings, which cost far more memory.
        return min(max(_TASK_SECONDS, (time.monotonic() - began) / 60), _LONGEST_TASK_SECONDS)

    seen, began = 0, time.monotonic()
    with Pool(scanner.work, context.config.settings.workers) as pool:
        for result in harvests(pool):
            if isinstance(result, Crash):
                raise SweeperError(f"the scan is incomplete, because {result.reason}; run it again")
            for path, findings in result[0].items():
                found[path].add(findings)
                seen += sum(len(listing.times) for listing in findings.listings)
            pending += result[1]
            context.progress("Scanning", seen, None)
    context.stop.check()
    index.end_scan([findings.index_update for findings in found.values()])
    read = _Scanner(policy, context, guard_context, examiner, False, no_index).read
    for root in roots:
        findings = found[root.path]
        _note_split_directories(index, root, findings)
        findings.unread += unread_listings(root, findings.index_update, index.notes, policy.clocks, read)
        index.limit_names(findings.index_update, sum(len(each.times) for each in findings.listings + findings.unread))
    return found


def _note_split_directories(index: DirectoryIndex, root: Root, findings: Findings) -> None:
    shares: dict[tuple[str, ...], list[PathListing]] = {parts: [] for parts in findings.split_directories}
    for listing in findings.listings:
        if listing.parts in shares:
            shares[listing.parts].append(listing)
    for parts, (read, files) in findings.split_directories.items():
        if sum(len(each.times) for each in shares[parts]) == files:
            _note(index, findings, root, read, sorted(shares[parts], key=first_path))


def _note(
    index: DirectoryIndex, findings: Findings, root: Root, read: ReadDirectory, listings: list[PathListing]
) -> None:
    if all(map(can_be_noted, listings)):
        read = replace(read, files=list(chain.from_iterable(map(PathListing.names, listings))))
        index.note(findings.index_update, root, [read], sum((each.times for each in listings), array("d")))


class _Scanner:
    def __init__(
        self,
        policy: RootedPolicy,
        context: RunContext,
        guard_context: GuardContext,
        examiner: Examiner,
        wide: bool,
        index: DirectoryIndex,
    ) -> None:
        self._policy, self._stop, self._guard_context = policy, context.stop, guard_context
        self._examiner, self._empty_trees = examiner, EmptyTrees(context.stop)
        self._remnants, self._measure = Remnants(context.unfinished), context.measure
        self._index, self.has_no_workers = index, False
        # What earlier runs left half done is looked for directory by directory.
        self._subdirectories = SubdirectoryScanner(
            policy, guard_context, context.stop, index, wide and not context.unfinished
        )

    def read(self, root: Root, path: str) -> list[PathListing]:
        """Lists the files of one directory, in the order of their names."""
        parts, policy, findings = tuple(path.split("/")[:-1]), self._policy, Findings()
        matchers = Matcher.for_match(policy.patterns), Matcher.for_exclude(policy.exclude)
        match, exclude = (reduce(Matcher.enter, parts, each) for each in matchers)
        with open_directory_of(root, parts) as cursor:
            for visit in list(self._visit(cursor, Visit(root, parts, match, exclude), findings, 0)):
                if visit.parts == parts and not visit.are_subdirectories:
                    list(self._visit(cursor, visit, findings, 0))
        return findings.listings

    def work(self, seconds: float, pending: list[Visit]) -> _Harvest:
        """Visits depth first for a moment, then hands back what is left so that others can share it."""
        found: dict[str, Findings] = {}
        began, deadline = time.monotonic(), 0.0
        cursor, opened = None, None
        with ExitStack() as stack:
            while pending and not self._stop.requested:
                visit = pending.pop()
                findings = found.setdefault(visit.root.path, Findings())
                try:
                    if cursor is None or visit.root != opened:
                        stack.close()
                        cursor = None
                        cursor, opened = stack.enter_context(open_directory_of(visit.root, ())), visit.root
                        stack.enter_context(self._subdirectories.adding_to(visit.root, findings))
                    cursor.go_to(visit.parts)
                    # In a deep tree, getting here must not be most of what a task does.
                    deadline = deadline or began + max(seconds, 8 * (time.monotonic() - began))
                    pending += reversed(list(self._visit(cursor, visit, findings, deadline)))
                except StoppedError:
                    break
                except LargeTreeError:  # a worker will read it
                    return found, [*pending, visit]
                except OSError as error:
                    opened = None
                    if not visit.parts or not isinstance(error, MountError | FileNotFoundError | NotADirectoryError):
                        findings.unreadable[visit.parts] = cause(error)
                if time.monotonic() > (deadline or began + seconds):
                    break
        return found, pending

    def _visit(self, cursor: Cursor, visit: Visit, findings: Findings, deadline: float) -> Iterator[Visit]:
        if visit.are_subdirectories and visit.packed_names:
            yield from self._subdirectories.walk(cursor, visit, visit.packed_names.split(SEPARATOR), deadline)
            return
        place = Place(
            visit.root, visit.parts, cursor.lineage[1:], visit.marker, None, visit.item_markers, visit.owner_markers
        )
        if visit.packed_names is not None:
            self._examine(cursor, place, visit, visit.packed_names.split(SEPARATOR), findings)
        elif not visit.parts or place.identity not in self._guard_context.roots:  # another root is judged alone
            yield from self._list(cursor, place, visit, findings)

    def _list(self, cursor: Cursor, place: Place, visit: Visit, findings: Findings) -> Iterator[Visit]:
        policy, remarks, listed = self._policy, findings.remarks, len(findings.listings)
        read = ReadDirectory(cursor.relative(""), cursor.identity, cursor.ctime, [], [])
        directories, others = list_directory(cursor.descriptor)
        if policy.prune_empty_dirs and visit.parts and (directories or others or self._remnants.was_emptied(place)):
            findings.folders[visit.parts] = self._folder(place, len(directories) + len(others), cursor.status)
        markers = policy.keep_marker.among(directories) + policy.keep_marker.among(others)
        if markers:
            visit = _with_markers(visit, cursor, policy, markers, directories, others)
            place = place._replace(
                marker=visit.marker, item_markers=visit.item_markers, owner_markers=visit.owner_markers
            )
        for name, note in self._remnants.in_directory(place, cursor.descriptor).items():
            if "item" in note and not _is_companion_of(note["item"], name, policy, visit.exclude):
                continue
            for names in (directories, others) if "item" in note else (directories,):
                if name in names:
                    names.remove(name)
                    left = visit._replace(packed_names=name, original=note["name"])
                    yield _as_left_companion(left, note, policy) if "item" in note else left
        is_empty = partial(self._empty_trees.is_empty, cursor.descriptor)
        chosen = select(policy, visit.parts, visit.match, visit.exclude, directories, others, is_empty)
        findings.near_misses += chosen.near_misses
        findings.strays += [
            f"{place.path}/{name}" for name in chosen.remnants if name not in markers and name != TRASH_NAME
        ]
        findings.orphans += [f"{place.path}/{name}" for name in chosen.orphans]
        if chosen.rejected:
            self._count_rejected(cursor, visit, chosen.rejected, findings)
        if len(chosen.files) > _FILES_PER_LISTING:
            yield from shares_of(visit, chosen, chosen.files, _FILES_PER_LISTING)
        elif chosen.files:
            whole = visit._replace(companions=chosen.companions, readings=chosen.readings)
            self._examine(cursor, place, whole, chosen.files, findings)
        if chosen.directories:
            yield from self._share_trees(cursor, place, visit, chosen)
        to_search = read.to_search = chosen.to_search
        is_plain = not (markers or chosen.directories or findings.remarks > remarks)
        is_for_index = bool(visit.parts) and is_plain and self._index.keeps_notes(visit.root)
        if (to_search or is_for_index) and self._is_clear(place):
            if is_for_index and len(chosen.files) > _FILES_PER_LISTING:
                findings.split_directories[visit.parts] = read, len(chosen.files)
            elif is_for_index:
                _note(self._index, findings, visit.root, read, findings.listings[listed:])
            watched = self._guard_context.names
            watched = watched.union(place.item_markers) if place.item_markers else watched
            yield from subdirectory_visits(visit, [name for name in to_search if name not in watched])
            to_search = [name for name in to_search if name in watched]
        for name in to_search:
            if match := visit.match.enter(name):
                marker = visit.marker or visit.item_markers.get(name)
                parts, exclude = (*visit.parts, name), visit.exclude.enter(name)
                yield Visit(visit.root, parts, match, exclude, marker, owner_markers=visit.owner_markers)

    def _is_clear(self, place: Place) -> bool:
        """Whether no marker or guard concerns a file here, or in a subdirectory that is itself unremarkable."""
        return not place.owner_markers and not veto_on_any_file(place, self._guard_context)

    def _share_trees(self, cursor: Cursor, place: Place, visit: Visit, chosen: Selection) -> Iterator[Visit]:
        """Divides the trees among visits. Young ones go in large shares, since few of them will be read."""
        count = len(chosen.files) + len(chosen.directories)
        is_whole_series = self._policy.group_by == "parent" or not (visit.parts or chosen.to_search)
        all_stay = is_whole_series and not self._measure and keeps_all(self._policy, count)
        if all_stay or len(chosen.directories) > _FEW_TREES:
            yield from shares_of(visit._replace(all_stay=all_stay), chosen, chosen.directories, _TREES_PER_LISTING)
            return
        times = self._examiner.own_times(Group(cursor.descriptor, place, visit.exclude, chosen.directories))
        young = [name for name, time in times.items() if time > self._examiner.young_after]
        old = [name for name, time in times.items() if time <= self._examiner.young_after]
        if len(young) <= self._policy.floor:  # then all are read, as the old ones are
            young, old = [], list(times)
        yield from shares_of(visit, chosen, young, _FILES_PER_LISTING)
        yield from shares_of(visit, chosen, old, min(len(old) // 64 + 1, _TREES_PER_LISTING))

    def _examine(self, cursor: Cursor, place: Place, visit: Visit, names: list[str], findings: Findings) -> None:
        group = Group(cursor.descriptor, place, visit.exclude, names, visit.companions, visit.original, visit.all_stay)
        group.readings = visit.readings
        group.tree_notes = partial(self._index.trees_in, visit.root, cursor.relative(""), findings.index_update)
        if self.has_no_workers and [visit.packed_names] == names:  # a large tree must not keep them from starting
            group.most_entries = _LARGEST_TREE_ALONE
        if listing := self._examiner.examine(group, self._guard_context, findings.fields):
            if visit.companion_note:
                listing.companion_note, listing.roles = visit.companion_note, {0: Role.COMPANION}
            findings.listings.append(listing)

    def _count_rejected(self, cursor: Cursor, visit: Visit, names: list[str], findings: Findings) -> None:
        policy = self._policy
        if policy.type == "empty_dir":
            names = [name for name in names if self._empty_trees.is_empty(cursor.descriptor, name)]
        if policy.type not in ("any", "dir") or self._examiner.filter:  # the listing tells only the directories
            found = self._examiner.passing(cursor.descriptor, names)
            pairs = zip(found.names, found.modes, strict=True)
            names = [name for name, mode in pairs if has_type(policy, cursor.descriptor, name, mode)]
        if names:
            found = Statuses(cursor.descriptor, sorted(names)[-SAMPLE:])
            sample = [formatted_part(policy, visit.parts, name) for name in found.names]
            findings.rejected.add(len(names), list(zip(sample, found.times("mtime"), strict=True)))

    def _folder(self, place: Place, entries: int, status: os.stat_result) -> Folder:
        above = Place(place.root, place.parts[:-1], place.beneath_root[:-1], place.marker)
        item = Item(above, place.parts[-1], status)
        item.own_marker = place.owner_markers.get(status.st_uid)
        return Folder(
            entries,
            status.st_blocks,
            place.identity,
            above.identity,
            self._examiner.filter.takes_owner(status.st_uid) and first_veto(item, self._guard_context) is None,
        )


def _as_left_companion(visit: Visit, note: JournalData, policy: RootedPolicy) -> Visit:
    """A marker for its item, or for another companion of that, holds it too."""
    family = (note["item"], *(before + note["item"] + after for before, after in policy.companions))
    marker = next(filter(None, map(visit.item_markers.get, family)), None)
    return visit._replace(companion_note=note, item_markers={note["name"]: marker} if marker else {})


def _is_companion_of(item: str, name: str, policy: RootedPolicy, exclude: Matcher) -> bool:
    """Whether the policy, which may have been edited since an interrupted run, still has `name` go with `item`."""
    return not exclude.test(name) and any(before + item + after == name for before, after in policy.companions)


def _with_markers(visit: Visit, cursor: Cursor, policy: RootedPolicy, found: list[str], *names: list[str]) -> Visit:
    markers = Markers(visit.marker, visit.owner_markers).plus(policy, cursor, found)
    by_item = policy.keep_marker.by_item([*chain(*names)]) if policy.keep_marker.is_per_item else {}
    return visit._replace(
        marker=markers.for_all,
        owner_markers=markers.by_owner,
        item_markers={name: cursor.relative(its_marker) for name, its_marker in by_item.items()},
    )
