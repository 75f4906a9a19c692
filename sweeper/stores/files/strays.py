"""Reports the entries that have one of sweeper's own names, but that no journal of this policy names."""

import os
import re
import shlex
from collections.abc import Iterable

from sweeper._text import escape
from sweeper.core.inventory import ScanResult
from sweeper.core.problem import Problem
from sweeper.host.context import RunContext
from sweeper.records.journal import keys_naming
from sweeper.records.locks import policy_key
from sweeper.stores.selection.names import REMNANT_PREFIX

_SET_ASIDE = re.compile(re.escape(REMNANT_PREFIX) + r"[0-9a-f]{8,}-[0-9]+")


def report_strays(paths: Iterable[str], context: RunContext, result: ScanResult) -> None:
    """A tree whose deletion has begun is a problem if no policy will finish it."""
    for path in sorted(paths):
        if not context.config.is_adhoc and (message := _why_stranded(path, context)):
            result.problems.append(Problem("unfinished-work", message))
        else:
            result.warnings.append(f"left alone, as no journal of this policy names it: {escape(path)}")


def _why_stranded(path: str, context: RunContext) -> str | None:
    config, name = context.config, os.path.basename(path)
    if not _SET_ASIDE.fullmatch(name):
        return None
    keys = keys_naming(config.settings.state_dir, name)
    if keys is None or not keys.isdisjoint(policy_key(*each) for each in config.policies.items()):
        return None
    if not os.path.lexists(path):  # its run has just finished it
        return None
    if keys:
        command = config.command("repair", "--execute", "-p", context.name)
        return (
            f"a policy that has since been renamed, changed or removed began to delete {escape(path)}; "
            f"to let this one finish, run: {command}"
        )
    return (
        f"a run began to delete {escape(path)}, and no journal lets it go on; "
        f"move out what you need, then run: {escape(shlex.join(('rm', '-rf', '--one-file-system', path)))}"
    )
