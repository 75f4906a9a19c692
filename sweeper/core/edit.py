"""What waits for approval, and the words for it: an edit since the last real run, or a jump of the clock."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import field
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper._text import escape, human_size, plural
from sweeper.config.keys import Keys
from sweeper.core.verbs import Verb

_LONGEST_CHANGES = 200


class KeyChange(NamedTuple):
    key: str
    old: object
    new: object
    """As the config has it, with paths resolved. None if the key is not set."""


@dataclass
class Taken:
    """What a plan removes, by path."""

    items: set[str] = field(default_factory=set)
    """Whatever is done with them."""
    others: dict[Verb, set[str]] = field(default_factory=lambda: {verb: set() for verb in Verb})
    trees: set[str] = field(default_factory=set)
    """Those of the items that may be directories, and so take all that is in them."""
    trashed: set[str] = field(default_factory=set)
    """Those of the items that only move to the trash."""

    def like(self, verb: Verb) -> set[str]:
        """Returns the paths that were taken in a way that is no different for approval."""
        return self.items if verb.takes_items else self.others[verb]


@dataclass(kw_only=True)
class Difference:
    """How much more a plan takes than a baseline: the earlier rules, or the same ones at another time."""

    obstacle: str = ""
    """Why the baseline takes nothing, or less than it might. It is already escaped."""
    taken_before: Taken | None = None
    """What the baseline takes. It is planned only if the plan takes anything."""
    more_items: int = 0
    more_bytes: int = 0
    more_steps: Counter[Verb] = field(default_factory=Counter)

    @property
    def takes_more(self) -> bool:
        return bool(self.more_items or self.more_steps)


@dataclass
class Edit(Difference):
    changes: Sequence[KeyChange]
    """Empty if the earlier rules are not known."""
    needs_approval: bool
    """Either version has on_change = "confirm"."""
    can_only_take_less: bool = False
    former_name: str = ""
    """The policy's name under the earlier rules, if it was another."""
    former_rules: Keys | None = None
    """The rules that are on record under that name."""

    @property
    def is_harmless(self) -> bool:
        return self.can_only_take_less and not self.takes_more

    @property
    def waits(self) -> bool:
        return self.needs_approval and not self.is_harmless


class ClockReading(NamedTuple):
    wall: float
    uptime: float
    """Seconds since the boot, suspend included. Nobody can set this clock."""
    boot_id: str
    doubted_at: float = 0.0
    """The wall clock at the latest run that found it far ahead of this reading, or 0."""


@dataclass
class ClockJump(Difference):
    """Its counts are of what only the jump makes due."""

    seconds: float
    """How far the wall clock is ahead of the time that is trusted. Negative if it is behind."""
    evidence: str


def edit_in_words(edit: Edit, noun: str) -> str:
    """Returns one escaped clause that says what changed, and how much more it takes."""
    amount = more_in_words(edit, noun)
    if not edit.changes:
        return f"the last run's rules are unknown, as {edit.obstacle}, so all that is due counts as new" + (
            f": {amount}" if amount else ""
        )
    changes = "; ".join(map(change_in_words, edit.changes))
    if len(changes) > _LONGEST_CHANGES:
        changes = ", ".join(change.key for change in edit.changes)
    if amount:
        effect = f"takes {amount}" + (f", as {edit.obstacle}" if edit.obstacle else "")
    else:
        effect = "can only take less" if edit.can_only_take_less else "takes nothing more now, but may later"
    renamed = f" of {escape(edit.former_name)}" if edit.former_name else ""
    return f"the edit since the last real run{renamed} ({changes}) {effect}"


def more_in_words(edit: Difference, noun: str) -> str:
    """Returns a phrase such as "99 more items (1.2 MiB)", or nothing."""
    size = f" ({human_size(edit.more_bytes)})" if edit.more_bytes else ""
    parts = [plural(edit.more_items, f"more {noun}") + size] if edit.more_items else []
    for verb, count in edit.more_steps.items():
        amount = plural(count, f"more {verb.noun}") if verb.noun else f"{count} more"
        parts.append(f"{amount} to {verb.request.replace(' {}', '') or verb.present}")
    return " and ".join(parts)


def change_in_words(change: KeyChange) -> str:
    old, new = ("unset" if value is None else json.dumps(value, ensure_ascii=False) for value in change[1:])
    return escape(f"{change.key}: {old} -> {new}")
