"""What the rules say of one root, what vetoes that, and the one function that works out from both what goes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import field, replace
from enum import IntEnum
from functools import cache
from itertools import chain, compress
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.config.policy import Policy
from sweeper.core.items import Items
from sweeper.core.ties import keep_needed
from sweeper.core.veto import Vetoes, joined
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


def flipped(mask: bytes | bytearray) -> bytes:
    return bytes(mask).translate(bytes.maketrans(b"\0\1", b"\1\0"))


def count_ones(mask: bytes | bytearray) -> int:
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


class Series(NamedTuple):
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


@dataclass(frozen=True)
class RootVetoes:
    """All that keeps due entries of one root. Whatever cannot go without those stays too."""

    by_entry: Vetoes = field(default_factory=dict)
    """These entries stay, each with a SKIPPED line."""
    quiet: Mapping[int, Reason] = field(default_factory=dict)
    """These stay without a line, as if that rule kept them."""
    aborted_groups: Mapping[str | None, AbortError] = field(default_factory=dict)
    """Nothing goes in these series."""
    abort: AbortError | None = None
    """Nothing goes in the root."""

    def __bool__(self) -> bool:
        return bool(self.by_entry or self.quiet or self.aborted_groups or self.abort)

    def plus(self, more: "RootVetoes", owners: Mapping[int, int]) -> "RootVetoes":
        """Returns the vetoes of both. `owners` leads from each companion to its item."""
        return RootVetoes(
            joined(self.by_entry, more.by_entry, owners),
            {**self.quiet, **more.quiet},
            {**self.aborted_groups, **more.aborted_groups},
            self.abort or more.abort,
        )


@dataclass(frozen=True)
class Ruling:
    """Gives each entry of a root a `Reason`."""

    items: Items
    """As the rules see them. Under `set_by`, that differs from the inventory's."""
    policy: Policy
    now: float
    reasons: bytes | bytearray
    uncounted: Set[int] = frozenset()
    """What a marker or a hold keeps from being counted, with the head of its set."""
    series: Sequence[Series] = ()
    future: Sequence[int] = ()
    protected: Set[int] = frozenset()
    """The entries that a floor keeps from every limit."""

    def stays(self, index: int) -> bool:
        """Whether the rules keep an entry. One that they do not keep is a candidate, which a guard may still veto."""
        return self.reasons[index] not in CANDIDATES

    def candidates(self) -> bytearray:
        return mask_of(self.reasons, *CANDIDATES)

    def with_reason(self, indexes: Sequence[int], *wanted: Reason) -> Iterator[int]:
        return compress(indexes, mask_of(self.reasons_of(indexes), *wanted))

    def reasons_of(self, indexes: Sequence[int]) -> bytes:
        if indexes == range(len(self.reasons)):
            return bytes(self.reasons)
        return bytes(map(self.reasons.__getitem__, indexes))


@dataclass(frozen=True)
class Worksheet(Ruling):
    """A ruling that the rules are still filling in."""

    reasons: bytearray
    series: list[Series] = field(default_factory=list)
    future: list[int] = field(default_factory=list)
    protected: set[int] = field(default_factory=set)
    aborted_groups: dict[str | None, AbortError] = field(default_factory=dict)

    def spare(self, indexes: Iterable[int], reason: Reason) -> None:
        """Keeps those of the entries that have expired. The others keep their earlier reason."""
        for index in indexes:
            if self.reasons[index] == Reason.EXPIRED:
                self.reasons[index] = reason

    def decide(self, vetoes: Vetoes) -> "Decision":
        facts = self.uncounted, tuple(self.series), self.future, self.protected
        of_root = RootVetoes(vetoes, aborted_groups=self.aborted_groups)
        return Decision(self.items, self.policy, self.now, b"", *facts).given(self.reasons, of_root)


@dataclass(frozen=True)
class Decision(Ruling):
    """What goes in one root. It never changes: `given` makes another."""

    reasons: bytes
    """As they are shown. They differ from `rule_reasons` for companions, quiet vetoes and what a tie keeps."""
    rule_reasons: bytes = b""
    """What the rules and the limits said of each entry by itself."""
    vetoes: RootVetoes = field(default_factory=RootVetoes)
    delete_mask: bytes = b""
    """1 for each entry that goes."""
    excess_bytes: int = 0
    """By how much the survivors exceed `max_total_size`."""

    def given(self, rule_reasons: bytes | bytearray, vetoes: RootVetoes) -> "Decision":
        """Works out what goes: the candidates that are not vetoed, and that nothing which stays depends on."""
        reasons = bytearray(rule_reasons)
        for index, reason in vetoes.quiet.items():
            assert not reason.is_candidate
            reasons[index] = reason
        for companion, owner in self.items.owners.items():
            reasons[companion] = reasons[owner]
        goes = mask_of(reasons, *CANDIDATES)
        aborted = (index for each in self.series if each.group in vetoes.aborted_groups for index in each.members)
        for index in chain(vetoes.by_entry, aborted):
            goes[index] = 0
        _keep_dependents(self, vetoes.by_entry, goes, reasons)
        mask = bytes(len(goes)) if vetoes.abort else bytes(goes)
        said = bytes(rule_reasons)
        shown = said if reasons == said else bytes(reasons)  # one copy of a million bytes, where they agree
        return replace(self, rule_reasons=said, vetoes=vetoes, reasons=shown, delete_mask=mask)

    def abort_of(self, series: Series) -> AbortError | None:
        return self.vetoes.aborted_groups.get(series.group) or self.vetoes.abort

    @property
    def aborts(self) -> bool:
        return bool(self.vetoes.aborted_groups or self.vetoes.abort)

    def open_series(self) -> list[Series]:
        return [series for series in self.series if not self.abort_of(series)]


def _keep_dependents(ruling: Ruling, vetoes: Vetoes, goes: bytearray, reasons: bytearray) -> None:
    """Takes out of `goes` all that cannot go without something that stays, and gives it a reason."""
    items = ruling.items
    broken = {tie for index, tie in items.ties.items() if not goes[index]}
    beside_marked = (index for head in ruling.uncounted for index in items.sets.get(head, ()))
    kept = [index for index in beside_marked if reasons[index] == Reason.KEEP_MARKER and index not in vetoes]
    for index in (*kept, *keep_needed(goes, items.ties, items.link_targets, items.owners)):
        if tie := items.ties.get(index):
            reasons[index] = Reason.SET_BY if tie in broken else Reason.CHAIN_START
        else:
            reasons[index] = Reason.LINK_TARGET if index in items.link_targets else reasons[items.owners[index]]
