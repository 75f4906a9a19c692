"""The doubts that keep an item or two, and need nobody's attention."""

import heapq
from collections import Counter
from collections.abc import Container, Iterator
from datetime import datetime
from itertools import islice, pairwise, repeat, takewhile
from statistics import median_high

from sweeper.core.decision import Reason
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.rules.ties import chains_in
from sweeper.core.shapes import INCREMENTAL
from sweeper.core.veto import Cause
from sweeper.core.weight import Weight

_FEW = 6
_SMALL_STEP = 20
_DAY = 86400.0
_CLOCKS = ("%d", "%m", "%H", "%j", "%u", "%w", "%V", "%W", "%U", "%H%M", "%H%M%S", "%d%m", "%m%d", "%d%m%y", "%m%d%y")
_PAUSE = 6 * 3600
"""The longest between two objects of an upload. One that comes in parts is listed only once it is whole."""
_PEERS = 3
_NEARLY_WHOLE = 0.9


def open_chain(evidence: Evidence) -> Doubt | None:
    """An invalid incremental stays while its chain is the newest: it may only be small, and the next builds on it."""
    items, series = evidence.items, evidence.series
    if not (items.chains and evidence.takes_any and (series.invalid or series.links)):
        return None
    chain = next(reversed(chains_in(items, series)), [])
    goes = evidence.decision.delete_mask
    tail = chain[max((at + 1 for at, head in enumerate(chain) if not goes[head]), default=len(chain)) :]
    # Behind a valid member that goes, nothing can be restored anyway.
    small = list(takewhile(evidence.failed_parts, tail))
    return Doubt(keeps=small, reason=Reason.OPEN_CHAIN) if small else None


def written_during_a_full(evidence: Evidence, doubted: Container[int]) -> Doubt | None:
    """A full backup that stays keeps what may have been written since it began, as a base backup needs that WAL.

    `doubted` are the items that stay for the other doubts.
    """
    items, goes = evidence.items, evidence.decision.delete_mask
    if not (items.chains and evidence.takes_any) or items.ranks is not None:
        return None
    during: list[int] = []
    later: list[tuple[float, tuple[int, ...]]] = []  # the start and the number of later full backups that stay

    def may_be_needed(head: int) -> bool:
        numbers = [number for since, number in later if items.times[head] > since]
        if not numbers or evidence.is_full(head):
            return False
        # Unlike a log, an incremental backup that ended first is of no use to a full one. Its number may deny that.
        name, rank = evidence.found.path_of(head).rpartition("/")[2], evidence.read(head).rank
        return not INCREMENTAL.search(name) or bool(rank and rank >= min(numbers))

    chains = chains_in(items, evidence.series)
    fulls = [chain[0] for chain in chains if chain[0] in items.starts]
    for chain in reversed(chains):
        during += (head for head in chain if goes[head] and may_be_needed(head))
        if chain[0] in items.starts and ((start := fulls.pop()) in doubted or not goes[start]):
            during += (head for head in chain if items.times[head] < items.times[start])
            since, number = evidence.earliest_start(start, fulls), evidence.read(start).rank
            # One that began no earlier adds nothing, unless its number is lower and its start is not yet passed.
            later = [each for each in later if each[0] < since or (each[1] < number and each[0] < items.times[start])]
            later.append((since, number))
    return Doubt(keeps=during, reason=Reason.DURING_BACKUP) if during else None


def newest_by_name(evidence: Evidence) -> Doubt | None:
    """Where names carry a date or a rising number, the newest by name stay as well as the newest by time."""
    policy, times = evidence.policy, evidence.items.times
    if not (policy.keep_last or policy.max_count or policy.min_keep) or not evidence.takes_any:
        return None
    if policy.order_by or policy.chain_start or policy.clocks == ("name",):
        return None
    order, names = dict[int, float](), evidence.producers.names
    for heads in evidence.producers.series.values():
        by_time = [head for head in heads if head in names and names[head].rank]
        by_name = sorted(by_time, key=lambda head: names[head].rank)
        if by_name != by_time and (all(names[each].has_sortable_date for each in by_name) or _rise(evidence, by_name)):
            order.update(zip(by_name, map(times.__getitem__, by_time), strict=True))
    return Doubt(order=order, reason=Reason.NEWEST_BY_NAME) if order else None


