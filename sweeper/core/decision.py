"""What the rules decided for one root, and why."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from enum import IntEnum
from functools import cache
from itertools import compress
from typing import cast

from sweeper._dataclass import dataclass
from sweeper.config.policy import Policy
from sweeper.core.items import Items
from sweeper.core.problem import Problem
from sweeper.errors import AbortError


class Reason(IntEnum):
    """Why an item stays or goes. One byte per item, so that a million verdicts are a megabyte."""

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


@dataclass
class Series:
    """One group of a root. Its entries are given by index."""

    group: str | None
    label: str
    """The root, or the group and its root, for messages."""
    members: Sequence[int]
    valid: Sequence[int]
    """The real, valid, unmarked items: the only ones that fill slots and satisfy floors."""
    invalid: Sequence[int] = ()
    links: Sequence[int] = ()
    uncounted: Sequence[int] = ()
    """The items that would be valid but for a marker or a hold."""
    first: Sequence[int] = ()
    """The items that `keep_first` keeps."""
    spared: int = 0
    """How many expired items `min_keep` kept because too few others remain."""
    abort: AbortError | None = None
    """If set, nothing in the series goes."""
    doubts: list[Problem] = field(default_factory=list)


@dataclass
class Decision:
    items: Items
    """As the rules see them. Under `set_by`, that differs from the inventory's."""
    policy: Policy
    now: float
    reasons: bytearray
    """A `Reason` for each entry."""
    uncounted: set[int] = field(default_factory=set)
    """What a marker or a hold keeps from being counted, with the head of its set."""
    series: list[Series] = field(default_factory=list)
    future: list[int] = field(default_factory=list)
    protected: set[int] = field(default_factory=set)
    """The entries that a floor keeps from every limit."""
    spared: dict[int, int] = field(default_factory=dict)
    """What stays only for a link's target, a set or a chain, each with the reason that it would have otherwise."""
    doubted: set[int] = field(default_factory=set)
    """What stays on top of the limits for a doubt that is no problem."""
    excess_bytes: int = 0
    """By how much the survivors exceed `max_total_size`."""
    delete_mask: bytearray = field(default_factory=bytearray)
    """1 for each entry that goes: the candidates that nothing keeps."""

    def freeze(self) -> None:
        """Makes the masks read-only, so that what was verified is what is done and shown."""
        self.delete_mask, self.reasons = (cast(bytearray, bytes(each)) for each in (self.delete_mask, self.reasons))

    def stays(self, index: int) -> bool:
        """Whether the rules keep an entry. One that they do not keep is a candidate, which a guard may still veto."""
        return self.reasons[index] not in CANDIDATES

    def candidates(self) -> bytearray:
        return mask_of(self.reasons, *CANDIDATES)

    @property
    def aborts(self) -> bool:
        return any(series.abort for series in self.series)

    def open_series(self) -> list[Series]:
        return [series for series in self.series if not series.abort]

    def with_reason(self, indexes: Sequence[int], *wanted: Reason) -> Iterator[int]:
        return compress(indexes, mask_of(self.reasons_of(indexes), *wanted))

    def reasons_of(self, indexes: Sequence[int]) -> bytes:
        if indexes == range(len(self.reasons)):
            return bytes(self.reasons)
        return bytes(map(self.reasons.__getitem__, indexes))

    def spare(self, indexes: Iterable[int], reason: Reason) -> None:
        """Keeps those of the entries that have expired. The others keep their earlier reason."""
        for index in indexes:
            if self.reasons[index] == Reason.EXPIRED:
                self.reasons[index] = reason
