"""The doubts, in the order in which they are asked, and what they keep. Each reading builds on the earlier ones."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field, replace
from itertools import chain, compress, count, dropwhile, filterfalse

from sweeper._dataclass import dataclass
from sweeper.core.decision import TIED, Decision, Reason, Series
from sweeper.core.doubts import bad_items, misread_names, mixed_series, producer_stopped, quiet
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.doubts.witnesses import witnesses
from sweeper.core.items import Health, Items
from sweeper.core.rules import floors
from sweeper.core.rules.judge import judge
from sweeper.core.rules.ties import arrange, chains_in
from sweeper.core.weight import Weight

DOUBTS: tuple[Callable[[Evidence], Doubt | None], ...] = (
    bad_items.all_are_invalid,
    misread_names.doubt,
    quiet.strays,
    quiet.being_written,
    quiet.newest_by_name,
    mixed_series.doubt,
    bad_items.lacks_a_part,
    bad_items.too_small,
    bad_items.latest_is_invalid,
    quiet.open_chain,
    producer_stopped.doubt,
)


@dataclass
class Finding:
    """A doubt about one series, with the items that would go without it."""

    series: Series
    doubt: Doubt
    kept: dict[int, Reason] = field(default_factory=dict)
    """Each with the rule that holds it in the doubt's reading."""
    chains: Sequence[Sequence[int]] = ()
    """The series' chains in that reading."""


def find_doubts(everything: Sequence[Evidence], weigh: Callable[[int], Weight], is_short: bool) -> Iterator[Finding]:
    """Takes the series of one root. With `is_short`, `min_free` wants more space there. Changes nothing."""
    if not everything:
        return
    decision, seen = everything[0].decision, set[int]()
    findings = list(_ask(everything, weigh, is_short))
    wanted = {index for finding in findings for index in finding.kept}

    def stays(head: int) -> bool:
        """What only a chain keeps does not count, or two readings would keep each other's items for ever."""
        return head in wanted or not (decision.delete_mask[head] or decision.reasons[head] == Reason.CHAIN_START)

    # Asked last, since a full backup needs the same whichever doubt keeps it.
    chains = chain(decision.items.chains, *(finding.chains for finding in findings)) if findings else ()
    doubted = wanted.union(_up_to_the_last(chains, stays))
    for each in everything:
        if during := quiet.written_during_a_full(each, doubted):
            findings.append(Finding(each.series, during, dict.fromkeys(during.keeps, Reason.DURING_BACKUP)))
            wanted.update(during.keeps)
    for finding in findings:
        doubt, needed = finding.doubt, filterfalse(wanted.__contains__, _up_to_the_last(finding.chains, stays))
        kept = dict.fromkeys(needed, Reason.CHAIN_START) | finding.kept
        finding.kept = {i: doubt.reason or why for i, why in kept.items() if decision.delete_mask[i] and i not in seen}
        seen.update(finding.kept)
        if finding.kept or (doubt.problem and not doubt.is_harmless_if_idle):
            yield finding
        elif finding.chains:  # they still bind what goes
            yield Finding(finding.series, Doubt(), chains=finding.chains)
    if everything[0].policy.chain_start or 1 not in decision.delete_mask:
        return
    # On a full disk, further items stay only as evidence of mixed series.
    mixed = {each.series.group: False for each in findings if each.kept and each.doubt.rereads and not is_short}
    mixed |= {each.series.group: True for each in findings if each.kept and each.doubt.apart}
    shown = witnesses(everything, mixed, lambda head: head in seen or not decision.delete_mask[head])
    for evidence in everything:
        if shown and (heads := shown.intersection(evidence.heads)):
            yield Finding(evidence.series, Doubt(), dict.fromkeys(heads, Reason.SHOWS_PRODUCER))


