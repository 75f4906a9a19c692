"""A directory stays while it holds git work that exists nowhere else, or git cannot tell."""

from dataclasses import dataclass


@dataclass
class Work:
    """What removing one repository or worktree would lose. Each field names an example."""

    locked: bool = False
    dependent: str | None = None
    """A worktree elsewhere that cannot live without this repository."""
    doubt: str | None = None
    operation: str | None = None
    modified: str | None = None
    untracked: str | None = None
    ignored: str | None = None
    """An ignored file that is not disposable."""
    commit: str | None = None
    """A commit that would become unreachable."""


def objection(work: Work, discard_unsaved: bool) -> str | None:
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
        ("commit {} would become unreachable", work.commit),
    )
    return next((text.format(example) for text, example in findings if example), None)
