"""What a doubt may know, and what it answers."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from itertools import islice
from sys import intern
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper._text import escape
from sweeper.config.policy import ArrangedPolicy
from sweeper.core.decision import CALENDAR, Decision, Reason, Series
from sweeper.core.items import Health, Items, Role
from sweeper.core.naming import Naming
from sweeper.core.problem import Problem
from sweeper.core.rules.incrementals import join_incrementals
from sweeper.core.rules.producers import HUGE, Producers, find_producers, is_pool, split_by_shape
from sweeper.core.shapes import MASK, Name, read_name, shape_of
from sweeper.core.veto import Veto

_RECENT = 2000
"""So many of the latest items show what is usual."""


@dataclass(frozen=True)
class Doubt:
    """Another reading of a series. Whatever that reading keeps stays, on top of what the rules keep."""

    problem: Problem | None = None
    """None if the reading needs nobody's attention."""
    is_harmless_if_idle: bool = False
    """There is no problem while the reading keeps nothing more."""
    uncounted: Collection[int] = ()
    """Entries that fill no slot and satisfy no floor."""
    apart: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Series to count on their own."""
    order: Mapping[int, float] = field(default_factory=dict)
    """Places for counts and floors to go by."""
    keeps: Collection[int] = ()
    reason: Reason | None = None
    """Without a problem: what to show for the items that stay, in place of the rule that holds them."""
    aborts: bool = False
    newest_bad: float | None = None
    """The time up to which `sweeper approve` would accept items as good."""

    @property
    def rereads(self) -> bool:
        """Whether the rules would see anything differently."""
        return bool(self.uncounted or self.order or self.apart)


class Lag(NamedTuple):
    """How late a healthy producer's items come, since another policy keeps them first."""

    age: float = 0
    newest: int = 0
    """So many of the newest items are still with that policy."""
    between_runs: float = 0


