"""The holds that concern the path or row that `explain` is asked about."""

import os

from sweeper._text import escape
from sweeper.commands.explain.target import Target
from sweeper.config.model import Config
from sweeper.core.holds import Hold
from sweeper.host.holds import new_names
from sweeper.operations.holds.targets import containers
from sweeper.records.holds.store import active_holds
from sweeper.views.holds import end_in_words, origin_in_words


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
