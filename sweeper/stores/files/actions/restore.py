"""Renames entries out of the trash, and works out what an interrupted restore had done."""

import contextlib
import errno
import os
import stat
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sweeper._text import escape
from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.verbs import Verb
from sweeper.errors import cause
from sweeper.host.context import RunContext
from sweeper.linux.cursor import Cursor, open_directory, opened
from sweeper.linux.syscalls import rename_new
from sweeper.linux.trace import trace
from sweeper.records.reserve import Reserve
from sweeper.records.trash_format import Parent, entry_numbers, remove_if_empty
from sweeper.stores.files.actions.base import Action
from sweeper.stores.files.trash.directory import open_trash
from sweeper.stores.files.trash.stranded import Stranded
from sweeper.stores.files.trash.ties import keep_manifest, remove_spent_manifests

Times = tuple[int, int]
"""The atime and mtime, in nanoseconds."""
_CLOCK_SLACK_NS = 10**8  # one rename reads the clock more than once


def open_base(path: str) -> Cursor:
    """Opens a resolved directory one name at a time, so that no symlink is followed. Raises `OSError`."""
    descriptor = os.open("/", os.O_PATH)
    try:
        for name in filter(None, path.split("/")):
            above, descriptor = descriptor, os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(above)
        return Cursor(open_directory(".", descriptor))
    finally:
        os.close(descriptor)


class Base:
    """A directory to restore into. Paths are relative to it, and no symlink or mount on their way is followed."""

    def __init__(self, base: str) -> None:
        self.base, self.cursor = base, open_base(base)

    def close(self) -> None:
        self.cursor.close()

    def obstacle(self, path: str) -> str | None:
        """Returns why nothing can be put at a path, or None. Missing parents are no obstacle."""
        *parts, name = path.split("/")
        try:
            self.cursor.go_to(parts)
            os.lstat(name, dir_fd=self.cursor.descriptor)
        except FileNotFoundError:
            return None
        except OSError as error:
            return self.in_words(error, parts)
        return self.in_words(FileExistsError(), parts)

    def in_words(self, error: OSError, parts: Sequence[str]) -> str:
        """Explains an error that was met on the way to the directory `parts`, or in it."""
        if isinstance(error, FileExistsError):
            return "something else has that name now; move it away, or pass --to DIR"
        if len(self.cursor.parts) == len(parts):
            return cause(error)
        blocked = os.path.join(self.base, *parts[: len(self.cursor.parts) + 1])
        if isinstance(error, NotADirectoryError) or error.errno == errno.ELOOP:
            return f"{blocked} is now a symlink or a file; move it away, or pass --to DIR"
        return f"{blocked}: {cause(error)}"

    def times_to_keep(self, paths: Sequence[str], parents: Mapping[str, Parent]) -> dict[str, Times]:
        """Returns the times that each directory must have again once `paths` are back."""
        times: dict[str, Times] = {}
        for directory in dict.fromkeys(path.rpartition("/")[0] for path in paths):
            parts = directory.split("/") if directory else []
            with contextlib.suppress(OSError):
                self.cursor.go_to(parts)
            status = self.cursor.status
            times["/".join(self.cursor.parts)] = status.st_atime_ns, status.st_mtime_ns
            for depth in range(len(self.cursor.parts), len(parts)):
                if parent := parents.get(missing := "/".join(parts[: depth + 1])):
                    times[missing] = parent.atime_ns, parent.mtime_ns
        return times

    def put_back(self, trash: int, batch: int, number: int, path: str, parents: Mapping[str, Parent]) -> None:
        """Renames an entry to a path, making its missing parents. Raises `OSError`."""
        *parts, name = path.split("/")
        cursor = self.cursor
        cursor.leave_for(parts)
        for part in parts[len(cursor.parts) :]:
            try:
                cursor.enter(part)
            except FileNotFoundError:
                self._make_parent(trash, part, parents.get(cursor.relative(part)))
                cursor.enter(part)
        rename_new(batch, str(number), name, cursor.descriptor)

    def set_times(self, times: Mapping[str, Sequence[int]]) -> None:
        for directory, (atime, mtime) in times.items():
            with contextlib.suppress(OSError):  # it was not made after all, or only its owner may set times
                self.cursor.go_to(directory.split("/") if directory else [])
                os.utime(self.cursor.descriptor, ns=(atime, mtime))

    def _make_parent(self, trash: int, name: str, parent: Parent | None) -> None:
        """Prepares the directory in the trash, so that a kill cannot leave it in place with the wrong owner."""
        staged = f"parent-{zlib.crc32(os.fsencode(self.base)):08x}"
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(staged, dir_fd=trash)
        os.mkdir(staged, 0o700, dir_fd=trash)
        try:
            if parent:
                with contextlib.suppress(PermissionError):  # only root may give a directory away
                    os.chown(staged, parent.uid, parent.gid, dir_fd=trash)
                os.chmod(staged, stat.S_IMODE(parent.mode), dir_fd=trash)
            with contextlib.suppress(FileExistsError):
                rename_new(trash, staged, name, self.cursor.descriptor)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(staged, dir_fd=trash)


