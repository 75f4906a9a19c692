"""Writes imported policies as TOML that can be appended to a config."""

import json
import re
import textwrap
from collections.abc import Container, Iterable
from itertools import count

from sweeper._text import escape
from sweeper.errors import UsageError
from sweeper.importing.policy_keys import PolicyDraft, texts_of
from sweeper.importing.translate import Refused

_WIDTH = 100
_KEY_COMMENTS = {
    "min_keep": "  # as with the line, everything may go; raise it to keep some if the producer stops",
    "review": "  # runs delete nothing; remove this once the REVIEW comments are settled",
    "group_by": "  # as with the line, all names are counted together",
    "order_by": "  # as with the line, a write deep inside a directory does not make it newer",
}


def named(imported: Iterable[PolicyDraft], wanted: str | None, taken: Iterable[str]) -> dict[str, PolicyDraft]:
    """Gives each policy an unused name, since a duplicate would make the whole config invalid."""
    found: dict[str, PolicyDraft] = {}
    used = set(taken)
    for each in imported:
        name = unused_name(texts_of(each.keys["root"])[0], wanted, used)
        used.add(name)
        found[name] = each
    return found


def unused_name(root: str, wanted: str | None, used: Container[str]) -> str:
    stem = wanted or (re.findall(r"\w[\w-]*", root, re.A) or ["imported"])[-1][:90]
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in used)


def check_name(name: str | None, taken: Container[str]) -> None:
    """Raises `UsageError` for a --name that cannot be used."""
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,89}", name, re.ASCII):
        raise UsageError(f"--name {name!r} is not a policy name; use up to 90 of A-Z, a-z, 0-9, '_', '.' and '-'")
    if name is not None and name in taken:
        raise UsageError(f"the config already has a policy {name!r}; pick another --name")


def header(name: str) -> str:
    return f"[policy.{value(name) if '.' in name else name}]"


def wrapped(lead: str, text: str, width: int = _WIDTH) -> list[str]:
    """Returns the lines of a comment."""
    wrapper = textwrap.TextWrapper(width, lead, "#   ", break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(_printable(text))


def toml(name: str, imported: PolicyDraft) -> str:
    """Returns one policy's table. It starts with a newline, in case the config ends without one."""
    lines = ["", f"# Imported from: {_printable(imported.line)}"]
    notes = imported.notes
    for lead, texts in (("# REVIEW: ", notes.reviews), ("# WARNING: ", notes.warnings), ("# - ", notes.differences)):
        lines += [line for text in texts for line in wrapped(lead, text)]
    lines.append(header(name))
    lines += [f"{key} = {value(each)}{_KEY_COMMENTS.get(key, '')}" for key, each in imported.keys.items()]
    return "\n".join(lines) + "\n"


def comment(refused: Refused) -> str:
    return f"\n# NOT IMPORTED: {_printable(refused.line)}\n#   {_printable(refused.reason)}\n"


def as_dict(name: str, imported: PolicyDraft) -> dict[str, object]:
    return {
        "line": escape(imported.line),
        "keys": imported.keys,
        "review_reasons": list(map(escape, imported.notes.reviews)),
        "warnings": list(map(escape, imported.notes.warnings)),
        "differences": list(map(escape, imported.notes.differences)),
        "toml": toml(name, imported),
    }


def value(given: object) -> str:
    if isinstance(given, dict):
        return "{ " + ", ".join(f"{value(key)} = {value(each)}" for key, each in given.items()) + " }"
    if isinstance(given, list):
        entries = list(map(value, given))
        short = f"[{', '.join(entries)}]"
        return short if len(short) < _WIDTH else "[\n" + "".join(f"    {entry},\n" for entry in entries) + "]"
    # JSON's strings are TOML's, but for the control characters that it lets through.
    text = json.dumps(given, ensure_ascii=False, default=str)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in text)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else escape(each) for each in text.replace("\t", " "))