@dataclass
class Evidence:
    """One series, as the rules have judged it."""

    policy: ArrangedPolicy
    found: Items
    """As scanned. In the decision's items, a set's head stands for its members."""
    decision: Decision
    series: Series
    vetoes: Mapping[int, Veto]
    accepted_until: Callable[[], float]
    """Returns the time up to which a person has accepted items as good."""
    approve_command: str | None
    as_judged: Items | None = None
    """The items with the times that the rules went by, if marked directories have earlier ones here."""
    lag_of: Callable[[int], Lag] = lambda index: Lag()
    """May be slow."""
    _shapes: dict[int, str] = field(default_factory=dict, init=False, repr=False)

    @property
    def items(self) -> Items:
        return self.decision.items

    @property
    def where(self) -> str:
        return escape(self.series.label)

    @cached_property
    def heads(self) -> Sequence[int]:
        """The real items with a usable time. Marked and invalid ones are evidence too."""
        items, series = self.items, self.series
        damaged = (index for index in series.links if index in items.sets and self.found.roles.get(index) is None)
        others = [*series.uncounted, *series.invalid, *damaged]
        return [*series.valid, *others] if others else series.valid

    @property
    def is_huge(self) -> bool:
        """Whether it is too long for a look at every item. Only this class decides what is read in its place."""
        return len(self.heads) > HUGE

    @cached_property
    def producers(self) -> Producers:
        """A count, a set or a chain needs all names. A floor needs the newest, and of a huge series none."""
        policy = self.policy
        if self.is_huge and not (policy.counts_items and self.takes_any):
            return Producers()  # nothing is pushed out
        if policy.counts_items or policy.arrangement:
            return find_producers(self.items, self.heads)
        return self._among_the_newest(policy.floor + _RECENT)

    @property
    def recent_strays(self) -> Collection[int]:
        """The strays that could pass for the producer's newest items. Unless all are counted, only those are read."""
        recent = self.policy.floor + _RECENT
        if self.policy.arrangement and not self.policy.counts_items and recent < len(self.heads) <= HUGE:
            return self._among_the_newest(recent).strays
        return self.producers.strays

    @cached_property
    def measured(self) -> Producers:
        """Those whose sizes are compared. Of a huge series under a count: the newest, and the calendar's."""
        if not (self.is_huge and self.policy.counts_items):
            return self.producers
        in_slots = self.decision.with_reason(self.series.valid, *CALENDAR) if self.policy.calendar_slots else ()
        return self._among_the_newest(_RECENT, islice(in_slots, _RECENT))

    def _among_the_newest(self, count: int, others: Iterable[int] = ()) -> Producers:
        if is_pool(self.items, self.heads):
            return Producers()
        newest = islice(self.items.by_time(self.heads, newest_first=True), count)
        return find_producers(self.items, [*{*newest, *others}])

    @cached_property
    def chain_producers(self) -> dict[str, list[int]]:
        """Each producer's full backups with their incrementals, if there are several such producers."""
        if not self.policy.chain_start:
            return {}
        series, names = self.producers.series, self.producers.names
        if [*series] == [MASK] and names and not self.items.sets:  # young jobs have too few items for a shape to recur
            series = split_by_shape(self.items, series[MASK]).series
        # A job's only full backup is a stray by its name, and so is its only incremental. `NAME.tmp` is no job's.
        regular = tuple({self.read(heads[0]).shape for heads in series.values() if len(heads) > 1})
        strays = [head for head in self.producers.strays if self.read(head).rank or self.is_full(head)]
        odd = split_by_shape(self.items, strays).series
        found = join_incrementals(self.items, {**series, **odd}, names, self.is_full)
        for label, heads in odd.items():
            if found.get(label) == heads and (label.startswith(regular) or not self.read(heads[0]).rank):
                del found[label]
        return found if len(found) > 1 else {}

    @cached_property
    def being_written(self) -> set[int]:
        """The heads that have a file open for writing."""
        # Any guard will do: an item has one veto, and `current` comes before `in-use`.
        found = self.found
        vetoed = filter(self.vetoes.__contains__, self.series.members) if self.vetoes else ()
        unmarked = (index for index in vetoed if not self.vetoes[index].is_uncounted)
        return {self.items.owners.get(index, index) for index in unmarked if found.is_being_written(index)}

    @cached_property
    def takes_any(self) -> bool:
        mask, members = self.decision.delete_mask, self.series.members
        return 1 in mask and (len(members) == len(mask) or any(map(mask.__getitem__, members)))

    @property
    def relies_on_its_newest(self) -> bool:
        """Whether the policy counts on its newest items to be good ones."""
        policy = self.policy
        return policy.counts_items or bool(policy.min_keep or policy.chain_start) or policy.preset == "backups"

    def parts_of(self, head: int) -> Sequence[int]:
        """Returns the real items that a head stands for, without companions."""
        entries, roles = self.items.sets.get(head) or [head], self.found.roles
        return [index for index in entries if index not in roles] if roles else entries

    def stands_alone(self, part: int) -> bool:
        """Whether an item is no incremental backup."""
        return not self._naming or self._naming.starts_chain(part)

    def is_full(self, head: int) -> bool:
        return not self._naming or any(map(self._naming.starts_chain, self.parts_of(head)))

    def earliest_start(self, full: int, earlier: Sequence[int]) -> float:
        """Returns the earliest time at which a full backup may have begun. `earlier` are those before it, in order."""
        assert self._naming
        parts = filter(self._naming.starts_chain, self.parts_of(full))
        starts = (self._naming.earliest_start(part, self._times_of_job(full, earlier)) for part in parts)
        return min(starts, default=self.items.times[full])

    def _times_of_job(self, full: int, earlier: Sequence[int]) -> Iterator[float]:
        """Yields the times of the full backups that are named like one, newest first."""
        name = self.read(full)
        for head in reversed(earlier):
            if (other := self.read(head)).shape == name.shape and other.labels == name.labels:
                yield self.items.times[head]

    @cached_property
    def _naming(self) -> Naming | None:
        return Naming(self.found, keys) if (keys := self.policy.arrangement) and keys.chain_start else None

    def failed_parts(self, head: int) -> list[int]:
        """Returns those of a head's items that fail `valid_*`, unless all its peers have as many."""
        is_flawed = self.items.health.get(head) is Health.INVALID or self.items.roles.get(head) is Role.LINK
        return [i for i in self.parts_of(head) if self.found.health.get(i) is Health.INVALID] if is_flawed else []

    def name(self, index: int) -> str:
        return escape(self.found.path_of(index))

    def read(self, index: int) -> Name:
        return self.producers.names.get(index) or read_name(self.found.path_of(index))

    def shape(self, part: int) -> str:
        if shape := self._shapes.get(part):
            return shape
        shape = intern(name.shape if (name := self.producers.names.get(part)) else shape_of(self.found.path_of(part)))
        if not self.is_huge:  # several doubts ask about the parts of each set
            self._shapes[part] = shape
        return shape

    def forget_names(self) -> None:
        """Call it once every doubt is asked. The names of all series at once would not fit in memory."""
        self._shapes.clear()
        for cached in filter(None, map(vars(self).get, ("producers", "measured"))):
            cached.names.clear()

    def is_accepted(self, index: int) -> bool:
        return self.found.times[index] <= self.accepted_until()

    def how_to_accept(self, *other_ways: str) -> str:
        ways = [*other_ways, *([f"run: {self.approve_command}"] if self.approve_command else [])]
        return "check the job that makes it" + (f". If it is good, {', or '.join(ways)}" if ways else "")
