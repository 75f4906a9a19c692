"""The one interface between a kind of policy and the rest of sweeper."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from sweeper.config.policy import Policy
from sweeper.core.batch import Batch, ExtraSteps, JournalData, Outcome
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.listing import Positions
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto, Vetoes
from sweeper.host.context import RunContext

_P = TypeVar("_P", bound=Policy, contravariant=True)


class Resources(NamedTuple):
    """What a sandbox must allow for a policy."""

    writable: Sequence[str]
    """Directories, which need not exist yet."""
    sets_owners: bool = False
    """Files made beside another user's become that user's: SQLite's sidecars, a log's archive."""
    acts_as_owner: bool = False
    """The run switches to the user who owns the data."""
    network: bool = False
    """The run talks to a server."""


class Actor(Protocol):
    """Carries out batches. Only a real run has one."""

    def journal_entry(self, batch: Batch) -> JournalData:
        """Returns all that `Kind.recover` needs if the batch is interrupted."""

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        """Asks the guards again, then acts. Takes a batch only when about to start it."""

    def recheck(self, batch: Batch) -> Veto | None:
        """Asks the guards about a batch's items as `perform` would, and changes nothing. Only sets need it."""

    def close(self) -> None:
        """Ends the workers and connections, and returns once none can change anything."""


class Scan(ABC):
    """One look at a policy's data. Nothing here changes anything, except the actor. A mask has 1 for what is to go."""

    result: ScanResult

    def check_due(self, inventory: Inventory, mask: bytes) -> Vetoes:
        """Asks the guards that are too costly to ask about every item. It is called once for each root."""
        return {}

    def check_dependents(self, inventory: Inventory, mask: bytes) -> Vetoes:
        """Vetoes all that is needed by what stays. It is called again whenever less goes, last before `batches`."""
        return {}

    @abstractmethod
    def batches(self, inventory: Inventory, selection: Positions) -> Iterator[Batch]:
        """Cuts deletions into batches."""

    def joinable(self, inventory: Inventory) -> Sequence[int]:
        """Returns a number for each entry. `join` takes those that have the same one, unless that is 0."""
        return bytes(len(inventory))

    def join(self, inventory: Inventory, indexes: Sequence[int]) -> Batch:
        """Returns one batch of these entries, at the positions 0, 1, 2 and so on. Its actor keeps their ties."""
        raise NotImplementedError

    def extra_steps(self, inventory: Inventory, mask: bytes) -> ExtraSteps:
        return ExtraSteps()

    @abstractmethod
    def open(self, plan: Plan) -> Actor: ...


class Kind(Protocol[_P]):
    """A kind of policy. It has no state."""

    def lock_keys(self, policy: _P) -> list[str]:
        """Returns resolved paths, or URLs with no secret in them. Policies with equal or nested keys take turns."""

    def resources(self, context: RunContext) -> Resources: ...

    def scan(self, context: RunContext) -> Scan:
        """Lists the items and asks the guards. Raises `AbortError` or `SweeperError` for the whole policy."""

    def selection(self, context: RunContext, near: Sequence[str]) -> Iterable[str]:
        """Yields what the policy selects in or around another policy's roots, whatever its guards say.

        Raises `OSError` or `SweeperError` if that cannot be told. Asks no server unless one of `near` is on it.
        """

    def recover(self, verb: Verb, names: list[str], entry: JournalData, policy: Policy | None) -> Outcome:
        """Finds out what an interrupted batch had done. Raises `OSError` or `SweeperError` if it cannot tell yet.

        `policy` is only for reaching the server: it has the batch's `Policy.server`, but may be another policy.
        A kind whose items are on this host may get none.
        """

    def is_unfinished(self, entry: JournalData, policy: Policy | None) -> bool:
        """Whether an entry of `Outcome.unfinished` still needs work. True if its server cannot tell."""
