"""What a run does to entries, in words."""

from collections.abc import Iterator, Mapping

from sweeper._text import plural
from sweeper.config.policy import Policy
from sweeper.core.verbs import ASKED, Verb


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