@dataclass(kw_only=True)
class RestoreBatch(Batch):
    """Entries of one batch of the trash. The listing has the paths that they get."""

    verb: Verb = Verb.RESTORE
    frees_space: bool = False
    source: str
    """The path of that batch."""
    numbers: Sequence[int]
    """By position."""
    parents: Mapping[str, Parent]
    """By path from `base`."""
    is_tied: bool

    @property
    def base(self) -> str:
        """A resolved directory that exists."""
        return self.listing.prefix[:-1] or "/"


class Restore(Action[Batch]):
    """It runs in the parent process, which can spend the reserve on a full disk."""

    verb = Verb.RESTORE

    def __init__(
        self, policy: PathsPolicy, context: RunContext, reserve: Reserve, total: int, stranded: Stranded
    ) -> None:
        super().__init__(policy, context)
        self._retry, self._tied_trashes = reserve.retry, set[str]()
        self._reached, self._total, self._stranded = 0, total, stranded

    def journal_entry(self, batch: Batch) -> JournalData:
        assert isinstance(batch, RestoreBatch)
        trash, name = os.path.split(batch.source)
        with contextlib.closing(Base(batch.base)) as base:
            times = base.times_to_keep(batch.names(), batch.parents)
        return {"trash": trash, "batch": name, "numbers": batch.pick(batch.numbers), "base": batch.base, "times": times}

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for batch in batches:
            assert isinstance(batch, RestoreBatch)
            yield batch, self._put_back(batch)
            self._reached += len(batch.positions)
            self.context.progress("Restoring", self._reached, self._total)

    def close(self) -> None:
        for path in self._tied_trashes:
            remove_spent_manifests(path, self.context.name)

    def _put_back(self, batch: RestoreBatch) -> Outcome:
        outcome, paths, (path, name) = Outcome(), batch.names(), os.path.split(batch.source)
        with open_trash(path) as trash, opened(name, trash) as directory, contextlib.closing(Base(batch.base)) as base:
            if batch.is_tied:
                self._retry(partial(keep_manifest, directory))
                self._tied_trashes.add(path)
            times = base.times_to_keep(paths, batch.parents)
            for number, each in zip(batch.pick(batch.numbers), paths, strict=True):
                if reason := self._stranded.reasons.get(location := f"{batch.source}/{number}"):
                    outcome.failed.append((each, reason))
                    continue
                try:
                    self._retry(partial(base.put_back, trash, directory, number, each, batch.parents))
                except OSError as error:
                    outcome.failed.append((each, problem := base.in_words(error, each.split("/")[:-1])))
                    self._stranded.add(location, problem)
                else:
                    outcome.done.append(each)
            base.set_times(times)
            os.fsync(directory)  # or after a power cut the log could name an entry that is still in the trash
            remove_if_empty(trash, name)
        return outcome

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        """Also gives the directories their times."""
        with open_trash(note["trash"]) as trash:
            try:
                with opened(note["batch"], trash) as batch:
                    left = set(entry_numbers(batch))
                done = [name for name, number in zip(names, note["numbers"], strict=True) if number not in left]
            except FileNotFoundError:  # somebody removed the batch, so being gone from it proves nothing
                done = [name for name in names if trace(os.path.join(note["base"], name)).target]
        try:
            with contextlib.closing(Base(note["base"])) as base:
                base.set_times({each: note["times"][each] for each in _last_changed_by(names, note, base)})
        except OSError as error:
            return Outcome(done, warnings=[f"cannot put back the times in {escape(note['base'])} ({cause(error)})"])
        return Outcome(done)


def _last_changed_by(names: Sequence[str], note: JournalData, destination: Base) -> Iterator[str]:
    """Yields the directories that nobody has changed since the restore. A rename sets the ctime of what it moves."""
    children: dict[str, set[str]] = {}
    for path in (*names, *filter(None, note["times"])):
        directory, _, name = path.rpartition("/")
        children.setdefault(directory, set()).add(name)
    cursor = destination.cursor
    for directory in note["times"]:
        with contextlib.suppress(OSError):
            cursor.go_to(directory.split("/") if directory else [])
            present = children.get(directory, set()).intersection(listed := os.listdir(cursor.descriptor))
            ctimes = [os.lstat(name, dir_fd=cursor.descriptor).st_ctime_ns for name in present]
            if not listed or cursor.status.st_mtime_ns <= max(ctimes, default=0) + _CLOCK_SLACK_NS:
                yield directory


ACTION = Restore
