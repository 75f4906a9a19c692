"""Reads a table's name as people write it: plain, in double quotes, or after its schema."""

import re
from collections.abc import Iterator

_PART = r'"(?:[^"]|"")+"|[^".]+'
_NAME = re.compile(rf"(?:({_PART})\.)?({_PART})")


def readings(text: str) -> Iterator[tuple[str | None, str]]:
    """Yields each schema and table that a text may mean. Without quotes, a name means itself or its lower case."""
    if match := _NAME.fullmatch(text.strip()):
        schemas: list[str | None] = [*spellings(match[1])] if match[1] else [None]
        yield from ((schema, name) for schema in schemas for name in spellings(match[2]))
    yield None, text


def spellings(part: str) -> list[str]:
    if len(part) > 2 and part[0] == part[-1] == '"':
        return [part[1:-1].replace('""', '"')]
    return list(dict.fromkeys((part, part.lower())))


def splits(text: str) -> Iterator[tuple[str, str | None]]:
    """Yields each reading of `table` or `table/key`, since both parts can have slashes."""
    yield text, None
    yield from ((text[:at], text[at + 1 :] or None) for at, character in enumerate(text) if character == "/")


def may_be_same(one: str, other: str) -> bool:
    """Whether two texts can name one table, as far as that can be told without the server."""
    return any(
        name == its_name and (schema == its_schema or None in (schema, its_schema))
        for schema, name in readings(one)
        for its_schema, its_name in readings(other)
    )
