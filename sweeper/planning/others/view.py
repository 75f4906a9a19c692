"""Scans and judges another policy as if it were alone, and tells which of its claims bind the running one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from sweeper.config.keep_marker import is_usual_marker
from sweeper.config.locations import PathGlob
from sweeper.config.narrowing import is_narrower, selects_within
from sweeper.config.policy import Policy, RootedPolicy, WorktreesPolicy
from sweeper.core.decision import Reason, Series
from sweeper.core.doubts.evidence import Evidence
from sweeper.core.doubts.table import Finding, built_on, doubts_if_taken, last_chains
from sweeper.core.holds import Hold
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.rules import floors
from sweeper.core.rules.judge import judge
from sweeper.core.rules.ties import needed_by, ties_in_doubt
from sweeper.core.ties import Tie, keep_needed
from sweeper.core.verbs import Verb
from sweeper.core.veto import Cause, uncounted
from sweeper.host.context import RunContext
from sweeper.planning.draft import Answer, Draft
from sweeper.planning.gates import evidence_in, guard_for, held, in_doubt
from sweeper.planning.others.nearby import Other, Overlap, Pair
from sweeper.records.split_sets import mark_split_sets
from sweeper.stores.registry import kind_named
from sweeper.stores.selection.misleading import leaves_its_series


class Ground(Enum):
    """Why a policy keeps an item."""

    MARKER = auto()
    REVIEW = auto()
    """It can be that of the rules before an edit, which the gate `reviewed` does not know."""
    NEEDED = auto()
    """By a held or marked item. That matters only for its parts, since ties keep the whole."""
    FLOOR = auto()
    """One that the config spells out."""
    LAST_ITEM = auto()
    """The floor that a policy has without `min_keep`."""
    DOUBT = auto()
    ACTIVE = auto()
    UNSAVED = auto()
    EXCLUDE = auto()
    RULE = auto()


class Claim(NamedTuple):
    ground: Ground
    key: str
    """For messages."""
    path: str = ""
    """Of a marker that keeps more than one of our entries."""


MARKED, EXCLUDED = Claim(Ground.MARKER, "keep_marker"), Claim(Ground.EXCLUDE, "exclude")


@dataclass
class View:
    """One root of another policy."""

    other: Other
    root: RootPlan
    doubts: Answer
    evidence: Sequence[Evidence]

    @property
    def has_ties(self) -> bool:
        """Under the keys even a lone item is tied: the rest of its set may be in a trash."""
        keys = self.other.policy.arrangement
        return bool(self.root.decision.items.owners or (keys and (keys.set_by or keys.chain_start)))

    def loses(self, pair: Pair, claim: Claim, suffix: str) -> bool:
        """Whether a protection would end if our entry were written anew, under its name with a suffix."""
        if claim.ground is Ground.RULE or pair.overlap is not Overlap.SAME:
            return False
        return leaves_its_series(self.other.policy, self.root.inventory.items.path_of(pair.theirs), suffix)

    def claims_on(self, index: int) -> Iterator[Claim]:
        """Yields each ground on which the policy keeps an entry."""
        decision, veto = self.root.decision, self.root.vetoes.get(index)
        item = decision.items.owners.get(index, index)
        if veto and veto.cause is Cause.MARKER:
            yield MARKED
        if decision.policy.review:
            yield Claim(Ground.REVIEW, "review")
        if index in self._needed_by_marked:
            yield Claim(Ground.NEEDED, "a hold or marker on what needs it")
        if self.other.is_afterwards:
            return
        if veto and "active" in (veto.guard, veto.hides):
            yield Claim(Ground.ACTIVE, "active")
        if veto and veto.guard == "unsaved":
            yield Claim(Ground.UNSAVED, "the guard unsaved")
        if decision.policy.min_age and floors.is_too_young(decision, item):
            yield Claim(Ground.FLOOR, "min_age")
        yield from self._counted.get(item, ())
        if veto and veto.cause is Cause.EXCLUDED_CONTENT:
            yield EXCLUDED
        if decision.stays(index) and not self._only_serves_a_guarded_one(item):
            reason = Reason(decision.reasons[index])
            yield Claim(Ground.RULE, "its limits" if reason is Reason.WITHIN_LIMITS else reason.key)

    def marker_over(self, pair: Pair) -> Claim:
        """Returns `MARKED` for a marked pair, with the marker's path unless that is meant for one item or one user."""
        inventory, path = self.root.inventory, self.root.vetoes[pair.theirs].path
        if not inventory.directory:
            return MARKED._replace(path=url if (url := f"{inventory.root}/{path}") in inventory.markers else "")
        names_an_item = inventory.has_item_markers and not is_usual_marker(os.path.basename(path))
        if names_an_item and pair.overlap in (Overlap.SAME, Overlap.CONTAINS):
            return MARKED
        with suppress(OSError):
            if not inventory.has_owner_markers or os.lstat(f"{inventory.root}/{path}").st_uid == 0:
                return MARKED._replace(path=path)
        return MARKED

    def series_of(self, index: int) -> Series:
        return self._series[self.root.decision.items.owners.get(index, index)]

    def needed_by_the_rest(self, going: set[int]) -> set[int]:
        """Returns those of some entries whose item, set or chain would stay and could not do without them."""
        items, goes = self.root.decision.items, bytearray(len(self.root.inventory))
        for index in going:
            goes[index] = 1
        # A companion that is merely left over needs nothing, but one that a hold or a guard keeps needs its item.
        owners, guarded = self.root.inventory.items.owners, self.root.vetoes
        for companion in (owners.keys() & guarded.keys()) - going:
            goes[owners[companion]] = 0
        keep_needed(goes, items.ties, items.owners)
        return {index for index in going if not goes[index]}

    def needed_in_doubt(self, going: set[int]) -> set[int]:
        """Returns those of some entries that the rest build on, as the policy's doubts read its chains."""
        goes = bytes(index in going for index in range(len(self.root.inventory)))
        return built_on(self.root.decision.items, self._findings, goes, lambda index: index not in going)

    @cached_property
    def doubted_ties(self) -> dict[int, Tie]:
        return ties_in_doubt(self.root.decision.items, last_chains(self._findings))

    @cached_property
    def _findings(self) -> list[Finding]:
        """What the policy would doubt if any of its items were to go."""
        return doubts_if_taken(self.evidence, self.root.inventory.weigh, b"\1" * len(self.root.inventory))

    def _only_serves_a_guarded_one(self, head: int) -> bool:
        """Whether a chain's member is due, and stays for one that a hold or a guard keeps. That is no disagreement."""
        decision = self.root.decision
        if decision.reasons[head] != Reason.CHAIN_START or (later := needed_by(decision, head)) is None:
            return False
        return any(each in self.root.vetoes for each in decision.items.sets.get(later, [later]))

    @cached_property
    def _needed_by_marked(self) -> set[int]:
        marked = uncounted(self.root.vetoes)
        return self.needed_by_the_rest(set(range(len(self.root.inventory))) - marked) if marked else set()

    @cached_property
    def _series(self) -> dict[int, Series]:
        return {index: series for series in self.root.decision.series for index in series.members}

    @cached_property
    def _counted(self) -> dict[int, list[Claim]]:
        """The claims that depend on the other items of a series."""
        decision, doubts = self.root.decision, self.doubts
        newest = Claim(Ground.LAST_ITEM if decision.policy.min_keep is None else Ground.FLOOR, "min_keep")
        groups: list[tuple[Sequence[int] | set[int], Claim]] = []
        for series in decision.series:
            groups.append((series.first, Claim(Ground.FLOOR, "keep_first")))
            groups.append((floors.newest_for_min_keep(decision, series.valid or series.invalid), newest))
            if decision.abort_of(series):
                groups.append((series.members, Claim(Ground.DOUBT, "min_keep")))
            if abort := doubts.aborted_groups.get(series.group):
                groups.append((series.members, Claim(Ground.DOUBT, abort.guard)))
        groups += [([index], Claim(Ground.DOUBT, each.guard)) for index, each in doubts.by_entry.items()]
        groups += [([index], Claim(Ground.DOUBT, f"{each.key} and a doubt")) for index, each in doubts.quiet.items()]
        found: dict[int, list[Claim]] = {}
        for indexes, claim in groups:
            for index in indexes:
                found.setdefault(index, []).append(claim)
        return found


