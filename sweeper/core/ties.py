"""The relation "goes only after", for sets and chains, in the root and in the trash."""

from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

from sweeper.core.items import Items
from sweeper.core.objection import Objection


class Tie(NamedTuple):
    """Entries with equal ties are a set, and go together. They go only after all with their name and a higher place."""

    name: str
    place: int


class Departed(NamedTuple):
    """A member of a set or a chain that a manifest lists, but that is not in its batch."""

    tie: Tie
    run: str
    path: str
    inode: int | None
    """None if the manifest does not say."""
    is_in_place: bool
    """It is at `path`: it was restored, or never left."""


def tie_of(items: Items, index: int) -> Tie:
    """A set or chain is named after the member that goes last, so that each run that takes a part names it alike."""
    head = items.owners.get(index, index)
    chain, place = items.places.get(head) or ([head], 0)
    return Tie(items.name_of(max(items.sets.get(chain[0]) or chain[:1])), place)


def stored_ties(items: Items, indexes: Iterable[int]) -> list[Tie]:
    """Returns the `tie_of` each entry."""
    of_head = cache(partial(tie_of, items))
    return [of_head(items.owners.get(index, index)) for index in indexes]


def stays_with(path: str, *, is_same_set: bool) -> Objection:
    """Returns the objection to an entry that stays for the sake of another."""
    return Objection("set" if is_same_set else "chain", f"{path.rpartition('/')[2]} stays")


class Staying:
    """Is told what stays, and tells what must stay with it."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, str, Objection | None]] = {}

    def __bool__(self) -> bool:
        return bool(self._last)

    def add(self, tie: Tie, path: str, objection: Objection | None = None) -> None:
        if tie.name not in self._last or tie.place > self._last[tie.name][0]:
            self._last[tie.name] = tie.place, path, objection

    def objection(self, tie: Tie) -> Objection | None:
        if not (last := self._last.get(tie.name)) or last[0] < tie.place:
            return None
        place, path, objection = last
        # A hold's words say who placed it, and until when.
        return (
            objection if objection and objection.guard == "hold" else stays_with(path, is_same_set=place == tie.place)
        )
