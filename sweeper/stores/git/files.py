"""Asks git which files of a checkout exist nowhere else, and whether it is in the middle of a merge or the like."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from sweeper.config.globs import GLOBSTAR, Matcher, Pattern
from sweeper.guards.unsaved import Work
from sweeper.linux.trace import is_within
from sweeper.stores.git.git import Git, GitError

_SUBMODULE = "160000"
_FILTERS = r"filter\..*\.(clean|process|required)"
_REFERENCE_FORMAT = "extensions.refstorage"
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


def examine_files(git: Git, item: str, disposable: Sequence[Pattern], work: Work) -> list[str]:
    """Records a checkout's unsaved files in `work`, and returns its ignored files and directories.

    `item` is the directory by whose times the checkout is judged.
    """
    state = os.listdir(git.directory)
    config = dict(git.config(rf"^({_FILTERS}|{re.escape(_REFERENCE_FORMAT)})$"))
    work.operation = _operation_in_progress(git, state, config.pop(_REFERENCE_FORMAT, None))
    # Git renews a shared index on reading it, and `ignore_utime` cannot stop that on every architecture.
    if is_within(git.directory, item) and any(name.startswith("sharedindex.") for name in state):
        raise GitError("reading its split index would change its age; run git update-index --no-split-index")
    git.settings |= dict.fromkeys(config, "")  # or `git status` runs the filters on each file whose times have changed
    if os.path.lexists(f"{git.directory}/info/sparse-checkout") and (staged := _first_staged(git)):
        work.modified = staged
        return []
    # Listing each ignored directory once is enough, unless only some of what is in it is disposable.
    ignored = _read_status(git, "matching", _Disposable(disposable), work)
    if disposable and work.ignored and work.ignored.endswith("/"):
        work.ignored = None
        _read_status(git, "traditional", _Disposable(disposable), work)
    if hidden := next(_hidden_from_status(git), None):
        raise GitError(hidden)
    return ignored


def _first_staged(git: Git) -> str:
    """Returns a staged path, or "". To expand a sparse index with staged changes, git would write new trees."""
    unexpanded = replace(git, settings={**git.settings, "sparse.expectFilesOutsideOfPatterns": "true"})
    return unexpanded.read("diff", "--cached", "--name-only", "--no-renames", "-z").partition("\0")[0]


def _read_status(git: Git, ignored: str, disposable: "_Disposable", work: Work) -> list[str]:
    """Records what `git status` reports in `work`, and returns the ignored paths."""
    paths = []
    # A submodule's files are examined as a repository of their own, with the same care.
    options = ("--untracked-files=all", f"--ignored={ignored}", "--ignore-submodules=dirty", "--no-renames")
    for entry in git.read("status", "--porcelain", "-z", *options).split("\0")[:-1]:
        code, path = entry[:2], entry[3:]
        if code == "??":
            work.untracked = work.untracked or path
        elif code != "!!":
            work.modified = work.modified or path
        else:
            paths.append(f"{git.checkout}/{path.rstrip('/')}")
            if not work.ignored and not disposable.covers(path):
                work.ignored = path
    return paths


def _hidden_from_status(git: Git) -> Iterator[str]:
    """Describes the files that `git status` does not look at."""
    for entry in git.read("ls-files", "-z", "-v", "--stage").split("\0")[:-1]:
        tag, mode, name = entry[0], entry[2:8], entry.partition("\t")[2]
        path = f"{git.checkout}/{name}"
        if (tag.islower() or tag == "S") and os.path.lexists(path):
            yield f"{name} is marked assume-unchanged or skip-worktree"
        elif mode == _SUBMODULE and os.path.isdir(path) and (inside := os.listdir(path)) and ".git" not in inside:
            yield f"the submodule {name} holds files, but is not checked out"


class _Disposable:
    """Matches paths against `disposable`. As in .gitignore, a pattern with no slash matches at any depth."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._top = Matcher.for_trees((GLOBSTAR, *each) if len(each) == 1 else each for each in patterns)

    def covers(self, path: str) -> bool:
        matcher = self._top
        for name in path.rstrip("/").split("/"):
            if matcher.test(name):
                return True
            matcher = matcher.enter(name)
        return False


def _operation_in_progress(git: Git, entries: Container[str], reference_format: str | None) -> str | None:
    """Returns the name of the operation, if there is one. `entries` are the names in the git directory."""
    present = [name for name in _STATE_REFERENCES if name in entries]
    if reference_format:
        answers = git.read("cat-file", "--batch-check", lines=_STATE_REFERENCES).splitlines()
        present += [name for name in _STATE_REFERENCES if f"{name} missing" not in answers]
    found = [_STATE_REFERENCES[name] for name in present]
    files = [word for name, word in _STATE_FILES.items() if name in entries]
    # A rebase picks commits, and a series of reverts has a sequencer: name the command that the user ran.
    return "rebase" if "rebase" in files else next(iter(found + files), None)
