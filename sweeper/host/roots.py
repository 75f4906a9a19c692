"""Turns a policy's `root` into directories that the policy guards accept."""

import os
import stat
from collections.abc import Sequence
from itertools import filterfalse

from sweeper._text import escape
from sweeper.config.locations import PathGlob, link_for_root
from sweeper.config.policy import RootedPolicy
from sweeper.core.inventory import ScanResult
from sweeper.core.problem import Problem
from sweeper.errors import AbortError, cause
from sweeper.guards import policy_guards
from sweeper.guards import root as root_guard
from sweeper.guards.facts import Root
from sweeper.host.links import check_kept_links
from sweeper.host.snapshot import Host
from sweeper.linux.expand import GlobLimitError, expand, expand_all
from sweeper.linux.syscalls import Identity, identity
from sweeper.linux.trace import trace


def resolve_roots(policy: RootedPolicy, host: Host, survey: ScanResult) -> list[Root]:
    """Each directory once, however many names lead to it. Vetoes go into `survey`."""
    roots: dict[Identity, Root] = {}
    direct: set[Identity] = set()
    for glob in policy.root:
        base = os.path.realpath(glob.base)
        for path in _paths(glob, policy, survey):
            try:
                if root := _resolve(path, policy, host, globbed=bool(glob.pattern)):
                    roots.setdefault(root.identity, root)
                    if root.path == _without_links(path, glob, base):
                        direct.add(root.identity)
            except AbortError as abort:
                survey.aborts.append(abort)
    # A wildcard also matches links such as `latest`. As a root, the item behind one would go piece by piece.
    for root in list(roots.values()):
        if root.identity not in direct and not direct.isdisjoint(root.lineage):
            del roots[root.identity]
            survey.warnings.append(f"not taken as a root, as a link leads there inside another: {escape(root.path)}")
    return list(roots.values())


def root_identities(policy: RootedPolicy, accepted: Sequence[Root]) -> tuple[frozenset[Identity], frozenset[Identity]]:
    """Returns the roots, and what else a wildcard reaches through links.

    Refused roots too: an abort must also hold against a root that lies around the refused one.
    """
    roots, linked, known = {root.identity for root in accepted}, set[Identity](), {root.path for root in accepted}
    for glob in policy.root:
        for path in filterfalse(known.__contains__, expand_all([glob])):
            if (traced := trace(path)).target and stat.S_ISDIR(traced.target.st_mode):
                is_direct = traced.path == _without_links(path, glob, os.path.realpath(glob.base))
                (roots if is_direct else linked).add(identity(traced.target))
    return frozenset(roots), frozenset(linked)


def _without_links(path: str, glob: PathGlob, resolved_base: str) -> str:
    """Returns what a match resolves to if no wildcard has matched a link."""
    return os.path.normpath(f"{resolved_base}/{path[len(glob.base) :]}")


def links_of(policy: RootedPolicy, root: Root) -> list[str]:
    return [link_for_root(link, root.path) for link in policy.current]


def check_links(policy: RootedPolicy, root: Root) -> None:
    for link in links_of(policy, root):
        policy_guards.check_link(link, trace(link))
    check_kept_links(policy, root.path)


def has_no_link_yet(policy: RootedPolicy, root: Root) -> bool:
    """Whether the policy names `current` links, and none of them exists, not even as a dangling one."""
    links = links_of(policy, root)
    return bool(links) and all(trace(link).is_missing and not os.path.lexists(link) for link in links)


def unmatched_glob(glob: PathGlob) -> Problem:
    fix = "correct root, or if that is normal, set missing_ok = true"
    return Problem("nothing-selected", f"no root matches {escape(str(glob))}; {fix}")


def _paths(glob: PathGlob, policy: RootedPolicy, survey: ScanResult) -> list[str]:
    unreadable: list[tuple[str, OSError]] = []
    try:
        paths = expand(glob, unreadable)
    except GlobLimitError as error:
        survey.aborts.append(AbortError("root", str(error)))
        return []
    for path, problem in unreadable:
        survey.aborts.append(AbortError("root", f"{path} cannot be read ({cause(problem)}); check its permissions"))
    if not paths and not unreadable and not policy.missing_ok:
        if os.path.isdir(glob.base):
            survey.problems.append(unmatched_glob(glob))
        else:
            survey.aborts.append(root_guard.MissingRootError(glob.base))
    return paths


def _resolve(path: str, policy: RootedPolicy, host: Host, globbed: bool) -> Root | None:
    traced = trace(path)
    if traced.is_missing and (policy.missing_ok or globbed):
        return None
    if globbed and traced.target and not stat.S_ISDIR(traced.target.st_mode):
        return None
    required = policy.require_file
    lacks = required if required and not os.path.exists(os.path.join(traced.path, required)) else None
    root_guard.check(path, traced, host.root_limits, lacks)
    return Root.of(traced)
