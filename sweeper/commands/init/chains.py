"""Recognises full and incremental backups by the words in their names, or else by what is in them."""

import os
import re
import resource
import signal
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from sweeper.commands.init.layout import SeenEntry, spread
from sweeper.commands.init.spelling import as_glob, days_in, read_name
from sweeper.errors import UsageError
from sweeper.linux import procfs
from sweeper.linux.background import BackgroundCall
from sweeper.linux.files import open_file, read_file

FULL = re.compile(r"(?<![a-z])(?:full|base|vbk|(?:level|lvl|l)[-_.]?0(?!\d))(?![a-z])", re.IGNORECASE)
INCREMENTAL = re.compile(
    r"(?<![a-z])(?:inc|incr|incremental|diff?|differential|delta|trn|vib|(?:level|lvl|l)[-_.]?[1-9](?!\d))(?![a-z])",
    re.IGNORECASE,
)
_LOG_OF_CHANGES = re.compile(r"(?<![a-z])(?:(?:op|bin|redo|t|x)logs?|wal)(?![a-z])", re.IGNORECASE)
_LOG = re.compile(r"[-_]log(?![a-z])", re.IGNORECASE)
_LETTER = re.compile(r"\d{4}[-_.]?([FID])(?![\dA-Za-z])")
_SAYS_INCREMENTAL = {
    "xtrabackup_checkpoints": b"= incremental",
    "mariadb_backup_checkpoints": b"= incremental",
    "backup_label": b"INCREMENTAL FROM",
}
_ARCHIVE = re.compile(r"\.(?:tar|t[gbx]z2?|tzst|dar|zfs|btrfs)\b", re.IGNORECASE)
_MOST_OPENED = 100
_LONGEST_RECORD = 4096
_MOST_ARCHIVES = 20
_MOST_MEMBERS = 200
_MOST_UNPACKED = 4 << 20
_MOST_MEMORY = 128 << 20  # xz -9 takes half of it
_MOST_CPU_SECONDS = 2.0


def are_chained(paths: Sequence[str]) -> bool:
    """A database called `delta` beside others is no incremental: the others would have its name without the word."""
    incrementals = {_words(INCREMENTAL.sub("", path)) for path in paths if INCREMENTAL.search(path)}
    others = [path for path in paths if not INCREMENTAL.search(path)]
    if not incrementals or not others:
        return bool(incrementals)
    return any(FULL.search(path) or _words(path) in incrementals for path in others)


def _words(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", os.path.splitext(read_name(path).shape)[0]))


def split(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the full backups and their globs. Without the word, all that is no incremental is full."""
    others = [path for path in paths if not INCREMENTAL.search(path)]
    fulls = [path for path in others if FULL.search(path)] or others
    if not fulls:
        example = next(path for path in paths if INCREMENTAL.search(path))
        raise UsageError(f"{example} looks incremental, but no full backup is beside it; name the directory with both")
    words = {found[0] for path in fulls if (found := FULL.search(path))}
    is_clear = not any(word in path for word in words for path in paths if INCREMENTAL.search(path))
    return fulls, sorted({_glob(path, is_clear) for path in fulls})


def _glob(path: str, by_word: bool) -> str:
    if not (by_word and FULL.search(path)):
        return re.sub(r"\d", "[0-9]", as_glob(path))
    if word := FULL.search(os.path.basename(path)):
        return f"*{word[0]}*"
    return "/".join(f"*{word[0]}*" if (word := FULL.search(part)) else "*" for part in path.split("/"))


def sign_of_increments(top: str, items: Sequence[SeenEntry], strays: Sequence[str]) -> str | None:
    """Returns what shows that some backups are incremental, for names that have no word for it."""
    if snapshot := next((path for path in strays if path.endswith(".snar")), None):
        return f"{snapshot} is tar's record of them"
    paths = [each.path for each in items]
    fulls = {_words(FULL.sub("", path)) for path in paths if FULL.search(path)}
    logs = [
        path
        for path in paths
        if _LOG_OF_CHANGES.search(path) or (_LOG.search(path) and _words(_LOG.sub("", path)) in fulls)
    ]
    if 0 < len(logs) < len(paths):
        return f"{logs[0]} is named as a log of changes"
    letters = {found[1] if (found := _LETTER.search(path)) else None for path in paths}
    if "F" in letters and len(letters) > 1 and None not in letters:
        return "F marks some names, and I or D the others"
    ranges = [each.path for each in items if days_in(each.name) > 1]
    if 0 < len(ranges) < len(items):
        return f"{ranges[0]} spans two dates"
    for item in spread([each for each in items if each.is_directory], _MOST_OPENED):
        for name, words in _SAYS_INCREMENTAL.items():
            with suppress(OSError):
                if words in read_file(os.path.join(top, item.path, name), _LONGEST_RECORD):
                    return f"{item.path}/{name} says so"
    for item in newest_archives(items):
        if (archive := read_tar(os.path.join(top, item.path))) and archive.is_incremental:
            return f"{item.path} lists files that tar left out as unchanged"
    return None


class Tar(NamedTuple):
    names: list[str]
    """Of its first files."""
    is_incremental: bool


def newest_archives(items: Sequence[SeenEntry]) -> list[SeenEntry]:
    """Returns a few files, oldest first, of formats that may as well hold only changes. A database's dump cannot."""
    archives = [each for each in items if each.size and not each.is_directory and _ARCHIVE.search(each.name)]
    return sorted(archives, key=lambda each: each.mtime)[-_MOST_ARCHIVES:]


@cache
def read_tar(path: str) -> Tar | None:
    """Reads the start of an archive. Returns None if it is no tar, is damaged, or is encrypted or packed otherwise."""
    return BackgroundCall(partial(_read_within_limits, path)).result()


def _read_within_limits(path: str) -> Tar:
    """Needs a process of its own: `tarfile` believes any size in a header, and `gzip` skips zeros one at a time."""
    mapped = int(procfs.read("/proc/self/statm").split()[0]) * resource.getpagesize()
    with suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_AS, (mapped + _MOST_MEMORY,) * 2)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    names = []
    with open(open_file(None, path), "rb") as file, tarfile.open(fileobj=file) as archive:
        is_packed = archive.fileobj is not file
        for member in islice(archive, _MOST_MEMBERS):
            # With --listed-incremental, a directory lists its entries, with N before those that are left out.
            entries = member.pax_headers.get("GNU.dumpdir", "").encode(errors="replace")
            if member.type == b"D" and (listing := archive.extractfile(member)):
                entries = listing.read(_MOST_UNPACKED)
            elif not member.isdir():
                names.append(member.name[:_LONGEST_RECORD])
            if b"\0N" in b"\0" + entries:
                return Tar(names, True)
            if is_packed and member.offset_data + member.size > _MOST_UNPACKED:
                break
    return Tar(names, False)
