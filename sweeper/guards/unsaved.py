"""Keeps a directory that holds git work found nowhere else, or that git cannot answer for."""

from dataclasses import dataclass


@dataclass
class Work:
    """What removing one repository or worktree would lose. Each field names an example."""

    locked: bool = False
    dependent: str | None = None
    """A worktree elsewhere that needs this repository."""
    doubt: str | None = None
    """Why git could not answer."""
    operation: str | None = None
    modified: str | None = None
    untracked: str | None = None
    ignored: str | None = None
    """An ignored file that is not disposable."""
    unreachable: str | None = None
    """An object that would lose its last reference, as its type and id."""


def veto(work: Work, discard_unsaved: bool) -> str | None:
    """Returns the reason to keep the repository, or None if it may go."""
    if work.locked:
        return "locked"
    # Not waived: that worktree is not among what the policy chose to discard.
    if work.dependent:
        return f"it is the repository of the worktree {work.dependent}"
    if discard_unsaved:
        return None
    findings = (
        ("git cannot tell: {}", work.doubt),
        ("a {} is in progress", work.operation),
        ("modified file {}", work.modified),
        ("untracked file {}", work.untracked),
        ("ignored file {} is not disposable", work.ignored),
        ("{} would become unreachable", work.unreachable),
    )
    return next((text.format(example) for text, example in findings if example), None)
