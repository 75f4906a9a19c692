"""What `name_format` reads in one name, and in many."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple, TypeVar

from sweeper._dataclass import dataclass

_T = TypeVar("_T")


class ParsedName(NamedTuple):
    fields: dict[str, str]
    start: float | None
    end: float | None
    """A name with no time of day stands for a whole day, month or year."""


@dataclass
class Readings:
    """A `ParsedName` for each of some names, as columns."""

    names: Sequence[str]
    fields: Mapping[str, Sequence[str | None]]
    starts: Sequence[float | None]
    ends: Sequence[float | None]

    @classmethod
    def of(cls, parsed: Mapping[str, ParsedName], fields: Iterable[str]) -> "Readings":
        rows = parsed.values()
        columns = {field: [row.fields[field] for row in rows] for field in fields}
        return cls([*parsed], columns, [row.start for row in rows], [row.end for row in rows])

    @classmethod
    def joined(cls, parts: Sequence["Readings"]) -> "Readings":
        """Returns the rows of one part or more, which the same formats have read."""
        names, fields, starts, ends = zip(*((it.names, it.fields, it.starts, it.ends) for it in parts), strict=True)
        columns = {field: [*chain.from_iterable(each[field] for each in fields)] for field in parts[0].fields}
        return cls([*chain(*names)], columns, [*chain(*starts)], [*chain(*ends)])

    def only(self, names: Sequence[str]) -> "Readings":
        """Returns a row for each of some names. One that has none here gets None in every column."""
        if names == self.names:
            return self
        rows = list(map(self._rows.get, names))

        def picked(column: Sequence[_T]) -> list[_T | None]:
            return [None if row is None else column[row] for row in rows]

        fields = {field: picked(column) for field, column in self.fields.items()}
        return Readings(names, fields, picked(self.starts), picked(self.ends))

    def are_read(self) -> list[bool]:
        """Returns False for each row that has None in every column."""
        rows = zip(self.starts, *self.fields.values(), strict=True)
        return [any(value is not None for value in row) for row in rows]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.names, count()))
