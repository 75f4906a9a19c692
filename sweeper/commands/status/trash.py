"""The trash, as `status` shows it."""

from collections.abc import Callable
from dataclasses import dataclass

from sweeper._text import escape, utc_stamp
from sweeper.config.model import Config
from sweeper.operations.trash.summary import Totals, orphan_warning, read_totals
from sweeper.terminal.screen import Screen, Style


@dataclass(frozen=True)
class TrashSummary:
    policies: dict[str, Totals]
    warnings: list[str]

    @classmethod
    def of(cls, config: Config, names: list[str] | None) -> "TrashSummary":
        """With `names` None, trash whose policy is gone is included."""
        policies, problems = read_totals(config, names)
        orphans = (orphan_warning(config, name, totals) for name, totals in policies.items())
        return cls(policies, [*problems, *filter(None, orphans)])

    def show(self, screen: Screen, command: Callable[..., str]) -> None:
        if not (self.policies or self.warnings):
            return
        screen.heading("Trash")
        for name, totals in self.policies.items():
            expiry = "" if totals.expires is None else f"; the oldest stay until {utc_stamp(totals.expires)}"
            screen.prose(f"{escape(name)}: {totals}{expiry}", "  ")
        for warning in self.warnings:
            screen.prose(f"WARNING: {warning}", "  ", Style.NOTICE)
        screen.line(f"  To list it: {command('trash')}")
