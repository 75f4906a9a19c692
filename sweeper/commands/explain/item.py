"""Works out how long the rules keep one item, and puts that, its set and its chain into sentences."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sweeper._text import escape, plural, some_of, utc_stamp
from sweeper.commands.forecast.simulation import Rate, Simulation
from sweeper.config.policy import Policy
from sweeper.config.schedule import next_run
from sweeper.core.decision import Reason
from sweeper.core.items import Role
from sweeper.core.plan import ItemVerdict, RootPlan
from sweeper.core.problem import DOUBT_GUARDS
from sweeper.core.rules.judge import judge
from sweeper.core.rules.ties import needed_by
from sweeper.core.veto import Cause, Veto
from sweeper.core.weight import Weight
from sweeper.linux.stopping import Stop
from sweeper.stores.registry import describe
from sweeper.views.wording import age_in_words, moment_in_words, reason_in_words

_PURGE = "in sweeper purge --all --execute"
_GUARD_ENDINGS = {
    "current": "until the link leads elsewhere",
    "in-use": "until no process holds it",
    "mount": "until that is unmounted",
    "active": "until it is no longer marked or named as active",
    "unreadable": "until it can be read in full",
    "excluded": "until it holds nothing that is excluded",
    "unsaved": "until its work is saved or discarded",
    "policy": "for as long as that policy depends on it",
    "review": f"for a person to decide on, {_PURGE}",
    "hold": "until that hold ends",
    "link": "until that item goes",
    "rule-change": "until the edit is approved or taken back",
    "clock-jump": "until the clock has come back, or is approved",
    "tier": "until a policy's allow_tier names the tier",
}
_AGE_REASONS = (Reason.MAX_AGE, Reason.MIN_AGE, Reason.FUTURE)
_UNMOVED_BY_ARRIVALS = (Reason.KEEP_MARKER, Reason.LINK_TARGET, Reason.SET_BY, Reason.UNRANKED)
_END_OF_SECOND = 0.99999
_DAY = 86400
_HORIZON = 100 * 365 * _DAY
_ANY_RATE = Rate(3600.0, 0.0)


_GUARD_ENDINGS |= dict.fromkeys(DOUBT_GUARDS.values(), "until that doubt is settled")
_WITHOUT_KEY = (
    *(Reason.WITHIN_LIMITS, Reason.FUTURE, Reason.UNDATED, Reason.UNRANKED, Reason.LINK_TARGET),
    *(Reason.NEWEST_BY_NAME, Reason.OPEN_CHAIN, Reason.DURING_BACKUP, Reason.PRODUCER_LATE, Reason.SHOWS_PRODUCER),
)
_STAYS_UNTIL = {
    Reason.KEEP_FIRST: "It stays for as long as it is among the oldest.",
    Reason.UNDATED: "It stays until its time can be read.",
    Reason.LINK_TARGET: "It stays for as long as that item does.",
    Reason.SET_BY: "It stays for as long as that item does.",
    Reason.UNRANKED: "It stays for as long as it has that name.",
    Reason.FUTURE: "It stays until that date has come.",
}
_UNCOUNTED = "it does not count toward keep rules, floors or max_count"


class Expiry(NamedTuple):
    time: float | None
    """When the item is no longer kept for being young."""
    later_reason: Reason
    """Its verdict after that, if nothing new arrives."""
    aborts: bool = False
    """If nothing new arrives, `min-keep` will abort the run by then."""
    arrivals: int | None = None
    """How many newer items make it go, where their number decides."""
    arrivals_time: float | None = None
    """When they will have arrived, at the observed rate."""


def describe_item(root: RootPlan, index: int, stop: Stop) -> tuple[list[str], float | None]:
    """Returns the sentences, and the time at which the item stops being kept for its youth, if it is."""
    verdict, policy, now = root.verdict(index), root.decision.policy, root.decision.now
    sentences = list(_what_it_is(root, index, verdict))
    expiry = None if verdict.reason.is_candidate else find_expiry(root, index, stop)
    if (veto := root.vetoes.get(index)) and veto.is_uncounted:
        sentences += _marked(verdict, policy)
    elif expiry:
        why, *outlook = _kept(verdict, expiry, policy, now)
        sentences += [why, *what_keeps_it(root, index), *outlook]
    elif verdict.veto:
        why = reason_in_words(verdict.reason, policy)
        sentences += [f"By the rules it would go: {why}.", f"But {_guard(verdict.veto)}."]
    else:
        sentences += [f"It would go: {reason_in_words(verdict.reason, policy)}.", _which_run(policy, now)]
    group = group_of(root, index)
    sentences += [f"Its series is in doubt ({each.kind}): {each.message}." for key, each in root.doubts if key == group]
    return sentences, expiry.time if expiry else None


def group_of(root: RootPlan, index: int) -> str | None:
    return next(series.group for series in root.decision.series if index in series.members)


def _what_it_is(root: RootPlan, index: int, verdict: ItemVerdict) -> Iterator[str]:
    inventory, items = root.inventory, root.inventory.items
    if (owner := items.owners.get(index)) is not None:
        yield f"It is a companion of {escape(inventory.target(owner))}, and shares its fate."
    elif items.roles.get(index) is Role.LINK:
        target = items.link_targets.get(index)
        to = "" if target is None else f" to the item {escape(inventory.target(target))}"
        yield f"It is a symlink{to}, so {_UNCOUNTED}."
    elif items.roles.get(index) is Role.OWN:
        yield f"It is or contains a file that sweeper or a policy needs, so {_UNCOUNTED}."
    if (group := group_of(root, index)) is not None:
        yield describe(root.decision.policy).group_in_words(escape(group))
    yield from ties_in_words(root, index)
    if verdict.reason is not Reason.UNDATED:
        yield f"The item is {age_in_words(verdict.time, root.decision.now)} ({utc_stamp(verdict.time)})."


def _marked(verdict: ItemVerdict, policy: Policy) -> Iterator[str]:
    if verdict.reason.is_candidate:
        yield f"By the rules it would go: {reason_in_words(verdict.reason, policy)}."
    elif verdict.reason is not Reason.KEEP_MARKER:
        yield f"It stays: {_keep_reason(verdict.reason, policy)}."
    veto = verdict.veto
    if veto and veto.guard == "hold":
        yield f"A hold keeps it ({escape(veto.detail)}). While it is held, {_UNCOUNTED}."
    else:
        which = f" ({escape(veto.detail)})" if veto else ""
        yield f"The active guard{which} holds it until the marker is removed. While marked, {_UNCOUNTED}."
    if veto and veto.hides:
        yield f"Besides, {_guard(Veto(veto.hides))}."


def _kept(verdict: ItemVerdict, expiry: Expiry, policy: Policy, now: float) -> Iterator[str]:
    yield f"It stays: {_keep_reason(verdict.reason, policy)}."
    later = expiry.later_reason
    if expiry.time is not None:
        yield f"Unchanged, it is held until {moment_in_words(expiry.time, now)}."
        if expiry.aborts:
            yield "Then it is due; but unless newer items arrive, the min-keep guard will abort the run."
        elif not later.is_candidate:
            yield f"After that it stays too: {_keep_reason(later, policy)}."
        elif not verdict.veto:
            yield _which_run(policy, expiry.time)
    if expiry.arrivals:
        when = expiry.arrivals_time
        rate = f": at the present rate, around {moment_in_words(when, now)}" if when else ""
        lead = "A limit takes it sooner, after" if later.is_candidate else "It is due after"
        yield f"{lead} {plural(expiry.arrivals, 'more arrival')}{rate}."
    elif later in _STAYS_UNTIL:
        yield _STAYS_UNTIL[later]
    elif not later.is_candidate and not verdict.veto:
        yield "It stays until newer items take its place."
    if verdict.veto:
        yield f"Whatever the rules say, {_guard(verdict.veto)}."
    elif policy.min_free and verdict.reason not in (*_STAYS_UNTIL, Reason.MIN_KEEP, Reason.MIN_AGE):
        yield "If the disk runs short, min_free may take it sooner."


def _keep_reason(reason: Reason, policy: Policy) -> str:
    return reason_in_words(reason, policy) + ("" if reason in _WITHOUT_KEY else f" ({reason.key})")


def _guard(veto: Veto) -> str:
    detail = f" ({escape(veto.detail)})" if veto.detail else ""
    is_jenkins = veto.cause is Cause.JENKINS
    ending = "until Jenkins lets it go" if is_jenkins else _GUARD_ENDINGS.get(veto.guard, "")
    return f"the {veto.guard} guard{detail} holds it {ending}".rstrip()


def _which_run(policy: Policy, after: float) -> str:
    if policy.review:
        return f"It goes only when a person confirms that, {_PURGE}."
    if (due := next_run(policy.schedule, after)) is None:
        return "The policy has no schedule, so it takes a run by hand."
    return f"The run scheduled for {utc_stamp(due)} would take it."


def ties_in_words(root: RootPlan, index: int) -> Iterator[str]:
    inventory, items = root.inventory, root.decision.items
    head = items.owners.get(index, index)
    companions = inventory.items.owners
    if others := [each for each in items.sets.get(head, ()) if each != companions.get(index, index)]:
        others = [each for each in others if each not in companions]
        names = some_of([escape(inventory.target(each)) for each in others])
        yield f"It is in a set with {names}. The set counts as one item, and stays or goes whole."
        if items.roles.get(head) is Role.LINK:
            yield "The set fills no slot, as it has an invalid part or only links."
    if head in items.places:
        chain, position = items.places[head]
        if position:
            start = "starts at" if chain[0] in items.starts else "has no start, and goes back to"
            yield f"Its chain {start} {escape(inventory.target(chain[0]))}."
        elif head in items.starts:
            yield f"It starts a chain of {plural(len(chain), 'item')}."


def what_keeps_it(root: RootPlan, index: int) -> Iterator[str]:
    """Names the entry for whose sake an item stays, if there is one."""
    inventory, decision = root.inventory, root.decision
    head, reason = decision.items.owners.get(index, index), decision.reasons[index]
    if reason == Reason.SET_BY:
        cause = next((each for each in decision.items.sets[head] if each in root.vetoes), None)
    else:
        cause = needed_by(decision, head) if reason == Reason.CHAIN_START else None
    if cause is not None:
        its_veto = f" ({escape(str(root.vetoes[cause]))})" if cause in root.vetoes else ""
        yield f"That item is {escape(inventory.target(cause))}{its_veto}."


def find_expiry(root: RootPlan, index: int, stop: Stop) -> Expiry:
    """Returns when, or after how many arrivals, the rules will stop keeping an item."""
    simulation, items = Simulation(root), root.decision.items
    policy, now = simulation.policy, simulation.now
    expires, reason, aborts = None, Reason(root.decision.reasons[index]), False
    by_age = policy.model_copy(update={"max_count": None, "max_total_size": None})

    def has_aged(seconds: int) -> bool:
        stop.check()
        return (
            judge(items, by_age, int(now) + seconds + _END_OF_SECOND, {}, lambda _: Weight()).reasons[index]
            not in _AGE_REASONS
        )

    if reason in _AGE_REASONS:
        # Each try judges every item, and an age usually gives the answer.
        age = max(policy.max_age or 0, policy.min_age or 0)
        guess = math.ceil(min(max(items.times[index] + age - int(now) - _END_OF_SECOND, 0), _HORIZON))
        is_right = has_aged(guess) and not has_aged(guess - 1)
        if (seconds := guess if is_right else _bisect(has_aged, _DAY, _HORIZON)) is None:
            return Expiry(None, reason)
        expires = int(now) + seconds + _END_OF_SECOND
        judged = simulation.at(expires, {})
        reason, aborts = (
            Reason(judged.reasons[index]),
            any(index in each.members for each in judged.series if judged.abort_of(each)),
        )
    is_limited = policy.max_count or policy.max_total_size
    if (reason.is_candidate and not is_limited) or reason in _UNMOVED_BY_ARRIVALS:
        return Expiry(expires, reason, aborts)
    within = expires - 1 - now if expires and reason.is_candidate else _HORIZON
    return Expiry(expires, reason, aborts, *_arrivals_needed(simulation, index, within, stop))


def _arrivals_needed(simulation: Simulation, index: int, within: float, stop: Stop) -> tuple[int | None, float | None]:
    """Returns how many arrivals make the item go within some seconds, and when they will have come."""
    group = group_of(simulation.root, index)
    observed = simulation.rates.get(group)
    # Where only counts decide, the number of arrivals is the same at any rate.
    policy = simulation.policy
    if observed is None and (policy.max_age or policy.min_age or policy.max_total_size or policy.calendar_slots):
        return None, None
    if observed is None and simulation.root.decision.items.chains:
        return None, None  # nor is it known when the next chain starts
    rate = observed or _ANY_RATE

    def time_of(arrivals: int) -> float:
        return simulation.now + (arrivals + 0.5) * rate.interval

    def goes(arrivals: int) -> bool:
        stop.check()
        return bool(simulation.delete_mask(simulation.at(time_of(arrivals), {**simulation.rates, group: rate}))[index])

    most = math.floor(within / rate.interval - 0.5)
    arrivals = _bisect(goes, 1, most) if most > 0 and goes(most) else None
    return arrivals, simulation.now + arrivals * rate.interval if arrivals and observed else None


def _bisect(holds: Callable[[int], bool], guess: int, most: int) -> int | None:
    """Returns the lowest number up to `most` that meets a condition, which all higher ones must meet too."""
    low, high = -1, guess
    while not holds(high):
        if high >= most:
            return None
        low, high = high, min(high * 4, most)
    return bisect_left(range(high), True, low + 1, key=holds)
