"""Makes a process of sweeper's own start and end quickly. Most of a small run is Python getting ready for it.

This changes the interpreter, so the Python API, which runs in somebody else's process, uses none of it.
"""

import atexit
import contextlib
import gc
import os
import sys
from typing import NoReturn


def prepare() -> None:
    """Call it before the engine is imported."""
    gc.set_threshold(200_000)  # imports make no garbage, and fewer objects than this


def leave(code: int) -> NoReturn:
    """Exits as `sys.exit` does, after the threads and the exit handlers, but without freeing each object in turn."""
    atexit.register(id, _Exit(code))  # Python lets go of the arguments once all the handlers have run
    sys.exit(code)


class _Exit:
    """Ends the process when it is freed."""

    def __init__(self, code: int) -> None:
        self._code = code

    def __del__(self) -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(self._code)
