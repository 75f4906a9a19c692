"""What a database must offer of a policy's table. All else is the same in every database."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from importlib import import_module
from zoneinfo import ZoneInfo

from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import Batch, JournalData
from sweeper.core.inventory import Inventory
from sweeper.host.context import RunContext
from sweeper.stores.sql.backups import BackupStore
from sweeper.stores.sql.cascades import Reached, Triggered
from sweeper.stores.sql.deletion import Deleter
from sweeper.stores.sql.keys import Value


class Table(ABC):
    """Making one looks the table up and lists its rows. Only `deleter` leads to changes."""

    name: str
    """The database's name, not the table's, as the log spells it."""
    inventory: Inventory
    cautions: list[str]
    changed_inputs: Sequence[str]
    """What `where` reads and a deletion may change."""
    triggered: Triggered
    time_column: str
    backups: BackupStore

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.policy = context.policy_as(RowsPolicy)
        """With the `time_format` in which the queries return times."""

    @staticmethod
    @abstractmethod
    def selection(context: RunContext, tables: Sequence[str]) -> Iterable[str]:
        """Yields the policy's rows by their names in some tables of its database."""

    @staticmethod
    @abstractmethod
    def remaining(names: list[str], entry: JournalData, policy: Policy | None) -> tuple[str, Mapping[str, Value]]:
        """Returns the name of a journal entry's table, and the time of each of the rows that it still has."""

    @abstractmethod
    def walks(self, origins: Iterator[tuple[int, str]]) -> Iterable[Reached]:
        """Follows the foreign keys from some rows, each given by its index and name."""

    @abstractmethod
    def identity(self) -> JournalData:
        """Returns what `remaining` needs to find this table again, and to know that it is the same."""

    @abstractmethod
    def deleter(self) -> Deleter:
        """Returns one that obeys the other policies, and the holds as they are now."""

    @abstractmethod
    def close(self) -> None:
        """Ends what is open for deleting."""

    def before_backup(self) -> None:  # noqa: B027
        """Is called just before the backup is made, to open what must notice every later write."""

    def last_steps(self) -> Sequence[Batch]:
        """Returns the database's own steps, which follow all others."""
        return ()


def table_class(is_remote: bool) -> type[Table]:
    """Imports it only now, so that only what talks to a server needs psycopg."""
    found: type[Table] = import_module(f"{__package__}.{'postgres' if is_remote else 'sqlite'}.table").TABLE
    return found


def zone_in(entry: JournalData) -> tzinfo | None:
    """Returns the `timezone` of the policy that wrote a journal entry."""
    if not (name := entry["time"][2]):
        return None
    return UTC if name == "UTC" else ZoneInfo(name)
