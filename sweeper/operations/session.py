"""`sweeper session`: sweeps a policy, then creates a new directory in its root for a job to work in."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from sweeper._text import escape
from sweeper.config.globs import Matcher
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy
from sweeper.errors import SweeperError, UsageError, cause
from sweeper.guards import root as root_guard
from sweeper.linux.cursor import open_directory
from sweeper.linux.trace import trace
from sweeper.records.result import Report, Status
from sweeper.stores.registry import describe
from sweeper.stores.selection.names import select

DEFAULT_NAME = "local"
_MAX_ATTEMPTS = 10_000
_OUTCOMES = {Status.BUSY: "was already running", Status.ABORTED: "was aborted"}


@contextmanager
def open_session(
    config: Config,
    policy_name: str,
    name: str,
    now: float,
    sweep: Callable[[], Report],
    warn: Callable[[str], None],
) -> Iterator[str]:
    """Sweeps, then yields a new directory and holds it open, so that the `in-use` guard keeps it.

    A sweep that fails only causes a warning, since the job matters more.
    """
    config.select([policy_name])
    policy = _checked_policy(config, policy_name, name, now)
    if status := sweep().status:
        warn(f"the sweep of {policy_name} {_OUTCOMES.get(status, 'failed')}; going on without it")
    try:
        path = _create(config, policy, name, now)
        descriptor = open_directory(path)
    except OSError as error:
        raise SweeperError(f"cannot create a session in {policy.root[0]} ({cause(error)}); check the root") from None
    try:
        yield path
    finally:
        os.close(descriptor)


def _checked_policy(config: Config, policy_name: str, name: str, now: float) -> PathsPolicy:
    """Returns the policy. Raises `UsageError` if a session with this name cannot be one of its items."""
    policy = describe(config.policies[policy_name]).session_policy()
    if not re.fullmatch(r"[^/.-][^/]*", name) or not name.isprintable():
        raise UsageError(f"the name '{escape(name)}' must be printable, with no slash and no leading '.' or '-'")
    if policy is None or not policy.name_format or policy.name_format.depth > 1:
        raise UsageError(f'a session needs policy.{policy_name}.name_format, like "{{suite}}-%Y%m%d-%H%M%S"')
    if not {"%S", "%s"} & set(policy.name_format.tokens):
        raise UsageError(f"policy.{policy_name}.name_format must go down to the second for a session; add %H%M%S")
    if policy.root[0].pattern:
        raise UsageError(f"a session goes in the first root of {policy_name}, so that one cannot be a glob")
    # A directory that the policy would never select would pile up unnoticed.
    sample = _directory_name(policy, name, now)
    match, exclude = Matcher.for_match(policy.patterns), Matcher.for_exclude(policy.exclude)
    if not select(policy, (), match, exclude, [sample], []).directories:
        raise UsageError(f"{policy_name} would never select {sample}; check its type, match and exclude")
    return policy


def _directory_name(policy: PathsPolicy, name: str, moment: float) -> str:
    assert policy.name_format
    return policy.name_format.render(name, datetime.fromtimestamp(moment).astimezone(policy.timezone))


def _create(config: Config, policy: PathsPolicy, name: str, now: float) -> str:
    root = policy.root[0].base
    # With require_file the root must be there already: making it would fill the bare mount point.
    if policy.require_file and not os.path.exists(os.path.join(root, policy.require_file)):
        raise SweeperError(f"{root} lacks its require_file {policy.require_file}; check that it is mounted")
    boundary = tuple(map(os.path.realpath, config.settings.boundary))
    if (traced := trace(root)).is_missing:
        root_guard.check_way(root, replace(traced, error=None, path=os.path.realpath(root)), boundary)
        os.makedirs(root, exist_ok=True)
        traced = trace(root)
    root_guard.check_way(root, traced, boundary)
    for second in range(_MAX_ATTEMPTS):
        path = os.path.join(traced.path, _directory_name(policy, name, now + second))
        try:
            os.mkdir(path)
        except FileExistsError:
            continue
        return path
    raise SweeperError(f"the next {_MAX_ATTEMPTS} names in {root} are all taken; check the clock")
