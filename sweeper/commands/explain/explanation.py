"""Collects and shows what `explain` finds: the holds, each policy's verdict, and what the audit log records."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from sweeper._text import escape
from sweeper.commands.explain.log_search import LogRecord, LogSearch, search_log
from sweeper.commands.explain.policy_verdict import PolicyVerdict, policy_verdict, verdict_for
from sweeper.commands.explain.target import Target
from sweeper.config.model import Config
from sweeper.core.holds import Hold
from sweeper.core.verbs import Verb
from sweeper.errors import cause
from sweeper.host.holds import new_names
from sweeper.operations.holds import containers
from sweeper.operations.trash.view import TrashSearch, search_trash
from sweeper.pipeline.runner import Options
from sweeper.records.holds.store import HoldsError, active_holds
from sweeper.terminal.screen import Screen, Style
from sweeper.views.holds import end_in_words, origin_in_words
from sweeper.views.preview import Preview

_PRECEDENCE = (
    *(verdict_for(verb) for verb in sorted(Verb, key=lambda verb: verb.is_in_place or not verb.takes_items)),
    *("unknown", "stays", "holds items", "not selected"),
)
"""What takes an item from its place comes first."""
_MOST_HOLDS = 5


@dataclass
class Explanation:
    target: Target
    exists: bool
    now: float
    holds: list[Hold] = field(default_factory=list)
    verdicts_by_policy: dict[str, PolicyVerdict] = field(default_factory=dict)
    log: LogSearch = field(default_factory=LogSearch)
    problems: list[str] = field(default_factory=list)
    was_searched: bool = False
    """All of the audit log was read."""
    trashing: LogRecord | None = None
    """For an item in the trash, the line that put it there."""

    @property
    def is_trashed(self) -> bool:
        trash = self.log.trash
        return bool(trash.entries) and (not self.exists or trash.is_place_in_trash)

    @property
    def verdict(self) -> str:
        """The overall verdict. If any policy would delete it, it would go."""
        verdicts = {each.verdict for each in self.verdicts_by_policy.values()}
        if self.is_trashed:
            return "trashed"
        if self.log.deletions:
            action = self.log.deletions[0].action
            return action if action in ("compressed", "moved") else "deleted"
        if first := next((verdict for verdict in _PRECEDENCE if verdict in verdicts), None):
            return first
        if self.holds and not self.target.is_file:
            return "stays"  # a row of a table that only cascades reach
        return "not covered" if self.exists else "unknown"


def explain(config: Config, target: Target, previews: Sequence[Preview], options: Options) -> Explanation:
    found = Explanation(target, exists=False, now=time.time() if options.now is None else options.now)
    try:
        found.exists = target.is_file and bool(os.lstat(target.path))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        found.problems.append(f"{escape(target.path)} cannot be looked at ({cause(error)})")
        return found
    # Follow a link only if no policy selects the link itself.
    for asked in dict.fromkeys((replace(target, spellings=(target.path,)), target)):
        verdicts_by_policy = ((each.name, policy_verdict(each, asked, found.exists, options.stop)) for each in previews)
        found.verdicts_by_policy = {name: verdict for name, verdict in verdicts_by_policy if verdict}
        if any(each.facts for each in found.verdicts_by_policy.values()):
            break
    found.exists |= any(each.verdict not in ("unknown", "not selected") for each in found.verdicts_by_policy.values())
    trash = search_trash(config, target.path) if target.is_file else TrashSearch()
    if not found.exists and not trash.entries:
        found.log = search_log(config.settings, target, options)
        found.problems += [*found.log.problems, *trash.problems]
        found.was_searched = not found.log.problems
    found.log.trash = trash
    if found.is_trashed:
        loaded, number = trash.entries[0]
        records = search_log(config.settings, Target.of(loaded.original(number), config), options).records
        found.trashing = next((each for each in records if each.action == "trashed"), None)
    try:
        found.holds = holds_on(target, config, found.now)
    except HoldsError as error:
        found.problems.append(escape(str(error)))
    return found


def show_explanation(screen: Screen, found: Explanation, audit_log: str, narrowed: bool) -> None:
    """Prints an explanation. `narrowed` says that only some of the policies were asked."""
    screen.line(f"{escape(found.target.path)}: {found.verdict}", Style.BOLD)
    whole = [*found.target.with_containers(), audit_log, *(hold.target.path for hold in found.holds[:_MOST_HOLDS])]
    for sentence in _summary(found, audit_log, narrowed):
        screen.prose(sentence, "  ", whole=whole)
    if found.is_trashed:
        screen.line(f"  To restore it: {found.log.trash.command}")
    if found.log.deletions or found.is_trashed:
        return
    for name, each in found.verdicts_by_policy.items():
        screen.heading(f"Policy {name}: {each.verdict}")
        for sentence in each.sentences:
            screen.prose(sentence, "  ", whole=whole)


def _summary(found: Explanation, audit_log: str, narrowed: bool) -> Iterator[str]:
    for record in found.log.records:
        yield record.in_words()
        yield from record.attribution_in_words()
    yield from (hold_in_words(hold, found.target, found.now) for hold in found.holds[:_MOST_HOLDS])
    if len(found.holds) > _MOST_HOLDS:
        yield f"In all, {len(found.holds)} holds concern it."
    if found.is_trashed:
        yield from found.log.trash.sentences(found.now)
        if found.trashing:
            yield from found.trashing.attribution_in_words()
        return
    if found.log.trash.entries:
        yield "An earlier version is in the trash; sweeper trash PATH lists it."
    elif found.log.deletions and found.log.deletions[0].action == "trashed":
        yield f"It is no longer in the trash: {found.log.emptying or 'it has expired, or was restored or emptied'}."
    if found.verdict == "not covered":
        yield "No selected policy covers it." if narrowed else "No policy covers it, so sweeper never touches it."
    elif not found.exists and not found.log.deletions and found.was_searched:
        lead = "It does not exist. " if found.target.is_file else ""
        if found.log.since:
            later = "later " if any(each.action == "restored" for each in found.log.records) else ""
            yield f"{lead}The audit log, which goes back to {found.log.since}, records no {later}deletion of it."
        else:
            yield f"{lead}There is no audit log at {escape(audit_log)}, or it is empty, so no deletion is on record."


def holds_on(asked: Target, config: Config, now: float) -> list[Hold]:
    """Returns the holds on it, above it and in it, outermost first. Raises `HoldsError`."""
    spellings, holds = set(asked.spellings), active_holds(config, now)
    moved = new_names(holds, [*filter(os.path.isabs, spellings)]) if asked.is_file else ()
    holds += [Hold(hold.target._replace(path=path), hold.terms) for hold, path in set(moved)]
    found = (
        hold
        for hold in holds
        if any(_is_at_or_in(path, hold.target.path, asked) for path in spellings)
        or not spellings.isdisjoint(containers(hold.target))
    )
    return sorted(found, key=lambda hold: (len(hold.target.path), hold.target.path))


def hold_in_words(hold: Hold, asked: Target, now: float) -> str:
    path = hold.target.path
    if path in asked.spellings:
        lead = "It is held"
    else:
        is_above = any(_is_at_or_in(each, path, asked) for each in asked.spellings)
        lead = f"It {'lies in' if is_above else 'contains'} {escape(path)}, which is held"
    return f"{lead} {end_in_words(hold.terms, now)}. The hold was placed {origin_in_words(hold.terms)}."


def _is_at_or_in(name: str, held: str, asked: Target) -> bool:
    return (
        name == held or name.startswith(held.rstrip("/") + "/") or (not asked.is_file and name.startswith(held + "#"))
    )
