"""Tells an armed sweep that another unit sends its alerts."""

import os
import re

from sweeper.arming import files
from sweeper.linux.procfs import own_unit


def is_left_to_unit() -> bool:
    """Whether this process is in a sweep's unit, and sweeper-notify.service is there to send for it."""
    return bool(re.fullmatch(r"sweeper(@.+)?\.service", own_unit() or "")) and os.path.exists(files.SENDER_UNIT)
