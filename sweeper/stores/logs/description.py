"""Describes a `logfile` policy to the views."""

import os
from collections.abc import Iterator, Sequence

from sweeper.config.locations import PathGlob
from sweeper.config.policy import LogfilePolicy
from sweeper.config.policy.files import is_compressed
from sweeper.config.units import size_as_written
from sweeper.linux.trace import is_within
from sweeper.stores.description import NonItem, Rule
from sweeper.stores.files.description import RootedDescription
from sweeper.stores.selection.names import item_depth


class LogfileDescription(RootedDescription[LogfilePolicy]):
    noun = "archive"

    def limit_rules(self) -> Iterator[Rule]:
        how = ", by copy and truncate if open" if self.policy.copytruncate else ""
        yield "Rotate above", size_as_written(self.policy.max_size) + how

    def group_in_words(self, group: str) -> str:
        return f"It is an archive of '{group}'. Keep rules, floors and max_count apply to each log separately."

    def live_files(self, root: str) -> Iterator[PathGlob]:
        return (PathGlob(root, pattern) for pattern in self.policy.match)

    def rule_against(self, root: str, parts: Sequence[str], is_directory: bool) -> str:
        if (key := super().rule_against(root, parts, is_directory)) != "type":
            return key
        return "not an archive" if is_directory or is_compressed(parts[-1]) else "a live log"

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        parts = tuple(os.path.relpath(name, root).split("/"))
        if not is_within(name, root) or is_compressed(name) or item_depth(self.policy, parts, False) != len(parts):
            return super().why_not_item(root, name)
        size = size_as_written(self.policy.max_size)
        return NonItem(f"It is a live log, which is only ever rotated, once it is over {size}.", is_managed=True)


DESCRIPTION = LogfileDescription
