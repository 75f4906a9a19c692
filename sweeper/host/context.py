"""What one policy's run is given."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from sweeper._dataclass import dataclass
from sweeper.config.model import Config
from sweeper.config.policy import Policy, RowsPolicy
from sweeper.core.batch import JournalData
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import Stop

_P = TypeVar("_P", bound=Policy)

Progress = Callable[[str, int, int | None], None]
"""Is told the phase, the items done, and their total if known."""


@dataclass(frozen=True)
class RunContext:
    """A real run builds it once it has its locks."""

    config: Config
    name: str
    now: float
    host: Host
    stop: Stop
    measure: bool = False
    """Read every item in full, even where that cannot change its verdict."""
    unfinished: Sequence[JournalData] = ()
    """What earlier runs of the policy left half done."""
    progress: Progress = lambda phase, done, total: None
    incremental: bool = False
    """The scan may skip what the directory index knows to be unchanged, and to have nothing due."""
    keeps_index: bool = False
    """The scan takes notes for that index."""

    @property
    def policy(self) -> Policy:
        return self.config.policies[self.name]

    def policy_as(self, model: type[_P]) -> _P:
        """Returns the policy with the type that its kind knows it to have."""
        assert isinstance(self.policy, model)
        return self.policy

    def for_other(self, name: str, policy: Policy) -> "RunContext":
        """Returns a context for another policy. A database that both use gets this one's name, and so do its rows."""
        own = self.policy
        if isinstance(own, RowsPolicy) and isinstance(policy, RowsPolicy) and share_database(own, policy):
            policy = policy if own.server else policy.model_copy(update={"database": own.database})
        config = self.config
        if policy is not config.policies[name]:
            config = replace(config, policies={**config.policies, name: policy})
        return RunContext(config, name, self.now, self.host, self.stop)


def share_database(one: RowsPolicy, other: RowsPolicy) -> bool:
    if one.server or other.server:
        return one.server == other.server
    try:
        return os.path.samefile(one.database, other.database)
    except OSError:
        return False
