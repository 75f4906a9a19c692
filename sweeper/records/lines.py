"""The text of log lines. Operators' scripts parse these, so they never change."""

from collections.abc import Sequence

from sweeper._text import escape, is_plain
from sweeper.core.batch import SideEffect
from sweeper.core.verbs import Verb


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
