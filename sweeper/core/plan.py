"""The plan: what a dry run prints, a real run carries out, and every view reads."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.config.policy import Policy
from sweeper.core.batch import Batch
from sweeper.core.compact import Packed
from sweeper.core.decision import CANDIDATES, Decision, Reason, RootVetoes, Series, count_ones
from sweeper.core.edit import ClockJump, Edit
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory
from sweeper.core.problem import Problem
from sweeper.core.ties import Tie
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto, Vetoes
from sweeper.core.weight import Freed
from sweeper.errors import AbortError

VetoLookup = Callable[[int], Veto | None]
"""Returns what keeps the entry with an index, if anything does."""


class ItemVerdict(NamedTuple):
    """What the plan does with one item, and why."""

    target: str
    time: float
    reason: Reason
    goes: bool
    veto: Veto | None
    """What keeps a candidate: an item guard, or the policy guard that aborted."""

    @property
    def rule(self) -> str:
        """The word for `reason`. The rules set a held entry aside just as they do a marked one."""
        is_held = self.veto is not None and self.veto.guard == "hold"
        return "hold" if is_held and self.reason is Reason.KEEP_MARKER else self.reason.key


@dataclass(frozen=True)
class RootPlan:
    inventory: Inventory
    decision: Decision
    is_short_of_space: bool = False
    """`min_free` is not met on its filesystem."""
    known_to_min_free: Vetoes | None = None
    """The vetoes that `min_free` has allowed for, if it has added any to the inventory's."""
    expiry: Sequence[Batch] = ()
    """The trash whose time is up."""
    early_expiry: Sequence[tuple[float, Batch]] = ()
    """The trash that `min_free` takes, with the time when it was trashed."""
    outright: Set[int] = frozenset()
    """Due entries that bypass the trash, because `min_free` needs their space."""
    doubts: Sequence[tuple[str | None, Problem]] = ()
    """Each with the group of its series."""
    approved: int = 0
    """How many deletions a person has accepted for one run, on top of `max_delete`."""
    over_max_delete: int = 0
    """If `max_delete` aborts the root, how many items would have gone."""
    doubted_ties: Mapping[int, Tie] = field(default_factory=dict)
    """The places of entries in the chains that only a doubt sees."""
    other_ties: Sequence[tuple[int, Tie]] = ()
    """The places of entries that go in those, and in other policies' sets and chains. One entry can have several."""
    others_left: Sequence[tuple[str, Tie]] = ()
    """The lasting names and ties of what stays of those chains."""
    other_sets: Sequence["OtherSet"] = ()
    """The sets of other policies that go, if that takes several entries."""

    @classmethod
    def without_items(cls, inventory: Inventory, policy: Policy, now: float) -> "RootPlan":
        """For work on the trash alone."""
        return cls(inventory, Decision(inventory.items, policy, now, b""))

    def without(self, more: RootVetoes) -> "RootPlan":
        """Returns a copy in which the vetoed entries stay, and so does all that is tied to them."""
        if not more:
            return self
        vetoes = self.decision.vetoes.plus(more, self.inventory.items.owners)
        return replace(self, decision=self.decision.given(self.decision.rule_reasons, vetoes))

    @property
    def delete_mask(self) -> bytes:
        return self.decision.delete_mask

    @property
    def vetoes(self) -> Vetoes:
        return self.decision.vetoes.by_entry

    @property
    def abort(self) -> AbortError | None:
        """Set when the whole root is aborted. Single series can abort too."""
        return self.decision.vetoes.abort

    @property
    def aborted(self) -> list[tuple[Series, AbortError]]:
        return [(series, abort) for series in self.decision.series if (abort := self.decision.abort_of(series))]

    def has_late_vetoes(self, known: Vetoes) -> bool:
        """Whether some items may stay that a limit had counted as gone, when it knew of only these vetoes."""
        return self.vetoes != known or any(each.is_deferred for each in known.values())

    @property
    def takes_extra_steps(self) -> bool:
        """Whether anything is done here: neither the root nor every series in it is aborted."""
        return not self.decision.aborts or bool(self.decision.open_series())

    def verb_of(self, index: int) -> Verb:
        """Returns what is done with an entry that goes."""
        reason = self.decision.reasons[index]
        needs_space = self._verb.is_undoable and (reason == Reason.MIN_FREE or index in self.outright)
        return Verb.DELETE if needs_space or reason == Reason.UNFINISHED else self._verb

    def goes_to_trash(self, index: int) -> bool:
        return self.verb_of(index).is_undoable

    @cached_property
    def _verb(self) -> Verb:
        return Verb.of(self.decision.policy)

    def skipped(self) -> Iterator[tuple[int, Veto]]:
        """Yields the candidates that an item guard keeps, outside aborted series."""
        veto_on, vetoes = self.veto_lookup(), self.vetoes
        for index in sorted(vetoes):
            if not self.decision.stays(index) and veto_on(index) is vetoes[index]:
                yield index, vetoes[index]

    def kept_by_abort(self) -> Iterator[int]:
        """Yields the candidates in aborted series."""
        return chain.from_iterable(self.decision.with_reason(each.members, *CANDIDATES) for each, _ in self.aborted)

    def veto_lookup(self) -> VetoLookup:
        """For a candidate in an aborted series it gives the abort, and for any other entry what an item guard said."""
        if not self.decision.aborts:
            return self.vetoes.get
        found = list(map(self.vetoes.get, range(len(self.inventory))))  # far smaller than a dict
        for series, abort in self.aborted:
            veto = Veto(abort.guard, abort.message)
            for index in self.decision.with_reason(series.members, *CANDIDATES):
                found[index] = veto
        return found.__getitem__

    def verdict(self, index: int) -> ItemVerdict:
        return self._verdict(index, self.inventory.target(index), self.veto_lookup()(index))

    def verdicts(self) -> Iterator[ItemVerdict]:
        """Yields a verdict for each entry, in index order."""
        veto_on, targets = self.veto_lookup(), self.inventory.targets()
        return (self._verdict(index, target, veto_on(index)) for index, target in enumerate(targets))

    def _verdict(self, index: int, target: str, veto: Veto | None) -> ItemVerdict:
        reason = Reason(self.decision.reasons[index])
        return ItemVerdict(target, self.inventory.items.times[index], reason, bool(self.delete_mask[index]), veto)


