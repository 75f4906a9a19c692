"""What the rules decided for one root."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from itertools import compress
from typing import cast

from sweeper._dataclass import dataclass
from sweeper.config.policy import Policy
from sweeper.core.items import Items
from sweeper.core.problem import Problem
from sweeper.core.reasons import CANDIDATES, Reason, mask_of
from sweeper.errors import AbortError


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
    marked: Sequence[int] = ()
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
    marked: set[int] = field(default_factory=set)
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
