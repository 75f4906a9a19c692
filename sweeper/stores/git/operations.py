"""Finds a merge, rebase or other operation that a checkout is in the middle of."""

from collections.abc import Container

from sweeper.stores.git.git import Git

_STATE_FILES = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}
"""Entries of the git directory in every reference format. No git command reports them for scripts."""
_STATE_REFERENCES = {
    "MERGE_AUTOSTASH": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "NOTES_MERGE_PARTIAL": "notes merge",
}
"""In the reftable format these are not files, so only git can find them."""


def operation_in_progress(git: Git, entries: Container[str]) -> str | None:
    """Returns the name of the operation, if there is one. `entries` are the names in the git directory."""
    answers = git.read("cat-file", "--batch-check", lines=_STATE_REFERENCES).splitlines()
    # A damaged reference is "missing" to git, but its file still shows that the operation was begun.
    found = [word for name, word in _STATE_REFERENCES.items() if f"{name} missing" not in answers or name in entries]
    files = [word for name, word in _STATE_FILES.items() if name in entries]
    # A rebase picks commits, and a series of reverts has a sequencer: name the command that the user ran.
    return "rebase" if "rebase" in files else next(iter(found + files), None)
