"""Asks the other policies about what one plan takes. None is scanned unless it may select some of that."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress

from sweeper._text import escape, plural
from sweeper.config.policy import RootedPolicy, S3Policy
from sweeper.core.holds import Hold
from sweeper.core.inventory import Inventory
from sweeper.core.items import Items
from sweeper.core.plan import OtherRoot, OtherSet, Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.rules.judge import judge
from sweeper.core.ties import Tie, lasting_name
from sweeper.core.verbs import Verb
from sweeper.core.veto import Cause, Veto, uncounted
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within
from sweeper.planning.draft import Answer
from sweeper.planning.free_space import shortfall
from sweeper.planning.others.limits import taken_by_limits
from sweeper.planning.others.nearby import (
    Other,
    Overlap,
    Pair,
    entries_in_reach,
    excludes,
    is_in_reach,
    pairs,
    policies_near,
)
from sweeper.planning.others.view import EXCLUDED, MARKED, Claim, Ground, Precedence, Say, View, context_of, look_at
from sweeper.records.approvals import versions_in_force
from sweeper.stores.registry import kind_named


class OtherPolicies:
    def __init__(self, context: RunContext, roots: Sequence[str], holds: Sequence[Hold], by_rules: bool) -> None:
        self._context, self._policy = context, context.policy
        self._roots, self._holds, self._by_rules = roots, holds, by_rules
        self._problems: list[Problem] = []
        self._views: dict[str, list[View] | Veto] = {}
        self._last_words: dict[str, dict[int, Veto]] | None = None

    def protected_from_limits(self, inventories: Iterable[Inventory]) -> Iterator[tuple[Inventory, Answer]]:
        """Vetoes what floors and markers keep, so that a limit in bytes takes other items instead."""
        policy = self._policy
        if not (policy.max_total_size or policy.min_free) or not self._near:
            return
        for inventory in inventories:
            if self._may_take_something(inventory):
                found = self._claims(inventory, b"\1" * len(inventory), are_due=False)
                # What a doubt keeps must push nothing else out.
                firm = ((i, name, claim) for i, name, claim, say in found if say is Say.BINDS)
                kept = {i: _kept(name, claim) for i, name, claim in firm if claim.ground is not Ground.DOUBT}
                yield inventory, Answer(kept)

    def veto_on_rotating(self, path: str) -> Veto | None:
        """Vetoes a log that another policy's marker keeps, or in an ad hoc run its `exclude`."""
        for other in self._near:
            if self._context.config.is_adhoc and excludes(other, path):
                return _kept(other.name, EXCLUDED)
            if not any(is_in_reach(each, path) for each in self._versions[other.name]):
                continue
            for view in self._views_of(other):
                index = view.root.inventory.find(path)
                if path in view.root.inventory.marked_logs or (index is not None and MARKED in view.claims_on(index)):
                    return _kept(other.name, MARKED)
        return None

    def claimed(self, plan: Plan, root: RootPlan) -> Answer:
        """Returns what other policies keep."""
        if self._last_words is None:
            self._last_words = self._weigh_claims(plan)
        return Answer(self._last_words[root.inventory.root], problems=self._problems)

    def needed(self, root: RootPlan) -> Answer:
        """Returns what another policy's items that stay cannot do without."""
        found: dict[int, Veto] = {}
        for view, taken in self._taken_from(root):
            name, items = view.other.name, view.root.decision.items
            found |= _needed(name, taken, view.needed_by_the_rest)
            if view.emptied:
                found |= _needed(name, taken, _staying_in_part(root, view).intersection)
            if Verb.of(self._policy).keeps_data:
                parted = Veto("policy", f"moving would part it from its chain in policy {name}")
                found = dict.fromkeys(_leaving_their_start(taken, items), parted) | found
                parted = Veto("policy", f"moving would part it from its companion in policy {name}")
                found = dict.fromkeys(_leaving_a_companion(taken, view.root.inventory.items), parted) | found
        return Answer(found)

    def needed_in_doubt(self, root: RootPlan) -> dict[int, Veto]:
        chained = ((view, taken) for view, taken in self._taken_from(root) if view.root.decision.items.chains)
        each_policy = (_needed(view.other.name, taken, view.needed_in_doubt) for view, taken in chained)
        return {index: veto for found in each_policy for index, veto in found.items()}

    def ties(self, root: RootPlan) -> list[tuple[int, Tie]]:
        """Returns the places that the entries which go have in other policies' sets, chains and families."""
        found = []
        for view, taken in self._taken_from(root):
            ties = [*zip(taken, view.root.decision.items.lasting_ties(pair.theirs for pair in taken), strict=True)]
            ties += [(pair, tie) for pair in taken if (tie := view.doubted_ties.get(pair.theirs))]
            found += [(pair.ours, tie._replace(name=f"{view.other.name}:{tie.name}")) for pair, tie in ties]
        return found

    def left_behind(self, root: RootPlan) -> Iterator[tuple[str, Tie]]:
        """Yields what stays of the other policies' chains that go to the trash in part."""
        if not self._policy.trash_period:
            return
        for view, taken in self._taken_from(root):
            items, going = view.root.decision.items, {pair.theirs for pair in taken}
            doubted = [(lasting_name(items.name_of(i)), tie) for i, tie in view.doubted_ties.items() if i not in going]
            for name, tie in items.left_by(going) + doubted:
                yield name, tie._replace(name=f"{view.other.name}:{tie.name}")

    def sets(self, root: RootPlan) -> Iterator[OtherSet]:
        """Yields the sets of other policies that a kill could split."""
        for view, taken in self._taken_from(root):
            theirs, ours = view.root.inventory, {pair.theirs: pair.ours for pair in taken}
            other = OtherRoot(view.other.name, view.other.policy, theirs)
            for head, its_entries in view.root.decision.items.sets.items():
                if head in ours:
                    members = [index for index in its_entries if index not in theirs.items.owners]
                    if len(entries := {ours[index] for index in members if index in ours}) > 1:
                        yield OtherSet(other, list(map(theirs.target, members)), sorted(entries))

    def seen(self) -> list[OtherRoot]:
        views = (view for views in self._views.values() if not isinstance(views, Veto) for view in views)
        return [OtherRoot(view.other.name, view.other.policy, view.root.inventory, view.emptied) for view in views]

    def _taken_from(self, root: RootPlan) -> Iterator[tuple[View, list[Pair]]]:
        """Yields each root of a policy that ties its items, with those of them that would go."""
        if Verb.of(self._policy).is_in_place:
            return
        for other, reach in self._in_reach(root.inventory, root.delete_mask):
            for view in self._views_of(other):
                # Even a lone item is tied there: the rest of its set may be in a trash.
                if view.root.decision.items.owners or (
                    (keys := other.policy.arrangement) and (keys.set_by or keys.chain_start)
                ):
                    pairs = _pairs(root.inventory, reach, view)
                    taken = [each for each in pairs if each.overlap is not Overlap.PART]
                    view.emptied.update(each.theirs for each in taken if each.overlap is Overlap.CONTENTS)
                    yield view, taken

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

    def _claims(self, inventory: Inventory, mask: bytes, *, are_due: bool) -> Iterator[tuple[int, str, Claim, Say]]:
        """Yields an entry, a policy, a claim that it has on the entry, and the weight of that claim."""
        is_adhoc = self._context.config.is_adhoc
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
                        if (say := precedence.say(claim.ground, pair.overlap, pair in with_series)) is not Say.NONE:
                            yield pair.ours, other.name, view.marker_over(pair) if claim is MARKED else claim, say
                        if say is Say.BINDS:
                            if are_due and pair in with_series and claim.key in ("min_keep", "keep_first"):
                                self._report_endless_floor(inventory, other.name, claim.key)
                            break

    def _excluded(self, other: Other, inventory: Inventory, mask: bytes) -> Iterator[int]:
        """Yields the entries of an ad hoc run that are, contain or lie in what a policy excludes."""
        has_exclude = isinstance(other.policy, RootedPolicy | S3Policy) and other.policy.exclude
        if not (self._context.config.is_adhoc and has_exclude):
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
            if isinstance(veto := self._views[other.name], Veto):
                found |= dict.fromkeys(reach, veto)
                self._report(f"all that it may select stays, as sweeper {escape(veto.detail)}")
        return found

    def _in_reach(self, inventory: Inventory, mask: bytes) -> Iterator[tuple[Other, set[int]]]:
        if 1 not in mask:
            return
        for other in self._near:
            reach = set[int]().union(*(entries_in_reach(each, inventory, mask) for each in self._versions[other.name]))
            if reach:
                yield other, reach

    def _views_of(self, other: Other) -> list[View]:
        """Returns none for a policy that cannot be read."""
        if other.name not in self._views:
            try:
                found = [look_at(each, self._context, self._holds) for each in self._versions[other.name]]
                self._views[other.name] = [view for views in found for view in views]
            except (OSError, SweeperError) as error:
                detail = f"cannot tell what policy {other.name} keeps: {cause(error)}"
                self._views[other.name] = Veto("policy", detail)
        views = self._views[other.name]
        return [] if isinstance(views, Veto) else views

    @cached_property
    def _near(self) -> list[Other]:
        # All that a review policy selects stays already, unless a person confirms this run too.
        near = policies_near(self._context, self._roots) if self._roots else []
        return [other for other in near if self._policy.review or not other.policy.review]

    @cached_property
    def _versions(self) -> dict[str, list[Other]]:
        config = self._context.config
        return {it.name: [it._replace(policy=each) for each in versions_in_force(config, it.name)] for it in self._near}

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


