"""Describes a `rows` policy on PostgreSQL to the views. A row is named `URL#TABLE/KEY`."""

import contextlib
from collections.abc import Iterator, Sequence

from sweeper.config import postgres_urls
from sweeper.stores.description import Rule
from sweeper.stores.sql.description import RowsDescription
from sweeper.stores.sql.postgres.names import may_be_same, splits


class PostgresDescription(RowsDescription):
    backup_suffix = ".sql"

    def guard_rules(self) -> Iterator[Rule]:
        saved = f"the rows that go or change; keeps {self.policy.backup_keep}"
        yield "Backup", saved if self.policy.backup else "none"

    def parse_name(self, text: str) -> str | None:
        with contextlib.suppress(ValueError):
            database, rest = postgres_urls.parse_name(text)
            if database == self._database():
                return f"{database}#{rest}" if rest else database
        return None

    def may_cover_name(self, name: str) -> bool:
        database, _, rest = name.partition("#")
        tables = (table for table, _ in splits(rest))
        return database == self._database() and (not rest or any(may_be_same(t, self.policy.table) for t in tables))

    def may_cover_paths(self, paths: Sequence[str]) -> bool:
        return paths[0].endswith(self.backup_suffix)


DESCRIPTION = PostgresDescription
