"""One policy's plan, by path."""

import os

from sweeper.core.items import Role
from sweeper.core.objection import DOUBTS
from tests.reference.case import parent, within


class View:
    def __init__(self, site, name="first", measure=False):
        plan = site.plan(name, measure)
        self.policy, self.verdicts, self.outcome = plan.policy, site.verdicts(plan), site.outcome(plan)
        self.deleted, self.aborts = self.outcome.deleted, {abort.guard for abort in plan.aborts}
        self.roots = {site.short(root.inventory.root) for root in plan.roots}
        self.own = {
            site.short(root.inventory.target(index))
            for root in plan.roots
            for index, role in root.inventory.items.roles.items()
            if role is Role.OWN
        }
        self.doubts = {
            site.short(root.inventory.target(index)): guard
            for root in plan.roots
            for index, guard in (
                *((index, "silent") for index in root.decision.doubted),
                *((index, each.guard) for index, each in root.inventory.objections.items() if each.guard in DOUBTS),
            )
        }
        """From each item that only a doubt keeps to the word in its SKIPPED line."""
        owners = {path: site.real(path).removesuffix(".sha256").removesuffix(".sig") for path in self.verdicts}
        self.links = {
            path: self.entry_around(site.short(os.path.realpath(owner)))
            for path, owner in owners.items()
            if os.path.islink(owner)
        }
        """From each link, and each companion of one, to the entry that it leads to, or None."""

    @property
    def awaits_a_producer(self):
        return "producer-stopped" in self.doubts.values()

    def entry_around(self, path):
        """Returns the innermost entry that is or contains a path, or None."""
        return max((entry for entry in self.verdicts if within(path, entry)), default=None)

    def root_of(self, entry):
        return max(root for root in self.roots if within(parent(entry), root))

    def real_items(self, root):
        return [path for path in self.verdicts.keys() - self.own - self.links.keys() if self.root_of(path) == root]

    def was_aborted(self, path):
        """Whether an abort holds the path, or has kept its root from being scanned."""
        verdict = self.verdicts.get(path)
        return bool(self.aborts) and (not verdict or (verdict.objection and verdict.objection.guard in self.aborts))
