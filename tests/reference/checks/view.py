"""One policy's plan, by path."""

import os

from tests.reference import adapter
from tests.reference.case import listed, parent, within


class View:
    def __init__(self, site, name="first", measure=False):
        plan = site.plan(name, measure)
        self._site = site
        self.policy = adapter.policy_of(site.config, name)
        self.verdicts, self.outcome = site.verdicts(plan), site.outcome(plan)
        self.deleted, self.aborts = self.outcome.deleted, {abort.guard for abort in plan.aborts}
        self.roots = set(map(site.short, adapter.roots_of(plan)))
        self.own = set(map(site.short, adapter.own_files_in(plan)))
        self.doubts = {site.short(path): word for path, word in adapter.doubts_in(plan).items()}
        """From each item that only a doubt keeps to the word in its SKIPPED line."""
        suffixes = tuple(each.removeprefix("{name}") for each in listed(site.case.policies[name].get("companions")))
        owners = {p: site.real(p.rpartition(".")[0] if p.endswith(suffixes) else p) for p in self.verdicts}
        self.links = {
            path: self.entry_behind(site.short(owner)) for path, owner in owners.items() if os.path.islink(owner)
        }
        """From each link, and each companion of one, to the entry that it leads to, or None."""

    @property
    def awaits_a_producer(self):
        return "producer-stopped" in self.doubts.values()

    def is_kept_in_place_of_an_abort(self, path):
        """Whether a path stays since, but for a stray or the like, its series would abort under `min_keep`."""
        may_abort = (self.policy.min_keep or 0) > 1 and self.policy.on_min_keep == "abort"
        return may_abort and path in self.doubts and self.verdicts[path].reason == "min_keep"

    def entry_behind(self, link):
        """Returns the entry that a link leads into, or None. What lies in a root is no part of an entry around that."""
        target = self._site.short(os.path.realpath(self._site.real(link)))
        entry = self.entry_around(target)
        return entry if entry and self.root_of(entry) == self.root_of(target) else None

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
        return bool(self.aborts) and (not verdict or verdict.guard in self.aborts)
