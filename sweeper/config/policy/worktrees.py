"""The kind whose items are git checkouts."""

from collections.abc import Iterator
from typing import Annotated

from sweeper.config import fields as f
from sweeper.config.keys import Key
from sweeper.config.policy.base import Conflict
from sweeper.config.policy.files import PathsPolicy


class WorktreesPolicy(PathsPolicy):
    delete_branch: Annotated[
        f.Texts,
        Key(
            "Globs for the branches that go with their linked worktree, unless checked out elsewhere. Here `*` "
            "matches `/` too, and braces are literal.",
            is_how_items_go=True,
            record="text",
        ),
    ] = ()
    disposable: Annotated[
        f.Patterns,
        Key("Ignored files that are not work. A glob with no slash matches at any depth.", record="patterns"),
    ] = ()
    discard_unsaved: Annotated[
        f.Flag,
        Key("Waives the `unsaved` guard, except for a locked worktree and for the repository of a worktree elsewhere."),
    ] = False

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.type == "empty_dir":
            yield "type", "a checkout is never empty; give empty directories a policy of kind 'paths'"
