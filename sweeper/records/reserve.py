"""Disk space and inodes set aside, so that a full disk can still take the journal and the audit log."""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from sweeper.config.model import STDOUT_ONLY, Settings
from sweeper.linux.files import OUT_OF_SPACE, closed_after, open_private, write_all

_FILES = 8  # each holds an inode too, and sees one window of the journal through if a writer takes all that is freed
_FILE_BYTES = 32 * 1024
_MOST_KEPT_BLOCKS = 4096
_T = TypeVar("_T")


class Reserve:
    """Files of their own, because logrotate replaces the log and any space allocated to it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def renew(self) -> None:
        """As far as there is space."""
        for path in _paths(self._settings):
            if _size(path) < _FILE_BYTES:
                with contextlib.suppress(OSError):
                    _fill(path)

    def release(self) -> bool:
        """Gives up one file on each filesystem. False when none is left."""
        released = set()
        for path, device in _paths(self._settings).items():
            if device not in released:
                with contextlib.suppress(OSError):
                    os.unlink(path)
                    released.add(device)
        return bool(released)

    def has_room(self, state_bytes: int, log_bytes: int) -> bool:
        """Whether so much can be written in the state directory and to the audit log, if the reserve is spent."""
        paths, state_dir, log = _paths(self._settings), self._settings.state_dir, self._settings.audit_log
        missing = Counter[int]()
        with contextlib.suppress(OSError):
            missing[os.stat(state_dir).st_dev] += state_bytes
            if log != STDOUT_ONLY and stat.S_ISREG((status := os.stat(log)).st_mode):
                set_aside = max(status.st_blocks * 512 - status.st_size, 0)
                missing[status.st_dev] += max(log_bytes - set_aside, 0)
        for path, device in paths.items():
            missing[device] -= _size(path)
        directories = {device: os.path.dirname(path) for path, device in paths.items()}
        return all(missing[device] <= _writable_bytes(directory) for device, directory in directories.items())

    def retry(self, write: Callable[[], _T]) -> _T:
        """Calls `write` until it finds space or the reserve is spent."""
        while True:
            try:
                return write()
            except OSError as error:
                if error.errno not in OUT_OF_SPACE or not self.release():
                    raise


def missing_bytes(settings: Settings, device: int) -> int:
    """What renewing the reserve would take from a filesystem."""
    return sum(max(_FILE_BYTES - _size(path), 0) for path, its in _paths(settings).items() if its == device)


def _paths(settings: Settings) -> dict[str, int]:
    """Each file with its device: in the state directory, and beside the log if that is on another filesystem."""
    directories: dict[int, str] = {}
    log = settings.audit_log
    beside_log = log != STDOUT_ONLY and not log.startswith(("/dev/", "/proc/"))
    for directory in (settings.state_dir, *([os.path.dirname(log)] if beside_log else ())):
        with contextlib.suppress(OSError):
            directories.setdefault(os.stat(directory).st_dev, directory)
    return {
        os.path.join(directory, f".sweeper-reserve-{number}"): device
        for device, directory in directories.items()
        for number in range(_FILES)
    }


def _writable_bytes(directory: str) -> float:
    """Endless where the filesystem does not say. Of the blocks kept for root, ext4 keeps up to 2% for itself."""
    space = os.statvfs(directory)
    for_root = space.f_bfree - min(space.f_blocks // 40, _MOST_KEPT_BLOCKS) if os.geteuid() == 0 else 0
    return max(space.f_bavail, for_root) * space.f_frsize if space.f_blocks else float("inf")


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


def _fill(path: str) -> None:
    """Adds to what is there: space given up for a moment may go to whoever is filling the disk."""
    with closed_after(open_private(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)) as descriptor:
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
            # Zeros would take no space where data is compressed.
            write_all(descriptor, os.urandom(max(_FILE_BYTES - status.st_size, 0)))
