"""The `paths` kind: files and directories beneath a root."""

import os
from collections.abc import Iterable, Sequence

from sweeper.config.policy import PathsPolicy, Policy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.verbs import Verb
from sweeper.host.context import RunContext
from sweeper.linux.tree import TRASH_NAME
from sweeper.stores.files import file_scan
from sweeper.stores.files.actions.base import ItemAction, action_for
from sweeper.stores.files.remnants import remnant_exists
from sweeper.stores.interface import Kind, Resources, Scan


class PathsKind:
    def lock_keys(self, policy: PathsPolicy) -> list[str]:
        return [*file_scan.lock_keys(policy), *map(os.path.realpath, policy.output_directories)]

    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(PathsPolicy)
        writable = file_scan.writable_directories(policy, context)
        if policy.trash_dir:
            # Each writable directory becomes a mount of its own, and no rename passes between mounts.
            trash_dir = os.path.realpath(policy.trash_dir)
            writable += [os.path.commonpath([trash_dir, base]) for base in file_scan.lock_keys(policy)]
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

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        return file_scan.selected_paths(context.policy_as(PathsPolicy), context, near)

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        return action_for(verb).recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        return remnant_exists(entry)


KIND: Kind[PathsPolicy] = PathsKind()