def _staying_in_part(root: RootPlan, view: View) -> set[int]:
    """Returns their items that we could empty, but do not. Those stay whole, and so keep their sets and chains."""
    theirs, mask = view.root.inventory, root.delete_mask
    left = (prefix for prefix, _, span in root.inventory.by_directory() if 0 in mask[span.start : span.stop])
    return view.emptied & {*uncounted(theirs.early_vetoes), *(theirs.find(prefix.removesuffix("/")) for prefix in left)}


def _leaving_their_start(taken: list[Pair], items: Items) -> Iterator[int]:
    """Yields our entries whose chain's start is not taken. Once they have moved, nothing would keep that for them."""
    going = {each.theirs for each in taken}
    for each in taken:
        chain, _ = items.places.get(items.owners.get(each.theirs, each.theirs)) or ([each.theirs], 0)
        if chain[0] not in going:
            yield each.ours


def _leaving_a_companion(taken: list[Pair], items: Items) -> Iterator[int]:
    """Yields our entries that have a companion which is not taken."""
    going = {each.theirs for each in taken}
    owners = {owner for companion, owner in items.owners.items() if companion not in going}
    return (each.ours for each in taken if each.theirs in owners)


def _needed(name: str, taken: list[Pair], needs: Callable[[set[int]], set[int]]) -> dict[int, Veto]:
    needed = needs({each.theirs for each in taken})
    veto = Veto("policy", f"an item of policy {name} stays, and needs it")
    return {each.ours: veto for each in taken if each.theirs in needed}


def _kept(name: str, claim: Claim) -> Veto:
    return Veto("policy", f"policy {name} keeps it under {claim.key}", Cause.CLAIMED, claim.path)
