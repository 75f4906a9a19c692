"""What the views need to know about a kind of policy. A run never imports it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from sweeper._text import escape
from sweeper.config.locations import PathGlob
from sweeper.config.model import Config
from sweeper.config.policy import PathsPolicy, Policy
from sweeper.core.inventory import Inventory
from sweeper.guards.facts import TIERS
from sweeper.host.context import RunContext
from sweeper.linux.trace import is_within

_P = TypeVar("_P", bound=Policy, covariant=True)

Rule = tuple[str, str]
"""A label and its value."""


class NonItem(NamedTuple):
    """Why something within a policy's reach is not one of its items."""

    sentence: str
    is_managed: bool = False
    """The policy works on it all the same, as on a live log."""


class BackupFiles(NamedTuple):
    """The copies that a policy makes before it deletes. They are not items, but they take space."""

    directory: str
    names: list[str]
    """Oldest first."""
    keep: int


class Description(Generic[_P]):
    """Describes one policy. Each kind overrides what applies to it, and names the class `DESCRIPTION`."""

    noun = "item"
    has_sizes = True
    source_label = "Root"

    def __init__(self, policy: _P) -> None:
        self.policy = policy

    def selection_rules(self) -> Iterable[Rule]:
        """Yields the kind's own keys that choose items, in words."""
        return ()

    def limit_rules(self) -> Iterable[Rule]:
        """Yields the kind's own limits, in words."""
        return ()

    def guard_rules(self) -> Iterable[Rule]:
        """Yields the kind's own safeguards, in words."""
        return ()

    def named_paths(self) -> Sequence[str]:
        """Returns the paths that the rules mention, which a view must not break across lines."""
        return self.policy.sources

    def group_in_words(self, group: str) -> str:
        """Returns the sentence that tells which group an item is in."""
        key = f"group_by = {escape(str(self.policy.group_by))}"
        return f"It is in the group '{group}' ({key}). Keep rules, floors and max_count apply to each group separately."

    def required_paths(self) -> Sequence[str]:
        """Returns the paths without which the policy aborts, and which other policies therefore leave alone."""
        return self.policy.databases

    def selection_key(self) -> Hashable:
        """Returns a value that is equal for two policies of this kind that select the same items from one source."""
        raise NotImplementedError

    def parse_name(self, text: str) -> str | None:
        """Returns the log's spelling of a name that is no file's path, such as a row's. None if it is not one."""
        return None

    def containers_of(self, name: str) -> Iterable[str]:
        """Yields the names whose deletion takes along a name from `parse_name`."""
        return ()

    def may_cover_name(self, name: str) -> bool:
        """Whether the plan could say anything about a name from `parse_name`."""
        return False

    def may_cover_paths(self, paths: Sequence[str]) -> bool:
        """Whether the plan could say anything about one of some resolved paths."""
        return False

    def may_select(self, root: str, parts: Sequence[str], is_directory: bool) -> bool:
        """Whether a path, given from a root, is, lies in or may hold what the policy works on. Measures no tree."""
        return False

    def rule_against(self, root: str, parts: Sequence[str], is_directory: bool) -> str:
        """Returns the key that leaves out a path, given from a root, that a scan did not list."""
        return "not an item"

    def find(self, inventory: Inventory, name: str) -> int | None:
        """Returns the index of the item that is or contains a name."""
        return inventory.find(name)

    def lies_in(self, name: str, container: str) -> bool:
        """Whether a root, or the prefix of some items, is or lies in a path or a name."""
        return is_within(name, container)

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        """Explains a name that a complete scan of a root did not list. None if it is not in that root."""
        return None

    def data_file(self) -> str | None:
        """Returns the local file that holds all the items, if one does."""
        return None

    def live_files(self, root: str) -> Iterable[PathGlob]:
        """Yields the files in a root that count toward the policy's footprint although they are not items."""
        return ()

    def backups(self, config: Config, name: str) -> BackupFiles | None:
        """Returns the backups of the policy with this name. Raises `OSError` if they cannot be listed."""
        return None

    def also_removes(self, context: RunContext) -> list[str]:
        """Returns the paths that are no items, but that the policy may remove. Raises `OSError`."""
        found = self.backups(context.config, context.name)
        return [f"{found.directory}/{name}" for name in found.names] if found else []

    def for_measuring(self) -> Policy:
        """Returns the policy without the guards that can abort it before its scan. It must never be run."""
        return self.policy.model_copy(update={"allow_tier": TIERS})

    def session_policy(self) -> PathsPolicy | None:
        """Returns the policy if its items can be directories that `sweeper session` creates."""
        return None
