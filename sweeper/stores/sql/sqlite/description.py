"""Describes a `rows` policy to the views. A row is named `DATABASE#TABLE/KEY`."""

import os
from collections.abc import Hashable, Iterator, Sequence

from sweeper._text import escape
from sweeper.config.model import Config
from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Inventory
from sweeper.linux.trace import is_within
from sweeper.stores.description import BackupFiles, Description, NonItem, Rule


class RowsDescription(Description[RowsPolicy]):
    noun = "row"
    has_sizes = False
    source_label = "Table"
    backup_suffix = ".bak"

    def selection_rules(self) -> Iterator[Rule]:
        yield "Age from", self.policy.time_column
        if self.policy.where:
            yield "Only where", " ".join(self.policy.where.split())

    def guard_rules(self) -> Iterator[Rule]:
        yield "Backup", f"before deleting; keeps {self.policy.backup_keep}" if self.policy.backup else "none"

    def selection_key(self) -> Hashable:
        return self.policy.where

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

    def data_file(self) -> str | None:
        return self._database()

    def backups(self, config: Config, name: str) -> BackupFiles | None:
        # Imported here because most views need no backups.
        from sweeper.stores.sql.sqlite.backup_steps import backup_directory
        from sweeper.stores.sql.sqlite.backup_store import BackupStore

        directory = os.path.realpath(backup_directory(self.policy, config))
        try:
            os.scandir(directory).close()
        except (FileNotFoundError, NotADirectoryError):
            return None
        names = BackupStore(directory, self._database(), name, self.backup_suffix).existing()
        return BackupFiles(directory, names, self.policy.backup_keep)

    def _database(self) -> str:
        """Returns the database's name as the log spells it."""
        return os.path.realpath(self.policy.database)


DESCRIPTION = RowsDescription
