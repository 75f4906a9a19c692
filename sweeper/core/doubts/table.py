"""The doubts, in the order in which they are asked, and what they keep. Each reading builds on the earlier ones."""

from array import array
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import field, replace
from itertools import chain

from sweeper._dataclass import dataclass
from sweeper.core.decision import TIED, Decision, Reason, Series
from sweeper.core.doubts import bad_items, misread_names, mixed_series, producer_stopped, quiet
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.items import Health, Items
from sweeper.core.rules import floors
from sweeper.core.rules.judge import judge
from sweeper.core.rules.producers import find_producers
from sweeper.core.rules.ties import arrange
from sweeper.core.weight import Weight

DOUBTS: tuple[Callable[[Evidence], Doubt | None], ...] = (
    bad_items.all_are_invalid,
    misread_names.doubt,
    quiet.strays,
    quiet.being_written,
    quiet.newest_by_name,
    mixed_series.under_a_count,
    mixed_series.in_chains,
    bad_items.lacks_a_part,
    bad_items.too_small,
    bad_items.latest_is_invalid,
    quiet.open_chain,
    quiet.written_during_a_full,
    producer_stopped.doubt,
)


@dataclass
class Finding:
    """A doubt about one series, with the items that would go without it."""

    series: Series
    doubt: Doubt
    kept: dict[int, Reason] = field(default_factory=dict)
    """Each with the rule that holds it in the doubt's reading."""


def find_doubts(everything: Sequence[Evidence], weigh: Callable[[int], Weight], is_short: bool) -> Iterator[Finding]:
    """Takes the series of one root. With `is_short`, `min_free` wants more space there. Changes nothing."""
    if not everything:
        return
    decision, reading, seen = everything[0].decision, _Reading(everything), set[int]()
    reread: set[str | None] = set()
    for ask in DOUBTS:
        findings = [Finding(each.series, doubt) for each in everything if (doubt := ask(each))]
        is_changed = [reading.add(each) for each in findings]
        other = reading.judged(weigh) if any(is_changed) and 1 in decision.delete_mask else None
        floor = _floor(other) if other and is_short else set()
        for finding, changes in zip(findings, is_changed, strict=True):
            doubt = finding.doubt
            kept = dict.fromkeys(doubt.keeps, Reason.MAX_AGE)
            if other and changes:
                kept |= {
                    index: Reason(other.reasons[index])
                    for index in reading.kept_by(other, finding.series)
                    # In the other reading too, `min_free` would take all but the floors.
                    if not is_short or index in floor or (doubt.problem and decision.reasons[index] != Reason.MIN_FREE)
                }
            finding.kept = {
                i: doubt.reason or why for i, why in kept.items() if decision.delete_mask[i] and i not in seen
            }
            seen.update(finding.kept)
            if finding.kept and changes:
                reread.add(finding.series.group)
            if finding.kept or (doubt.problem and not doubt.is_harmless_if_idle):
                yield finding
    for evidence in everything:
        if evidence.series.group in reread and not is_short and (needed := _witnesses(evidence, seen)):
            yield Finding(evidence.series, Doubt(), dict.fromkeys(needed, Reason.SHOWS_PRODUCER))


def _floor(decision: Decision) -> set[int]:
    """Returns what no limit may take."""
    newest = (floors.newest_for_min_keep(decision, floors.survivors(decision, each)) for each in decision.series)
    return decision.protected.union(*newest)


class _Reading:
    """The items of one root, as the doubts so far would have the rules see them."""

    def __init__(self, everything: Sequence[Evidence]) -> None:
        self._evidence = everything[0]
        self._uncounted: set[int] = set()
        self._labels: dict[int, str] = {}
        self._order: dict[int, float] = {}

    def add(self, finding: Finding) -> bool:
        """Returns whether the rules would see anything differently."""
        doubt = finding.doubt
        self._uncounted.update(doubt.uncounted)
        self._order.update(doubt.order)
        if doubt.apart:  # links and the like can be in any group
            self._labels.update(dict.fromkeys(finding.series.members, next(iter(doubt.apart))))
            self._labels.update((index, label) for label, heads in doubt.apart.items() for index in heads)
        return bool(doubt.uncounted or doubt.order or doubt.apart)

    def judged(self, weigh: Callable[[int], Weight]) -> Decision:
        evidence, items = self._evidence, self._items()
        decision = judge(items, evidence.policy, evidence.decision.now, evidence.objections, weigh)
        if decision.aborts:  # too few remain in this reading, so its floor holds them
            trimming = evidence.policy.model_copy(update={"on_min_keep": "trim"})
            return judge(items, trimming, decision.now, evidence.objections, weigh)
        return decision

    def kept_by(self, other: Decision, series: Series) -> Iterator[int]:
        """Yields the items that the reading keeps for their own sake."""
        for index in chain(series.valid, series.invalid):
            if other.stays(index) and other.reasons[index] not in TIED and index not in self._uncounted:
                yield index

    def _items(self) -> Items:
        found, owners = self._evidence.found, self._evidence.items.owners
        items = replace(found, health=dict.fromkeys(self._uncounted, Health.INVALID) | found.health)
        if self._labels:
            groups: dict[str, list[int]] = {}
            for group, members in found.series():
                for index in members:
                    groups.setdefault(f"{group}\0{self._labels.get(owners.get(index, index))}", []).append(index)
            items.groups = groups
        if keys := self._evidence.policy.arrangement:
            items = arrange(items, keys)
        if self._order:
            items.ranks = array("d", (self._order.get(index, place) for index, place in enumerate(items.order)))
        return items


def _witnesses(evidence: Evidence, doubted: Container[int]) -> list[int]:
    """Returns a second item of each producer that would have one left, if the producers could not be told without.

    A run must not remove what shows its doubt, or the next would take a producer's last item.
    """
    goes, series = evidence.decision.delete_mask, evidence.producers.series.values()
    staying = {head for head in evidence.heads if not goes[head] or head in doubted}
    alone = [heads for heads in series if len(heads) > 1 and len(staying.intersection(heads)) == 1]
    if not alone or evidence.policy.chain_start:
        return []
    afterwards = find_producers(evidence.items, [*staying]).series.values()
    if {*map(frozenset, afterwards)} == {frozenset(staying.intersection(heads)) for heads in series} - {frozenset()}:
        return []
    return [next(head for head in reversed(heads) if head not in staying) for heads in alone]
