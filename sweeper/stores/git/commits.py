"""Asks git which commits, trees and blobs a deletion would leave without a reference."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sweeper._text import with_parents
from sweeper.linux.trace import is_within
from sweeper.stores.git.git import Git, GitError, memoized

BRANCHES = "refs/heads/"
_STASH = "refs/stash"
_PER_WORKTREE = ("refs/bisect/", "refs/worktree/", "refs/rewritten/")


class Head(NamedTuple):
    commit: str | None
    """None before the first commit."""
    branch: str | None


@dataclass
class DeletionSet:
    """Everything that one run deletes. None of it counts as holding a commit, whatever the order of removal."""

    directories: set[str] = field(default_factory=set)
    branches: set[tuple[str, str]] = field(default_factory=set)
    """Each with its repository's common directory."""

    def includes(self, path: str) -> bool:
        """Whether `path` is one of the directories, or lies in one."""
        return not self.directories.isdisjoint(with_parents(path))


@memoized
def read_head(git: Git) -> Head:
    # A tag or a branch that is called HEAD makes no difference to which one is meant.
    sure = replace(git, settings={**git.settings, "core.warnAmbiguousRefs": "false"})
    commit, _, name = sure.read("rev-parse", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD").partition("\n")
    name = (name or git.read("symbolic-ref", "--quiet", "HEAD", may_find_nothing=True)).rstrip("\n")
    return Head(commit or None, name.removeprefix(BRANCHES) if name.startswith(BRANCHES) else None)


@memoized
def read_references(git: Git) -> dict[str, str]:
    """Returns each reference's target. Symbolic ones are left out: they hold nothing once their target is gone."""
    rows = (
        line.split(" ") for line in git.read("for-each-ref", "--format=%(refname) %(objectname) %(symref)").split("\n")
    )
    return {row[0]: row[1] for row in rows if row[2:] == [""]}


@memoized
def read_worktrees(git: Git) -> dict[str, Head]:
    """Returns each worktree's HEAD, by path. The commit is set only if it is detached and git would not prune it.

    The branch of a bare repository is right only if it is asked itself, not through one of its worktrees.
    """
    try:
        listed, end = git.read("worktree", "list", "--porcelain", "-z"), "\0"
    except GitError:  # before git 2.36
        listed, end = git.read("worktree", "list", "--porcelain"), "\n"
    found = {}
    for record in listed.split(end * 2)[:-1]:
        facts = dict(line.partition(" ")[::2] for line in record.split(end))
        holds = "detached" in facts and "prunable" not in facts and facts.get("HEAD", "").strip("0")
        branch = facts.get("branch", "").removeprefix(BRANCHES)
        if "bare" in facts:  # its default branch is checked out nowhere, yet clones depend on it
            branch = read_head(git).branch or ""
        found[os.path.realpath(facts.get("worktree", "/"))] = Head(facts["HEAD"] if holds else None, branch or None)
    return found


@memoized
def read_private_targets(git: Git) -> list[str]:
    """Returns the targets of the references that are stored in a linked worktree's registration."""
    return git.read("for-each-ref", "--format=%(objectname)", *_PER_WORKTREE).split()


def lost_with_worktree(common: Git, tips: Collection[str], deleted: DeletionSet) -> str | None:
    """Names an object behind `tips` that no remaining reference or worktree holds, if there is one."""
    holders = [
        target
        for name, target in read_references(common).items()
        if not name.startswith(_PER_WORKTREE)
        and (common.directory, name.removeprefix(BRANCHES)) not in deleted.branches
    ]
    if not _first_unreachable(common, tips, holders):
        return None
    holders += [
        head.commit for path, head in read_worktrees(common).items() if head.commit and not deleted.includes(path)
    ]
    return _first_unreachable(common, tips, holders)


def lost_with_repository(git: Git, deleted: DeletionSet) -> str | None:
    """Names an object that the repository does not know to be on a remote, if there is one."""
    references, remotes = read_references(git), tuple(_lasting_remotes(git, deleted))
    tips = [*references.values(), *filter(None, [read_head(git).commit])]
    tips += [head.commit for head in read_worktrees(git).values() if head.commit]
    if _STASH in references:  # it names only the newest stash; the others are in its reflog
        tips += git.read("rev-list", "--walk-reflogs", _STASH, "--").split()
    return _first_unreachable(git, tips, [target for name, target in references.items() if name.startswith(remotes)])


def _lasting_remotes(git: Git, deleted: DeletionSet) -> Iterator[str]:
    """Yields the reference prefix of each remote. One on this host counts only if it exists and is not deleted."""
    for key, url in git.config(r"^remote\..*\.url$"):
        location = url.removeprefix("file://")
        if ":" not in location.partition("/")[0]:
            base = git.checkout or git.directory
            path = os.path.realpath(os.path.join(base, location))
            if not os.path.exists(path) or is_within(path, base) or deleted.includes(path):
                continue
        yield f"refs/remotes/{key.removeprefix('remote.').removesuffix('.url')}/"


def _first_unreachable(git: Git, tips: Iterable[str], holders: Collection[str]) -> str | None:
    """Returns the type and id of an object that `tips` reach and `holders` do not."""
    if not (loose := sorted(set(tips).difference(holders))):
        return None
    # rev-list passes over trees and blobs in silence. Finding one in the history would mean reading all of it,
    # so it counts as held only if another reference names it.
    peeled = git.read("cat-file", "--batch-check=%(objecttype) %(objectname)", lines=(f"{tip}^{{}}" for tip in loose))
    for description in peeled.splitlines():
        kind, _, name = description.partition(" ")
        if kind in ("tree", "blob") and name not in holders:
            return description
    lines = [*loose, *(f"^{holder}" for holder in set(holders))]
    commit = git.read("rev-list", "--max-count=1", "--stdin", lines=lines).rstrip("\n")
    return f"commit {commit}" if commit else None
