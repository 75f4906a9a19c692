"""Tracks the entries of a restore that must stay in the trash, because one that they need cannot come back."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from sweeper.core.ties import Tie


class TiedEntry(NamedTuple):
    location: str
    """In the trash."""
    path: str
    """Its former one."""
    ties: Sequence[Tie]


class Stranded:
    def __init__(self, read: Callable[[], Iterable[TiedEntry]]) -> None:
        """`read` yields the tied entries of the restore. It is only called once one fails."""
        self._read = read
        self.reasons: dict[str, str] = {}
        """Why each entry stays, by its location."""

    def add(self, location: str, problem: str) -> None:
        """Notes an entry that cannot come back. Its set and the later members of its chain stay with it."""
        if location in self.reasons or not (failed := self._entries.get(location)):
            return
        self.reasons[location], waiting = problem, [failed]
        for name, place in (tie for entry in waiting for tie in entry.ties):
            members = self._members[name]
            while members and members[-1][0] >= place:
                if (entry := members.pop()[1]).location not in self.reasons:
                    self.reasons[entry.location] = f"it needs {failed.path}, which cannot come back"
                    waiting.append(entry)

    @cached_property
    def _entries(self) -> dict[str, TiedEntry]:
        return {each.location: each for each in self._read()}

    @cached_property
    def _members(self) -> dict[str, list[tuple[int, TiedEntry]]]:
        """Those of each chain that may still come, in order, with their places."""
        found: dict[str, list[tuple[int, TiedEntry]]] = {}
        for (name, place), entry in sorted((tie, each) for each in self._entries.values() for tie in each.ties):
            found.setdefault(name, []).append((place, entry))
        return found
