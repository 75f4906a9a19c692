"""The backups that a policy has made. They are not its items, but they take space and get deleted."""

from sweeper.stores.description import BackupFiles
from sweeper.stores.registry import describe
from sweeper.views.preview import Preview

OLD_BACKUP = "old backup"
"""The one kind of ALSO line whose target is a file that was removed."""


def backups_of(preview: Preview) -> BackupFiles | None:
    """Returns the backups of a policy that could be scanned. Raises `OSError` if they cannot be listed."""
    return describe(preview.policy).backups(preview.config, preview.name) if preview.roots else None
