"""Finds the links that `keep_links` names."""

import errno
import os
from collections.abc import Iterable

from sweeper.config.locations import PathGlob, link_glob
from sweeper.config.policy import RootedPolicy
from sweeper.errors import AbortError, cause
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.linux.trace import trace

_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def kept_links(policy: RootedPolicy, roots: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Returns the links for each root. One without a wildcard is listed even if it is missing, as it may appear."""
    globs = {root: [link_glob(text, root) for text in policy.keep_links] for root in roots if policy.keep_links}
    found = {glob: _links(glob, []) for glob in {glob for each in globs.values() for glob in each}}
    return {root: tuple(link for glob in each for link in found[glob]) for root, each in globs.items()}


def check_kept_links(policy: RootedPolicy, root: str) -> None:
    """Raises `AbortError` unless it is known where each link leads, or that it leads nowhere."""
    trouble: list[tuple[str, OSError]] = []
    try:
        links = [link for text in policy.keep_links for link in _links(link_glob(text, root), trouble)]
    except GlobLimitError as error:
        raise AbortError("current", str(error)) from None
    trouble += [(link, failure) for link in links if (failure := trace(link).error)]
    for path, problem in trouble:
        if problem.errno not in _LEADS_NOWHERE:
            fix = "check its permissions, or correct `keep_links`"
            raise AbortError("current", f"{path} cannot be read ({cause(problem)}), so what to keep is unknown; {fix}")


def _links(glob: PathGlob, unreadable: list[tuple[str, OSError]]) -> list[str]:
    if not glob.pattern:
        return [glob.base]
    return [path for path in expand(glob, unreadable) if _may_be_link(path)]


def _may_be_link(path: str) -> bool:
    try:
        os.readlink(path)
    except OSError as error:
        return error.errno not in (errno.EINVAL, *_LEADS_NOWHERE)
    return True
