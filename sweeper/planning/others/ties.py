"""What the sets, chains and companions of one other policy mean for the entries that a plan takes."""

from collections.abc import Iterable, Iterator, Set
from itertools import dropwhile, filterfalse
from typing import NamedTuple

from sweeper.config.policy.files import is_compressed
from sweeper.core.plan import OtherRoot, OtherSet, RootPlan
from sweeper.core.ties import Tie, lasting_name
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto, uncounted
from sweeper.planning.others.nearby import Other, Overlap, Pair, entries_in_reach
from sweeper.planning.others.view import View


class TakenFromOther(NamedTuple):
    """The items in one root of another policy that would go with one root of the plan."""

    root: RootPlan
    view: View
    pairs: list[Pair]

    @property
    def going(self) -> set[int]:
        """By their index in the view, as is `emptied`."""
        return {each.theirs for each in self.pairs}

    @property
    def emptied(self) -> set[int]:
        """Those in which the running policy selects every file, and would take some."""
        return {each.theirs for each in self.pairs if each.overlap is Overlap.CONTENTS}

    def needed(self) -> dict[int, Veto]:
        """Vetoes what the items that stay cannot do without."""
        return self._needed(self.view.needed_by_the_rest(self.going) | self._staying_in_part())

    def needed_in_doubt(self) -> dict[int, Veto]:
        return self._needed(self.view.needed_in_doubt(self.going)) if self.view.root.decision.items.chains else {}

    def parted_by_moving(self) -> dict[int, Veto]:
        """Vetoes what would leave its chain's start or a companion behind: nothing would keep that for it."""
        if not Verb.of(self.root.decision.policy).moves_away:
            return {}
        items, going = self.view.root.decision.items, self.going
        places = ((index, items.places.get(items.owners.get(index, index))) for index in going)
        without_start = {index for index, place in places if place and place[0][0] not in going}
        owners = self.view.root.inventory.items.owners
        without_companion = {owner for companion, owner in owners.items() if companion not in going}
        detail = f"moving would part it from its {{}} in policy {self.view.other.name}"
        found = self._vetoes(without_companion, detail.format("companion"))
        return found | self._vetoes(without_start, detail.format("chain"))

    def left_to_no_policy(self, policies: Iterable[Other]) -> list[str]:
        """Returns the paths of an item or a set that needs some of our entries, and that no policy can take whole."""
        if not (needing := list(self._needing())):
            return []
        theirs, members = self.view.root.inventory, {index for each in needing for index in each}
        mask = bytes(index in members for index in range(len(theirs)))
        for other in policies:
            reach = entries_in_reach(other, theirs, mask)
            if Verb.of(other.policy).is_in_place:  # under their next names, they may be another's to take
                plain = {index for index in reach if not is_compressed(theirs.target(index))}
                needing = list(filter(plain.isdisjoint, needing))
            else:
                needing = [each for each in needing if not reach.issuperset(each)]
        return sorted(map(theirs.target, needing[0])) if needing else []

    def _needing(self) -> Iterator[list[int]]:
        """Yields the members of each set that stays, from the first that would go to the end of its chain."""
        items, companions, going = self.view.root.decision.items, self.view.root.inventory.items.owners, self.going
        heads = {items.owners.get(index, index) for index in going.difference(companions)}
        for chain in items.chains:
            heads.update(dropwhile(lambda head: head not in heads, chain))
        sets = ([index for index in items.sets.get(head, [head]) if index not in companions] for head in sorted(heads))
        return filterfalse(going.issuperset, sets)

    def ties(self) -> Iterator[tuple[int, Tie]]:
        """Yields the places that our entries have there."""
        view, pairs = self.view, self.pairs
        ties = [*zip(pairs, view.root.decision.items.lasting_ties(pair.theirs for pair in pairs), strict=True)]
        ties += [(pair, tie) for pair in pairs if (tie := view.doubted_ties.get(pair.theirs))]
        return ((pair.ours, self._named(tie)) for pair, tie in ties)

    def left_behind(self) -> Iterator[tuple[str, Tie]]:
        """Yields what stays of the chains that go in part."""
        items, going = self.view.root.decision.items, self.going
        doubted = [(lasting_name(items.name_of(i)), tie) for i, tie in self.view.doubted_ties.items() if i not in going]
        return ((name, self._named(tie)) for name, tie in items.left_by(going) + doubted)

    def sets(self) -> Iterator[OtherSet]:
        """Yields those that a kill could split."""
        view, ours = self.view, {pair.theirs: pair.ours for pair in self.pairs}
        theirs = view.root.inventory
        other = OtherRoot(view.other.name, view.other.policy, theirs)
        for head, its_entries in view.root.decision.items.sets.items():
            if head in ours:
                members = [index for index in its_entries if index not in theirs.items.owners]
                if len(entries := {ours[index] for index in members if index in ours}) > 1:
                    yield OtherSet(other, list(map(theirs.target, members)), sorted(entries))

    def _staying_in_part(self) -> set[int]:
        """Returns the items that we could empty, but do not. Those stay whole, and so keep their sets and chains."""
        if not (emptied := self.emptied):
            return set()
        theirs, mask = self.view.root.inventory, self.root.delete_mask
        left = (prefix for prefix, _, span in self.root.inventory.by_directory() if 0 in mask[span.start : span.stop])
        return emptied & {*uncounted(theirs.early_vetoes), *(theirs.find(prefix.removesuffix("/")) for prefix in left)}

    def _needed(self, theirs: Set[int]) -> dict[int, Veto]:
        return self._vetoes(theirs, f"an item of policy {self.view.other.name} stays, and needs it")

    def _vetoes(self, theirs: Set[int], detail: str) -> dict[int, Veto]:
        return dict.fromkeys((each.ours for each in self.pairs if each.theirs in theirs), Veto("policy", detail))

    def _named(self, tie: Tie) -> Tie:
        return tie._replace(name=f"{self.view.other.name}:{tie.name}")
