"""Tells whether items may be the only copies of their data, which no rule should take without a person."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, starmap

from sweeper.commands.init import layout
from sweeper.commands.init.chains import newest_archives, read_tar
from sweeper.commands.init.layout import Layout, SeenEntry, spread
from sweeper.commands.init.spelling import has_day, read_name
from sweeper.core.shapes import MASK

SAYS_BACKUP = re.compile(r"backup|(?<!core)dump|snapshot|(?<![a-z])(?:bak|bkp)(?![a-z])", re.IGNORECASE)
SAYS_BUILD = re.compile(r"build|release|deploy|artifact", re.IGNORECASE)
_WRAPPED = r"(?:\.(?:tar|gz|bz2|xz|zst|lz4|zip|7z|gpg|age|enc))*$"
_WORK = re.compile(
    r"\.(?:jpe?g|png|gif|hei[cf]|tiff?|dng|cr[23]|nef|arw|raf|psd|mov|mp[34]|m4a|wav|flac|pdf|docx?|xlsx?|pptx?|od[tsp]|"
    rf"md|eml|mbox|dcm|fits){_WRAPPED}",
    re.IGNORECASE,
)
_RECORDS = re.compile(rf"\.(?:[ct]sv|log|jsonl|ndjson|parquet|avro|pcap){_WRAPPED}", re.IGNORECASE)
_BACKUP_FORMAT = re.compile(r"\.(?:sql|dmp|rdb|vma|snap|archive|ldif|bundle|dar|vbk|zfs|unf)\b", re.IGNORECASE)
_GENERATION = re.compile(r"(?:backup|dump|snapshot)s?[-_.]?\d|\.\d+(?:\.\w+)?$|^[\da-f]{8}", re.IGNORECASE)
_SCRATCH = re.compile(r"(?<![a-z])(?:te?mp|scratch|caches?|trash)\d*$", re.IGNORECASE)
_OUTPUT = re.compile(r"(?<![a-z])(?:logs?|cores|coredumps?|crash(?:es)?|atop|cctv|nvr)\d*$", re.IGNORECASE)
_DATED_OUTPUT = re.compile(r"(?<![a-z])(?:exports?|core)$", re.IGNORECASE)  # also the names of NFS shares and code
_MOST_COMPARED = 40
_MOST_FILES = 200
_SMALLER = 4


def are_works(items: Sequence[SeenEntry]) -> bool:
    """Whether most are photos, recordings or documents."""
    return _most_match(_WORK, items)


def are_records(items: Sequence[SeenEntry]) -> bool:
    """Whether most hold the rows or events of one period, which those of the next do not repeat."""
    return _most_match(_RECORDS, items) and not any(SAYS_BACKUP.search(each.name) for each in items)


def why_review(top: str, found: Layout) -> str | None:
    """Returns a sentence without its full stop, or None if a rule may take the items by itself."""
    sort, items = found.sort, found.items
    where = "/".join([*top.split("/")[-3:], items[0].path])
    if sort.may_be_originals:
        return None if _is_disposable(os.path.basename(top), found) else "These may be the only copies"
    if sort is layout.NUMBERED_BACKUPS:
        if not _most_match(_GENERATION, items):
            return "The numbers may tell customers or machines apart, which makes these the only copies"
        return _why_not_whole(top, items)
    if sort is layout.VERSIONS and items[0].is_directory and not (found.has_links or SAYS_BUILD.search(where)):
        return "These may be installed versions, which programs still need"
    if sort is not layout.BACKUPS:
        return None
    is_dump = _most_match(_BACKUP_FORMAT, items) or _most_match(SAYS_BACKUP, items)
    if not (is_dump or found.has_links or SAYS_BACKUP.search(where)):
        return "Nothing says that these are backups, and they may be the only copies"
    if not is_dump and all(_is_of_a_month(each.path) for each in items):
        return "Each may hold the only copies of its month's data"
    return _why_not_whole(top, items)


def _why_not_whole(top: str, items: Sequence[SeenEntry]) -> str | None:
    """Returns why a backup may need an earlier one. An archive must show by its contents that it does not."""
    if _hold_unlike_files(top, items):
        return "Each holds other files than the one before, and those may be the only copies"
    if _follow_larger_ones(items):
        return "Small ones follow large ones, so they may be incremental and need those (see chain_start)"
    for series in _series(newest_archives(items)):
        archives = [read_tar(os.path.join(top, each.path)) for each in series]
        contents = [set(map(_comparable, each.names)) for each in archives if each]
        if 2 * len(contents) < len(archives):
            return "These archives cannot be looked into, and may be incremental (see chain_start)"
        if any(starmap(_lacks_most_of, pairwise(filter(None, contents)))):
            return "One lacks most files of the one before, so it may be incremental and need that (see chain_start)"
    return None


def _most_match(pattern: re.Pattern[str], items: Sequence[SeenEntry]) -> bool:
    return 2 * sum(bool(pattern.search(each.path)) for each in items) > len(items)


def _is_disposable(name: str, found: Layout) -> bool:
    """Whether the last word of the directory's name says so. Only a place for scratch says it of photos too."""
    is_output = _OUTPUT.search(name) or (found.sort is layout.DATED and _DATED_OUTPUT.search(name))
    return bool(_SCRATCH.search(name) or (is_output and not are_works(found.items)))


def _is_of_a_month(path: str) -> bool:
    return not has_day(path) and bool(re.search(r"(?<!\d)(?:19|20)\d\d[-_/]\d\d(?!\d)", path))


def _series(items: Sequence[SeenEntry]) -> list[list[SeenEntry]]:
    """Groups items by the words before their date. Each group is in the order of writing."""
    groups = defaultdict[object, list[SeenEntry]](list)
    for entry in sorted(items, key=lambda each: (each.mtime, each.path)):
        name = read_name(entry.path)
        groups[name.shape.partition(MASK)[0], name.labels].append(entry)
    return list(groups.values())


def _hold_unlike_files(top: str, items: Sequence[SeenEntry]) -> bool:
    """A snapshot has most of the files of the one before. A day's photos, or what rsync set aside, has few."""
    directories = spread(
        max(_series([each for each in items if each.is_directory]), key=len, default=[]), _MOST_COMPARED
    )
    contents = [set(islice(_files_in(os.path.join(top, each.path)), _MOST_FILES)) for each in directories]
    are_unlike = list(starmap(_lacks_most_of, pairwise(contents)))
    return 2 * sum(are_unlike) > len(are_unlike)


def _lacks_most_of(earlier: set[str], later: set[str]) -> bool:
    return 2 * len(earlier & later) < len(earlier)


def _files_in(directory: str) -> Iterator[str]:
    """Yields paths in a fixed order."""
    for parent, directories, names in os.walk(directory):
        directories.sort()
        yield from (_comparable(os.path.join(parent[len(directory) :], name)) for name in sorted(names))


def _comparable(path: str) -> str:
    """Masks a dump's own date, but not a photo's."""
    name = read_name(path)
    return name.shape if name.is_dated and not (_WORK.search(path) or _RECORDS.search(path)) else path


def _follow_larger_ones(items: Sequence[SeenEntry]) -> bool:
    """Whether most runs since the first large one are far smaller, as incrementals are."""
    for series in _series([each for each in items if not each.is_directory]):
        sizes = Counter[object]()
        for entry in series:
            sizes[read_name(entry.path).stamp[:1]] += entry.size
        largest = max(sizes.values())
        large = [at for at, size in enumerate(sizes.values()) if _SMALLER * size >= largest]
        if len(sizes) - large[0] > 2 * len(large):
            return True
    return False
