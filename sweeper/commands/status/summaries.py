"""The holds and the trash, as `status` shows them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sweeper._text import escape, utc_stamp
from sweeper.config.model import Config
from sweeper.core.holds import Hold
from sweeper.operations.trash.contents import Totals, orphan_warning, read_totals
from sweeper.records.holds.store import HoldsError, active_holds
from sweeper.terminal.screen import Screen, Style
from sweeper.views.holds import hold_as_dict, in_order, show_holds

_MOST_SHOWN = 10


class HoldSummary(NamedTuple):
    holds: list[Hold]
    error: HoldsError | None = None

    @classmethod
    def of(cls, config: Config, now: float) -> "HoldSummary":
        try:
            return cls(active_holds(config, now))
        except HoldsError as error:
            return cls([], error)

    @property
    def problems(self) -> list[str]:
        """A file that only this user cannot read stops no run."""
        return [f"nothing is deleted, as {escape(str(self.error))}"] if self.error and not self.error.is_denied else []

    def as_json(self) -> list[dict[str, Any]] | None:
        return None if self.error else list(map(hold_as_dict, in_order(self.holds)))

    def show(self, screen: Screen, config: Config, now: float) -> None:
        if self.error:
            screen.heading("Holds: unknown")
            screen.prose(escape(str(self.error)), "  ", Style.NOTICE)
        elif self.holds:
            screen.heading(f"Holds: {len(self.holds)}")
            show_holds(screen, self.holds, now, _MOST_SHOWN, config.command("hold", "--list"))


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