def _rise(evidence: Evidence, by_name: list[int]) -> bool:
    """Whether higher numbers mostly come later, unlike with `app.log.1` or a process id."""
    times = [evidence.found.own_mtime(head) or evidence.items.times[head] for head in by_name]
    ranks = [evidence.producers.names[head].rank for head in by_name]
    rises, falls = sum(a < b for a, b in pairwise(times)), sum(a > b for a, b in pairwise(times))
    if falls and _tell_the_time(evidence, ranks, times):
        return False
    if 2 * sum(_is_next(*pair) for pair in pairwise(ranks)) < len(ranks) - 1:
        return len(times) > _FEW and rises >= 3 * falls  # a few scattered numbers often rise by chance
    return rises >= max(falls if len(times) <= _FEW else 2 * falls, 1)


def _is_next(lower: tuple[int, ...], higher: tuple[int, ...]) -> bool:
    """Whether a counter or a version could have made this step."""
    old, new = next(((old, new) for old, new in zip(lower, higher, strict=False) if old != new), (0, 0))
    return new - old <= max(_SMALL_STEP, old // _SMALL_STEP)


def _tell_the_time(evidence: Evidence, ranks: list[tuple[int, ...]], times: list[float]) -> bool:
    """Whether the first number that varies is the day or the hour of writing. Such numbers wrap around."""

    def agrees(clock: str, number: int, time: float) -> bool:
        moments = (datetime.fromtimestamp(max(each, 0), evidence.policy.timezone) for each in (time, time - _DAY))
        return any(int(moment.strftime(clock)) == number for moment in moments)

    numbers = next((place for place in zip(*ranks, strict=False) if len({*place}) > 1), [0] * len(times))
    return any(all(map(agrees, repeat(clock), numbers, times)) for clock in _CLOCKS)


def strays(evidence: Evidence) -> Doubt | None:
    """A stray, such as `backup.log` among dumps, fills no slot and satisfies no floor."""
    if not (evidence.relies_on_its_newest and evidence.takes_any) or evidence.policy.group_by == "none":
        return None
    # What another policy needs, such as its keep marker, is a stray whatever its name.
    needed = [i for i, why in evidence.vetoes.items() if why.guard == "policy" and why.cause is not Cause.CLAIMED]
    names = evidence.producers.names
    shapes = Counter(name.shape for name in names.values()) if needed else {}
    alone = [index for index in needed if index in names and shapes[names[index].shape] == 1]
    chained = {head for heads in evidence.chain_producers.values() for head in heads}
    strays = {*evidence.producers.strays, *alone} - chained
    if strays and evidence.policy.chain_start:  # a job's first full backup is alone of its name, but no stray
        fulls = list(islice(filter(evidence.is_full, evidence.heads), 2))
        if len(fulls) == 1 and evidence.read(fulls[0]).rank and fulls[0] not in alone:
            strays.discard(fulls[0])
    parts = [part for head in strays for part in evidence.parts_of(head)]
    return Doubt(uncounted=parts) if parts else None


def being_written(evidence: Evidence) -> Doubt | None:
    """What is still being written or uploaded may yet fail, so it fills no slot and satisfies no floor."""
    if not (evidence.relies_on_its_newest and evidence.takes_any):
        return None
    parts = [part for head in {*evidence.being_written, *_being_uploaded(evidence)} for part in evidence.parts_of(head)]
    return Doubt(uncounted=parts) if parts else None


def _being_uploaded(evidence: Evidence) -> Iterator[int]:
    """Yields each producer's newest directory if it is fresh, and has less than the ones before it."""
    found, uploaded = evidence.found, evidence.found.uploaded
    if not uploaded or evidence.policy.valid_marker:
        return
    newest = heapq.nlargest(1 + _PEERS, reversed(evidence.heads), key=found.times.__getitem__)
    for heads in evidence.producers.series.values() or [newest[::-1]]:
        earlier = [part for head in heads[-1 - _PEERS : -1] for part in evidence.parts_of(head)]
        if not earlier:
            continue
        for part in evidence.parts_of(heads[-1]):
            shape, is_fresh = evidence.shape(part), (found.own_mtime(part) or 0) > evidence.decision.now - _PAUSE
            alike = [each for each in earlier if evidence.shape(each) == shape] or earlier
            if is_fresh and _has_less(uploaded(part), [*filter(None, map(uploaded, alike))]):
                yield heads[-1]


def _has_less(so_far: Weight | None, peers: list[Weight]) -> bool:
    if not so_far or not peers:
        return False
    objects, size = median_high(each.inodes for each in peers), median_high(each.bytes for each in peers)
    return so_far.inodes < objects or so_far.bytes < _NEARLY_WHOLE * size
