"""The repositories that a sandbox must let a policy write to."""

import contextlib
from collections.abc import Iterator

from sweeper.config.policy import WorktreesPolicy
from sweeper.core.inventory import ScanResult
from sweeper.host.context import RunContext
from sweeper.host.roots import resolve_roots
from sweeper.linux.stopping import Stop
from sweeper.stores.files.listing import PathListing, open_directory_of
from sweeper.stores.files.walk import walk_names
from sweeper.stores.git.git import GitError
from sweeper.stores.git.locate import find_sites, resolve, verify


def git_directories(policy: WorktreesPolicy, context: RunContext) -> list[str]:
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
