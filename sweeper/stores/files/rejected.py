"""Counts the entries that `match` selects and `name_format` rejects: one slip in a format and nothing is cleaned."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from sweeper._text import escape
from sweeper.config.name_format import NameFormats
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.problem import Problem

SAMPLE = 500


@dataclass
class RejectedNames:
    count: int = 0
    example: str | None = None
    """The last in name order, which for dated names is the newest."""
    newest: list[tuple[str, float]] = field(default_factory=list)
    """Some names with their mtimes, as evidence for the doubts."""

    def add(self, count: int, sample: Sequence[tuple[str, float]]) -> None:
        """`sample` includes the last name."""
        self.count += count
        self.example = max(filter(None, (self.example, *(name for name, _ in sample))), default=None)
        self.newest += sample
        if len(self.newest) > 2 * SAMPLE:
            self.newest = sorted(self.newest, key=itemgetter(1, 0))[-SAMPLE:]

    def merge(self, more: "RejectedNames") -> None:
        self.add(more.count, more.newest)
        self.example = max(filter(None, (self.example, more.example)), default=None)

    def report(self, name_format: NameFormats, inventory: Inventory, result: ScanResult) -> None:
        """Adds a problem if every entry of a root is rejected, and a note if only some are."""
        if self.example is None:
            return
        inventory.items.rejected = sorted(self.newest)
        where, entries = escape(inventory.root), f"{self.count} {'entry' if self.count == 1 else 'entries'}"
        example = escape(f'"{self.example}" stops matching {name_format.mismatch(self.example)}')
        if len(inventory):
            result.notes.append(f"name_format rejects {entries} in {where}, which it leaves alone: {example}")
        else:
            message = f"name_format rejects every entry in {where} ({entries}), so nothing is cleaned: {example}"
            result.problems.append(Problem("nothing-selected", message))
