"""Why an item stays or goes. One byte per item, so that a million verdicts are a megabyte."""

from enum import IntEnum
from functools import cache


class Reason(IntEnum):
    # The first two are what `time <= cutoff` gives.
    MAX_AGE = 0
    EXPIRED = 1

    KEEP_LAST = 2
    KEEP_HOURLY = 3
    KEEP_DAILY = 4
    KEEP_WEEKLY = 5
    KEEP_MONTHLY = 6
    KEEP_YEARLY = 7
    WITHIN_LIMITS = 8
    MIN_AGE = 9
    KEEP_FIRST = 10
    MIN_KEEP = 11
    FUTURE = 12
    UNDATED = 13
    NOT_ASKED = 14

    KEEP_MARKER = 15
    LINK_TARGET = 16
    UNRANKED = 17
    SET_BY = 18
    CHAIN_START = 19
    KEEP_CHAINS = 20
    NEWEST_BY_NAME = 21
    OPEN_CHAIN = 22
    DURING_BACKUP = 23
    PRODUCER_LATE = 24
    SHOWS_PRODUCER = 25
    # From here on, entries are candidates for deletion.
    INVALID = 26
    UNFINISHED = 27
    MAX_COUNT = 28
    MAX_TOTAL_SIZE = 29
    MIN_FREE = 30
    DISCARDED = 31

    @property
    def is_candidate(self) -> bool:
        return self == Reason.EXPIRED or self >= Reason.INVALID

    @property
    def key(self) -> str:
        """The config key that decided, where there is one."""
        return self.name.lower()


def mask_of(reasons: bytes | bytearray, *wanted: Reason) -> bytearray:
    """1 for each item with one of these reasons, else 0."""
    return bytearray(reasons).translate(_table(wanted))


def count_ones(mask: bytearray) -> int:
    """Searching is far quicker than counting, and most of a large mask is often zeros."""
    return mask.count(1, mask.find(1), mask.rfind(1) + 1)


@cache
def _table(wanted: tuple[Reason, ...]) -> bytes:
    return bytes(code in wanted for code in range(256))


CANDIDATES = tuple(reason for reason in Reason if reason.is_candidate)
CALENDAR = (Reason.KEEP_HOURLY, Reason.KEEP_DAILY, Reason.KEEP_WEEKLY, Reason.KEEP_MONTHLY, Reason.KEEP_YEARLY)
LIMITS = (Reason.MAX_COUNT, Reason.MAX_TOTAL_SIZE, Reason.MIN_FREE)
TIED = (Reason.SET_BY, Reason.CHAIN_START)
"""These are due, and stay only for the sake of another entry."""
SURVIVORS = tuple(reason for reason in Reason if not reason.is_candidate and reason not in TIED)
