"""Writes JSON documents whose lists may have a million records."""

import json
from collections.abc import Iterator
from itertools import islice

_INDENT = "  "
_RECORDS_AT_ONCE = 1000


def json_pieces(value: object, newline: str = "\n") -> Iterator[str]:
    """Yields what `json.dumps` gives with an indent of 2. An iterator, in a dict, is a list of flat records."""
    inner = newline + _INDENT
    if isinstance(value, Iterator):
        yield from _records(value, newline)
    elif isinstance(value, dict) and value:
        for number, (key, member) in enumerate(value.items()):
            label = json.dumps({key: 0})[len("{") : -len("0}")]  # so a key such as None is spelt as JSON spells it
            yield ("," if number else "{") + inner + label
            yield from json_pieces(member, inner)
        yield newline + "}"
    else:
        yield json.dumps(value, indent=len(_INDENT)).replace("\n", newline)


def _records(records: Iterator[object], newline: str) -> Iterator[str]:
    """Only an encoder without an indent is written in C, so the line ends go into its separator."""
    outer, inner, lead = newline + _INDENT, newline + 2 * _INDENT, "["
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        members = json.dumps(some, separators=("," + inner, ": "))[len("[{") : -len("}]")]
        members = members.replace("}," + inner + "{", outer + "}," + outer + "{" + inner)
        yield lead + outer + "{" + inner + members + outer + "}"
        lead = ","
    yield "[]" if lead == "[" else newline + "]"