class OtherRoot(NamedTuple):
    name: str
    policy: Policy
    inventory: Inventory
    emptied: Iterable[int] = ()
    """The directories in which the running policy selects every file. One is as good as gone once those are."""


class OtherSet(NamedTuple):
    root: OtherRoot
    targets: Sequence[str]
    """Its items, without their companions."""
    entries: Sequence[int]
    """Those of the running policy that are or contain them."""


class Lapsed(NamedTuple):
    targets: Packed
    veto: Veto
    are_items: bool = False
    """They are still in an inventory."""


class Step(NamedTuple):
    root: RootPlan
    batch: Batch


class Stage(NamedTuple):
    """Steps that all end before those of the next stage start."""

    steps: Sequence[Step]
    ordered: bool = False
    """The steps run one at a time."""
    essential: bool = False
    """Nothing more is done in a root where one of these steps does not succeed."""
    until_free: bool = False
    """A step is skipped once its filesystem has the space that `min_free` asks for."""


@dataclass(frozen=True)
class Plan:
    name: str
    policy: Policy
    now: float
    roots: Sequence[RootPlan] = ()
    stages: Sequence[Stage] = ()
    aborts: Sequence[AbortError] = ()
    warnings: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    """Facts that only `check` and `scan` show."""
    routine_warnings: frozenset[str] = frozenset()
    """Those of `warnings` that are no news, and that --quiet leaves out."""
    edit: Edit | None = None
    newest_bad: float | None = None
    """The time up to which approving would accept the items of a `bad-item` problem as good."""
    clock_jump: ClockJump | None = None
    rules_accepted: bool = False
    """No edit waits for approval, so a real run may remember these rules."""
    lapsed: Sequence[Lapsed] = ()
    """What a saved plan lists that is no candidate now. Each gets a SKIPPED line, and so counts as one."""
    reports_min_free: bool = False
    """One of `problems` already says that `min_free` is missed."""
    verified_stages: Sequence[Stage] | None = None
    """The stages as the verifier saw them. No others are carried out."""
    is_partial: bool = False
    """It does less than the rules ask: only what was confirmed, or one item to discard."""
    holds: Sequence[Hold] = ()
    """All that were in force, whether or not they concern this policy."""
    others: Sequence[OtherRoot] = ()
    """What was read of other policies, for the verifier."""

    def adding(
        self, *, problems: Iterable[Problem] = (), warnings: Iterable[str] = (), aborts: Iterable[AbortError] = ()
    ) -> "Plan":
        return replace(
            self,
            problems=(*self.problems, *problems),
            warnings=(*self.warnings, *warnings),
            aborts=(*self.aborts, *aborts),
        )

    def with_roots(self, changed: Iterable[RootPlan]) -> "Plan":
        """Returns a copy in which each of the `changed` roots replaces the one with its path."""
        by_path = {root.inventory.root: root for root in changed}
        return replace(self, roots=tuple(by_path.get(root.inventory.root, root) for root in self.roots))

    @cached_property
    def extra_steps(self) -> Sequence[Batch]:
        """The batches that take no item, root by root: rotations, backups, expiries, prunings."""
        found: dict[int, list[Batch]] = {id(root): [] for root in self.roots}
        for root, batch in self.steps():
            if not batch.verb.takes_items:
                found[id(root)].append(batch)
        return tuple(chain.from_iterable(found.values()))

    @property
    def all_warnings(self) -> list[str]:
        """The text of every WARNING line: the problems, then the other warnings."""
        return [*(problem.message for problem in self.problems), *self.warnings]

    @property
    def total(self) -> int:
        absent = sum(len(each.targets) for each in self.lapsed if not each.are_items)
        return sum(len(root.inventory) for root in self.roots) + self._counted_steps + absent

    @property
    def companions(self) -> int:
        return sum(len(root.inventory.items.companions()) for root in self.roots)

    @property
    def candidates(self) -> int:
        entries = sum(count_ones(root.decision.candidates()) for root in self.roots)
        return entries + self._counted_steps + sum(len(each.targets) for each in self.lapsed)

    @property
    def deletions(self) -> int:
        return sum(count_ones(root.delete_mask) for root in self.roots)

    @property
    def due(self) -> int:
        """The number of deletions, rotations and expiries: what a person would have to confirm."""
        return self.due_by_verb().total()

    def steps(self) -> Iterator[Step]:
        return (step for stage in self.stages for step in stage.steps)

    def due_by_verb(self) -> Counter[Verb]:
        counts = Counter[Verb]()
        for _, batch in self.steps():
            if batch.verb.request and not batch.veto:
                counts[batch.verb] += len(batch.positions)
        return counts

    @property
    def _counted_steps(self) -> int:
        """Vetoed extra steps get a SKIPPED line and expiries a DELETED line, so they count as candidates."""
        return sum(len(step.positions) for step in self.extra_steps if step.veto or step.verb.takes_candidates)

    def would_free(self) -> int:
        freed = Freed()
        for _, batch in self.steps():
            if batch.verb.takes_candidates and not batch.veto:
                freed.add(batch.freed())
        return freed.bytes
