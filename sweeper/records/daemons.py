"""Which daemons are running. Each keeps a note in `state_dir`, under a lock that ends with its process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweeper._text import printable, utc_stamp
from sweeper.config.model import Config
from sweeper.linux.files import closed_after, make_directory, open_private, try_flock
from sweeper.records import lines
from sweeper.records.state_file import (
    Count,
    Flag,
    StateError,
    StateFile,
    Time,
)

_PREFIX = "running-daemon-"
_MOST_BYTES = 1 << 16


@dataclass(frozen=True)
class RunningDaemon:
    pid: Count
    config_file: str
    execute: Flag
    since: Time
    fault: str = ""
    """Why it cannot use the config as it is now."""

    @property
    def words(self) -> str:
        return f"daemon (pid {self.pid}), mode={lines.mode(self.execute)}, since {utc_stamp(self.since)}"

    @property
    def problems(self) -> list[str]:
        lead = f"the daemon (pid {self.pid}) starts no run until it can load the config"
        return [f"{lead}: {printable(self.fault)}"] if self.fault else []

    def as_dict(self) -> dict[str, Any]:
        return {"pid": self.pid, "mode": lines.mode(self.execute), "since": utc_stamp(self.since)}


class DaemonNote:
    """No trouble with the note may stop a daemon, so it raises nothing."""

    def __init__(self) -> None:
        self._name = f"{_PREFIX}{os.urandom(4).hex()}.json"
        self._open: tuple[str, int] | None = None

    def write(self, state_dir: str, daemon: RunningDaemon) -> None:
        path = os.path.join(state_dir, self._name)
        with suppress(OSError):
            if self._open is None or self._open[0] != path or not os.path.exists(path):
                self.close()
                make_directory(state_dir)
                _remove_abandoned(state_dir)
                self._open = path, open_private(path, os.O_WRONLY | os.O_CREAT)
                os.fchmod(self._open[1], 0o640)
                fcntl.flock(self._open[1], fcntl.LOCK_EX)
            # In place, since the lock is on this file.
            data = StateFile(path, RunningDaemon).dump(daemon)
            os.ftruncate(self._open[1], os.pwrite(self._open[1], data, 0))

    def close(self) -> None:
        if self._open:
            (path, descriptor), self._open = self._open, None
            with suppress(OSError):
                os.unlink(path)
            os.close(descriptor)


def running_daemons(config: Config) -> list[RunningDaemon]:
    """Returns those that run this config, however they were started."""
    found = []
    for path, text in _notes(config.settings.state_dir):
        with suppress(StateError):
            daemon = StateFile(path, RunningDaemon).parse(text or b"")
            if config.files and daemon.config_file == config.files[0].path:
                found.append(daemon)
    return sorted(found, key=lambda each: each.since)


def _remove_abandoned(state_dir: str) -> None:
    for path, text in _notes(state_dir):
        if text is None:
            with suppress(OSError):
                os.unlink(path)


def _notes(state_dir: str) -> Iterator[tuple[str, bytes | None]]:
    """Yields each note's path and text. The text is None if its daemon has ended."""
    try:
        paths = [os.path.join(state_dir, name) for name in os.listdir(state_dir) if name.startswith(_PREFIX)]
    except OSError:
        return
    for path in paths:
        with suppress(OSError):
            yield path, _read_if_locked(path)


def _read_if_locked(path: str) -> bytes | None:
    with closed_after(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as descriptor:
        return None if try_flock(descriptor, fcntl.LOCK_SH) else os.read(descriptor, _MOST_BYTES)
