"""A plan in the making, and the one way to take something out of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sweeper.core.confirmation import Confirmation
from sweeper.core.decision import Series
from sweeper.core.objection import TARGET_STAYS, Objections
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.judge import keep_dependents
from sweeper.errors import AbortError
from sweeper.host.context import RunContext
from sweeper.stores.holds import HoldGuard
from sweeper.stores.interface import Scan

if TYPE_CHECKING:
    from sweeper.planning.others.gate import OtherPolicies


@dataclass(frozen=True)
class Vetoes:
    """A gate's answer for one root. It can only keep more."""

    objections: Objections = field(default_factory=dict)
    """These entries stay, each with a SKIPPED line."""
    reasons: Mapping[int, Reason] = field(default_factory=dict)
    """These stay without a line, as if a rule kept them."""
    aborted_series: Sequence[tuple[Series, AbortError]] = ()
    abort: AbortError | None = None
    """Nothing goes in the root."""

    def __bool__(self) -> bool:
        return bool(self.objections or self.reasons or self.aborted_series or self.abort)


@dataclass
class Draft:
    """All that a gate may look at."""

    plan: Plan
    scan: Scan
    context: RunContext
    hold_guard: HoldGuard | None = None
    confirmed: Confirmation | None = None
    by_rules: bool = True
    """False if a person has named what goes."""
    others: "OtherPolicies | None" = None
    """None if the config has no other policy."""
    _is_vetted: bool = False

    def pass_through(self, gate: "Gate") -> None:
        self.take_out([(root, gate(self, root)) for root in self.plan.roots])

    def take_out(self, found: Iterable[tuple[RootPlan, Vetoes]]) -> None:
        """Keeps what is vetoed, and all that cannot go without it."""
        vetoed = [(root, vetoes) for root, vetoes in found if vetoes]
        for root, vetoes in vetoed:
            self._keep(root, vetoes)
        if vetoed or not self._is_vetted:
            self._is_vetted = True
            for root in self.plan.roots:
                self._keep(root, Vetoes(self.scan.check_deletion_set(root.inventory, root.delete_mask)))
            self._keep_links_to_other_roots()

    def _keep_links_to_other_roots(self) -> None:
        masks = {root.inventory.root: root.delete_mask for root in self.plan.roots}
        for root in self.plan.roots:
            links = root.inventory.links_to_other_roots.items()
            self._keep(root, Vetoes({link: TARGET_STAYS for link, (other, at) in links if not masks[other][at]}))

    def _keep(self, root: RootPlan, vetoes: Vetoes) -> None:
        decision = root.decision
        for index, reason in vetoes.reasons.items():
            assert not reason.is_candidate
            decision.reasons[index] = reason
        decision.doubted.update(vetoes.reasons)
        for series, abort in vetoes.aborted_series:
            series.abort = abort
        root.inventory.veto(vetoes.objections)
        root.has_late_holds |= bool(vetoes.objections)
        if vetoes.objections or vetoes.reasons or vetoes.aborted_series:
            keep_dependents(decision, root.inventory.objections)
        if vetoes.abort:
            self.plan.abort([root], vetoes.abort)


Gate = Callable[[Draft, RootPlan], Vetoes]
"""Looks at what is to go, and may add problems to the plan. Only `Draft.take_out` acts on its answer."""
