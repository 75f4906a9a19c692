"""Adds up each policy's trash for the metrics. `sweeper.stores.files.trash.format` describes what is read here."""

import contextlib
import glob
import json
import os
import re
from functools import lru_cache

from sweeper.linux.files import open_private, read_file

_DAMAGE = (OSError, ValueError, LookupError, TypeError, RecursionError)


def trash_sizes(state_dir: str) -> dict[str, tuple[int, int]]:
    """Returns the items and bytes of each policy, present or gone. What cannot be read is left out."""
    totals: dict[str, tuple[int, int]] = {}
    for record in glob.glob("trash-*.path", root_dir=state_dir):
        with contextlib.suppress(*_DAMAGE), os.scandir(read_file(os.path.join(state_dir, record))) as batches:
            for batch in batches:
                with contextlib.suppress(*_DAMAGE):
                    status = batch.stat(follow_symlinks=False)
                    names = frozenset(os.listdir(batch.path))
                    policy, sizes = _manifest(os.fsdecode(batch.path), status.st_ino)
                    present = [sizes[int(name)] for name in names if name.isdigit()]
                    items, size = totals.get(policy, (0, 0))
                    totals[policy] = items + len(present), size + sum(present)
    return totals


@lru_cache(maxsize=4096)
def _manifest(batch: str, _inode: int) -> tuple[str, list[int]]:
    """Cached, or a run of N policies would parse each manifest N times. A manifest never changes."""
    with open(open_private(os.path.join(batch, "manifest"), os.O_RDONLY), "rb") as file:
        head, body = json.loads(file.readline()), json.loads(file.readline())
    if head["version"] != 1 or not re.fullmatch(r"[\w.-]+", head["policy"]):
        raise ValueError(batch)
    return head["policy"], list(map(int, body["sizes"]))
