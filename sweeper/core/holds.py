"""Holds: paths and rows that a person has told every policy to keep."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper._text import utc_stamp, with_parents
from sweeper.core.veto import Cause, Veto

NO_TABLE = "none"
"""The `table_id` of a hold that was forced on a table which did not exist."""
ROW_MARK = "row-"
"""Begins a mark in a `table_id` that stands for one of the table's rows."""


class Terms(NamedTuple):
    """What the holds that were placed together share."""

    user: str
    placed: float
    until: float | None = None
    """The first moment that is no longer held. None lasts until it is released."""
    reason: str = ""

    def __str__(self) -> str:
        end = "released" if self.until is None else utc_stamp(self.until)
        return f"by {self.user} until {end}" + (f": {self.reason}" if self.reason else "")

    @property
    def veto(self) -> Veto:
        return Veto("hold", str(self), Cause.HOLD)

    def is_active(self, now: float) -> bool:
        return self.until is None or now < self.until

    def outlasts(self, other: "Terms") -> bool:
        return other.until is not None and self.is_active(other.until)


class Target(NamedTuple):
    """What a hold is placed on."""

    path: str
    """An absolute path whose directory is resolved, a URL, `DATABASE#table` or `DATABASE#table/key`."""
    database: str = ""
    """Set for a table or a row."""
    via: str = ""
    """The path as it was given, if that led here through a symlink."""
    inode: int = 0
    """Of what was its `file` when the hold was placed, if anything was."""
    born: float = 0
    """Its btime, if it has one."""
    table_id: str = ""
    """Marks, between spaces, by which to know its table and partitions once renamed. Empty if none were sought."""

    @property
    def file(self) -> str:
        return self.database or self.path

    @property
    def in_database(self) -> str:
        """`table` or `table/key`."""
        return self.path[len(self.database) + 1 :]

    def moved_to(self, file: str) -> "Target":
        return self._replace(path=file + self.path.removeprefix(self.file), database=self.database and file)


class Hold(NamedTuple):
    target: Target
    terms: Terms


@dataclass(frozen=True)
class Holds:
    """Finds the hold that keeps a path. It is false if there are none."""

    paths: Mapping[str, Terms] = field(default_factory=dict)
    rows: Mapping[str, Mapping[str, Terms]] = field(default_factory=dict)
    """By database, its held tables and rows: `table` or `table/key`."""
    row_targets: Mapping[str, Sequence[Target]] = field(default_factory=dict)
    """By database, the same as they were placed."""

    def __bool__(self) -> bool:
        return bool(self.paths or self.rows)

    def on(self, path: str) -> Terms | None:
        """Returns a hold on a path, on something in it, or on a directory above it."""
        return self.paths.get(path) or self._inside.get(path) or self.above(path)

    def above(self, path: str) -> Terms | None:
        """Returns the nearest hold on a directory above a path."""
        directory = path.rpartition("/")[0]
        if directory not in self._covering:
            self._covering[directory] = next(filter(None, map(self.paths.get, with_parents(path)[1:])), None)
        return self._covering[directory]

    @cached_property
    def _covering(self) -> dict[str, Terms | None]:
        return {}

    @cached_property
    def _inside(self) -> dict[str, Terms]:
        """A hold for each directory or database that contains one."""
        databases = {database: next(iter(held.values())) for database, held in self.rows.items()}
        found = dict(databases)
        for path, terms in (*self.paths.items(), *databases.items()):
            for parent in with_parents(path)[1:]:
                if parent in found:
                    break
                found[parent] = terms
        return found
