"""Remembers the runs that are older than a restored one, so that `--run last` never moves on to them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweeper._text import escape
from sweeper.errors import cause
from sweeper.linux.files import make_directory
from sweeper.operations.trash.contents import TrashBatch
from sweeper.records.state_file import StateFile


@dataclass
class _Passed:
    older_runs: list[str]


def passed_runs(state_dir: str, policy: str) -> set[str]:
    """Returns their ids, or none if the file is missing or damaged."""
    return set(_file(state_dir, policy).read_or(_Passed([])).older_runs)


def note_restoring(state_dir: str, restored: Sequence[TrashBatch], batches: Sequence[TrashBatch]) -> Iterator[str]:
    """Yields warnings. `batches` is all the trash, oldest first."""
    for policy in {batch.header.policy for batch in restored}:
        runs = list(dict.fromkeys(batch.header.run for batch in batches if batch.header.policy == policy))
        newest = max(runs.index(batch.header.run) for batch in restored if batch.header.policy == policy)
        if older := {*runs[:newest], *passed_runs(state_dir, policy).intersection(runs)}:
            file = _file(state_dir, policy)
            try:
                make_directory(state_dir)
                file.write(_Passed(sorted(older)))
            except OSError as error:
                yield f"cannot write {escape(file.path)} ({cause(error)}), so --run last may next mean an earlier run"


def _file(state_dir: str, policy: str) -> StateFile[_Passed]:
    # The name comes from a manifest, not from a config.
    return StateFile(os.path.join(state_dir, f"restored-{policy.replace('/', '_')}.json"), _Passed)
