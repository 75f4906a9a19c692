"""Describes a `rows` policy on SQLite to the views."""

import os
from collections.abc import Iterator, Sequence

from sweeper.linux.trace import is_within
from sweeper.stores.description import Rule
from sweeper.stores.sql.description import RowsDescription


class SqliteDescription(RowsDescription):
    backup_suffix = ".bak"

    def guard_rules(self) -> Iterator[Rule]:
        yield "Backup", f"before deleting; keeps {self.policy.backup_keep}" if self.policy.backup else "none"

    def parse_name(self, text: str) -> str | None:
        database = self._database()
        for position in (position for position, character in enumerate(text) if character == "#"):
            if os.path.realpath(text[:position]) == database:
                return database + text[position:]
        return None

    def may_cover_name(self, name: str) -> bool:
        return is_within(name.lower(), f"{self._database()}#{self.policy.table}".lower())  # as SQLite compares names

    def may_cover_paths(self, paths: Sequence[str]) -> bool:
        return paths[0].endswith(self.backup_suffix) or any(is_within(self._database(), path) for path in paths)

    def data_file(self) -> str | None:
        return self._database()


DESCRIPTION = SqliteDescription
