"""The `worktrees` kind: paths, with the `unsaved` guard before removal and the repository's cleanup after it."""

from collections.abc import Iterable, Sequence

from sweeper.config.policy import Policy, WorktreesPolicy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.verbs import Verb
from sweeper.host.context import RunContext
from sweeper.stores.files import file_scan
from sweeper.stores.files.actions.base import action_for
from sweeper.stores.files.remnants import remnant_exists
from sweeper.stores.git import cleanup
from sweeper.stores.git.sandbox import git_directories
from sweeper.stores.git.scan import DeleteWorktrees, WorktreesScan
from sweeper.stores.interface import Kind, Resources, Scan

_ACTIONS = {action.verb: action for action in (DeleteWorktrees, cleanup.CleanUp)}


class WorktreesKind:
    def lock_keys(self, policy: WorktreesPolicy) -> list[str]:
        return file_scan.lock_keys(policy)

    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(WorktreesPolicy)
        writable = [*file_scan.writable_directories(policy, context), *git_directories(policy, context)]
        return Resources(writable, sets_owners=True, acts_as_owner=True)

    def scan(self, context: RunContext) -> Scan:
        return WorktreesScan(context)

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        return file_scan.selected_paths(context.policy_as(WorktreesPolicy), context, near)

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy) -> Outcome:
        return (_ACTIONS.get(verb) or action_for(verb)).recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy) -> bool:
        return cleanup.needs_retry(entry) if "retry" in entry else remnant_exists(entry)


KIND: Kind[WorktreesPolicy] = WorktreesKind()
