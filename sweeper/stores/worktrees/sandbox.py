"""The repositories that a sandbox must let a policy write to."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from sweeper.config.policy import WorktreesPolicy
from sweeper.guards.facts import Surroundings
from sweeper.stores.base import Request
from sweeper.stores.inventory import Survey
from sweeper.stores.paths.listing import PathListing, open_directory_of
from sweeper.stores.paths.scan import scan
from sweeper.stores.roots import resolve_roots
from sweeper.stores.worktrees.git import GitError
from sweeper.stores.worktrees.locate import find_sites, resolve, verify
from sweeper.system.stopping import Stop


def git_directories(policy: WorktreesPolicy, request: Request) -> list[str]:
    """Of the worktrees that exist now."""
    request = replace(request, now=0.0, measure=False)  # so that the scan need not read every tree
    roots = resolve_roots(policy, request.host, Survey())
    found: set[str] = set()
    for findings in scan(policy, request, roots, Surroundings()).values():
        for listing in findings.listings:
            for name in listing.names():
                with contextlib.suppress(OSError):
                    found.update(_of_item(listing, name, request.stop))
    return sorted(found)


def _of_item(listing: PathListing, name: str, stop: Stop) -> Iterator[str]:
    with open_directory_of(listing.root, (*listing.parts, name)) as cursor:
        for site in find_sites(cursor, listing.prefix + name, stop, nested=False):
            with contextlib.suppress(OSError, GitError):
                # Verified, or any user could open up the sandbox with a `.git` file.
                if (repository := resolve(site)).is_linked and verify(repository):
                    yield repository.common
