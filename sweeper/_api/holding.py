"""Placing, releasing and listing holds."""

import math
import os
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sweeper._api.arguments import require, seconds
from sweeper._api.config import Config, unwrap
from sweeper.config.model import STDOUT_ONLY, Settings
from sweeper.core import holds as engine
from sweeper.errors import SweeperError, UsageError
from sweeper.operations.holds import holds_to_release, late_holds, places_of, targets_to_hold, withdraw_mistyped
from sweeper.pipeline.job import check_may_execute
from sweeper.pipeline.runner import Options
from sweeper.records.holds.changes import Change, place_holds, release_holds
from sweeper.records.holds.store import active_holds

_Path = str | os.PathLike[str]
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
    paths: _Path | Iterable[_Path],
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
    check_may_execute(loaded)
    targets, missing = targets_to_hold(_names(paths), loaded, force, "pass force=True")
    present = places_of(targets, loaded)
    earlier = active_holds(loaded, time.time())
    change = place_holds(loaded.settings, targets, until=_end(until), reason=reason)
    options = Options(now=time.time())
    change.errors += [*missing, *late_holds(loaded, change, present, options)]
    if not force:
        withdraw_mistyped(loaded, change, earlier, options, "pass force=True")
    return _finish(change, loaded.settings)


def release(config: Config, paths: _Path | Iterable[_Path], *, recursive: bool = False) -> tuple[Hold, ...]:
    """Ends the holds on paths, and returns them. Raises `SweeperError`, and releases none, if a path has no hold."""
    loaded, names = unwrap(config), _names(paths)
    require("recursive", recursive, bool, "True or False")
    check_may_execute(loaded)
    change = release_holds(loaded.settings, lambda found: holds_to_release(names, loaded, found, recursive))
    return _finish(change, loaded.settings)


def holds(config: Config, *, now: datetime | None = None) -> tuple[Hold, ...]:
    """Returns the holds that are in force, by path. Raises `SweeperError` if they cannot be read."""
    moment = seconds(now)
    return _public(active_holds(unwrap(config), time.time() if moment is None else moment))


def _names(paths: _Path | Iterable[_Path]) -> list[str]:
    if isinstance(paths, str | bytes | os.PathLike):
        return [os.fsdecode(paths)]
    require("paths", paths, Iterable, "a path or a list of paths")
    return list(map(os.fsdecode, paths))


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
