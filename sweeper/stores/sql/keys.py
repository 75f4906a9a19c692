"""A row's name in the log, from which its primary key can be read back exactly.

Numbers and ordinary text stand as they are. Text that could be mistaken is 'quoted' as in SQL, a blob is
x'00ff', text with a NUL is t'6100', and commas join the parts of a composite key.
"""

import re
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

from sweeper.databases.sql import decoded, encoded, quoted

Value = int | float | str | bytes | None
PLACEHOLDER = "coalesce(?, CAST(? AS TEXT))"
"""One key column's value. Python cannot bind text that is not valid UTF-8, so that is passed second, as bytes."""
_INTEGER = re.compile(r"-?[0-9]+")
_NUMBER = re.compile(r"-?(?:inf|[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?)")
_PART = re.compile(r"[xt]?'(?:[^']|'')*'|[^,]+")


class KeyColumn(NamedTuple):
    name: str
    collation: str = "BINARY"
    """The one under which the key is unique, which need not be the column's own."""
    textual: bool = False
    """It cannot hold numbers, so digits need no quotes."""


Key = Sequence[KeyColumn]


def spell(value: Value, textual: bool = False) -> str:
    if isinstance(value, str):
        if "\0" in value:
            return f"t'{encoded(value).hex()}'"
        if value in ("", "NULL") or "," in value or "'" in value or (not textual and _NUMBER.fullmatch(value)):
            return "'" + value.replace("'", "''") + "'"
        return value
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return "NULL" if value is None else repr(value)


def name_of(key: Key, values: Sequence[Value]) -> str:
    if len(key) == 1:
        return spell(values[0], key[0].textual)
    return ",".join([spell(value, column.textual) for column, value in zip(key, values, strict=True)])


def spell_all(values: Sequence[Value], textual: bool = False) -> list[str]:
    """Does `spell` for a column, without a Python step for each value where all are integers or ordinary text."""
    types = set(map(type, values))
    if types == {int}:
        return list(map(repr, values))
    if types == {str}:
        texts = cast("Sequence[str]", values)
        joined, distinct = "".join(texts), set(texts)
        is_odd = "\0" in joined or "," in joined or "'" in joined or "" in distinct or "NULL" in distinct
        if not is_odd and (textual or not any(map(_NUMBER.fullmatch, distinct))):
            return list(texts)
    return [spell(value, textual) for value in values]


def names_in(key: Key, rows: Sequence[Sequence[Any]]) -> list[str]:
    """Does `name_of` for many rows that end in their key."""
    parts = [spell_all(list(map(itemgetter(at), rows)), column.textual) for at, column in enumerate(key, -len(key))]
    return parts[0] if len(parts) == 1 else list(map(",".join, zip(*parts, strict=True)))


def as_range(names: Sequence[str]) -> range | None:
    """Returns the keys of some rows with an integer key, if they form a range. That is much faster than a list."""
    span = range(int(names[0]), int(names[-1]) + 1)
    return span if span.stop - span.start == len(names) and list(map(int, names)) == list(span) else None


def has_null(name: str) -> bool:
    return "NULL" in _PART.findall(name)


def columns(key: Key, table: str) -> str:
    return ", ".join(f"{table}.{quoted(column.name)}" for column in key)


def equals(key: Key, values: Iterable[str], prefix: str = "") -> str:
    """Returns the condition that finds the row whose key has some values. `prefix` is put before each column."""
    pairs = zip(key, values, strict=True)
    return " AND ".join(
        f"{prefix}{quoted(each.name)} = {value} COLLATE {quoted(each.collation)}" for each, value in pairs
    )


def lookup(key: Key) -> str:
    """Returns the condition that finds one row, given `parameters`."""
    return equals(key, [PLACEHOLDER] * len(key))


def parameters(key: Key, name: str) -> list[Value]:
    found: list[Value] = []
    for column, part in zip(key, [name] if len(key) == 1 else _PART.findall(name), strict=True):
        value = _read(part, column.textual)
        found += (None, encoded(value)) if isinstance(value, str) and not _is_unicode(value) else (value, None)
    return found


def texts_of(names: Sequence[str], width: int) -> Sequence[Sequence[str]]:
    """Undoes `names_in` for a key of `width` textual columns. Raises `ValueError` for a name of another width."""
    if "'" in "".join(names):
        rows = [[str(_read(part, True)) for part in (_PART.findall(name) if width > 1 else [name])] for name in names]
    elif width == 1:
        return [names]
    else:
        rows = [name.split(",") for name in names]
    if set(map(len, rows)) - {width}:
        raise ValueError(names)
    return list(zip(*rows, strict=True)) or [()] * width


def _read(part: str, textual: bool) -> Value:
    if part[-1] == "'":
        if part[0] == "'":
            return part[1:-1].replace("''", "'")
        data = bytes.fromhex(part[2:-1])
        return data if part[0] == "x" else decoded(data)
    if not textual and _INTEGER.fullmatch(part):
        return int(part)
    if not textual and _NUMBER.fullmatch(part):
        return float(part)
    return None if part == "NULL" else part


def _is_unicode(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)
