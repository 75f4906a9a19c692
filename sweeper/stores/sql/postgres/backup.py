"""Saves what deletions remove and change as a script for psql, which puts it back.

Each transaction adds its rows and a new ending, which restores all the rows so far and quits. Once that is on disk,
a change of one byte turns the previous ending off. So the script is whole at every moment.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from sweeper.config.policy import RowsPolicy
from sweeper.databases.postgres import PostgresSession, array
from sweeper.databases.sql import encoded
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.linux.files import write_all
from sweeper.stores.sql.backups import BackupStore
from sweeper.stores.sql.postgres.effects import Saved
from sweeper.stores.sql.postgres.past import Changes
from sweeper.stores.sql.postgres.schema import Member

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
OBJECTS_TABLE = """\
CREATE TEMP TABLE sweeper_objects (object oid, start bigint, data bytea, owner text, grants text[]) ON COMMIT DROP;
"""
RESTORE_OBJECTS = """\
DO $sweeper$ DECLARE o record; g text; BEGIN
FOR o IN SELECT DISTINCT object, owner, grants FROM sweeper_objects
    WHERE NOT EXISTS (SELECT FROM pg_largeobject_metadata WHERE oid = object) LOOP
  PERFORM lo_create(o.object);
  PERFORM lo_put(object, start, data) FROM sweeper_objects WHERE object = o.object;
  FOREACH g IN ARRAY o.grants LOOP
    BEGIN EXECUTE 'GRANT ' || g; EXCEPTION WHEN undefined_object THEN RAISE WARNING '%', SQLERRM; END;
  END LOOP;
  BEGIN EXECUTE format('ALTER LARGE OBJECT %s OWNER TO %I', o.object, o.owner);
  EXCEPTION WHEN undefined_object OR insufficient_privilege THEN
    RAISE WARNING 'large object % does not go back to %: %', o.object, o.owner, SQLERRM;
  END;
