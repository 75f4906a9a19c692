"""A plan in the making, and the one way to take something out of it."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING

from sweeper._dataclass import dataclass
from sweeper.core.batch import Batch, Screen
from sweeper.core.confirmation import Confirmation
from sweeper.core.decision import RootVetoes
from sweeper.core.inventory import Inventory
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.ties import Tie, lasting_name
from sweeper.core.veto import Veto
from sweeper.host.context import RunContext
from sweeper.stores.holds import HoldGuard
from sweeper.stores.interface import Scan

if TYPE_CHECKING:
    from sweeper.planning.others.gate import OtherPolicies

Sieve = Callable[[Batch], Iterable[Batch]]
"""Returns the parts of a step that takes no item, each with its `veto` if it must stay."""
_FINDINGS = ("doubts", "doubted_ties", "approved", "over_max_delete")
"""The fields of an `Answer` that are copied to its `RootPlan`."""


@dataclass(frozen=True)
class Answer(RootVetoes):
    """What a gate says of one root. It can only keep more."""

    sieve: Sieve | None = None
    """For the root's other steps, which are known only once the last gate has answered."""
    rotations: Callable[[str], Veto | None] | None = None
    """Before the rules, which count a rotation's archive: what keeps a log from being rotated."""
    is_complete: bool = False
    """Acting on this answer cannot give the gate more to say."""

    # What the gate has found out, for the views and the verifier.
    problems: Sequence[Problem] = ()
    newest_bad: float | None = None
    doubts: Sequence[tuple[str | None, Problem]] = ()
    doubted_ties: Mapping[int, Tie] = field(default_factory=dict)
    approved: int = 0
    over_max_delete: int = 0


@dataclass(frozen=True)
class Draft:
    """A gate may look at all of it. Acting on an answer makes a new one."""

    plan: Plan
    scan: Scan
    context: RunContext
    inventories: Sequence[Inventory]
    """The scan's, as the gates before the rules leave them."""
    hold_guard: HoldGuard | None = None
    others: "OtherPolicies | None" = None
    """None if the config has no other policy."""
    confirmed: Confirmation | None = None
    by_rules: bool = True
    """False if a person has named what goes."""
    sieves: Mapping[str, Sequence[Sieve]] = field(default_factory=dict)
    """By root."""

    @cached_property
    def roots(self) -> dict[str, RootPlan]:
        """By path, once the rules have been applied."""
        return {root.inventory.root: root for root in self.plan.roots}

    def after_early_gate(self, gate: "EarlyGate") -> "Draft":
        """Returns a draft whose inventories have a gate's vetoes too, for the rules to read."""
        answers, kept = list(gate(self)), {each.root: each for each in self.inventories}
        for asked, answer in answers:
            inventory = kept[asked.root].cancelling(answer.rotations) if answer.rotations else kept[asked.root]
            kept[asked.root] = inventory.keeping(answer.by_entry)
        return replace(self, inventories=tuple(kept.values()))._noting(answers)

    def without(self, answers: Sequence[Answer]) -> "Draft":
        """Returns a draft in which all stays that a gate has vetoed. There is one answer for each root."""
        pairs = list(zip(self.plan.roots, answers, strict=True))
        roots = tuple(_with_findings(root.without(answer), answer) for root, answer in pairs)
        plan = replace(self.plan, roots=roots).adding(aborts=(answer.abort for answer in answers if answer.abort))
        return replace(self, plan=plan)._noting([(root.inventory, answer) for root, answer in pairs])

    def sifted(self, root: RootPlan, steps: Iterable[Batch]) -> list[Batch]:
        """Returns steps that take no item, as the gates so far leave them."""
        for sieve in self.sieves.get(root.inventory.root, ()):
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

    def _noting(self, answers: Sequence[tuple[Inventory, Answer]]) -> "Draft":
        sieves = dict(self.sieves)
        for inventory, answer in answers:
            if answer.sieve:
                sieves[inventory.root] = (*sieves.get(inventory.root, ()), answer.sieve)
        problems = dict.fromkeys([*self.plan.problems, *(each for _, answer in answers for each in answer.problems)])
        bad_times = (self.plan.newest_bad, *(answer.newest_bad for _, answer in answers))
        newest_bad = max((time for time in bad_times if time is not None), default=None)
        return replace(self, plan=replace(self.plan, problems=tuple(problems), newest_bad=newest_bad), sieves=sieves)


Gate = Callable[[Draft, RootPlan], Answer]
EarlyGate = Callable[[Draft], Iterable[tuple[Inventory, Answer]]]


def pass_through(draft: Draft, gates: Iterable[Gate], repeated: Container[Gate] = ()) -> Draft:
    """Asks each gate in turn. The `repeated` ones depend on what else goes, so they are asked whenever less does."""
    answered_at: dict[Gate, int] = {}  # how many entries were to go when it last had nothing to add
    for gate in gates:
        if gate in repeated:
            answered_at[gate] = -1
        else:
            draft = draft.without([gate(draft, root) for root in draft.plan.roots])
        while outdated := next((each for each, going in answered_at.items() if going != draft.plan.deletions), None):
            before, answers = draft.plan.deletions, [outdated(draft, root) for root in draft.plan.roots]
            draft = draft.without(answers)
            answered_at[outdated] = draft.plan.deletions if all(each.is_complete for each in answers) else before
    return draft


def _with_findings(root: RootPlan, answer: Answer) -> RootPlan:
    found = {key: value for key in _FINDINGS if (value := getattr(answer, key))}
    return replace(root, **found) if found else root


def screened(root: RootPlan, screen: Screen) -> Answer:
    """Returns the answer of a gate that judges one entry at a time, whether that is an item or part of another step."""
    vetoes = {}
    for listing, position, target in root.inventory.picked(root.delete_mask):
        if veto := screen(root.verb_of(index := listing.start + position), listing, position, target):
            vetoes[index] = veto
    return Answer(vetoes, sieve=lambda step: step.sift(screen))
