"""Describes a `logfile` policy to the views."""

from collections.abc import Iterator, Sequence

from sweeper.config.globs import Matcher, Pattern
from sweeper.config.locations import PathGlob
from sweeper.config.policy import LogfilePolicy
from sweeper.config.policy.files import is_compressed
from sweeper.config.units import size_as_written
from sweeper.stores.description import NonItem, Rule
from sweeper.stores.logs.names import with_archives
from sweeper.stores.rooted_description import RootedDescription, matches


class LogfileDescription(RootedDescription[LogfilePolicy]):
    noun = "archive"

    def limit_rules(self) -> Iterator[Rule]:
        how = ", by copy and truncate if open" if self.policy.copytruncate else ""
        yield "Rotate above", size_as_written(self.policy.max_size) + how

    def group_in_words(self, group: str) -> str:
        return f"It is an archive of '{group}'. Keep rules, floors and max_count apply to each log separately."

    def live_files(self, root: str) -> Iterator[PathGlob]:
        return (PathGlob(root, pattern) for pattern in self.policy.match)

    def _patterns(self) -> Sequence[Pattern]:
        return with_archives(self.policy.match)

    def _accepts(self, parts: Sequence[str], is_directory: bool) -> bool:
        return not is_directory

    def _rule_against_match(self, parts: Sequence[str], is_directory: bool) -> str:
        return "not an archive" if is_directory or is_compressed(parts[-1]) else "a live log"

    def _why_not_item(self, parts: list[str]) -> NonItem:
        if self._is_excluded(parts) or not matches(Matcher.for_match(self.policy.match), parts):
            return super()._why_not_item(parts)
        size = size_as_written(self.policy.max_size)
        return NonItem(f"It is a live log, which is only ever rotated, once it is over {size}.", is_managed=True)


DESCRIPTION = LogfileDescription