def _ask(everything: Sequence[Evidence], weigh: Callable[[int], Weight], is_short: bool) -> Iterator[Finding]:
    """Yields each doubt with all that its reading keeps, even if the rules keep it too. Chains are not followed."""
    decision, reading = everything[0].decision, _Reading(everything[0])
    by_doubt: list[list[Finding]] = [[] for _ in DOUBTS]
    for each in everything:
        for ask, findings in zip(DOUBTS, by_doubt, strict=True):
            if doubt := ask(each):
                findings.append(Finding(each.series, doubt))
        each.forget_names()
    for findings in by_doubt:
        for finding in findings:
            reading.add(finding)
        is_changed = any(each.doubt.rereads for each in findings)
        other = reading.judged(weigh) if is_changed and 1 in decision.delete_mask else None
        floor = _floor(other) if other and is_short else set()
        for finding in findings:
            doubt = finding.doubt
            finding.kept = dict.fromkeys(doubt.keeps, Reason.MAX_AGE)
            if other and doubt.rereads:
                finding.chains = chains_in(other.items, finding.series)
                finding.kept |= {
                    index: Reason(other.reasons[index])
                    for index in reading.kept_by(other, finding.series)
                    # In the other reading too, `min_free` would take all but the floors.
                    if not is_short or index in floor or (doubt.problem and decision.reasons[index] != Reason.MIN_FREE)
                }
            yield finding


def doubts_if_taken(everything: Sequence[Evidence], weigh: Callable[[int], Weight], goes: bytes) -> list[Finding]:
    """Asks the doubts about a root with chains as if its rules took `goes`, which another policy may do."""
    if not (everything and everything[0].items.chains and 1 in goes):
        return []
    decision = replace(everything[0].decision, delete_mask=goes)
    return list(_ask([replace(each, decision=decision) for each in everything], weigh, is_short=False))


def last_chains(findings: Iterable[Finding]) -> list[Sequence[int]]:
    """Returns the chains of each series in its last reading, which includes the earlier ones."""
    by_group = {each.series.group: each.chains for each in findings if each.chains}
    return list(chain.from_iterable(by_group.values()))


def built_on(items: Items, findings: Iterable[Finding], goes: bytes, stays: Callable[[int], bool]) -> set[int]:
    """Returns the entries of `goes` that an item which `stays` builds on, in any of the findings' chains."""
    sets, owners = items.sets, items.owners
    chains = (members for finding in findings for members in finding.chains)
    heads = {*_up_to_the_last(chains, lambda head: any(map(stays, sets.get(head, [head]))))}
    return {index for index in compress(count(), goes) if owners.get(index, index) in heads}


def _up_to_the_last(chains: Iterable[Sequence[int]], stays: Callable[[int], bool]) -> Iterator[int]:
    """Yields each chain's last member that stays, and all before it."""
    for members in chains:
        yield from dropwhile(lambda head: not stays(head), reversed(members))


def _floor(decision: Decision) -> set[int]:
    """Returns what no limit may take."""
    newest = (floors.newest_for_min_keep(decision, floors.survivors(decision, each)) for each in decision.series)
    return set(decision.protected).union(*newest)


class _Reading:
    """The items of one root, as the doubts so far would have the rules see them."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._uncounted: set[int] = set()
        self._labels: dict[int, str] = {}
        self._order: dict[int, float] = {}

    def add(self, finding: Finding) -> None:
        doubt = finding.doubt
        self._uncounted.update(doubt.uncounted)
        self._order.update(doubt.order)
        if doubt.apart:  # links and the like can be in any group
            self._labels.update(dict.fromkeys(finding.series.members, next(iter(doubt.apart))))
            self._labels.update((index, label) for label, heads in doubt.apart.items() for index in heads)

    def judged(self, weigh: Callable[[int], Weight]) -> Decision:
        evidence, items = self._evidence, self._items()
        decision = judge(items, evidence.policy, evidence.decision.now, evidence.vetoes, weigh)
        if decision.aborts:  # too few remain in this reading, so its floor holds them
            trimming = evidence.policy.model_copy(update={"on_min_keep": "trim"})
            return judge(items, trimming, decision.now, evidence.vetoes, weigh)
        return decision

    def kept_by(self, other: Decision, series: Series) -> Iterator[int]:
        """Yields the items that the reading keeps for their own sake."""
        counted = filterfalse(self._uncounted.__contains__, chain(series.valid, series.invalid))
        return (index for index in counted if other.stays(index) and other.reasons[index] not in TIED)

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
