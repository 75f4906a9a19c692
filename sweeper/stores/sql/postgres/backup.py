"""Saves what deletions remove and change as a script for psql, which puts it back.

Each transaction adds its rows and a new ending, which restores all the rows so far and quits. Once that is on disk,
a change of one byte turns the previous ending off. So the script is whole at every moment.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from sweeper.databases.postgres import Session, array, encoded
from sweeper.errors import SweeperError, cause
from sweeper.linux.files import write_all
from sweeper.stores.sql.postgres.changes import Changes
from sweeper.stores.sql.postgres.restore import OBJECTS_TABLE, RESTORE_OBJECTS, SavedTable, statements
from sweeper.stores.sql.postgres.schema import Member
from sweeper.stores.sql.postgres.witness import Saved
from sweeper.stores.sql.sqlite.backup_store import BackupStore

_HEADER = """\
-- Rows that sweeper deleted. To put them back: psql -X -f THIS_FILE URL
-- Format 2
\\set ON_ERROR_STOP on
\\encoding {encoding}
BEGIN;
SET LOCAL DateStyle = ISO;
SET LOCAL IntervalStyle = postgres;
SET LOCAL extra_float_digits = 3;
SET CONSTRAINTS ALL DEFERRED;
"""
_SWITCH = "\\if "
_ESCAPES = (("\\", "\\\\"), ("\n", "\\n"), ("\r", "\\r"), ("\t", "\\t"))
_FIELD = re.compile(r'[(,]((?:"(?:[^"]|"")*")|[^,)]*)')


class SavedRows(BackupStore):
    def __init__(
        self, directory: str, session: Session, policy_name: str, parents: Mapping[int, Collection[int]]
    ) -> None:
        """`parents` has the oids of the tables that each table refers to."""
        super().__init__(directory, session.name, policy_name, ".sql")
        self._header, self._parents = _HEADER.format(encoding=session.encoding), parents
        self._descriptor: int | None = None
        self._tables: dict[Member, SavedTable] = {}
        self._has_objects = False
        self._switch_at = 0

    def make(self, directory: int) -> str:
        self._remove_partial(directory)  # of a run that was killed
        self._descriptor = os.open(self._partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
        try:
            self._write(self._descriptor, [self._header])
            return self._publish(directory)
        finally:
            self._remove_partial(directory)

    def add(self, saved: Sequence[tuple[Member, list[str]]], others: Saved) -> None:
        """Returns once the rows are on disk, and part of the script."""
        if self._descriptor is None:
            raise SweeperError("no backup was begun, so nothing is deleted")
        try:
            previous = self._switch_at
            self._write(self._descriptor, self._blocks(saved, others))
            os.pwrite(self._descriptor, b"0", previous)
            os.fdatasync(self._descriptor)
        except OSError as error:
            raise SweeperError(f"cannot save the rows ({cause(error)}), so they stay; check backup_dir") from None

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _write(self, descriptor: int, texts: Iterable[str]) -> None:
        for text in chain(texts, [_SWITCH]):
            write_all(descriptor, encoded(text))
        self._switch_at = os.lseek(descriptor, 0, os.SEEK_CUR)
        objects = RESTORE_OBJECTS if self._has_objects else ""
        rows = "".join(statements(list(self._tables.values()), self._parents))
        write_all(descriptor, encoded(f"1\n{objects}{rows}COMMIT;\n\\quit\n\\endif\n"))
        os.fdatasync(descriptor)

    def _blocks(self, saved: Sequence[tuple[Member, list[str]]], others: Saved) -> Iterator[str]:
        for member, rows in (*saved, *((each.member, list(each.deleted.values())) for each in others.changes)):
            if member not in self._tables:
                self._tables[member] = SavedTable(member, f"sweeper_{len(self._tables)}")
                yield self._tables[member].create()
            if rows:
                self._tables[member].has_rows = True
                yield _copy(f"{self._tables[member].name}_rows (saved)", _escaped("\0".join(rows)).replace("\0", "\n"))
        for changes in others.changes:
            if changes.updated:
                table = self._tables[changes.member]
                table.changed.update(_changed_columns(changes))
                lines = ("\t".join(map(_escaped, pair)) for pair in changes.updated.values())
                yield _copy(f"{table.name}_changes (saved, left_as)", "\n".join(lines))
        if others.chunks and not self._has_objects:
            self._has_objects = True
            yield OBJECTS_TABLE
        for each in others.chunks:
            values = (str(each.object), str(each.start), f"\\x{each.data.hex()}", each.owner, array(each.grants))
            yield _copy("sweeper_objects", "\t".join(map(_escaped, values)))

    def _remove_partial(self, directory: int) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._partial, dir_fd=directory)


def _copy(target: str, data: str) -> str:
    return f"COPY {target} FROM stdin;\n{data}\n\\.\n"


def _escaped(text: str) -> str:
    for character, escaped in _ESCAPES:
        if character in text:  # far quicker than a replacement that finds nothing
            text = text.replace(character, escaped)
    return text


def _changed_columns(changes: Changes) -> Iterator[str]:
    for before, after in changes.updated.values():
        for name, old, new in zip(changes.member.saved, _FIELD.findall(before), _FIELD.findall(after), strict=True):
            if old != new and name in changes.member.inserted:
                yield name
