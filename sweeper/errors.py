"""Errors meant for people: each message names the cause and the fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

AbortId = Literal[
    "root",
    "min-keep",
    "no-valid-item",
    "max-delete",
    "min-free",
    "current",
    "tier",
    "active",
    "time-format",
    "atime",
    "in-use",
    "self",
    "trash",
    "move-to",
    "verify",
]
"""The word in an ABORT line."""


class SweeperError(Exception):
    """Something failed."""


class UsageError(SweeperError):
    """The request makes no sense, so nothing ran."""


class ConfigError(UsageError):
    """The config cannot be used. `problems` has one sentence for each fault."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class AbortError(SweeperError):
    """A policy guard objects: nothing in that root may be deleted."""

    def __init__(self, guard: AbortId, message: str) -> None:
        super().__init__(guard, message)
        self.guard: AbortId = guard
        self.message = message

    def __str__(self) -> str:
        return self.message


class StaleIndexError(SweeperError):
    """The directory index cannot tell what is asked about a directory. A run then scans in full."""

    def __str__(self) -> str:
        return f"the index does not tell enough about {self.args[0]}; run without --incremental"


class BusyError(SweeperError):
    """The same policy is already running."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Goes around the import of an optional library, and turns its absence into advice."""
    try:
        yield
    except ImportError as error:
        problem = f"{error.name} is not installed" if isinstance(error, ModuleNotFoundError) else "it does not load"
        raise SweeperError(
            f"{purpose} needs the extra '{extra}', and {problem}; "
            f"in sweeper's source, run ./install.sh --extras {extra} or pip install '.[{extra}]'"
        ) from None


def cause(error: BaseException) -> str:
    """The reason alone, without the errno and file name that `str` adds."""
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)