END LOOP; END $sweeper$;
"""


class SavedRows(BackupStore):
    def __init__(self, session: PostgresSession, parents: Mapping[int, Collection[int]], context: RunContext) -> None:
        """`parents` has the oids of the tables that each table refers to."""
        super().__init__(context.policy_as(RowsPolicy), context.config, context.name, session.name, ".sql")
        self._header, self._parents = _HEADER.format(encoding=session.encoding), parents
        self._descriptor: int | None = None
        self._tables: dict[Member, SavedTable] = {}
        self._has_objects = False
        self._switch_at = 0

    def add(self, saved: Saved) -> None:
        """Returns once the rows are on disk, and part of the script."""
        if self._descriptor is None:
            raise SweeperError("no backup was begun, so nothing is deleted")
        try:
            previous = self._switch_at
            self._write(self._descriptor, self._blocks(saved))
            os.pwrite(self._descriptor, b"0", previous)
            os.fdatasync(self._descriptor)
        except OSError as error:
            raise SweeperError(f"cannot save the rows ({cause(error)}), so they stay; check backup_dir") from None

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _fill(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._write(descriptor, [self._header])

    def _write(self, descriptor: int, texts: Iterable[str]) -> None:
        for text in chain(texts, [_SWITCH]):
            write_all(descriptor, encoded(text))
        self._switch_at = os.lseek(descriptor, 0, os.SEEK_CUR)
        objects = RESTORE_OBJECTS if self._has_objects else ""
        rows = "".join(statements(list(self._tables.values()), self._parents))
        write_all(descriptor, encoded(f"1\n{objects}{rows}COMMIT;\n\\quit\n\\endif\n"))
        os.fdatasync(descriptor)

    def _blocks(self, saved: Saved) -> Iterator[str]:
        for member, rows in (*saved.rows, *((each.member, list(each.deleted.values())) for each in saved.changes)):
            if member not in self._tables:
                self._tables[member] = SavedTable(member, f"sweeper_{len(self._tables)}")
                yield self._tables[member].create()
            if rows:
                self._tables[member].has_rows = True
                yield _copy(f"{self._tables[member].name}_rows (saved)", _escaped("\0".join(rows)).replace("\0", "\n"))
        for changes in saved.changes:
            if changes.updated:
                table = self._tables[changes.member]
                table.changed.update(_changed_columns(changes))
                lines = ("\t".join(map(_escaped, pair)) for pair in changes.updated.values())
                yield _copy(f"{table.name}_changes (saved, left_as)", "\n".join(lines))
        if saved.chunks and not self._has_objects:
            self._has_objects = True
            yield OBJECTS_TABLE
        for each in saved.chunks:
            values = (str(each.object), str(each.start), f"\\x{each.data.hex()}", each.owner, array(each.grants))
            yield _copy("sweeper_objects", "\t".join(map(_escaped, values)))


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


@dataclass
class SavedTable:
    """The temporary tables that hold what a script has of one table."""

    member: Member
    name: str
    has_rows: bool = False
    changed: set[str] = field(default_factory=set)
    """The columns in which a row that stayed was changed."""

    def create(self) -> str:
        # The first is only a row type. It names the columns, so the script outlives the addition of others.
        name, columns = self.name, ", ".join(self.member.saved)
        return (
            f"CREATE TEMP TABLE {name} ON COMMIT DROP AS SELECT {columns} FROM {self.member.relation.sql} LIMIT 0;\n"
            f"CREATE TEMP TABLE {name}_rows (saved {name}, n bigserial) ON COMMIT DROP;\n"
            f"CREATE TEMP TABLE {name}_changes (saved {name}, left_as {name}, n bigserial) ON COMMIT DROP;\n"
        )

    def insert(self) -> str:
        """Leaves out the rows that are there: a commit may have failed after they were saved."""
        member, table = self.member, self.member.relation.only
        values = ", ".join(f"(s.saved).{name}" for name in member.inserted)
        if member.key:
            key = ", ".join(f"(s.saved).{name}" for name in member.key)
            rows = (
                f"SELECT DISTINCT ON ({key}) {values} FROM {self.name}_rows AS s\n"
                f"WHERE NOT EXISTS (SELECT FROM {table} t WHERE {self._same_key('s.saved')}) ORDER BY {key}, s.n"
            )
        else:
            missing = f"SELECT saved::text FROM {self.name}_rows EXCEPT ALL SELECT {member.text('t')} FROM {table} t"
            rows = f"SELECT {values} FROM (SELECT saved::{self.name} FROM ({missing}) AS missing) AS s"
        return f"INSERT INTO {member.relation.sql} ({', '.join(member.inserted)}) OVERRIDING SYSTEM VALUE\n{rows}"

    def revert(self) -> str:
        """Undoes the changes, the last first. A value that is no longer as the deletion left it stays."""
        member, table = self.member, self.member.relation.only
        is_left = {
            name: f"t.{name}::text IS NOT DISTINCT FROM (sweeper_c.left_as).{name}::text "
            f"AND t.{name}::text IS DISTINCT FROM (sweeper_c.saved).{name}::text"
            for name in sorted(self.changed)
        }
        values = ", ".join(
            f"{name} = CASE WHEN {test} THEN (sweeper_c.saved).{name} ELSE t.{name} END"
            for name, test in is_left.items()
        )
        if member.key:
            row = f"{self._same_key('sweeper_c.left_as')} AND ({' OR '.join(is_left.values())})"
        else:  # any row will do that is the same in all columns, while too few are as they were
            same = f"FROM {table} o WHERE {member.text('o')} ="
            row = (
                f"(t.tableoid, t.ctid) = (SELECT o.tableoid, o.ctid {same} sweeper_c.left_as::text LIMIT 1) "
                f"AND (SELECT count(*) {same} sweeper_c.saved::text) < sweeper_c.twins"
            )
        changes = (
            f"SELECT *, count(*) OVER (PARTITION BY saved::text) AS twins FROM {self.name}_changes ORDER BY n DESC"
        )
        return (
            f"DO $sweeper$ DECLARE sweeper_c record; BEGIN FOR sweeper_c IN {changes} LOOP\n"
            f"UPDATE {table} t SET {values}\nWHERE {row};\nEND LOOP; END $sweeper$;\n"
        )

    def _same_key(self, row: str) -> str:
        return " AND ".join(f"t.{name} = ({row}).{name}" for name in self.member.key)


def statements(tables: Sequence[SavedTable], parents: Mapping[int, Collection[int]]) -> Iterator[str]:
    """Yields the SQL for all rows. `parents` has the oids of the tables that each table refers to."""
    for group in _in_order([each for each in tables if each.has_rows], parents):
        *others, last = (each.insert() for each in group)
        steps = ",\n".join(f"sweeper_step_{number} AS ({insert})" for number, insert in enumerate(others))
        yield f"WITH {steps}\n{last};\n" if others else f"{last};\n"
    for group in _in_order([each for each in reversed(tables) if each.changed], parents):
        yield from (each.revert() for each in group)


def _in_order(tables: list[SavedTable], parents: Mapping[int, Collection[int]]) -> list[list[SavedTable]]:
    """Puts parents first. Tables in a cycle share a statement, since foreign keys are checked at its end."""
    present = {each.member.relation.oid for each in tables}
    graph = {oid: [each for each in parents.get(oid, ()) if each != oid] for oid in present}
    with contextlib.suppress(CycleError):
        order = list(TopologicalSorter(graph).static_order())
        return [[each for each in tables if each.member.relation.oid == oid] for oid in order if oid in present]
    return [tables]