def look_at(other: Other, context: RunContext, holds: Sequence[Hold]) -> list[View]:
    """Raises `OSError` or `SweeperError` if it cannot be told what the policy keeps."""
    context = context_of(other, context)
    scan = kind_named(other.policy.package).scan(context)
    for abort in scan.result.aborts:
        raise abort
    mark_split_sets(context.config, other.name, scan.result.inventories)
    guard, views = guard_for(holds, scan.result.inventories, context), []
    draft = Draft(Plan(other.name, context.policy, context.now), scan, context, scan.result.inventories, guard)
    draft = draft.after_early_gate(held)  # a held item satisfies no floor
    for inventory in draft.inventories:
        decision = judge(inventory.items, context.policy, context.now, inventory.early_vetoes, inventory.weigh)
        root = RootPlan(inventory, decision)
        views.append(View(other, root, in_doubt(draft, root), evidence_in(draft, root)))
    return views


def context_of(other: Other, context: RunContext) -> RunContext:
    """Returns a context that keeps the policy to its roots nearby, and to what this run's sandbox can reach."""
    policy = other.policy
    if isinstance(policy, RootedPolicy):
        policy = policy.model_copy(
            update={
                "root": tuple(map(PathGlob, other.roots)),
                "current": (),  # the links of all policies bind every run anyway
                "require_in_use_check": False,
                "allow_tier": (context.policy if other.is_afterwards else policy).allow_tier,
                "active": None if policy.uses_network and not context.policy.uses_network else policy.active,
            }
        )
    return replace(context.for_other(other.name, policy), measure=True)


