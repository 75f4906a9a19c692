"""The journal: what a run is about to remove, on disk before it starts.

Each file covers one window of batches, as JSON lines, and is removed once the audit log has them all.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import field
from functools import cached_property
from typing import Any

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.core.batch import JournalData
from sweeper.core.problem import Problem
from sweeper.linux import files
from sweeper.linux.syscalls import make_room
from sweeper.records.locks import Locks, lock_path, policy_key
from sweeper.records.state_file import DAMAGED, VERSION, check_version

FOLLOW_UP = "follow_up"
"""An optional key in a batch's note: work that is unfinished if the batch starts but the run does not reach its end."""
_NAME = re.compile(r"journal-(?P<key>[0-9a-f]+)-(?P<run>[0-9a-f]+)-[0-9]+\.jsonl")
_STAMP_PATIENCE = 1.0
_PROGRESS_BYTES = 48  # for each batch


def boot_id() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    except OSError:
        return os.urandom(8).hex()


def run_label(run: str) -> str:
    """The lock that a run holds for as long as its journal is its own."""
    return f"run {run}"


class Journal:
    """One open file. Methods raise `OSError`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = files.open_private(path, os.O_WRONLY | os.O_APPEND)

    @classmethod
    def begin(cls, path: str, header: JournalData, batches: list[JournalData]) -> "Journal":
        """Returns once the batches would survive a power cut. It has no name until then, so a short one is damaged."""
        head = {"version": VERSION, "boot": boot_id(), "at": time.time(), "batches": len(batches), **header}
        with files.new_file(path, 0o600) as descriptor:
            _write(descriptor, head)
            for batch in batches:  # one string for all would be megabytes of fresh pages, several times over
                _write(descriptor, {"batch": batch})
            make_room(descriptor, _PROGRESS_BYTES * len(batches) + 1024)
        try:
            files.sync_directory(os.path.dirname(path))
            return cls(path)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(path)
            raise

    def write(self, *records: JournalData) -> None:
        _write(self._descriptor, *records)

    def close(self, remove: bool) -> None:
        os.close(self._descriptor)
        if remove:
            with contextlib.suppress(OSError):  # recovery will find nothing to do in it
                os.unlink(self.path)


def _write(descriptor: int, *records: JournalData) -> None:
    # Each write starts a new line, whatever a failed one left behind.
    text = "".join("\n" + json.dumps(record, separators=(",", ":")) for record in records)
    files.write_all(descriptor, text.encode())


@dataclass
class Contents:
    header: JournalData = field(default_factory=dict)
    batches: list[JournalData] = field(default_factory=list)
    marks: list[tuple[str, int]] = field(default_factory=list)
    started: set[int] = field(default_factory=set)
    logged: set[int] = field(default_factory=set)
    settled: set[int] = field(default_factory=set)
    """Recovered, with their lines synced."""
    unfinished: list[JournalData] = field(default_factory=list)
    closed: bool = False
    is_torn: bool = False
    """Some record cannot be read."""

    @property
    def is_damaged(self) -> bool:
        """Whether it lacks some of what was synced before its first removal."""
        return not self.header or len(self.batches) < self.header.get("batches", 0)

    def follow_ups(self) -> list[JournalData]:
        notes = (batch["note"] for number, batch in enumerate(self.batches) if number in self.started)
        return [each for note in notes for each in note.get(FOLLOW_UP, ())]

    def begun_batches(self) -> list[tuple[int, JournalData]]:
        """Those that may have removed something, and that are not recovered yet."""
        if self.closed:
            return []
        batches = [(n, batch) for n, batch in enumerate(self.batches) if n not in self.settled]
        return [(n, batch) for n, batch in batches if n in self.started or not self._has_progress]

    @cached_property
    def _has_progress(self) -> bool:
        """Progress records are not synced, so a power cut voids them, as damage does."""
        return self.header.get("boot") == boot_id() and not (self.is_torn or self.is_damaged)

    def open_batches(self) -> list[tuple[int, JournalData]]:
        """Those that may have removed something that the log lacks."""
        return [(n, batch) for n, batch in self.begun_batches() if n not in self.logged or not self._has_progress]


def journal_path(state_dir: str, key: str, run: str, window: int) -> str:
    return os.path.join(state_dir, f"journal-{key}-{run}-{window}.jsonl")


def journal_files(state_dir: str, suffix: str = "") -> Iterator[tuple[str, str, str]]:
    """The path, policy key and run of each."""
    try:
        names = files.names_like(state_dir, "journal-", f".jsonl{suffix}")
    except OSError:
        return
    for name in names:
        if match := _NAME.fullmatch(name.removesuffix(suffix)):
            yield os.path.join(state_dir, name), match["key"], match["run"]


class JournalWatch:
    """Spares the policies of one command from each listing `state_dir`, which has several files for each of them.

    Whoever begins a journal sets the lock file's mtime before the first removal. While that is the same, none is new.
    """

    def __init__(self, state_dir: str) -> None:
        self._state_dir = state_dir
        self._none_as_of: int | None = None

    def finds_any(self) -> bool:
        """Whether there may be a journal, whole or damaged."""
        try:
            lock = lock_path(self._state_dir)
            stamp = os.stat(lock).st_mtime_ns if os.path.lexists(lock) else 0
            if stamp != self._none_as_of and files.names_like(self._state_dir, "journal-", ""):
                return True
        except OSError:
            return True
        self._none_as_of = stamp
        return False

    def announce(self, locks: Locks) -> None:
        """Tells all other commands that this one has begun a journal. Raises `OSError`."""
        lock = lock_path(self._state_dir)
        with locks.briefly("journal stamp", _STAMP_PATIENCE) as is_alone:  # or this stamp could hide another's
            was_current = is_alone and os.stat(lock).st_mtime_ns == self._none_as_of
            os.utime(lock, ns=(time.time_ns(),) * 2)
            self._none_as_of = os.stat(lock).st_mtime_ns if was_current else None

    def forget(self) -> None:
        """Call it when this command leaves a journal behind."""
        self._none_as_of = None


def keys_naming(state_dir: str, token: str) -> set[str] | None:
    """Returns the keys of the policies whose journals have a batch's token, or None if this user cannot tell."""
    if os.path.lexists(state_dir) and not os.access(state_dir, os.R_OK):
        return None
    keys = set()
    for path, key, _ in journal_files(state_dir):
        try:
            if token.encode() in files.read_file(path):
                keys.add(key)
        except FileNotFoundError:
            continue
        except OSError:
            return None
    return keys


