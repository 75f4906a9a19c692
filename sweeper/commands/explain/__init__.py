"""`sweeper explain`: the holds on a path, each policy's verdict, and what the audit log records."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from sweeper._text import escape
from sweeper.cli.adhoc import Adhoc, adhoc_options
from sweeper.cli.options import Shared, shared_options
from sweeper.cli.viewing import Viewing
from sweeper.commands.explain.past import LogRecord, LogSearch, TrashSearch, search_log, search_trash
from sweeper.commands.explain.policy_verdict import PolicyVerdict, Subject, policy_verdict, verdict_for
from sweeper.config.model import Config
from sweeper.core.holds import Hold
from sweeper.core.verbs import Verb
from sweeper.errors import UsageError, cause
from sweeper.host.holds import new_names
from sweeper.operations.holds.names import containers
from sweeper.pipeline.runner import Options
from sweeper.records.holds.store import HoldsError, active_holds
from sweeper.terminal.screen import Screen, Style
from sweeper.views.holds import end_in_words, hold_as_dict, origin_in_words
from sweeper.views.preview import Preview

_EXAMPLES = """\b
Examples:
  sweeper explain /srv/builds/20260418-023410
  sweeper explain /srv/builds/20260418-023410/lib/core.so
  sweeper explain '/srv/agents/state.db#sessions/42'
