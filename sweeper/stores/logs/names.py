"""How archives are named: `run.log.20260505T140129Z.gz`, in UTC."""

import re
import time
from datetime import datetime

_ARCHIVE = re.compile(r"(.+)\.([0-9]{8}T[0-9]{6}Z)\.gz", re.S)


def archive_name(log: str, moment: int) -> str:
    return f"{log}.{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(moment))}.gz"


def parse_archive(name: str) -> tuple[str, float] | None:
    """Returns the log's name and the time of rotation, or None if this is not an archive's name."""
    match = _ARCHIVE.fullmatch(name)
    try:
        return (match[1], datetime.fromisoformat(match[2]).timestamp()) if match else None
    except ValueError:
        return None
