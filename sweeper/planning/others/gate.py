"""Asks the other policies about what one plan takes. None is scanned unless it may select some of that."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress

from sweeper._text import escape, plural
from sweeper.config.policy import Policy, RootedPolicy, S3Policy
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory
from sweeper.core.listing import Listing
from sweeper.core.plan import OtherRoot, OtherSet, Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.rules.judge import judge
from sweeper.core.ties import Tie
from sweeper.core.verbs import Verb
from sweeper.core.veto import Cause, Veto
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.planning.draft import Answer
from sweeper.planning.free_space import shortfall
from sweeper.planning.others.limits import at_most, taken_by_limits
from sweeper.planning.others.nearby import (
    Other,
    Overlap,
    Pair,
    entries_in_reach,
    excludes,
    pairs,
    policies_near,
)
from sweeper.planning.others.ties import TakenFromOther
from sweeper.planning.others.view import EXCLUDED, MARKED, Claim, Ground, Precedence, Say, View, context_of, look_at
from sweeper.records.approvals import versions_in_force
from sweeper.stores.registry import kind_named

_ON_LOGS = (Ground.MARKER, Ground.EXCLUDE)


class OtherPolicies:
    def __init__(self, context: RunContext, roots: Sequence[str], holds: Sequence[Hold], by_rules: bool) -> None:
        self._context, self._policy = context, context.policy
        self._roots, self._holds, self._by_rules = roots, holds, by_rules
        self._problems: list[Problem] = []
        self._views: dict[tuple[str, int], list[View] | Veto] = {}
        self._last_words: dict[str, dict[int, Veto]] | None = None

    def protected_from_limits(self, inventory: Inventory) -> dict[int, Veto]:
        """Vetoes what floors, markers and ties keep in any case, so that a limit in bytes takes other items instead."""
        policy = self._policy
        if not ((policy.max_total_size or policy.min_free) and self._near and self._may_take_something(inventory)):
            return {}
        # What a doubt keeps must push nothing else out.
        kept = {i: _kept(name, it) for i, name, it in self._binding(inventory) if it.ground is not Ground.DOUBT}
        while self._has_ties(inventory) and (more := self.needed(at_most(inventory.keeping(kept), self._context))):
            kept |= more
        return kept

    def protected_from_rotation(self, inventory: Inventory) -> dict[str, Veto]:
        """Vetoes, by path, the logs to rotate that a marker or an `exclude` keeps. Nothing else binds a rotation."""
        if not (inventory.unmade and self._near):
            return {}
        places = ((step.listing.prefix, step.names()[0]) for step in inventory.unmade.values())
        listings = [Listing(prefix=prefix, packed_names=name, times=array("d", [0])) for prefix, name in places]
        logs = Inventory(inventory.root, listings, inventory.directory)
        return {logs.target(i): _kept(name, it) for i, name, it in self._binding(logs) if it.ground in _ON_LOGS}

    def claimed(self, plan: Plan, root: RootPlan) -> Answer:
        """Returns what other policies keep."""
        if self._last_words is None:
            self._last_words = self._weigh_claims(plan)
            self._report_endless_ties(plan)
        return Answer(self._last_words[root.inventory.root], problems=self._problems)

    def needed(self, root: RootPlan) -> dict[int, Veto]:
        """Vetoes what another policy's items that stay cannot do without."""
        found: dict[int, Veto] = {}
        for taken in self._taken_from(root):
            found = taken.parted_by_moving() | found | taken.needed()
        return found

    def needed_in_doubt(self, root: RootPlan) -> dict[int, Veto]:
        return {index: veto for taken in self._taken_from(root) for index, veto in taken.needed_in_doubt().items()}

    def ties(self, root: RootPlan) -> list[tuple[int, Tie]]:
        """Returns the places that the entries which go have in other policies' sets, chains and families."""
        return [each for taken in self._taken_from(root) for each in taken.ties()]

    def left_behind(self, root: RootPlan) -> list[tuple[str, Tie]]:
        """Returns what stays of the other policies' chains that go to the trash in part."""
        if not self._policy.trash_period:
            return []
        return [each for taken in self._taken_from(root) for each in taken.left_behind()]

    def sets(self, root: RootPlan) -> list[OtherSet]:
        """Returns the sets of other policies that a kill could split."""
        of_items = (taken for taken in self._taken_from(root) if not taken.view.other.is_afterwards)
        return [each for taken in of_items for each in taken.sets()]

    def seen(self, roots: Iterable[RootPlan]) -> list[OtherRoot]:
        """Returns all that was scanned, for the verifier of a plan with these roots."""
        emptied = defaultdict[int, set[int]](set)
        for root in roots:
            for taken in self._taken_from(root):
                emptied[id(taken.view)] |= taken.emptied
        views = (view for views in self._views.values() if not isinstance(views, Veto) for view in views)
        return [OtherRoot(it.other.name, it.other.policy, it.root.inventory, emptied[id(it)]) for it in views]

    def _taken_from(self, root: RootPlan) -> Iterator[TakenFromOther]:
        """Yields, for each root of a policy that ties its items, those of them that would go."""
        if Verb.of(self._policy).is_in_place:
            return
        for other, reach in self._in_reach(root.inventory, root.delete_mask):
            for view in (view for view in self._views_of(other) if view.has_ties):
                found = _pairs(root.inventory, reach, view)
                yield TakenFromOther(root, view, [each for each in found if each.overlap is not Overlap.PART])

    def _has_ties(self, inventory: Inventory) -> bool:
        near = self._in_reach(inventory, b"\1" * len(inventory))
        return any(view.has_ties for other, _ in near for view in self._views_of(other))

    def _weigh_claims(self, plan: Plan) -> dict[str, dict[int, Veto]]:
        """All roots are done at once, as `min_free` spans them."""
        bound: dict[str, dict[int, Veto]] = {}
        ruled: dict[str, dict[int, tuple[str, Claim, Say]]] = {}
        for root in plan.roots:
            path, inventory = root.inventory.root, root.inventory
            bound[path], ruled[path] = self._unknown(root), {}
            for index, name, claim, say in self._claims(inventory, root.delete_mask, are_due=True):
                if say is Say.BINDS:
                    bound[path].setdefault(index, _kept(name, claim))
                elif say is Say.DECIDES or index not in ruled[path]:
                    ruled[path][index] = name, claim, say
            ruled[path] = {index: each for index, each in ruled[path].items() if index not in bound[path]}
        taken = taken_by_limits(plan, ruled, bound)
        disputed: dict[str, list[str]] = {}
        for root in plan.roots:
            path = root.inventory.root
            for index in sorted(ruled[path].keys() - taken[path]):
                name, claim, say = ruled[path][index]
                bound[path][index] = _kept(name, claim)
                if say is Say.DISPUTES:
                    disputed.setdefault(name, []).append(root.inventory.target(index))
        for name, targets in disputed.items():
            self._report(
                f"policy {name} keeps {plural(len(targets), 'item')} that this policy would delete, such as "
                f"{escape(targets[0])}, and neither selection is narrower; part them with match, exclude or where"
            )
        return bound

    def _binding(self, inventory: Inventory) -> Iterator[tuple[int, str, Claim]]:
        """Yields the claims that nothing overrides, on all entries, whether they are due or not."""
        found = self._claims(inventory, b"\1" * len(inventory), are_due=False)
        return ((index, name, claim) for index, name, claim, say in found if say is Say.BINDS)

    def _claims(self, inventory: Inventory, mask: bytes, *, are_due: bool) -> Iterator[tuple[int, str, Claim, Say]]:
        """Yields an entry, a policy, a claim that it has on the entry, and the weight of that claim."""
        is_adhoc, verb = self._context.config.is_adhoc, Verb.of(self._policy)
        for other, reach in self._in_reach(inventory, mask):
            for index in self._excluded(other, inventory, mask):
                yield index, other.name, EXCLUDED, Say.BINDS
            for view in self._views_of(other):
                for index in reach.intersection(map(inventory.find, view.root.inventory.marked_logs)):
                    yield index, other.name, MARKED, Say.BINDS
                sides = self._policy, inventory.root, view.other.policy, view.root.inventory.root
                precedence = Precedence(*sides, is_adhoc, self._by_rules)
                found = list(_pairs(inventory, reach, view))
                with_series = _with_their_series(found, inventory, view)
                for pair in found:
                    for claim in view.claims_on(pair.theirs):
                        stays = verb.is_in_place and not view.loses(pair, claim, verb.suffix)
                        say = precedence.say(claim.ground, pair.overlap, pair in with_series, stays)
                        if say is not Say.NONE:
                            yield pair.ours, other.name, view.marker_over(pair) if claim is MARKED else claim, say
                        if say is Say.BINDS:
                            if are_due and pair in with_series and claim.key in ("min_keep", "keep_first"):
                                self._report_endless_floor(inventory, other.name, claim.key)
                            break

    def _excluded(self, other: Other, inventory: Inventory, mask: bytes) -> Iterator[int]:
        """Yields the entries of an ad hoc run that are, contain or lie in what a policy excludes."""
        has_exclude = isinstance(other.policy, RootedPolicy | S3Policy) and other.policy.exclude
        if not (self._context.config.is_adhoc and has_exclude) or other.is_afterwards:
            return
        yield from (i for i in compress(range(len(mask)), mask) if excludes(other, inventory.target(i)))
        if self._views_of(other) and inventory.has_directories:
            wider = other._replace(policy=other.policy.model_copy(update={"exclude": ()}))
            for path in kind_named(other.policy.package).selection(context_of(wider, self._context), [inventory.root]):
                index = inventory.find(path) if is_within(path, inventory.root) else None
                if index is not None and mask[index] and excludes(other, path):
                    yield index

    def _unknown(self, root: RootPlan) -> dict[int, Veto]:
        """Vetoes all that a policy which cannot be read may keep."""
        found: dict[int, Veto] = {}
        for other, reach in self._in_reach(root.inventory, root.delete_mask):
            self._views_of(other)
            if isinstance(veto := self._views[other.key], Veto):
                found |= dict.fromkeys(reach, veto)
                self._report(f"all that it may select stays, as sweeper {escape(veto.detail)}")
        return found

    def _in_reach(self, inventory: Inventory, mask: bytes) -> Iterator[tuple[Other, set[int]]]:
        if 1 not in mask:
            return
        for other in self._near:
            reach = set[int]().union(*(entries_in_reach(each, inventory, mask) for each in self._versions[other.key]))
            if reach:
                yield other, reach

    def _views_of(self, other: Other) -> list[View]:
        """Returns none for a policy that cannot be read."""
        if other.key not in self._views:
            try:
                found = [look_at(each, self._context, self._holds) for each in self._versions[other.key]]
                self._views[other.key] = [view for views in found for view in views]
            except (OSError, SweeperError) as error:
                detail = f"cannot tell what policy {other.name} keeps: {cause(error)}"
                self._views[other.key] = Veto("policy", detail)
        views = self._views[other.key]
        return [] if isinstance(views, Veto) else views

    @cached_property
    def _near(self) -> list[Other]:
        # All that a review policy selects stays already, unless a person confirms this run too.
        near = policies_near(self._context, self._roots) if self._roots else []
        return [other for other in near if self._policy.review or not other.policy.review]

    @cached_property
    def _versions(self) -> dict[tuple[str, int], list[Other]]:
        def of(other: Other) -> list[Policy]:
            return [other.policy] if other.is_afterwards else versions_in_force(self._context.config, other.name)

        return {other.key: [other._replace(policy=each) for each in of(other)] for other in self._near}

    def _may_take_something(self, inventory: Inventory) -> bool:
        policy = self._policy
        if (target := policy.min_free) and shortfall(inventory.root, target):
            return True
        return (
            1 in judge(inventory.items, policy, self._context.now, inventory.early_vetoes, inventory.weigh).delete_mask
        )

    def _report_endless_floor(self, inventory: Inventory, name: str, key: str) -> None:
        self._report(
            f"no item in {escape(inventory.root)} can go while {key} of policy {name} keeps a part of it, "
            f"which has no end; remove {key} there, or exclude these items here"
        )

    def _report_endless_ties(self, plan: Plan) -> None:
        """A policy never deletes what it has compressed or moved, so that waits for one that selects it whole."""
        if not self._by_rules or self._context.config.is_adhoc or not any(each.is_afterwards for each in self._near):
            return
        ours = Other(self._context.name, self._policy, tuple(self._roots))
        for taken in (each for root in plan.roots for each in self._taken_from(root) if each.view.other.is_afterwards):
            near = policies_near(self._context, [taken.view.root.inventory.root])
            if paths := taken.left_to_no_policy([ours, *(each for each in near if not each.is_afterwards)]):
                self._report(
                    f"due items can never go, as the sets or chains of policy {taken.view.other.name} tie them to "
                    f"{escape(' and '.join(paths[:2]))}; let one policy select each set or chain whole"
                )
                return

    def _report(self, message: str) -> None:
        self._problems.append(Problem("policy-conflict", message))


def _pairs(inventory: Inventory, reach: set[int], view: View) -> Iterator[Pair]:
    return pairs(inventory, reach, view.root.inventory, view.other.policy)


def _with_their_series(found: Iterable[Pair], inventory: Inventory, view: View) -> set[Pair]:
    """Returns the pairs in which our entry contains the root or the group of theirs, with all that is in it."""
    inside: dict[tuple[int, int], list[Pair]] = {}
    for pair in found:
        if pair.overlap is not Overlap.CONTAINS:
            continue
        # The only series of a root further up may just have all its items in one directory for now.
        if view.series_of(pair.theirs).group is not None or inventory.find(view.root.inventory.root) == pair.ours:
            inside.setdefault((pair.ours, id(view.series_of(pair.theirs))), []).append(pair)
    whole = (each for each in inside.values() if len(each) >= len(view.series_of(each[0].theirs).members))
    return {pair for each in whole for pair in each}


def _kept(name: str, claim: Claim) -> Veto:
    return Veto("policy", f"policy {name} keeps it under {claim.key}", Cause.CLAIMED, claim.path)
