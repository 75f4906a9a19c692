"""`state_dir/outbox`: what runs leave for whoever sends the alerts, and what has been sent. It holds no URL.

Closing a file here starts the armed sending unit, even if the run was killed. A run's files are empty, so once they
exist a full disk cannot stop that. Its result is in the history.
"""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper._text import encode
from sweeper.errors import SweeperError
from sweeper.linux import files
from sweeper.records.state_file import NewerStateError, StateError, StateFile, Time

_PADDING = 16 << 10


class RunMark(NamedTuple):
    started: float
    is_running: bool


def outbox_path(state_dir: str) -> str:
    return os.path.join(state_dir, "outbox")


def make_outbox(state_dir: str) -> str:
    """Returns its path. Raises `OSError`."""
    files.make_directory(state_dir)
    files.make_directory(path := outbox_path(state_dir))
    return path


def wake_sender(state_dir: str) -> None:
    with suppress(OSError):  # it also looks every few minutes
        os.close(files.open_private(os.path.join(make_outbox(state_dir), "wake"), os.O_WRONLY | os.O_CREAT))


@contextmanager
def marked_as_running(state_dir: str, policy: str, started: float) -> Iterator[None]:
    """Holds a lock that ends with the process. A mark that is later than the history and unlocked shows a crash."""
    with ExitStack() as cleanup:
        with suppress(OSError):  # no trouble with alerts may stop a sweep
            make_outbox(state_dir)
            cleanup.callback(
                os.close, mark := files.open_private(_mark_path(state_dir, policy), os.O_WRONLY | os.O_CREAT)
            )
            fcntl.flock(mark, fcntl.LOCK_SH)
            os.utime(mark, (started, started))
        yield


def read_mark(state_dir: str, policy: str) -> RunMark | None:
    """Returns the mark of the policy's latest run, or None if there is none that this user can read."""
    path = _mark_path(state_dir, policy)
    with suppress(OSError), files.closed_after(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as mark:
        is_running = not files.try_flock(mark, fcntl.LOCK_EX)
        return RunMark(os.fstat(mark).st_mtime, is_running)
    return None


def _mark_path(state_dir: str, policy: str) -> str:
    return os.path.join(outbox_path(state_dir), f"{policy}.run")


@dataclass
class Message:
    subject: str
    """A policy's name, or the config."""
    title: str
    body: str
    is_good_news: bool
    at: Time
    sent_to: list[str] = field(default_factory=list)
    """A few digits of each URL's hash, too few to test a guess against."""


@dataclass
class Reported:
    kinds: list[str]
    at: Time


@dataclass
class AlertState:
    reported: dict[str, Reported] = field(default_factory=dict)
    """The subjects that are unhealthy, by the last message about them."""
    waiting: list[Message] = field(default_factory=list)
    pinged: dict[str, float] = field(default_factory=dict)
    """For each policy, the start of the last run whose ping has arrived."""
    failing: dict[str, Time] = field(default_factory=dict)
    """Since when each receiver has taken nothing, by its name in messages."""


def alert_state_path(state_dir: str, config_file: str) -> str:
    """Each config has its own, as configs that share a `state_dir` have other policies and other receivers."""
    return os.path.join(outbox_path(state_dir), f"alerts-{zlib.crc32(encode(config_file)):08x}.json")


def read_alert_state(path: str) -> AlertState:
    """A lost or damaged file only makes alerts repeat. Raises `SweeperError` for one of a later release."""
    try:
        return StateFile(path, AlertState).read() or AlertState()
    except NewerStateError as error:
        raise SweeperError(f"{error}; upgrade, or delete the file") from None
    except StateError:
        return AlertState()


def write_alert_state(path: str, state: AlertState) -> None:
    """Raises `OSError`. The file has room to spare, since a full disk is when alerts matter and must not repeat."""
    data = StateFile(path, AlertState).dump(state)
    try:
        files.replace_file(path, data + b" " * _PADDING)
    except OSError as error:
        if error.errno not in files.OUT_OF_SPACE or not os.path.exists(path):
            raise
        with files.closed_after(files.open_private(path, os.O_WRONLY)) as descriptor:
            files.write_all(descriptor, data.ljust(os.fstat(descriptor).st_size))
