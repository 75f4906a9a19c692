"""What cron needs: a check that it reads /etc/cron.d, and `run --jitter`, since it has no delay of its own."""

import os
import shutil
import time

from sweeper.arming import files
from sweeper.config.model import Config
from sweeper.host.jitter import delay_of

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def cron_problem() -> str | None:
    """Returns why nothing would run the lines in /etc/cron.d, with the fix."""
    found = [path for name in ("cron", "crond") if (path := shutil.which(name, path=_SYSTEM_PATH))]
    if not found:
        return "cron is not installed here; install it, or arm timer instead"
    if all(map(_is_busybox, found)):
        return f"{found[0]} is BusyBox's, which never reads /etc/cron.d; install cronie, or run `sweeper daemon`"
    return None


def _is_busybox(path: str) -> bool:
    """Its commands are symlinks or hard links to one program."""
    busybox = shutil.which("busybox", path=_SYSTEM_PATH)
    is_hard_link = busybox is not None and os.path.samefile(path, busybox)
    return is_hard_link or os.path.basename(os.path.realpath(path)).startswith("busybox")


def wait_for_turn(config: Config, name: str) -> bool:
    """Sleeps for the policy's delay. Returns False if cron was disarmed or armed otherwise in that time."""
    before = _cron_arming()
    time.sleep(delay_of(name, config.policies[name]))
    return before is None or _cron_arming() == before


def _cron_arming() -> files.Arming | None:
    file = files.own_files(None).get(files.CRON_FILE)
    return files.recorded_arming(file) if file else None
