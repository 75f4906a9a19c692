"""The `paths` kind: files and directories beneath a root, and what it shares with logs and worktrees."""

import os
from collections.abc import Iterable, Sequence

from sweeper.config.policy import PathsPolicy, Policy
from sweeper.config.policy.files import RootedPolicy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.inventory import ScanResult
from sweeper.core.verbs import Verb
from sweeper.guards.facts import Root
from sweeper.host.context import RunContext
from sweeper.host.roots import resolve_roots
from sweeper.linux.trace import trace
from sweeper.linux.tree import TRASH_NAME
from sweeper.stores.files import file_scan
from sweeper.stores.files.actions.base import ItemAction, action_for
from sweeper.stores.files.remnants import remnant_exists
from sweeper.stores.files.walk import walk_names
from sweeper.stores.interface import Kind, Resources, Scan


class RootedKind:
    """What the kinds share whose items lie beneath a root."""

    def lock_keys(self, policy: RootedPolicy) -> list[str]:
        return [*_bases(policy), *map(os.path.realpath, policy.output_directories)]

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        found = context.host.neighbours(near).roots_near(near)
        traces = [trace(path) for name, path in found if name == context.name]
        roots = [Root.of(each) for each in traces if each.target]
        for listing in walk_names(context.policy_as(RootedPolicy), context, roots):
            yield from (listing.prefix + name for name in listing.names())

    def writable_directories(self, context: RunContext) -> list[str]:
        policy = context.policy_as(RootedPolicy)
        # SQLite writes its sidecars even for a query.
        queried = [os.path.dirname(os.path.realpath(database)) for database in policy.databases]
        # A glob's matches may be symlinks that lead elsewhere.
        matched = [root.path for root in resolve_roots(policy, context.host, ScanResult())]
        return [*_bases(policy), *matched, *queried]


def _bases(policy: RootedPolicy) -> list[str]:
    return [os.path.realpath(glob.base) for glob in policy.root]


class PathsKind(RootedKind):
    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(PathsPolicy)
        writable = self.writable_directories(context)
        if policy.trash_dir:
            # Each writable directory becomes a mount of its own, and no rename passes between mounts.
            trash_dir = os.path.realpath(policy.trash_dir)
            writable += [os.path.commonpath([trash_dir, base]) for base in _bases(policy)]
        writable += [policy.move_to] if policy.move_to else []
        copies = Verb.of(policy).keeps_data  # a copy gets its source's owner, and only the owner is granted a lease
        return Resources(writable, sets_owners=copies or bool(policy.databases), acts_as_owner=copies)

    def scan(self, context: RunContext) -> Scan:
        policy = context.policy_as(PathsPolicy)
        action = action_for(Verb.of(policy))(policy, context)
        assert isinstance(action, ItemAction)
        scan = file_scan.FileScan(policy, context, action)
        in_roots = (os.path.lexists(f"{root}/{TRASH_NAME}") for root in scan.roots)
        if policy.trash_period is None and (any(in_roots) or context.host.known_trashes):
            from sweeper.stores.files.trash.survey import Survey

            Survey(context, scan.result, scan.guard_context)  # reports the trash that is left
        return scan

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        return action_for(verb).recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        return remnant_exists(entry)


KIND: Kind[PathsPolicy] = PathsKind()
