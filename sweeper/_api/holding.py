"""Keeping items and getting them back: holds, and restoring from the trash."""

import math
import os
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sweeper._api.config import AnyPath, Config, path_names, require, seconds, unwrap
from sweeper._api.running import job_options
from sweeper._text import escape
from sweeper.config.model import STDOUT_ONLY, Settings
from sweeper.core import holds as engine
from sweeper.errors import SweeperError, UsageError
from sweeper.operations.holds.names import holds_to_release
from sweeper.operations.holds.placing import hold_paths
from sweeper.operations.trash import restoration
from sweeper.operations.trash.selection import Request
from sweeper.pipeline.job import check_may_execute
from sweeper.pipeline.runner import Options
from sweeper.records.holds.changes import Change, release_holds
from sweeper.records.holds.store import active_holds

_LAST_END = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True, kw_only=True)
class Hold:
    """Keeps every item that is, contains or lies beneath a path, from every policy."""

    path: str
    """Resolved. A table is `DATABASE#table`, and a row `DATABASE#table/key`."""
    user: str
    placed: datetime
    until: datetime | None
    """None if it lasts until it is released."""
    reason: str | None


def hold(
    config: Config,
    paths: AnyPath | Iterable[AnyPath],
    *,
    until: datetime | timedelta | None = None,
    reason: str = "",
    force: bool = False,
) -> tuple[Hold, ...]:
    """Holds paths, and returns their holds. No hold is ever shortened.

    Once it returns, no run deletes them. Raises `SweeperError` if it cannot promise that, or if a path
    does not exist, unless `force` is set. The other paths are held all the same.
    """
    loaded = unwrap(config)
    require("reason", reason, str, "text")
    require("force", force, bool, "True or False")
    names, options = path_names(paths), Options(now=time.time())
    change = hold_paths(loaded, names, options, until=_end(until), reason=reason, force=force, how="pass force=True")
    return _finish(change, loaded.settings)


def release(config: Config, paths: AnyPath | Iterable[AnyPath], *, recursive: bool = False) -> tuple[Hold, ...]:
    """Ends the holds on paths, and returns them. Raises `SweeperError`, and releases none, if a path has no hold."""
    loaded, names = unwrap(config), path_names(paths)
    require("recursive", recursive, bool, "True or False")
    check_may_execute(loaded)
    change = release_holds(loaded.settings, lambda found: holds_to_release(names, loaded, found, recursive))
    return _finish(change, loaded.settings)


def holds(config: Config, *, now: datetime | None = None) -> tuple[Hold, ...]:
    """Returns the holds that are in force, by path. Raises `SweeperError` if they cannot be read."""
    moment = seconds(now)
    return _public(active_holds(unwrap(config), time.time() if moment is None else moment))


def _end(until: datetime | timedelta | None) -> int | None:
    if until is None:
        return None
    if not isinstance(until, timedelta):
        require("until", until, datetime, "a datetime or a timedelta")
    now = time.time()
    end = now + until.total_seconds() if isinstance(until, timedelta) else until.timestamp()
    if not now < end < _LAST_END:
        raise UsageError(f"until is {until}; pass a time that is still to come, before the year 9000")
    return math.ceil(end)


def _finish(change: Change, settings: Settings) -> tuple[Hold, ...]:
    if settings.audit_log == STDOUT_ONLY:
        print(change.lines, end="", file=sys.stdout, flush=True)
    if change.errors:
        raise SweeperError("\n".join(change.errors))
    return _public([*change.holds, *change.longer])


def _public(found: Iterable[engine.Hold]) -> tuple[Hold, ...]:
    return tuple(
        Hold(
            path=target.path,
            user=terms.user,
            placed=datetime.fromtimestamp(terms.placed, UTC),
            until=None if terms.until is None else datetime.fromtimestamp(terms.until, UTC),
            reason=terms.reason or None,
        )
        for target, terms in sorted(found, key=lambda each: each.target.path)
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Restoration:
    """What a restore did. In a dry run, what it would do."""

    executed: bool
    restored: tuple[str, ...]
    """The paths that are back."""
    held_until: datetime | None
    """None if nothing came back."""
    errors: tuple[str, ...]
    """A sentence for each thing that did not come back."""
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.errors


def restore(
    config: Config,
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    policy: str | None = None,
    run: str | None = None,
    since: datetime | None = None,
    to: AnyPath | None = None,
    execute: bool = False,
) -> Restoration:
    """Restores what meets every given condition, and holds it for 7 days. A dry run, unless `execute`.

    `run` is a run's id, or "last". Trouble with an item is not raised: it is in `errors`.
    """
    loaded = unwrap(config)
    require("execute", execute, bool, "True or False")
    for name, value in (("policy", policy), ("run", run)):
        require(name, "" if value is None else value, str, "text")
    require("since", datetime.now() if since is None else since, datetime, "a datetime")
    names = [] if paths is None else path_names(paths)
    if paths is not None and not names:  # a list that a filter has left empty must not come to mean everything
        return Restoration(executed=execute, restored=(), held_until=None, errors=(), warnings=())
    request = Request(
        paths=names, policies=() if policy is None else (policy,), run=run, since=since.timestamp() if since else None
    )
    with job_options(loaded, execute) as options:
        done = restoration.restore(loaded, request, None if to is None else os.fsdecode(to), options)
    restored = tuple(event.target for _, event in done.restored)
    failures = [escape(f"{event.target}: {event.detail}") for _, event in done.failed]
    return Restoration(
        executed=execute,
        restored=restored,
        held_until=datetime.fromtimestamp(done.held_until, UTC) if restored else None,
        errors=(*failures, *done.all_errors),
        warnings=tuple(done.warnings),
    )
