"""What a run does to entries, in words. Each verb has one line here, which every view reads."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sweeper._text import plural
from sweeper.config.policy import Policy
from sweeper.core.batch import Action


class Words(NamedTuple):
    present: str
    past: str
    request: str
    """What a person is asked to agree to. The braces stand for a count with its noun."""
    noun: str | None = None
    """None for the policy's own."""


VERBS = {
    Action.DELETE: Words("delete", "deleted", "delete {}"),
    Action.EXPIRE: Words("expire", "deleted from the trash", "delete {} from the trash"),
    Action.TRASH: Words("trash", "trashed", "move {} to the trash"),
    Action.COMPRESS: Words("compress", "compressed", "compress {}"),
    Action.MOVE: Words("move", "moved", "move {}"),
    Action.ROTATE: Words("rotate", "rotated", "rotate {}", "log"),
}


def counted(counts: Mapping[Action, int], noun: str) -> Iterator[tuple[Action, Words, str]]:
    """Yields each verb that has a count, with its words and the count with its noun."""
    for verb, words in VERBS.items():
        if count := counts.get(verb):
            yield verb, words, plural(count, words.noun or noun)


def action_in_words(policy: Policy) -> str | None:
    """Returns what follows "is" for an item that a policy compresses or moves, and None if it deletes."""
    if policy.move_to:
        return f"moved to {policy.move_to}"
    return "compressed to NAME.gz" if policy.action == "compress" else None


def fates_in_words(deleted: int, others: Mapping[Action, int], execute: bool = True) -> str:
    """Returns what became of a run's items, like "deleted 0, trashed 3" or "would delete 0, would trash 3"."""
    counts = {Action.DELETE: deleted} | {verb: count for verb, count in others.items() if count}
    return ", ".join(
        f"{VERBS[verb].past} {count}" if execute else f"would {VERBS[verb].present} {count}"
        for verb, count in counts.items()
    )
