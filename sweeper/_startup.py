"""Makes a process of sweeper's own start and end quickly. Most of a small run is Python getting ready for it.

This changes the interpreter, so the Python API, which runs in somebody else's process, uses none of it.
"""

import atexit
import contextlib
import dataclasses
import gc
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

_Method = Callable[..., Any]


def prepare() -> None:
    """Call it before the engine is imported."""
    gc.set_threshold(200_000)  # imports make no garbage, and about half as many objects as this
    if sys.version_info < (3, 13):  # which compiles all the methods of a class in one go
        vars(dataclasses)["_create_fn"] = _deferred(vars(dataclasses)["_create_fn"])


def leave(code: int) -> NoReturn:
    """Exits as `sys.exit` does, after the threads and the exit handlers, but without freeing each object in turn."""

    def end() -> None:
        atexit.unregister(end)
        atexit._run_exitfuncs()
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)

    atexit.register(end)
    sys.exit(code)


def _deferred(compile_method: Callable[..., _Method]) -> Callable[..., _Method]:
    """Has each method of a dataclass compiled at its first call. A run defines about 500, and calls one in ten."""

    def create(name: str, *source: Any, **scope: Any) -> _Method:
        compiled: _Method | None = None

        def method(self: object, /, *args: object, **kwargs: object) -> Any:
            nonlocal compiled
            if compiled is None:
                compiled = compile_method(name, *source, **scope)
                compiled.__qualname__ = method.__qualname__
                for owner in type(self).__mro__:
                    if vars(owner).get(name) is method:
                        setattr(owner, name, compiled)
            return compiled(self, *args, **kwargs)

        method.__name__ = name
        return method

    return create
