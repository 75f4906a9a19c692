"""Describes a `rows` policy to the views. A row is named `DATABASE#TABLE/KEY`."""

import os
from collections.abc import Hashable, Iterator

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
    backup_suffix: str

    def selection_rules(self) -> Iterator[Rule]:
        yield "Age from", self.policy.time_column
        if self.policy.where:
            yield "Only where", " ".join(self.policy.where.split())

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
        from sweeper.stores.sql.backups import BackupStore  # most views need no backups

        store = BackupStore(self.policy, config, name, self._database(), self.backup_suffix)
        try:
            os.scandir(store.directory).close()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return BackupFiles(store.directory, store.existing(), self.policy.backup_keep)

    def _database(self) -> str:
        """Returns the database's name as the log spells it."""
        return self.policy.server or os.path.realpath(self.policy.database)
