"""The copies that a `rows` policy has made of its database. They are not its items, but they take space and go."""

import os

from sweeper.config.policy import RowsPolicy
from sweeper.report.preview import Preview
from sweeper.stores.database import Database
from sweeper.stores.rows.backup import Backups
from sweeper.stores.rows.chores import backup_directory

OLD_BACKUP = "old backup"
"""The one kind of ALSO line whose target is a file that was removed."""


def backups_of(preview: Preview) -> tuple[str, list[str]]:
    """Their directory and their names, oldest first. Raises `OSError` if it cannot be read."""
    if not (isinstance(preview.policy, RowsPolicy) and preview.plan and preview.roots):
        return "/", []
    request = preview.plan.store.request
    directory = os.path.realpath(backup_directory(preview.policy, request))
    try:
        os.scandir(directory).close()
    except (FileNotFoundError, NotADirectoryError):
        return directory, []
    return directory, Backups(directory, Database(preview.policy.database), preview.name).existing()
