"""Describes a `worktrees` policy to the views."""

from collections.abc import Iterator

from sweeper.config.policy import WorktreesPolicy
from sweeper.host.context import RunContext
from sweeper.stores.description import Rule
from sweeper.stores.files.description import PathsDescription
from sweeper.stores.git.needs import selected_worktrees


class WorktreesDescription(PathsDescription[WorktreesPolicy]):
    def guard_rules(self) -> Iterator[Rule]:
        yield from super().guard_rules()
        yield "Unsaved work", "is discarded" if self.policy.discard_unsaved else "keeps its worktree"
        if self.policy.delete_branch:
            yield "Deletes branches", ", ".join(self.policy.delete_branch)

    def also_removes(self, context: RunContext) -> list[str]:
        found = selected_worktrees(context, self._roots()).values()
        return [each.registration for its in found for each in its if each.policy == context.name]


DESCRIPTION = WorktreesDescription