def damaged_journals(config: Config, name: str) -> list[str]:
    """Returns the paths of those that recovery has set aside: the policy's own, and any that no policy owns."""
    if not (found := list(journal_files(config.settings.state_dir, DAMAGED))):
        return []
    others = {policy_key(other, policy) for other, policy in config.policies.items() if other != name}
    return [path for path, key, _ in found if key not in others]


def journal_problems(config: Config, name: str) -> Iterator[Problem]:
    for path in damaged_journals(config, name):
        yield Problem(
            "damaged-state",
            f"the journal of an interrupted run is damaged, so the audit log may lack some of its lines: "
            f"{escape(path)}; to accept that, run: {config.command('repair', '--execute')}",
        )


def read_journal(path: str) -> Contents:
    """Raises `OSError`, `NewerStateError` or one of `DAMAGE`. Torn records are passed over."""
    contents = Contents()
    with open(files.open_private(path, os.O_RDONLY), "rb") as file:
        for record in _records(file):
            contents.is_torn |= not record
            if "version" in record:
                check_version(record["version"], path)
                contents.header = record
            if "batch" in record:
                contents.batches.append(record["batch"])
            if "mark" in record:
                contents.marks.append(tuple(record["mark"]))
            if "started" in record:
                contents.started.add(record["started"])
            if "logged" in record:
                contents.logged.add(record["logged"])
            if "settled" in record:
                contents.settled.update(record["settled"])
            if "unfinished" in record:
                contents.unfinished.append(record["unfinished"])
            contents.closed |= "closed" in record
    return contents


def read_header(path: str) -> JournalData:
    """Returns the first record alone, or nothing if it cannot be read."""
    with contextlib.suppress(OSError), open(files.open_private(path, os.O_RDONLY), "rb") as file:
        return next(_records(file), {})
    return {}


def _records(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """A torn one is empty."""
    for line in filter(bytes.strip, lines):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        yield record if isinstance(record, dict) else {}
