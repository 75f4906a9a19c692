"""One policy's backups: their names, which of them count, and which must not be removed."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from sweeper._text import encode
from sweeper.config.model import Config
from sweeper.config.policy import RowsPolicy
from sweeper.core.veto import Veto
from sweeper.databases.sqlite import SIDECARS
from sweeper.errors import AbortError, SweeperError, cause
from sweeper.guards import policy_guards
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.snapshot import Host
from sweeper.linux import files
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import Trace, trace

_NAME_LENGTH = 24


class BackupStore:
    """One policy's backups. Other policies on the same database have their own, so they cannot push these out.

    A new backup is marked as unused, by an empty file beside it, until rows are deleted after it.
    """

    def __init__(self, policy: RowsPolicy, config: Config, policy_name: str, database: str, suffix: str) -> None:
        self._configured, self._suffix = backup_directory(policy, config), suffix
        self.directory = os.path.realpath(self._configured)
        self.made: str | None = None
        """The name of the backup that this run has made."""
        self.has_deleted = False
        """Rows may have gone in this run."""
        self._database_name, self._start = database, f"{os.path.basename(database).lstrip('.')[:32]}."
        tag = _tag(database, policy_name)
        self._stem = f"{self._start}{policy_name[:_NAME_LENGTH]}-{tag}"
        self.partial = f".sweeper-partial-{tag}"
        self._mark_prefix = f".sweeper-unused-{tag}"

    def make(self, directory: int) -> str:
        """Makes a backup, marked as unused, and returns its path. Raises `OSError` or `SweeperError`."""
        remove_partial(self.partial, directory)  # of a run that was killed
        try:
            self._fill(os.open(self.partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory))
            name = self._next_name()
            self._mark_unused(name)
            os.rename(self.partial, name, src_dir_fd=directory, dst_dir_fd=directory)
            os.fsync(directory)
            self.made = name
            return self.path(name)
        finally:
            remove_partial(self.partial, directory)

    def path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def existing(self) -> list[str]:
        """Returns the names of the backups, oldest first."""
        return self._named(re.escape(self._stem))

    def abandoned(self, config: Config) -> list[str]:
        """Returns the paths of the database's backups whose policy was renamed or removed, or makes none now."""
        found = []
        for name in self._named(stem := re.escape(self._start) + "(.+)-([0-9a-f]{8})"):
            [(writer, tag)] = re.findall(f"^{stem}", name)
            is_of_database = (
                tag == _tag(self._database_name, writer) or len(writer) == _NAME_LENGTH
            )  # cut names cannot tell
            owners = (policy for each, policy in config.policies.items() if each[:_NAME_LENGTH] == writer)
            if is_of_database and not any(isinstance(policy, RowsPolicy) and policy.backup for policy in owners):
                found.append(self.path(name))
        return found

    def _named(self, stem: str) -> list[str]:
        pattern = re.compile(stem + r"\.[0-9]{8}T[0-9]{6}\.[0-9]{6}Z" + re.escape(self._suffix))
        try:
            with os.scandir(self.directory) as entries:
                return sorted(e.name for e in entries if pattern.fullmatch(e.name) and e.is_file(follow_symlinks=False))
        except OSError:  # making the new one will say what is wrong
            return []

    def unused(self) -> list[str]:
        """Returns the names of the backups after which no row was deleted."""
        return [name for name in self.existing() if os.path.lexists(self.path(self._mark(name)))]

    def before_commit(self) -> None:
        """Call it before a commit that deletes rows, so that no kill or power cut leaves their backup unused."""
        if self.made and not self.has_deleted:
            try:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self.path(self._mark(self.made)))
                files.sync_directory(self.directory)
            except OSError as error:
                raise SweeperError(f"cannot mark the backup as used ({cause(error)}); check backup_dir") from None
        self.has_deleted = True

    def undo_first_commit(self) -> None:
        """Call it if that commit is known to have failed."""
        self.has_deleted = False
        if self.made:
            with contextlib.suppress(OSError):  # it then counts as one backup more
                self._mark_unused(self.made)

    @contextlib.contextmanager
    def opened(self) -> Iterator[int]:
        """Gives the directory's descriptor, and afterwards removes the marks whose backup is gone."""
        files.refuse_foreign_link(self._configured)
        files.make_directory(self.directory)
        with files.closed_after(os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY)) as directory:
            yield directory
            current = set(map(self._mark, self.existing()))
            for name in os.listdir(directory):
                if name.startswith(self._mark_prefix) and name not in current:
                    with contextlib.suppress(OSError):
                        os.unlink(name, dir_fd=directory)

    def _fill(self, descriptor: int) -> None:
        """Writes and syncs a new, empty file. The descriptor is the subclass's to close."""
        raise NotImplementedError

    def _mark_unused(self, name: str) -> None:
        os.close(os.open(self.path(self._mark(name)), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))

    def _mark(self, name: str) -> str:
        return self._mark_prefix + name.removeprefix(self._stem).removesuffix(self._suffix)

    def _next_name(self) -> str:
        """Returns a name that sorts last even if the clock has gone back, or it would be the first to go."""
        moment = datetime.now(UTC)
        for name in self.existing():
            with contextlib.suppress(ValueError, OverflowError):
                made = datetime.fromisoformat(name.removeprefix(f"{self._stem}.").removesuffix(self._suffix))
                moment = max(moment, made + timedelta(microseconds=1))
        return f"{self._stem}.{moment:%Y%m%dT%H%M%S.%fZ}{self._suffix}"


def _tag(database: str, policy_name: str) -> str:
    return hashlib.sha256(encode(f"{database}\0{policy_name}")).hexdigest()[:8]


def remove_partial(path: str, directory: int | None = None) -> None:
    """Removes a backup that was never finished, with what SQLite keeps beside it. Raises `OSError`."""
    for suffix in ("", *SIDECARS):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path + suffix, dir_fd=directory)


def database_of(policy: RowsPolicy) -> str:
    """Returns the database's name as the log spells it."""
    return policy.server or os.path.realpath(policy.database)


def backup_directory(policy: RowsPolicy, config: Config) -> str:
    return policy.backup_dir or os.path.join(config.settings.state_dir, "backups")


def veto_on_backup(path: str, policy: RowsPolicy, host: Host) -> Veto | None:
    """Returns why a surplus backup must stay, if it must."""
    traced, snapshot = trace(path), host.snapshot()
    if not traced.target:
        return Veto("changed", "vanished")
    try:
        check_tier(traced, policy, host)
    except AbortError:
        return Veto("tier")
    if identity(traced.target) in snapshot.live.way:
        return Veto("current")
    if identity(traced.target) in snapshot.holdings.holders:
        return Veto("in-use")
    if os.path.lexists(os.path.join(os.path.dirname(path), ".sweeper-keep")):
        return Veto("active", "keep marker")
    return None


def check_tier(traced: Trace, policy: RowsPolicy, host: Host) -> None:
    guard_context = GuardContext(areas=host.snapshot().areas, allowed_tiers=policy.allow_tier)
    policy_guards.check_tier(Root.of(traced), guard_context)