class Say(Enum):
    NONE = auto()
    BINDS = auto()
    DECIDES = auto()
    """The other policy is narrower. Only a limit overrides it."""
    DISPUTES = auto()
    """Neither is narrower. Only a limit overrides it, and it is a problem."""


@dataclass(frozen=True)
class Precedence:
    ours: Policy
    our_root: str
    theirs: Policy
    their_root: str
    is_adhoc: bool
    by_rules: bool
    """False if a person has named what goes."""

    def say(self, ground: Ground, overlap: Overlap, takes_series: bool = False, stays: bool = False) -> Say:
        """`takes_series` says that our entry contains the whole series of their item.

        `stays` says that our work leaves the data in place, and in their hands.
        """
        if ground is Ground.UNSAVED:  # if we waive that guard, the two only disagree
            ground = (
                Ground.RULE if isinstance(self.ours, WorktreesPolicy) and self.ours.discard_unsaved else Ground.ACTIVE
            )
        if ground is Ground.RULE:
            return self._of_rule(overlap)
        return Say.BINDS if self._binds(ground, overlap, takes_series, stays) else Say.NONE

    def _binds(self, ground: Ground, overlap: Overlap, takes_series: bool, stays: bool) -> bool:
        if ground is Ground.MARKER:
            return True
        if ground is Ground.REVIEW:
            return not self.ours.review
        if ground is Ground.NEEDED:
            return overlap is Overlap.PART and not stays
        if ground is Ground.EXCLUDE:
            return self.is_adhoc and overlap in (Overlap.SAME, Overlap.CONTAINS)
        if stays:
            return ground is Ground.ACTIVE and overlap is not Overlap.PART
        if overlap is Overlap.PART:  # the item stays too
            return self.is_adhoc and ground is Ground.FLOOR
        if ground in (Ground.FLOOR, Ground.ACTIVE):
            return True
        # A series in a build stops with that build, and always has a last item. Neither must keep the build for ever.
        if takes_series or not self.by_rules:
            return False
        if ground is Ground.LAST_ITEM:
            return not Verb.of(self.theirs).keeps_data and not (overlap is Overlap.CONTENTS and self._names_parts)
        return True

    def _of_rule(self, overlap: Overlap) -> Say:
        both_delete = not (Verb.of(self.ours).keeps_data or Verb.of(self.theirs).keeps_data)
        is_unattended = self.by_rules and not (self.is_adhoc or self.ours.review)
        if not (both_delete and is_unattended and overlap in (Overlap.SAME, Overlap.CONTENTS)):
            return Say.NONE
        if self._theirs_is_narrower:
            return Say.DECIDES
        if self._ours_is_narrower or (overlap is Overlap.CONTENTS and self._names_parts):
            return Say.NONE
        # A policy that only caps bytes has no wish to keep anything.
        return Say.DISPUTES if self.theirs.has_keep_rule or self.theirs.max_count else Say.NONE

    @cached_property
    def _theirs_is_narrower(self) -> bool:
        return is_narrower(self.theirs, self.their_root, self.ours, self.our_root)

    @cached_property
    def _ours_is_narrower(self) -> bool:
        return is_narrower(self.ours, self.our_root, self.theirs, self.their_root)

    @cached_property
    def _names_parts(self) -> bool:
        """Whether we select only in their items, as a cleaner of their logs does."""
        return selects_within(self.ours, self.our_root, self.theirs, self.their_root, parts=True)
