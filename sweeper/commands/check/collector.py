"""Whether node_exporter, which has a user of its own, can get at the metrics file. The file itself is always 0644."""

import contextlib
import os
from pathlib import Path

_SEARCH, _READ = 0o1, 0o4


def closed_directory(metrics_file: str) -> str | None:
    """Returns a directory on the way that lets in none but root. A missing one will be made readable."""
    own = Path(os.path.realpath(os.path.dirname(metrics_file)))
    for directory in (*reversed(own.parents), own):
        with contextlib.suppress(OSError):
            if not _may_admit_others(directory, _SEARCH | _READ if directory == own else _SEARCH):
                return str(directory)
    return None


def _may_admit_others(directory: Path, needed: int) -> bool:
    """Any owner or group but root, and any ACL, may be the collector's."""
    status = directory.stat()
    if status.st_uid != 0 or status.st_mode & needed == needed:
        return True
    has_group = status.st_mode >> 3 & needed == needed
    return has_group and (status.st_gid != 0 or "system.posix_acl_access" in _attributes(directory))


def _attributes(directory: Path) -> list[str]:
    try:
        return os.listxattr(directory)
    except OSError:
        return []
