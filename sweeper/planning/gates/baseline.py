"""Finds what a plan takes beyond a baseline plan, and holds that back."""

from collections.abc import Callable
from functools import cached_property

from sweeper._text import escape
from sweeper.core.batch import Batch
from sweeper.core.edit import Difference, Taken
from sweeper.core.inventory import Listing
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.verbs import Verb
from sweeper.core.weight import Freed
from sweeper.errors import SweeperError, cause
from sweeper.linux.trace import with_parents
from sweeper.planning.rotations import displaced_archives
from sweeper.planning.trash import split_expiry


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

    def items_to_hold(self, root: RootPlan) -> dict[int, Objection]:
        """Counts the deletions that the baseline would not make, and returns them if they must wait."""
        if not (difference := self._difference):
            return {}
        found: list[int] = []
        # The rules have counted the archive of a rotation that waits, so another must fill its place under min_keep.
        displaced = displaced_archives(root.inventory, root.delete_mask, self._rotation_waits)
        for listing, positions in root.inventory.select(root.delete_mask):
            names = listing.names()
            more = [
                each
                for each in positions
                if listing.start + each in displaced or self._is_new_deletion(root, listing, each, names[each])
            ]
            self._freed.add(listing.weigh(more))
            found += (listing.start + each for each in more)
        difference.more_items += len(found)
        difference.more_bytes = self._freed.bytes
        return dict.fromkeys(found, self._objection) if self._objection else {}

    def hold_steps(self, plan: Plan) -> None:
        """Does the same for rotations, prunings and the trash. A backup or a vacuum only follows the deletions."""
        if not (difference := self._difference):
            return
        split_expiry(plan, lambda target: not self._was_taken(Verb.EXPIRE, target))
        for step in plan.extra_steps:
            if not step.veto and step.verb is not Verb.MAINTAIN and (new := self._count_new(step)):
                difference.more_from_trash += new if step.verb is Verb.EXPIRE else 0
                difference.more_rotations += step.verb is Verb.ROTATE
                difference.more_prunings += step.verb is Verb.PRUNE
                step.veto = self._objection

    def report(self, plan: Plan) -> None:
        """Tells the finished plan what waits, and why."""
        raise NotImplementedError

    def _is_new_deletion(self, root: RootPlan, listing: Listing, position: int, name: str) -> bool:
        """Whether the baseline keeps an entry, or only trashes it while the plan deletes it for good."""
        target, index = listing.prefix + name, listing.start + position
        if not self._was_taken(Verb.DELETE, target):
            return True
        return not root.goes_to_trash(index) and not self._taken_before.trashed.isdisjoint(with_parents(target))

    def _rotation_waits(self, log: str) -> bool:
        return bool(self._objection) and not self._was_taken(Verb.ROTATE, log)

    def _count_new(self, step: Batch) -> int:
        return sum(not self._was_taken(step.verb, step.listing.prefix + name) for name in step.names())

    def _was_taken(self, action: Verb, target: str) -> bool:
        taken = self._taken_before
        return target in taken.targets[action] or bool(taken.trees and not taken.trees.isdisjoint(with_parents(target)))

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
        for abort in plan.aborts[:1] if plan else ():
            difference.obstacle = f"{self._baseline_name} would abort ({abort.guard})"
        for _, batch in plan.steps() if plan else ():
            targets = [] if batch.veto else [batch.listing.prefix + name for name in batch.names()]
            taken.targets[Verb.DELETE if batch.verb.takes_items else batch.verb].update(targets)
            taken.trashed.update(targets if batch.verb.is_undoable else ())
            if batch.verb.takes_items and batch.listing.has_directories:
                taken.trees.update(targets)
        return taken
