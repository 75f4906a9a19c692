"""What a run does to entries, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping

from sweeper._text import human_size, plural
from sweeper.config.policy import Policy
from sweeper.core.verbs import ASKED, Verb
from sweeper.records.result import Report, Status


def counted(counts: Mapping[Verb, int], noun: str) -> Iterator[tuple[Verb, str]]:
    """Yields each verb that has a count, and the count with its noun."""
    return ((verb, plural(counts[verb], verb.noun or noun)) for verb in ASKED if counts.get(verb))


def action_in_words(policy: Policy) -> str | None:
    """Returns what follows "is" for an item that a policy compresses or moves, and None if it deletes."""
    if policy.move_to:
        return f"moved to {policy.move_to}"
    return "compressed to NAME.gz" if policy.action == "compress" else None


def counts_in_words(deleted: int, others: Mapping[Verb, int], execute: bool = True) -> str:
    """Returns what became of a run's items, like "deleted 0, trashed 3" or "would delete 0, would trash 3"."""
    counts = {Verb.DELETE: deleted} | {verb: count for verb, count in others.items() if count}
    return ", ".join(
        f"{verb.past} {count}" if execute else f"would {verb.present} {count}" for verb, count in counts.items()
    )


def dry_run_in_words(report: Report, can_execute: bool) -> str:
    results, counts = report.policies.values(), Counter[Verb]()
    for result in results:
        counts.update({Verb.DELETE: result.deleted, **{v: n for v, n in result.done.items() if not v.is_final}})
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
