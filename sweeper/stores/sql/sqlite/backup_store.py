"""Names, lists and marks the backups of one policy, whatever is in them."""

import contextlib
import hashlib
import os
import re
from datetime import UTC, datetime, timedelta

from sweeper._text import encode
from sweeper.linux import files


class BackupStore:
    """One policy's backups. Other policies on the same database have their own, so they cannot push these out.

    A new backup is marked as unused, by an empty file beside it, until rows are deleted after it.
    """

    def __init__(self, directory: str, database: str, policy_name: str, suffix: str) -> None:
        self.directory, self._suffix = directory, suffix
        tag = hashlib.sha256(encode(f"{database}\0{policy_name}")).hexdigest()[:8]
        self._stem = f"{os.path.basename(database).lstrip('.')[:32]}.{policy_name[:24]}-{tag}"
        self._partial = f".sweeper-partial-{tag}"
        self._mark_prefix = f".sweeper-unused-{tag}"

    def make(self, directory: int) -> str:
        """Makes a backup, marked as unused, and returns its name. Raises `OSError` or `SweeperError`."""
        raise NotImplementedError

    def existing(self) -> list[str]:
        """Returns the names of the backups, oldest first."""
        pattern = re.compile(re.escape(self._stem) + r"\.[0-9]{8}T[0-9]{6}\.[0-9]{6}Z" + re.escape(self._suffix))
        try:
            with os.scandir(self.directory) as entries:
                return sorted(e.name for e in entries if pattern.fullmatch(e.name) and e.is_file(follow_symlinks=False))
        except OSError:  # making the new one will say what is wrong
            return []

    def unused(self) -> list[str]:
        """Returns the names of the backups after which no row was deleted."""
        return [name for name in self.existing() if os.path.lexists(os.path.join(self.directory, self._mark(name)))]

    def mark_unused(self, name: str) -> None:
        os.close(os.open(os.path.join(self.directory, self._mark(name)), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))

    def mark_used(self, name: str) -> None:
        """Removes the mark, and returns once a power cut cannot bring it back."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(self.directory, self._mark(name)))
        files.sync_directory(self.directory)

    def remove_stale_marks(self, directory: int) -> None:
        """Removes the marks whose backup is gone."""
        current = set(map(self._mark, self.existing()))
        for name in os.listdir(directory):
            if name.startswith(self._mark_prefix) and name not in current:
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=directory)

    def open_directory(self) -> int:
        files.make_directory(self.directory)
        return os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY)

    def _publish(self, directory: int) -> str:
        """Gives the partial file, which must be synced, its final name."""
        name = self._next_name()
        self.mark_unused(name)
        os.rename(self._partial, name, src_dir_fd=directory, dst_dir_fd=directory)
        os.fsync(directory)
        return name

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
