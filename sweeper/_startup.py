"""Makes a process of sweeper's own start and end quickly. Most of a small run is Python getting ready for it.

This changes the interpreter, so the Python API, which runs in somebody else's process, uses none of it.
"""

import gc
import os
import sys
from typing import NoReturn


def prepare() -> None:
    """Call it before the engine is imported."""
    gc.set_threshold(200_000)  # imports make no garbage, and fewer objects than this


def leave(code: int) -> NoReturn:
    """Exits with this code, without searching all objects for garbage on the way out."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try once more, and then change the code
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()
    sys.exit(code)
