"""What of a line may be repeated, in a config or a message. All but the cleanup command can hold a secret."""

import os
import re
from collections.abc import Iterator

from sweeper.importing import crontab, shell, statements
from sweeper.importing.statements import TOOL, TOOLS

_FILTERS = ("sort", "head", "tail", "cut", "tr", "grep", "sed", "awk", "wc")
_REMOVERS = ("rm", "rmdir", "unlink", "gzip")


def cleanup_commands(line: str) -> str:
    """Returns a line's schedule and cleanup commands or, if it has none, its outline."""
    schedule, command = crontab.split_roughly(line)
    found = "; ".join(_cleanups(command))
    return f"{schedule} {shell.without_secrets(found)}".strip() if found else outline(line)


def outline(line: str) -> str:
    """Returns a line's schedule and its first program."""
    schedule, command = crontab.split_roughly(line)
    first, *rest = shell.split_roughly(command)
    keywords = [word for word in first.words[:1] if word in statements.KEYWORDS]
    program = statements.without_prefixes(first.words)[:1] or [word.partition("=")[0] for word in first.words[-1:]]
    shown = list(dict.fromkeys([*keywords, *program]))
    more = ["..."] if rest or shown != first.words else []
    return shell.without_secrets(" ".join([schedule, *shown, *more])).strip()


def stage(words: list[str]) -> str:
    """Returns a command that names are handed to, with its arguments only if it is a known one."""
    program = statements.without_prefixes(words)
    if not program or os.path.basename(program[0]) in (*_FILTERS, *_REMOVERS):
        return " ".join(word for word in words if not shell.ASSIGNMENT.match(word))
    return " ".join([*(word for word in words[:1] if word in ("xargs", "while")), program[0], "..."])


def _cleanups(line: str) -> Iterator[str]:
    for first, *rest in shell.pipelines(shell.split_roughly(line)):
        words = statements.without_prefixes(first.words)
        if words and os.path.basename(words[0]) in TOOLS:
            yield " | ".join([_without_other_commands(words), *(stage(each.words) for each in rest)])
            continue
        for before, word in zip(["", *first.words], first.words, strict=False):
            inner = re.search(r"\$\((.*)\)|`(.*)`", word, re.S)
            if TOOL.search(word) and (inner or before == "-c"):
                for found in _cleanups((inner[1] or inner[2] or "") if inner else word[1:-1]):
                    yield f"{found} | xargs {' '.join(words[:-1])}" if words[:1] == ["rm"] else found


def _without_other_commands(words: list[str]) -> str:
    shown, rest = [], list(words)
    while rest:
        shown.append(rest.pop(0))
        if re.fullmatch(r"-(?:exec|ok)(?:dir)?", shown[-1]):
            end = next((at for at, word in enumerate(rest) if word.strip("\\'\"") in (";", "+")), len(rest))
            shown.append(stage(rest[:end]))
            del rest[:end]
    return " ".join(shown)
