"""The `worktrees` kind: paths, with the `unsaved` guard before removal and the repository's cleanup after it."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from sweeper.config.policy import Policy, WorktreesPolicy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.inventory import ScanResult
from sweeper.core.verbs import Verb
from sweeper.host.context import RunContext
from sweeper.host.roots import resolve_roots
from sweeper.linux.stopping import Stop
from sweeper.stores.files import file_scan
from sweeper.stores.files.actions.base import action_for
from sweeper.stores.files.listing import PathListing, open_directory_of
from sweeper.stores.files.remnants import remnant_exists
from sweeper.stores.files.walk import walk_names
from sweeper.stores.git import cleanup
from sweeper.stores.git.git import GitError
from sweeper.stores.git.locate import find_sites, resolve, verify
from sweeper.stores.git.scan import DeleteWorktrees, WorktreesScan
from sweeper.stores.interface import Kind, Resources, Scan

_ACTIONS = {action.verb: action for action in (DeleteWorktrees, cleanup.CleanUp)}


class WorktreesKind:
    def lock_keys(self, policy: WorktreesPolicy) -> list[str]:
        return file_scan.lock_keys(policy)

    def resources(self, context: RunContext) -> Resources:
        policy = context.policy_as(WorktreesPolicy)
        writable = [*file_scan.writable_directories(policy, context), *_git_directories(policy, context)]
        return Resources(writable, sets_owners=True, acts_as_owner=True)

    def scan(self, context: RunContext) -> Scan:
        return WorktreesScan(context)

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        return file_scan.selected_paths(context.policy_as(WorktreesPolicy), context, near)

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        return (_ACTIONS.get(verb) or action_for(verb)).recover(names, entry)

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        return cleanup.needs_retry(entry) if "retry" in entry else remnant_exists(entry)


def _git_directories(policy: WorktreesPolicy, context: RunContext) -> list[str]:
    """Of the worktrees that exist now."""
    found: set[str] = set()
    for listing in walk_names(policy, context, resolve_roots(policy, context.host, ScanResult())):
        for name in listing.names():
            with contextlib.suppress(OSError):
                found.update(_of_item(listing, name, context.stop))
    return sorted(found)


def _of_item(listing: PathListing, name: str, stop: Stop) -> Iterator[str]:
    with open_directory_of(listing.root, (*listing.parts, name)) as cursor:
        for site in find_sites(cursor, listing.prefix + name, stop, nested=False):
            with contextlib.suppress(OSError, GitError):
                # Verified, or any user could open up the sandbox with a `.git` file.
                if (repository := resolve(site)).is_linked and verify(repository):
                    yield repository.common


KIND: Kind[WorktreesPolicy] = WorktreesKind()