"""
_PRECEDENCE = (
    *(verdict_for(verb) for verb in sorted(Verb, key=lambda verb: verb.is_in_place or not verb.takes_items)),
    *("unknown", "stays", "holds items", "not selected"),
)
"""What takes an item from its place comes first."""
_MOST_HOLDS = 5


@click.command(epilog=_EXAMPLES)
@click.argument("path", type=click.Path(readable=False))
@shared_options
@adhoc_options
def explain(shared: Shared, adhoc: Adhoc, path: str) -> int:
    """Say why PATH stays, would go, or went.

    For one that stays, also until when. For one that is gone, searches the audit log and its rotated copies.
    Exits 1 if it cannot tell.
    """
    if not path:
        raise UsageError("the path is empty; name a file, a directory or a row")
    viewing = Viewing(shared, adhoc)
    config = viewing.config
    target = Subject.of(path, config)
    previews = viewing.previews(name for name in viewing.names if target.concerns(config.policies[name]))
    with viewing.working() as options:
        found = Explanation(config, target, previews, options)
    code = int(found.verdict == "unknown")
    if shared.as_json:
        viewing.print_json(code, {name: each.as_dict() for name, each in found.by_policy.items()}, **found.as_dict())
        return code
    if not shared.quiet or code:
        found.show(viewing.screen, bool(viewing.selection))
    viewing.screen.warnings(found.problems, "  ")
    return code


class Explanation:
    def __init__(self, config: Config, target: Subject, previews: Sequence[Preview], options: Options) -> None:
        self.target, self._audit_log, self._now = target, config.settings.audit_log, options.now or time.time()
        self.exists = False
        self.by_policy: dict[str, PolicyVerdict] = {}
        self.holds: list[Hold] = []
        self.problems: list[str] = []
        self._log, self._trash = LogSearch(), TrashSearch()
        self._was_searched = False
        """All of the audit log was read."""
        self._trashing: LogRecord | None = None
        """For an item in the trash, the line that put it there."""
        try:
            self.exists = target.is_file and bool(os.lstat(target.path))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self.problems.append(f"{escape(target.path)} cannot be looked at ({cause(error)})")
            return
        self._ask_policies(previews, options)
        self._search_the_past(config, options)
        try:
            self.holds = _holds_on(target, config, self._now)
        except HoldsError as error:
            self.problems.append(escape(str(error)))

    def _ask_policies(self, previews: Sequence[Preview], options: Options) -> None:
        """Follows a link only if no policy selects the link itself."""
        for asked in dict.fromkeys((replace(self.target, spellings=(self.target.path,)), self.target)):
            verdicts = ((each.name, policy_verdict(each, asked, self.exists, options.stop)) for each in previews)
            self.by_policy = {name: verdict for name, verdict in verdicts if verdict}
            if any(each.facts for each in self.by_policy.values()):
                break
        self.exists |= any(each.verdict not in ("unknown", "not selected") for each in self.by_policy.values())

    def _search_the_past(self, config: Config, options: Options) -> None:
        if self.target.is_file:
            self._trash = search_trash(config, self.target.path)
        if self._is_trashed:
            loaded, number = self._trash.entries[0]
            records = search_log(config.settings, Subject.of(loaded.original(number), config), options).records
            self._trashing = next((each for each in records if each.verb.is_undoable), None)
        elif not self.exists:
            self._log = search_log(config.settings, self.target, options)
            self.problems += [*self._log.problems, *self._trash.problems]
            self._was_searched = not self._log.problems

    @property
    def _is_trashed(self) -> bool:
        return bool(self._trash.entries) and (not self.exists or self._trash.is_place_in_trash)

    @property
    def verdict(self) -> str:
        """The overall verdict. If any policy would delete it, it would go."""
        verdicts = {each.verdict for each in self.by_policy.values()}
        if self._is_trashed:
            return "trashed"
        if self._log.deletions:
            return verb.past if (verb := self._log.deletions[0].verb).keeps_data else "deleted"
        if first := next((verdict for verdict in _PRECEDENCE if verdict in verdicts), None):
            return first
        if self.holds and not self.target.is_file:
            return "stays"  # a row of a table that only cascades reach
        return "not covered" if self.exists else "unknown"

    def as_dict(self) -> dict[str, Any]:
        return {
            "path": escape(self.target.path),
            "exists": self.exists,
            "verdict": self.verdict,
            "records": [each._asdict() for each in self._log.records],
            "log_since": self._log.since,
            "trash": self._trash.as_list(),
            "holds": list(map(hold_as_dict, self.holds)),
            "problems": self.problems,
        }

    def show(self, screen: Screen, is_narrowed: bool) -> None:
        """`is_narrowed` says that only some of the policies were asked."""
        screen.line(f"{escape(self.target.path)}: {self.verdict}", Style.BOLD)
        held = (hold.target.path for hold in self.holds[:_MOST_HOLDS])
        whole = [*self.target.with_containers(), self._audit_log, *held]
        for sentence in self._summary(is_narrowed):
            screen.prose(sentence, "  ", whole=whole)
        if self._is_trashed:
            screen.line(f"  To restore it: {self._trash.command}")
        elif not self._log.deletions:
            for name, each in self.by_policy.items():
                screen.heading(f"Policy {name}: {each.verdict}")
                for sentence in each.sentences:
                    screen.prose(sentence, "  ", whole=whole)

    def _summary(self, is_narrowed: bool) -> Iterator[str]:
        log = self._log
        for record in log.records:
            yield record.in_words()
            yield from record.attribution_in_words()
        yield from (_hold_in_words(hold, self.target, self._now) for hold in self.holds[:_MOST_HOLDS])
        if len(self.holds) > _MOST_HOLDS:
            yield f"In all, {len(self.holds)} holds concern it."
        if self._is_trashed:
            yield from self._trash.sentences(self._now)
            if self._trashing:
                yield from self._trashing.attribution_in_words()
            return
        if self._trash.entries:
            yield "An earlier version is in the trash; sweeper trash PATH lists it."
        elif log.deletions and log.deletions[0].verb.is_undoable:
            yield f"It is no longer in the trash: {log.emptying or 'it has expired, or was restored or emptied'}."
        if self.verdict == "not covered":
            yield (
                "No selected policy covers it." if is_narrowed else "No policy covers it, so sweeper never touches it."
            )
        elif self._was_searched and not log.deletions:
            lead = "It does not exist. " if self.target.is_file else ""
            if log.since:
                later = "later " if any(each.verb.gives_back for each in log.records) else ""
                yield f"{lead}The audit log, which goes back to {log.since}, records no {later}deletion of it."
            else:
                where = escape(self._audit_log)
                yield f"{lead}There is no audit log at {where}, or it is empty, so no deletion is on record."


def _holds_on(asked: Subject, config: Config, now: float) -> list[Hold]:
    """Returns the holds on it, above it and in it, outermost first. Raises `HoldsError`."""
    spellings, holds = set(asked.spellings), active_holds(config, now)
    moved = new_names(holds, [*filter(os.path.isabs, spellings)]) if asked.is_file else ()
    holds += [Hold(hold.target.moved_to(path), hold.terms) for hold, path in set(moved)]
    found = (
        hold
        for hold in holds
        if any(_is_at_or_in(path, hold.target.path, asked) for path in spellings)
        or not spellings.isdisjoint(containers(hold.target))
    )
    return sorted(found, key=lambda hold: (len(hold.target.path), hold.target.path))


def _hold_in_words(hold: Hold, asked: Subject, now: float) -> str:
    path = hold.target.path
    if path in asked.spellings:
        lead = "It is held"
    else:
        is_above = any(_is_at_or_in(each, path, asked) for each in asked.spellings)
        lead = f"It {'lies in' if is_above else 'contains'} {escape(path)}, which is held"
    return f"{lead} {end_in_words(hold.terms, now)}. The hold was placed {origin_in_words(hold.terms)}."


def _is_at_or_in(name: str, held: str, asked: Subject) -> bool:
    return (
        name == held or name.startswith(held.rstrip("/") + "/") or (not asked.is_file and name.startswith(held + "#"))
    )
