"""SQL text: names that stay data, and the fragments that a config supplies."""

import re
from collections.abc import Collection
from itertools import pairwise

from sweeper.errors import SweeperError

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'|`[^`]*`|\[[^]]*]|"(?:[^"]|"")*"|[\w$]+|.""", re.S)
_QUERY = re.compile(r"\(\s*(?:select|with)\b(?!.*\bcollate\b)", re.I | re.S)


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
