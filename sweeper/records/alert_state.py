"""What has been sent and what still waits. It holds no URL."""

import os
import zlib
from dataclasses import dataclass, field

from sweeper._text import encode
from sweeper.errors import SweeperError
from sweeper.linux.files import OUT_OF_SPACE, open_private, replace_file, write_all
from sweeper.records.outbox import outbox_path
from sweeper.records.state_file import NewerStateError, StateError, StateFile, Time

_PADDING = 16 << 10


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
        replace_file(path, data + b" " * _PADDING)
    except OSError as error:
        if error.errno not in OUT_OF_SPACE or not os.path.exists(path):
            raise
        descriptor = open_private(path, os.O_WRONLY)
        try:
            write_all(descriptor, data.ljust(os.fstat(descriptor).st_size))
        finally:
            os.close(descriptor)
