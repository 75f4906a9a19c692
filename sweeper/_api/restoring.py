"""Bringing items back from the trash."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from sweeper._api.arguments import require
from sweeper._api.config import Config, unwrap
from sweeper._api.holding import _names, _Path
from sweeper._api.running import _orderly_interrupt
from sweeper._text import escape
from sweeper.config.model import STDOUT_ONLY
from sweeper.linux.stopping import Stop
from sweeper.operations.trash import restoration
from sweeper.operations.trash.selection import Request
from sweeper.pipeline.runner import Options
from sweeper.terminal.stream import Stream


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
    paths: _Path | Iterable[_Path] | None = None,
    *,
    policy: str | None = None,
    run: str | None = None,
    since: datetime | None = None,
    to: _Path | None = None,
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
    names = [] if paths is None else _names(paths)
    if paths is not None and not names:  # a list that a filter has left empty must not come to mean everything
        return Restoration(executed=execute, restored=(), held_until=None, errors=(), warnings=())
    request = Request(
        paths=names, policies=() if policy is None else (policy,), run=run, since=since.timestamp() if since else None
    )
    stop = Stop()
    output = Stream(stop) if execute and loaded.settings.audit_log == STDOUT_ONLY else None
    with _orderly_interrupt(stop):
        options = Options(execute=execute, output=output, stop=stop)
        done = restoration.restore(loaded, request, None if to is None else os.fsdecode(to), options)
    restored = tuple(event.target for _, event in done.events("restored"))
    failures = [escape(f"{event.target}: {event.detail}") for _, event in done.events("failed")]
    return Restoration(
        executed=execute,
        restored=restored,
        held_until=datetime.fromtimestamp(done.held_until, UTC) if restored else None,
        errors=(*failures, *done.all_errors),
        warnings=tuple(done.warnings),
    )
