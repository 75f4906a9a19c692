"""The backups that a policy has made. They are not its items, but they take space and get deleted."""

from sweeper.commands.views.preview import Preview
from sweeper.stores.description import BackupFiles
from sweeper.stores.registry import describe

OLD_BACKUP = "old backup"
"""The one kind of ALSO line whose target is a file that was removed."""


def backups_of(preview: Preview) -> BackupFiles | None:
    """Returns the backups of a policy that could be scanned. Raises `OSError` if they cannot be listed."""
    return describe(preview.policy).backups(preview.config, preview.name) if preview.roots else None
