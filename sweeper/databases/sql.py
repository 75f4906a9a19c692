"""SQL text: names that stay data, and the names and conditions that a config supplies."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from sweeper.errors import SweeperError

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'|`[^`]*`|\[[^]]*]|"(?:[^"]|"")*"|[\w$]+|.""", re.S)
_QUERY = re.compile(r"\(\s*(?:select|with)\b(?!.*\bcollate\b)", re.I | re.S)
_NAME = r"""(?:[a-z_][a-z0-9_]*|`[^`]+`|"[^"]+")"""
_NOT_THE_LAST = re.compile(
    rf"\s*(?P<key>{_NAME})\s+not\s+in\s*\(\s*select\s+(?P<end>max|min)\s*\(\s*(?P<same_key>{_NAME})\s*\)\s*"
    rf"from\s+(?P<table>{_NAME}(?:\.{_NAME})?)\s+group\s+by\s+(?P<groups>{_NAME}(?:\s*,\s*{_NAME})*)\s*\)\s*",
    re.I | re.A,
)
_PART = r'"(?:[^"]|"")+"|[^".]+'
_WITH_SCHEMA = re.compile(rf"(?:({_PART})\.)?({_PART})")


class KeyedTable(NamedTuple):
    """A table whose key is one integer column that is never NULL."""

    sql: str
    key: str
    column: Callable[[str], str | None]
    """Returns the quoted name of the column that a word means, as `key` is spelt."""
    is_named: Callable[[str], bool]
    """Whether a name after FROM means this table."""
    equals: str
    """An operator that is true only for values that GROUP BY puts together."""


def encoded(text: str) -> bytes:
    """Undoes `decoded`."""
    return text.encode("utf-8", "surrogateescape")


def decoded(data: Any) -> str:
    """Carries text that is not UTF-8, as Python does for file names."""
    return str(data, "utf-8", "surrogateescape")


def quoted(name: str) -> str:
    """Puts a name in backticks, since SQLite reads a double-quoted name that it does not know as a string."""
    return "`" + name.replace("`", "``") + "`"


def strict(sql: str) -> str:
    """Returns the same SQL without comments, in which a mistyped "column" is an error."""
    return "".join(map(_strict_token, _TOKEN.findall(sql)))


def condition(sql: str) -> str:
    """Returns one expression in parentheses. Raises `SweeperError` for text that could reach out of them."""
    text, depth = strict(sql), 0
    for token in _TOKEN.findall(text):
        depth += (token == "(") - (token == ")")
        if depth < 0 or token in (";", "'", '"', "`", "[") or token[0] in "?:@$#":
            raise SweeperError(f"`where` has a stray {token}; write one SQL condition, like status = 'done'")
    if depth or not text.strip():
        raise SweeperError("`where` is incomplete; write one SQL condition, like status = 'done'")
    return f"({text})"


def for_one_row(where: str, table: str, columns: Collection[str]) -> str:
    """Returns a `condition` with the same meaning that is cheaper for a single row.

    SQLite builds the whole list for `column IN (SELECT ...)`, but can answer the same EXISTS from an index. The two
    differ only in NULL against false, so only terms that are joined to the rest by AND and OR are rewritten.
    """
    terms = _terms(where[1:-1]) if where.startswith("(") else None
    if terms is None:
        return where
    known = {spelling.lower(): quoted(name) for name in columns for spelling in (name, quoted(name))}
    for number, term in enumerate(terms):
        match [part for part in term if not part.isspace()]:
            case [name, word, query] if word.lower() == "in" and name.lower() in known and _QUERY.match(query):
                terms[number] = [
                    f" EXISTS (WITH sweeper_list (sweeper_value) AS {query} "
                    f"SELECT 1 FROM sweeper_list WHERE {table}.{known[name.lower()]} = sweeper_value) "
                ]
    return f"({''.join(part for term in terms for part in term)})"


def with_shortcuts(where: str, table: KeyedTable) -> str:
    """Returns a `condition` that selects the same rows, and answers `key NOT IN (SELECT max(key) ...)` quickly for one.

    The database would group the whole table for each row, although one later row of the same group settles it.
    """
    terms = _terms(where[1:-1]) if where.startswith("(") else None
    return f"({''.join(_with_shortcut(''.join(term), table) for term in terms)})" if terms else where


def _with_shortcut(term: str, table: KeyedTable) -> str:
    if not (found := _NOT_THE_LAST.fullmatch(term)):
        return term
    groups = [table.column(word) for word in re.findall(_NAME, found["groups"], re.I)]
    is_key = table.column(found["key"]) == table.column(found["same_key"]) == table.key
    if not is_key or None in groups or not table.is_named(found["table"]):
        return term
    same = " AND ".join(f"sweeper_other.{name} {table.equals} {table.sql}.{name}" for name in groups)
    beyond = f"sweeper_other.{table.key} {'>' if found['end'].lower() == 'max' else '<'} {table.sql}.{table.key}"
    other = f"FROM {table.sql} AS sweeper_other WHERE {same} AND {beyond} ORDER BY sweeper_other.{table.key} LIMIT 1"
    return f" CASE WHEN (SELECT 1 {other}) = 1 THEN 1 = 1 ELSE {term} END "


def has_replace(sql: str) -> bool:
    """Whether some SQL has the keyword REPLACE, which is not the function of that name."""
    words = [token.lower() for token in _TOKEN.findall(strict(sql)) if not token.isspace()]
    return any(word == "replace" and following != "(" for word, following in pairwise([*words, ""]))


def _terms(sql: str) -> list[list[str]] | None:
    """Splits at each outermost AND and OR, with whatever is in parentheses as one part. None if that is not simple."""
    terms: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(sql):
        if depth:
            terms[-1][-1] += token
        elif token.lower() in ("between", "case"):
            return None
        elif token.lower() in ("and", "or"):
            terms += [[token], []]
        else:
            terms[-1].append(token)
        depth += (token == "(") - (token == ")")
    return terms


def _strict_token(token: str) -> str:
    if token.startswith(("--", "/*")):
        return " "
    if len(token) > 1 and token[0] == '"':
        return quoted(token[1:-1].replace('""', '"'))
    return token


def readings(text: str) -> Iterator[tuple[str | None, str]]:
    """Yields each PostgreSQL schema and table that a text may mean. An unquoted name means itself or its lower case."""
    if match := _WITH_SCHEMA.fullmatch(text.strip()):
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
