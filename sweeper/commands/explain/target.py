"""The path or row that `explain` is asked about, in each way that a plan or a log may spell it."""

import os
from dataclasses import dataclass
from pathlib import PurePosixPath

from sweeper._text import unescape
from sweeper.config.model import Config
from sweeper.config.policy import Policy
from sweeper.config.postgres_urls import check_typed_name
from sweeper.stores.registry import describe


@dataclass(frozen=True)
class Target:
    spellings: tuple[str, ...]
    """Absolute, with the likeliest first."""
    containers: tuple[str, ...]
    """What takes it along when deleted."""
    is_file: bool
    """It is a path on this host, unlike a row or a table."""

    @classmethod
    def of(cls, text: str, config: Config) -> "Target":
        check_typed_name(text)
        # A name that was copied from the log is escaped.
        texts = [text] if os.path.lexists(text) else [unescape(text), text]
        texts = [each for each in texts if "\0" not in each]
        for description in map(describe, config.policies.values()):
            if name := description.parse_name(texts[0]):
                return cls((name,), tuple(description.containers_of(name)), is_file=False)
        spellings = tuple(dict.fromkeys(spelling for each in texts for spelling in _spellings(each)))
        parents = tuple(str(parent) for path in spellings for parent in PurePosixPath(path).parents)
        return cls(spellings, parents, is_file=True)

    @property
    def path(self) -> str:
        return self.spellings[0]

    def with_containers(self) -> set[str]:
        return {*self.spellings, *self.containers}

    def concerns(self, policy: Policy) -> bool:
        """Whether the policy's plan could say anything about it."""
        description = describe(policy)
        return description.may_cover_paths(self.spellings) if self.is_file else description.may_cover_name(self.path)


def _spellings(text: str) -> list[str]:
    """Returns the path itself, then where it leads: a link can be an item in its own right."""
    directory, name = os.path.split(text.rstrip("/") or "/")
    itself = os.path.normpath(os.path.join(os.path.realpath(directory), name))
    return [itself, os.path.realpath(text)]
