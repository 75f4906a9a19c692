"""Finds what a plan takes beyond a baseline plan, and keeps that back."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial

from sweeper._text import escape
from sweeper.core.edit import Difference, Taken
from sweeper.core.inventory import Listing
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.core.weight import Freed
from sweeper.errors import SweeperError, cause
from sweeper.linux.trace import with_parents
from sweeper.planning.draft import Draft, Vetoes, screened
from sweeper.planning.rotations import displaced_archives


class Baseline:
    def __init__(
        self,
        difference: Difference | None,
        objection: Objection | None,
        plan_baseline: Callable[[], Plan | None],
        baseline_name: str,
    ) -> None:
        """Counts into `difference`, and does nothing without one. Without an `objection`, it only counts."""
        self._difference, self._objection = difference, objection
        self._plan_baseline, self._baseline_name = plan_baseline, baseline_name
        self._freed = Freed()
        self._new_steps: defaultdict[Verb, set[str]] = defaultdict(set)

    def unapproved(self, draft: Draft, root: RootPlan) -> Vetoes:
        """The gate. It counts what the baseline would not take, and vetoes that if it must wait."""
        if not self._difference:
            return Vetoes()
        # The rules have counted the archive of a rotation that waits, so another must fill its place under min_keep.
        displaced = displaced_archives(root.inventory, root.delete_mask, self._rotation_waits)
        return screened(root, partial(self._screen, displaced))

    def report(self, plan: Plan) -> Plan:
        """Returns a finished plan with what waits, and why."""
        raise NotImplementedError

    def _screen(
        self, displaced: set[int], verb: Verb, listing: Listing, position: int, target: str
    ) -> Objection | None:
        difference = self._difference
        assert difference
        if verb.takes_items and (listing.start + position in displaced or self._is_new_deletion(verb, target)):
            self._freed.add(listing.weigh([position]))
            difference.more_items, difference.more_bytes = difference.more_items + 1, self._freed.bytes
        elif verb.word and not verb.takes_items and not self._was_taken(verb, target):
            self._new_steps[verb].add(target)  # one step can be asked about twice
            difference.more_steps[verb] = len(self._new_steps[verb])
        else:
            return None  # the baseline takes it too, or like a backup it only follows the deletions
        return self._objection

    def _is_new_deletion(self, verb: Verb, target: str) -> bool:
        """Whether the baseline keeps an entry, or only trashes it while the plan deletes it for good."""
        if not self._was_taken(Verb.DELETE, target):
            return True
        return not verb.is_undoable and not self._taken_before.trashed.isdisjoint(with_parents(target))

    def _rotation_waits(self, log: str) -> bool:
        return bool(self._objection) and not self._was_taken(Verb.ROTATE, log)

    def _was_taken(self, verb: Verb, target: str) -> bool:
        taken = self._taken_before
        return target in taken.targets[verb] or bool(taken.trees and not taken.trees.isdisjoint(with_parents(target)))

    @cached_property
    def _taken_before(self) -> Taken:
        difference = self._difference
        assert difference
        difference.taken_before = taken = Taken()
        try:
            plan = self._plan_baseline()
        except (SweeperError, OSError) as error:
            difference.obstacle = f"{self._baseline_name} cannot be planned ({escape(cause(error))})"
            return taken
        if plan is None:
            return taken
        if plan.aborts:
            difference.obstacle = f"{self._baseline_name} would abort ({plan.aborts[0].guard})"
        for _, batch in plan.steps():
            targets = [] if batch.veto else batch.targets()
            taken.targets[Verb.DELETE if batch.verb.takes_items else batch.verb].update(targets)
            taken.trashed.update(targets if batch.verb.is_undoable else ())
            if batch.verb.takes_items and batch.listing.has_directories:
                taken.trees.update(targets)
        return taken
