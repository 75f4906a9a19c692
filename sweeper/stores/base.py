"""The one interface between the engine and a kind of policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeVar

from sweeper.config.model import Config
from sweeper.guards.facts import Objection
from sweeper.retention.weight import Weight
from sweeper.stores.host import Host
from sweeper.stores.inventory import Inventory, Listing, Survey
from sweeper.system.stopping import Stop

_T = TypeVar("_T")
Note = dict[str, Any]
"""Plain JSON that goes into the journal, so later releases must still read it."""
Progress = Callable[[str, int, int | None], None]
"""Told the phase, the items done, and their total if known."""


class Verb(Enum):
    """The value is the word in the log. Only deletions are counted."""

    DELETE = "DELETED"
    PRUNE = "PRUNED"
    ROTATE = "ROTATED"
    MAINTAIN = ""
    """Has no line of its own: a backup, a vacuum."""


class Also(NamedTuple):
    """What goes with an item, or makes way for it."""

    what: str
    target: str


@dataclass(kw_only=True)
class Batch:
    """The unit of work: some items of one listing."""

    verb: Verb = Verb.DELETE
    listing: Listing
    positions: Sequence[int]
    also: Sequence[Also] = ()
    """What a dry run announces. A real run reports `Outcome.also`."""
    held: Objection | None = None
    """For a chore that a guard has already ruled out: it is reported, never performed."""

    def names(self) -> list[str]:
        return list(self.pick(self.listing.names()))

    def pick(self, column: Sequence[_T]) -> Sequence[_T]:
        """This batch's part of a column of the listing."""
        positions = self.positions
        return itemgetter(*positions)(column) if len(positions) > 1 else [column[each] for each in positions]

    def split(self, count: int) -> tuple[Self, Self | None]:
        """About `count` items and the rest. Companions stay with their item."""
        while count < len(self.positions) and self.positions[count] in self.listing.owners:
            count += 1
        if count >= len(self.positions):
            return self, None
        first = replace(self, positions=self.positions[:count])
        return first, replace(self, positions=self.positions[count:], also=())


@dataclass
class Outcome:
    """What became of a batch, by name. Items that it does not mention were not reached."""

    done: list[str] = field(default_factory=list)
    skipped: list[tuple[str, Objection]] = field(default_factory=list)
    failed: list[tuple[str, str]] = field(default_factory=list)
    also: list[Also] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    freed: Weight = field(default_factory=Weight)
    unfinished: list[Note] = field(default_factory=list)
    """Half-done work, which later runs get back in `Request.unfinished`."""
    again: list[Batch] = field(default_factory=list)
    """To be journalled and performed anew."""
    crash: str | None = None
    """Why the outcome is unknown. The engine then asks `Store.recover`."""


@dataclass(frozen=True)
class Request:
    config: Config
    name: str
    now: float
    host: Host
    stop: Stop
    measure: bool = False
    """Read every item in full, even where that cannot change its verdict."""
    unfinished: Sequence[Note] = ()
    progress: Progress = lambda phase, done, total: None


class Needs(NamedTuple):
    """What a sandbox must allow."""

    writable: Sequence[str]
    """Directories, which need not exist yet."""
    acts_as_owner: bool = False
    """The store switches to the user who owns the data."""


class Store(ABC):
    """Constructing one touches nothing. Only `perform` and `recover` may change anything."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def territory(self) -> list[str]:
        """Resolved paths. Policies whose territories overlap take turns."""

    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def survey(self) -> Survey:
        """Lists the items and asks the guards. Raises `AbortError` or `SweeperError` for the whole policy."""

    def object_to(self, inventory: Inventory, going: bytearray) -> Mapping[int, Objection]:
        """Guards that depend on what else goes, by index. Asked once, before `before` and `batches`."""
        return {}

    def before(self, inventory: Inventory, going: bytearray) -> list[Batch]:
        """Chores to do first. If one is skipped or fails when performed, nothing in the root is deleted."""
        return []

    @abstractmethod
    def batches(self, listing: Listing, positions: Sequence[int]) -> Iterator[Batch]:
        """Cuts deletions into batches."""

    def after(self, inventory: Inventory, going: bytearray) -> list[Batch]:
        """Chores to do last, in order."""
        return []

    @abstractmethod
    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        """Asks the guards again, then acts. Takes a batch only when about to start it."""

    @abstractmethod
    def note(self, batch: Batch) -> Note:
        """All that `recover` needs, without the config."""

    @classmethod
    @abstractmethod
    def recover(cls, names: list[str], note: Note) -> Outcome:
        """What an interrupted batch had done. Raises `OSError` or `SweeperError` if that cannot be told yet."""

    @classmethod
    def is_unfinished(cls, note: Note) -> bool:
        """Whether an entry of `Outcome.unfinished` still needs work."""
        return False

    def close(self) -> None:  # noqa: B027 (optional)
        """Ends the workers and connections that `perform` started."""
