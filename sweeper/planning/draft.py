"""A plan in the making, and the one way to take something out of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING

from sweeper._dataclass import dataclass
from sweeper.core.batch import Batch, Screen
from sweeper.core.confirmation import Confirmation
from sweeper.core.decision import Reason, Series
from sweeper.core.inventory import Inventory, Listing
from sweeper.core.objection import Cause, Objection, Objections
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.rules.judge import keep_dependents
from sweeper.core.ties import Tie, lasting_name
from sweeper.errors import AbortError
from sweeper.host.context import RunContext
from sweeper.stores.holds import HoldGuard
from sweeper.stores.interface import Scan

Sieve = Callable[[Batch], Iterable[Batch]]
"""Returns the parts of a step that takes no item, each with its `veto` if it must stay."""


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
    sieve: Sieve | None = None
    """For the root's other steps, which are known only once the last gate has answered."""
    rotations: Callable[[str], Objection | None] | None = None
    """Before the rules, which count a rotation's archive: what keeps a log from being rotated."""
    is_complete: bool = False
    """Acting on this answer cannot give the gate more to say."""

    # What the gate has found out, for the views and the verifier.
    problems: Sequence[Problem] = ()
    doubts: Sequence[tuple[Series, Problem]] = ()
    doubted_ties: Mapping[int, Tie] = field(default_factory=dict)
    newest_bad: float | None = None
    approved: int = 0
    over_max_delete: int = 0


@dataclass
class Draft:
    """A gate may look at all of it, and changes none of it."""

    plan: Plan
    scan: Scan
    context: RunContext
    hold_guard: HoldGuard | None = None
    confirmed: Confirmation | None = None
    by_rules: bool = True
    """False if a person has named what goes."""
    _sieves: dict[str, list[Sieve]] = field(default_factory=dict)
    _repeated: dict["Gate", int] = field(default_factory=dict)
    """The gates that are asked again, each with how many entries were to go when it last had nothing to add."""

    @cached_property
    def others(self) -> "OtherPolicies | None":
        """None if the config has no other policy."""
        if len(self.context.config.policies) == 1:
            return None
        from sweeper.planning.others.gate import OtherPolicies

        return OtherPolicies(self)

    @cached_property
    def roots(self) -> dict[str, RootPlan]:
        """By path, once the rules have been applied."""
        return {root.inventory.root: root for root in self.plan.roots}

    def screen_scan(self, gate: "EarlyGate") -> None:
        """Acts on the answers of a gate that comes before the rules."""
        for inventory, vetoes in gate(self):
            if vetoes.rotations:
                _cancel_rotations(inventory, vetoes.rotations)
            inventory.veto(vetoes.objections)
            self._note(inventory, vetoes)

    def pass_through(self, gate: "Gate", *, repeats: bool = False) -> None:
        """Keeps what a gate vetoes, and all that cannot go without that.

        With `repeats`, the gate is asked again whenever less goes, since its answer depends on what else does.
        """
        if repeats:
            self._repeated[gate] = -1
        else:
            self._ask(gate)
        while outdated := [each for each, going in self._repeated.items() if going != self.plan.deletions]:
            before = self.plan.deletions
            is_complete = self._ask(outdated[0])
            self._repeated[outdated[0]] = self.plan.deletions if is_complete else before

    def sifted(self, root: RootPlan, steps: Iterable[Batch]) -> list[Batch]:
        """Returns steps that take no item, as the gates so far leave them."""
        for sieve in self._sieves.get(root.inventory.root, ()):
            steps = [part for step in steps for part in sieve(step)]
        return list(steps)

    def other_ties(self, root: RootPlan) -> list[tuple[int, Tie]]:
        """Returns the places that the entries which go have in a doubt's chains, and in other policies."""
        doubted = [(index, tie) for index, tie in root.doubted_ties.items() if root.delete_mask[index]]
        return doubted + (self.others.ties(root) if self.others else [])

    def others_left(self, root: RootPlan) -> list[tuple[str, Tie]]:
        """Returns the lasting names and ties of what stays of those."""
        name_of, staying = root.decision.items.name_of, filterfalse(root.delete_mask.__getitem__, root.doubted_ties)
        doubted = [(lasting_name(name_of(index)), root.doubted_ties[index]) for index in staying]
        return doubted + list(self.others.left_behind(root) if self.others else ())

    def report(self, *problems: Problem) -> None:
        if new := [each for each in dict.fromkeys(problems) if each not in self.plan.problems]:
            self.plan = self.plan.adding(problems=new)

    def abort(self, roots: Iterable[RootPlan], abort: AbortError) -> None:
        self.plan = self.plan.adding(aborts=[abort])
        for root in roots:
            root.stop(abort)

    def _ask(self, gate: "Gate") -> bool:
        answers = [(root, gate(self, root)) for root in self.plan.roots]
        for root, vetoes in answers:
            self._keep(root, vetoes)
            self._note(root.inventory, vetoes)
        return all(vetoes.is_complete for _, vetoes in answers)

    def _keep(self, root: RootPlan, vetoes: Vetoes) -> None:
        decision = root.decision
        for index, reason in vetoes.reasons.items():
            assert not reason.is_candidate
            decision.reasons[index] = reason
        decision.doubted.update(vetoes.reasons)
        for series, abort in vetoes.aborted_series:
            series.abort = abort
        root.inventory.veto(vetoes.objections)
        root.has_late_vetoes |= bool(vetoes.objections)
        if vetoes.objections or vetoes.reasons or vetoes.aborted_series:
            keep_dependents(decision, root.inventory.objections)
        if vetoes.abort:
            self.abort([root], vetoes.abort)
        root.doubted_ties = root.doubted_ties or vetoes.doubted_ties
        root.approved = root.approved or vetoes.approved
        root.over_max_delete = root.over_max_delete or vetoes.over_max_delete

    def _note(self, inventory: Inventory, vetoes: Vetoes) -> None:
        if vetoes.sieve:
            self._sieves.setdefault(inventory.root, []).append(vetoes.sieve)
        for series, problem in vetoes.doubts:
            series.doubts.append(problem)
        self.report(*vetoes.problems, *(problem for _, problem in vetoes.doubts))
        if (newest := vetoes.newest_bad) is not None:
            self.plan = replace(self.plan, newest_bad=max(newest, self.plan.newest_bad or newest))


Gate = Callable[[Draft, RootPlan], Vetoes]
EarlyGate = Callable[[Draft], Iterable[tuple[Inventory, Vetoes]]]


def screened(root: RootPlan, screen: Screen) -> Vetoes:
    """Returns the answer of a gate that judges one entry at a time, whether that is an item or part of another step."""
    objections = {}
    for listing, position, target in root.inventory.picked(root.delete_mask):
        if objection := screen(root.verb_of(index := listing.start + position), listing, position, target):
            objections[index] = objection
    return Vetoes(objections, sieve=lambda step: step.sift(screen))


def _cancel_rotations(inventory: Inventory, objection_to: Callable[[str], Objection | None]) -> None:
    """Vetoes the logs that a guard objects to. Their planned archives then take neither a slot nor space."""
    cancelled = {}
    for index, step in inventory.unmade.items():
        if objection := objection_to(step.targets()[0]):
            step.veto, cancelled[index] = objection, inventory.objections[index]._replace(cause=Cause.NOT_MADE)
    if cancelled:
        inventory.veto(cancelled)
        inventory.listings = [  # each has a listing of its own, which now weighs nothing
            Listing(prefix=each.prefix, packed_names=each.packed_names, start=each.start)
            if each.start in cancelled
            else each
            for each in inventory.listings
        ]
