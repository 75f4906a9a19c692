"""The text of log lines, which operators' scripts parse and which so never changes, and the cap on repeated ones."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sweeper._text import escape, is_plain
from sweeper.core.batch import SideEffect
from sweeper.core.verbs import Verb

MOST_ALIKE = 20
_MOST_KINDS = 50
_FIXED_WORDS = re.compile(r"""[^0-9/'"(:]*""")  # up to the first number, path or quoted name


def mode(execute: bool) -> str:
    return "--execute" if execute else "--dry-run"


def label(verb: Verb, execute: bool) -> str:
    return verb.word if execute else f"DRY-RUN would {(Verb.DELETE if verb.is_final else verb).present}"


def qualified(word: str, detail: object) -> str:
    """Such as `SKIPPED (in-use: pid 7 nginx)`. The first "): " on a line always ends it."""
    text = escape(str(detail)).replace("):", "\\x29:")
    return f"{word} ({text})"


def also(entry: SideEffect, execute: bool) -> str:
    return f"{qualified('ALSO' if execute else 'DRY-RUN also', entry.what)}: {escape(entry.target)}"


def block(policy: str, head: str, prefix: str, names: Sequence[str]) -> str:
    """A line for each name, built without a Python step for each unless one needs escaping."""
    lead = f"[{policy}] {head}: {escape(prefix)}"
    shown = names if is_plain("".join(names)) else map(escape, names)
    return lead + f"\n{lead}".join(shown) + "\n"


class Omitted(NamedTuple):
    head: str
    text: str


class Repeats:
    """Caps repeated warnings and aborts, in the log and in the views alike. JSON and the API have them all.

    Messages are alike if they have the same head and open with the same words.
    """

    def __init__(self) -> None:
        self._shown: Counter[tuple[str, str]] = Counter()
        self._omitted: dict[tuple[str, str], tuple[int, str]] = {}

    def admits(self, head: str, text: str) -> bool:
        """Whether to show a message. `head` is WARNING, or ABORT with its guard."""
        kind = head, _FIXED_WORDS.findall(text[:100])[0]
        if kind not in self._shown and len(self._shown) >= _MOST_KINDS:
            kind = head, ""  # messages that open with a bare name would each be a kind
        if self._shown[kind] < MOST_ALIKE:
            self._shown[kind] += 1
            return True
        count, first = self._omitted.get(kind, (0, text))
        self._omitted[kind] = count + 1, first
        return False

    def summaries(self) -> Iterator[Omitted]:
        """Yields one message for each kind that was left out since the last call."""
        omitted, self._omitted = self._omitted, {}
        for (head, _), (count, first) in omitted.items():
            yield Omitted(head, first if count == 1 else f"{count} more like this (--json lists them all): {first}")
