"""The kind that rotates logs, and whose items are their archives."""

from collections.abc import Iterator
from typing import Annotated

from sweeper.config import fields as f
from sweeper.config.keys import Key
from sweeper.config.policy.base import Conflict
from sweeper.config.policy.files import RootedPolicy


class LogfilePolicy(RootedPolicy):
    match: Annotated[f.Matches, Key("The logs, relative to the root. Their archives are the items.", record="patterns")]
    max_size: Annotated[f.Size, Key("A larger log is rotated.")]
    copytruncate: Annotated[
        f.Flag,
        Key(
            "Rotates a log that is open, by copying and truncating it, which can lose lines. Without it, an open log "
            "is skipped."
        ),
    ] = False

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        if self.group_by is not None:
            yield "group_by", "each log's archives are a series of their own; remove the key"
