"""The one way in which something that is due stays. Programs read its effect and cause, never its words."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Literal, NamedTuple

from sweeper.errors import AbortId

GuardId = (
    Literal["prefix", "current", "self", "policy", "review", "tier", "mount", "active", "in-use", "excluded"]
    | Literal["unreadable", "immutable", "changed", "link", "min_free", "hold"]
    | Literal["rule-change", "plan"]  # an edit that is not approved, and a saved plan
    | Literal["clock-jump"]
    | Literal["set", "chain"]  # another member stayed when its turn came
    | Literal["unsaved", "read-only"]  # worktrees
    | Literal["foreign-key", "trigger", "constraint"]  # rows
    | Literal["hard-link", "space", "name", "database", "new"]  # logs
    | Literal["version", "upload"]  # buckets
    | Literal["destination"]  # compressing and moving
    | Literal["mixed-series", "bad-item", "producer-stopped", "nothing-selected"]  # doubts
    | AbortId
)
"""The word in a SKIPPED line, which operators' scripts match."""

DOUBTS: tuple[GuardId, ...] = ("mixed-series", "bad-item", "producer-stopped", "nothing-selected")
_PINNING: frozenset[GuardId] = frozenset(
    ("rule-change", "clock-jump", "current", "active", "tier", "policy", "review", "hold", "immutable")
)
_LASTING: frozenset[GuardId] = frozenset(("foreign-key", "trigger", "constraint"))


class Effect(Enum):
    """All that the limits may know about a veto."""

    UNCOUNTED = auto()
    """A marker or a hold: the item stays on top of everything, fills no slot and satisfies no floor."""
    PINNED = auto()
    """Somebody asked for the item to stay, so it is on top of `max_count`."""
    OBSTACLE = auto()
    """It cannot go for now, and still takes room."""
    DEFERRED = auto()
    """It will go by itself, so a limit counts it as gone in its turn, and takes nothing newer in its place."""


class Cause(Enum):
    """What is behind a veto, where the guard's word does not tell."""

    MARKER = auto()
    HOLD = auto()
    """The item itself is held, and not just something that needs it."""
    NOT_MADE = auto()
    """It is the archive of a rotation that will not take place."""
    UNCONFIRMED = auto()
    """It is not what a person saw and agreed to."""
    CLAIMED = auto()
    """It is an item of another policy too, which keeps it."""
    JENKINS = auto()
    """Jenkins keeps the build."""
    EXCLUDED_CONTENT = auto()
    TRASH_INSIDE = auto()
    """The item contains a trash that is not empty yet."""
    STANDING = auto()
    """An obstacle that no later run will find gone."""


_UNCOUNTING = (Cause.MARKER, Cause.HOLD, Cause.NOT_MADE)


class Veto(NamedTuple):
    guard: GuardId
    detail: str = ""
    """For people only."""
    cause: Cause | None = None
    path: str = ""
    """Of the marker, the excluded content or the trash."""
    hides: GuardId | None = None
    """Another guard that keeps the item too: any behind a marker or a hold, or else `active`, which binds others."""

    def __str__(self) -> str:
        return f"{self.guard}: {self.detail}" if self.detail else self.guard

    @property
    def effect(self) -> Effect:
        if self.is_uncounted:
            return Effect.UNCOUNTED
        if self.is_deferred:
            return Effect.DEFERRED
        return Effect.PINNED if self.guard in _PINNING or self.guard in DOUBTS else Effect.OBSTACLE

    @property
    def is_pin(self) -> bool:
        return self.effect is not Effect.OBSTACLE

    @property
    def is_uncounted(self) -> bool:
        return self.cause in _UNCOUNTING

    @property
    def is_deferred(self) -> bool:
        return self.cause is Cause.TRASH_INSIDE

    @property
    def is_lasting(self) -> bool:
        """Whether the item will go on staying, although nobody asked for that."""
        return self.guard in _LASTING or self.cause is Cause.STANDING


Vetoes = Mapping[int, Veto]
"""By an entry's index."""
TARGET_STAYS = Veto("link", "the item that it leads to stays")
_MOST_SHOWN = 200


def stronger(first: Veto, second: Veto) -> Veto:
    """Returns the one that counts: the first, except that none hides a marker or a hold, and a deferral hides none."""
    if first.is_uncounted:
        return first
    if first.is_deferred:
        return first if second.is_deferred else second
    return second._replace(hides=first.guard) if second.is_uncounted else first


def joined(earlier: Vetoes, more: Vetoes, owners: Mapping[int, int]) -> Vetoes:
    """Merges two sets of vetoes. A veto on an item or to one of its companions then covers them all."""
    if not more or not (earlier or owners):
        return more or earlier
    found = dict(earlier)

    def add(pairs: Iterable[tuple[int, Veto]]) -> None:
        for index, veto in pairs:
            found[index] = stronger(found[index], veto) if index in found else veto

    add(more.items())
    add((owner, found[companion]) for companion, owner in owners.items() if companion in found)
    add((companion, found[owner]) for companion, owner in owners.items() if owner in found)
    return found


def uncounted(vetoes: Vetoes) -> set[int]:
    """Returns the entries that fill no slot: those with a marker or a hold."""
    return {index for index, veto in vetoes.items() if veto.cause in _UNCOUNTING}


def obstacle(guard: GuardId, detail: str) -> Veto:
    """Returns a veto that is lasting, whatever its guard."""
    return Veto(guard, detail, Cause.STANDING)


def marked_by(marker: str) -> Veto:
    return Veto("active", f"keep marker {marker[-_MOST_SHOWN:]}", Cause.MARKER, marker)


def contains_excluded(path: str) -> Veto:
    return Veto("excluded", f"contains {path[-_MOST_SHOWN:]}", Cause.EXCLUDED_CONTENT, path)


def contains_trash(path: str) -> Veto:
    return Veto("policy", f"contains the trash {path[-_MOST_SHOWN:]}", Cause.TRASH_INSIDE, path)
