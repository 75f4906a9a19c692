"""How archives are named: `run.log.20260505T140129Z.gz`, in UTC."""

import re
import time
from datetime import datetime

from sweeper.config.globs import GLOBSTAR, Pattern
from sweeper.config.policy import LogfilePolicy, PathsPolicy, RootedPolicy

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


def with_archives(patterns: tuple[Pattern, ...]) -> tuple[Pattern, ...]:
    """Returns patterns for the logs and for their archives. A final ** already covers both."""
    return (*patterns, *((*each[:-1], f"{each[-1]}.*Z.gz") for each in patterns if each[-1] != GLOBSTAR))


def logs_and_archives(policy: LogfilePolicy) -> PathsPolicy:
    """Returns the `paths` policy that selects a logfile policy's logs and their archives."""
    shared = {key: getattr(policy, key) for key in RootedPolicy.model_fields}
    return PathsPolicy(root="/", type="file").model_copy(update={**shared, "match": with_archives(policy.match)})
