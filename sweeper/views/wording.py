"""Verdicts, actions, ages and durations in words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from sweeper._text import human_size, human_span, plural, utc_stamp
from sweeper.config.policy import Policy
from sweeper.core.decision import Reason
from sweeper.core.verbs import ASKED, Verb
from sweeper.records.result import Report, Status
from sweeper.stores.registry import describe

PERIODS = {
    Reason.KEEP_HOURLY: "hour",
    Reason.KEEP_DAILY: "day",
    Reason.KEEP_WEEKLY: "week",
    Reason.KEEP_MONTHLY: "month",
    Reason.KEEP_YEARLY: "year",
}
_FIXED = {
    Reason.WITHIN_LIMITS: "within the limits",
    Reason.FUTURE: "dated in the future",
    Reason.UNDATED: "its time cannot be read",
    Reason.NOT_ASKED: "not asked for",
    Reason.KEEP_MARKER: "set aside by a keep marker",
    Reason.LINK_TARGET: "a link to an item that stays",
    Reason.UNRANKED: "its name has no version",
    Reason.SET_BY: "in a set with an item that stays",
    Reason.CHAIN_START: "a later item that stays builds on it",
    Reason.NEWEST_BY_NAME: "among the newest by name",
    Reason.OPEN_CHAIN: "the next backup may build on it",
    Reason.PRODUCER_LATE: "the next item is late",
    Reason.SHOWS_PRODUCER: "the last trace of a separate series",
    Reason.DURING_BACKUP: "may have been written during a full backup",
    Reason.INVALID: "failed or incomplete",
    Reason.UNFINISHED: "left half removed",
    Reason.MAX_TOTAL_SIZE: "over max_total_size",
    Reason.MIN_FREE: "to free space",
    Reason.DISCARDED: "discarded",
}


def reason_in_words(reason: Reason, policy: Policy) -> str:
    """Returns a phrase short enough for a table column: "older than 7 days"."""
    oldest, newest = _ends(policy)
    match reason:
        case Reason.MAX_AGE if policy.max_age:
            return f"younger than {duration_in_words(policy.max_age)}"
        case Reason.EXPIRED if policy.max_age:
            return f"older than {duration_in_words(policy.max_age)}"
        case Reason.EXPIRED:
            return "no keep rule holds it"
        case Reason.MIN_AGE if policy.min_age:
            return f"younger than {duration_in_words(policy.min_age)}"
        case Reason.MIN_AGE:
            return "may still be in the making"
        case Reason.KEEP_LAST:
            return _among(newest, policy.keep_last)
        case Reason.KEEP_CHAINS:
            return "in the newest chain" if policy.keep_chains == 1 else f"in the {policy.keep_chains} newest chains"
        case Reason.KEEP_FIRST:
            return _among(oldest, policy.keep_first)
        case Reason.MIN_KEEP:
            return _among(newest, policy.floor)
        case Reason.MAX_COUNT:
            return f"over the limit of {policy.max_count}"
        case _ if reason in PERIODS:
            return f"kept for its {PERIODS[reason]}"
    return _FIXED.get(reason, reason.key)


def _ends(policy: Policy) -> tuple[str, str]:
    """Returns the words for the two ends of a series under `order_by`."""
    order_by = policy.arrangement.order_by if policy.arrangement else "time"
    return ("oldest", "newest") if order_by == "time" else (f"lowest by {order_by}", f"highest by {order_by}")


def _among(end: str, count: int | None) -> str:
    return f"the {end}" if count == 1 else f"among the {count} {end}"


def duration_in_words(seconds: float) -> str:
    """Returns a duration exactly, unlike `human_span`: a rule of 36 hours must not read as "1 day"."""
    for unit, length, least in (("day", 86400, 3), ("hour", 3600, 1), ("minute", 60, 1), ("second", 1, 1)):
        if seconds % length == 0 and seconds >= least * length:
            return plural(int(seconds // length), unit)
    return f"{seconds:g} seconds"


def age_in_words(time: float, now: float) -> str:
    if not abs(time) < 1e18:
        return "undated"
    if time > now:
        return f"{human_span(time - now)} ahead"
    return _old(age if (age := now - time) < 3600 else age // 3600 * 3600)


@lru_cache(maxsize=1024)  # a million items have few ages, counted in hours
def _old(seconds: float) -> str:
    return f"{human_span(seconds)} old"


@lru_cache(maxsize=1024)  # sizes on disk are whole blocks, so they repeat
def size_cell(size: float | None) -> str:
    return "-" if size is None else human_size(size)


def count_in_words(count: int, policy: Policy) -> str:
    return plural(count, describe(policy).noun)


def with_companions(companions: int) -> str:
    """Returns what follows a count of entries, if some of them are companions."""
    return ", counting companions" if companions else ""


def moment_in_words(time: float, now: float) -> str:
    """Returns a time in UTC, like the log's, with its distance from now."""
    distance = f"{human_span(now - time)} ago" if time <= now else f"in {human_span(time - now)}"
    return f"{utc_stamp(time)} ({distance})"


def counted(counts: Mapping[Verb, int], noun: str) -> Iterator[tuple[Verb, str]]:
    """Yields each verb that has a count, and the count with its noun."""
    return ((verb, plural(counts[verb], verb.noun or noun)) for verb in ASKED if counts.get(verb))


def action_in_words(policy: Policy) -> str | None:
    """Returns what follows "is" for an item whose data a policy keeps, and None if it deletes."""
    if not (verb := Verb.of(policy)).keeps_data:
        return None
    return f"{verb.past} to {'NAME' + verb.suffix if verb.is_in_place else policy.move_to}"


def counts_in_words(deleted: int, others: Mapping[Verb, int], execute: bool = True) -> str:
    """Returns what became of a run's items, like "deleted 0, trashed 3" or "would delete 0, would trash 3"."""
    counts = {Verb.DELETE: deleted} | {verb: count for verb, count in others.items() if count}
    return ", ".join(
        f"{verb.past} {count}" if execute else f"would {verb.present} {count}" for verb, count in counts.items()
    )


def dry_run_in_words(report: Report, can_execute: bool) -> str:
    results, counts = report.policies.values(), Counter[Verb]()
    for result in results:
        counts[Verb.DELETE] += result.deleted
        counts.update({verb: count for verb, count in result.done.items() if not verb.is_final})
    steps = [verb.request.format(count) for verb, count in counted(counts, "item")]
    sentences = ["This was a dry run, so nothing was deleted."]
    if steps:
        freed = sum(result.freed_bytes for result in results)
        lead = "With --execute it would" if can_execute else "At that time a real run would"
        sentences.append(f"{lead} {' and '.join(steps)}" + (f", freeing {human_size(freed)}." if freed else "."))
    if due := sum(result.due for result in results):
        sentences.append(f"It leaves {plural(due, 'item')} for review.")
    if report.status is not Status.DONE:
        sentences.append("Some of it aborted or failed; see the lines above.")
    elif not steps and not due:
        sentences.append("No item would go.")
    return " ".join(sentences)
