"""Describes a `rows` policy to the views. A row is named `DATABASE#TABLE/KEY`, with a path or a URL."""

import contextlib
import os
from collections.abc import Hashable, Iterator, Sequence

from sweeper._text import escape
from sweeper.config import postgres_urls
from sweeper.config.model import Config
from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Inventory
from sweeper.databases.sql import may_be_same, splits
from sweeper.linux.trace import is_within
from sweeper.stores.description import BackupFiles, Description, NonItem, Rule
from sweeper.stores.sql.backups import BackupStore, database_of


class RowsDescription(Description[RowsPolicy]):
    noun = "row"
    has_sizes = False
    source_label = "Table"
    backup_suffix: str
    backup_words: str

    def selection_rules(self) -> Iterator[Rule]:
        yield "Age from", self.policy.time_column
        if self.policy.where:
            yield "Only where", " ".join(self.policy.where.split())

    def guard_rules(self) -> Iterator[Rule]:
        yield "Backup", f"{self.backup_words}; keeps {self.policy.backup_keep}" if self.policy.backup else "none"

    def selection_key(self) -> Hashable:
        return self.policy.where

    def find(self, inventory: Inventory, name: str) -> int | None:
        # A key may contain slashes, so no row lies in another.
        for listing, span in inventory.spans():
            if name.startswith(listing.prefix) and (key := name[len(listing.prefix) :]) in (keys := listing.names()):
                return span[keys.index(key)]
        return None

    def lies_in(self, name: str, container: str) -> bool:
        return is_within(name, container) or name.startswith(container + "#")

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        if not self.may_cover_name(name):
            return None
        unmet = f", or it does not meet the condition {escape(self.policy.where)}" if self.policy.where else ""
        return NonItem(f"The table has no such row{unmet}.")

    def backups(self, config: Config, name: str) -> BackupFiles | None:
        store = BackupStore(self.policy, config, name, database_of(self.policy), self.backup_suffix)
        try:
            os.scandir(store.directory).close()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return BackupFiles(store.directory, store.existing(), self.policy.backup_keep)


class SqliteDescription(RowsDescription):
    backup_suffix = ".bak"
    backup_words = "before deleting"

    def parse_name(self, text: str) -> str | None:
        database = database_of(self.policy)
        for position in (position for position, character in enumerate(text) if character == "#"):
            if os.path.realpath(text[:position]) == database:
                return database + text[position:]
        return None

    def may_cover_name(self, name: str) -> bool:
        return is_within(
            name.lower(), f"{database_of(self.policy)}#{self.policy.table}".lower()
        )  # as SQLite compares names

    def may_cover_paths(self, paths: Sequence[str]) -> bool:
        return paths[0].endswith(self.backup_suffix) or any(is_within(database_of(self.policy), path) for path in paths)

    def data_file(self) -> str | None:
        return database_of(self.policy)


class PostgresDescription(RowsDescription):
    backup_suffix = ".sql"
    backup_words = "the rows that go or change"

    def parse_name(self, text: str) -> str | None:
        with contextlib.suppress(ValueError):
            database, rest = postgres_urls.parse_name(text)
            if database == database_of(self.policy):
                return f"{database}#{rest}" if rest else database
        return None

    def may_cover_name(self, name: str) -> bool:
        database, _, rest = name.partition("#")
        tables = (table for table, _ in splits(rest))
        return database == database_of(self.policy) and (
            not rest or any(may_be_same(t, self.policy.table) for t in tables)
        )

    def may_cover_paths(self, paths: Sequence[str]) -> bool:
        return paths[0].endswith(self.backup_suffix)


def describe(policy: RowsPolicy) -> RowsDescription:
    return PostgresDescription(policy) if policy.server else SqliteDescription(policy)


DESCRIPTION = describe
