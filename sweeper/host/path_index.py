"""Finds what lies near a directory without a look at everything else."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from sweeper._text import with_parents

_T = TypeVar("_T")


class PathIndex(Generic[_T]):
    """Values by resolved path."""

    def __init__(self) -> None:
        self._at: dict[str, list[_T]] = {}
        self._beneath: dict[str, list[_T]] = {}

    def add(self, path: str, value: _T) -> None:
        self._at.setdefault(path, []).append(value)
        for above in with_parents(path):
            self._beneath.setdefault(above, []).append(value)

    def near(self, directory: str) -> Iterator[_T]:
        """Yields the values whose path is, contains or lies in a directory. One can come twice."""
        yield from self._beneath.get(directory, ())
        for path in with_parents(directory):
            yield from self._at.get(path, ())
