"""The verifier's checks of a restore. It reads the manifests and the disk, and none of the planner's findings."""

import os
import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sweeper.linux.cursor import opened
from sweeper.linux.tree import TRASH_NAME
from sweeper.records.trash_format import Entries, Header, ManifestError, entry_numbers, read_entries

_CLOCK_REALTIME_COARSE = 5


class Chosen(NamedTuple):
    """Some entries of one batch in the trash."""

    batch: str
    header: Header
    manifest: Entries
    numbers: Sequence[int]


def file_time() -> int:
    """Returns the ctime, in nanoseconds, that a file made now would get."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def find_gap(chosen: Sequence[Chosen], batches: Mapping[str, Header]) -> str | None:
    """Returns the first member of a set, or earlier one of a chain, that the same run trashed and that would stay.

    `batches` has all that are in any trash, by path.
    """
    by_batch, runs = {each.batch: each for each in chosen}, {each.header.run for each in chosen if each.manifest.ties}
    left = [
        each for at, header in batches.items() if header.run in runs for each in _left(at, header, by_batch.get(at))
    ]
    if not left:
        return None
    coming, highest = set[str](), dict[tuple[str, str], int]()
    for _, header, manifest, numbers in chosen:
        coming.update(_place(header.root, manifest.paths[number]) for number in numbers)
        for name, place in (tie for number in numbers for tie in manifest.ties_of(number)):
            highest[header.run, name] = max(place, highest.get((header.run, name), place))
    for _, header, manifest, numbers in left:
        for number in numbers:
            if any(place <= highest.get((header.run, name), -1) for name, place in manifest.ties_of(number)):
                path = _place(header.root, manifest.paths[number])
                if path not in coming and not os.path.lexists(path):  # else another version does for it
                    return f"{path} would stay in the trash although its set or chain needs it"
    return None


def _left(batch: str, header: Header, chosen: Chosen | None) -> Iterator[Chosen]:
    """Yields the entries that are not chosen, if there are any. A batch that cannot be read has none to give."""
    with suppress(OSError, ManifestError), opened(batch) as directory:
        if numbers := set(entry_numbers(directory)).difference(chosen.numbers if chosen else ()):
            manifest = chosen.manifest if chosen else read_entries(directory)
            yield Chosen(batch, header, manifest, sorted(each for each in numbers if each < len(manifest.paths)))


def find_violation(
    planned: Iterable[tuple[Chosen, Mapping[int, str]]], to: str | None, failed: Container[str], began: int
) -> str | None:
    """Returns the first thing that is wrong with where some entries are to go, which is given by their numbers.

    `to` takes the place of the roots. `failed` are the destinations that were reported as such. `began` is the
    `file_time` at which planning began: a file that has come since is no fault of the plan, and only fails its rename.
    """
    return next(_violations(planned, to, failed, began), None)


def _violations(
    planned: Iterable[tuple[Chosen, Mapping[int, str]]], to: str | None, failed: Container[str], began: int
) -> Iterator[str]:
    taken = Counter[str]()
    for (batch, header, manifest, numbers), destinations in planned:
        top, asked, paths = to or header.root, set(numbers), manifest.paths
        for number, path in destinations.items():
            if number not in asked:
                yield f"{path} would be restored although nobody asked for it"
            if path != _place(top, paths[number]) or path != os.path.normpath(path):
                yield f"{batch}/{number} would be restored to {path}, which is not its place"
            if TRASH_NAME in paths[number].split("/"):
                yield f"{path} would be restored into a trash"
        for companion, item in manifest.companions.items():
            if {companion, item} <= asked and (companion in destinations) != (item in destinations):
                yield f"{paths[item]} would be parted from its companion {paths[companion]}"
        missing = (_place(top, paths[number]) for number in asked.difference(destinations))
        yield from (f"{path} would stay in the trash without a word" for path in missing if path not in failed)
        taken.update(destinations.values())
    yield from (f"two entries would be restored to {path}" for path, count in taken.items() if count > 1)
    for directory in {path.rpartition("/")[0] or "/" for path in taken}:
        if os.path.realpath(directory) != directory:
            yield f"a symlink on the way to {directory} would be followed"
    yield from (f"{path} would be overwritten" for path in taken if _was_there(path, began))


def _was_there(path: str, moment: int) -> bool:
    if os.access(path, os.F_OK, follow_symlinks=False):  # much quicker than an exception for each
        with suppress(OSError):
            return os.lstat(path).st_ctime_ns < moment
    return False


def _place(top: str, path: str) -> str:
    return f"{top.rstrip('/')}/{path}"
