"""Removes what a repository holds of a deleted worktree: its registration and its branch.

Each step is safe to repeat after a crash, and later runs retry what failed.
"""

import contextlib
import os
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress

from sweeper._text import escape
from sweeper.core.batch import Batch, JournalData, Outcome, SideEffect
from sweeper.core.listing import Listing
from sweeper.core.verbs import Verb
from sweeper.errors import SweeperError, cause
from sweeper.linux import landlock
from sweeper.linux.cursor import open_directory
from sweeper.linux.files import closed_after
from sweeper.linux.pool import Crash, Pool
from sweeper.linux.remove import remove_tree
from sweeper.linux.syscalls import birth_time
from sweeper.stores.files.actions.base import Action
from sweeper.stores.git import commits
from sweeper.stores.git.age import RepositoryAge, Scope
from sweeper.stores.git.commits import BRANCHES, DeletionSet
from sweeper.stores.git.git import Git, GitError, Owner
from sweeper.stores.git.locate import check_only_root_controls, read_pointer

_GIVE_UP_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Registration:
    """A worktree's directory under `worktrees/`, and its branch. Journals store these fields by name."""

    checkout: str
    directory: str
    inode: int
    born: float | None
    uid: int
    gid: int
    commit: str | None
    branch: str | None
    """Set only if the branch is to be deleted."""
    discard: bool
    """The policy's `discard_unsaved`."""
    state_dir: str | None = None
    """Where the repository's times are saved during a change. Journals of 0.1.0 lack it."""

    @property
    def common(self) -> str:
        return os.path.dirname(os.path.dirname(self.directory))

    @property
    def git(self) -> Git:
        return Git(Owner(self.uid, self.gid), self.common)

    def exists(self) -> bool:
        try:
            return inode_and_birth(self.directory) == (self.inode, self.born)
        except FileNotFoundError:
            return False

    def side_effects(self) -> Iterator[SideEffect]:
        """Yields what goes with the worktree, in the order of removal."""
        yield SideEffect("worktree registration", self.directory)
        if self.branch:
            yield SideEffect(f"branch at {self.commit}", f"{self.common}#{self.branch}")


def inode_and_birth(directory: str) -> tuple[int, float | None]:
    """Identifies a registration. Git gives a later one the same name, and ext4 gives it the same inode."""
    with closed_after(open_directory(os.path.dirname(directory))) as parent:
        name = os.path.basename(directory)
        return os.lstat(name, dir_fd=parent).st_ino, birth_time(parent, name)


class _StillNeededError(SweeperError):
    """The registration or branch has come into use since the scan, and must stay."""


def _leftovers(registration: Registration) -> list[SideEffect]:
    """Returns those of the registration and the branch that still exist. Raises `OSError` or `SweeperError`."""
    _check_repository(registration)
    branch = BRANCHES + (registration.branch or "")
    remains = (
        registration.exists(),
        commits.read_references(registration.git).get(branch) == registration.commit,
    )
    return list(compress(registration.side_effects(), remains))


def _remove_git_data(
    registration: Registration, outcome: Outcome, only: Container[SideEffect] | None = None
) -> str | None:
    """Removes the registration and the branch, and adds them to `outcome.also`. Returns what failed, if anything."""
    age = RepositoryAge(registration.common, registration.state_dir, outcome.warnings)
    try:
        age.recover()
    except (OSError, SweeperError) as error:
        return f"it is deleted, but the times in {registration.common} are not put back: {cause(error)}"
    for step, also in zip((_unregister, _delete_branch), registration.side_effects(), strict=False):
        if only is not None and also not in only:
            continue
        try:
            _check_repository(registration)
            step(registration, age)
        except _StillNeededError as error:
            outcome.warnings.append(f"left alone, as {escape(str(error))}: {escape(also.target)}")
            return None
        except (OSError, SweeperError) as error:
            return f"it is deleted, but {also.target} is not: {cause(error)}"
        outcome.also.append(also)
    return None


def _check_repository(registration: Registration) -> None:
    """Raises if the repository is missing or no longer safe for root, as it may be by the time of a recovery."""
    os.lstat(registration.common)
    if registration.uid == 0:
        check_only_root_controls(registration.common)


def _unregister(registration: Registration, age: RepositoryAge) -> None:
    directory = registration.directory
    if not registration.exists():
        return
    if os.path.lexists(f"{directory}/locked"):
        raise _StillNeededError("it is locked")
    if os.path.lexists(f"{directory}/gitdir") and os.path.lexists(read_pointer(f"{directory}/gitdir")):
        raise _StillNeededError("a worktree uses it")
    if not registration.discard:
        _check_own_references(registration)
    # Not `git worktree prune`, which takes every stale registration, nor `remove`, which would take a new checkout.
    scope = Scope(trees=[os.path.relpath(directory, registration.common)])
    with age.preserved(scope), Pool(partial(_remove, os.getpid()), 1) as pool:
        for _, failure in pool.run(partial(next, iter([registration]), None), lambda: None):
            if failure and registration.exists():
                raise SweeperError(failure.reason if isinstance(failure, Crash) else failure)


def _check_own_references(registration: Registration) -> None:
    """Raises `_StillNeededError` if the worktree's HEAD or its private references now hold something alone."""
    git, directory = registration.git, registration.directory
    # A removal takes the files at the top first. Once HEAD has gone, the tables below may be in pieces.
    if not os.path.lexists(f"{directory}/HEAD"):
        return
    if os.path.lexists(f"{directory}/commondir"):
        own = replace(git, directory=directory)
        tips = [*commits.read_private_targets(own), *filter(None, [commits.read_head(own).commit])]
    else:  # git refuses a registration that a crash left half removed, but the repository can still read its HEAD
        head = f"worktrees/{os.path.basename(directory)}/HEAD"
        is_on_branch = git.read("symbolic-ref", "--quiet", head, may_find_nothing=True)
        tips = [] if is_on_branch else git.read("rev-parse", "--verify", head).split()
    _check_reachable(git, tips, DeletionSet({registration.checkout}))


def _check_reachable(common: Git, tips: list[str], deleted: DeletionSet) -> None:
    if lost := commits.lost_with_worktree(common, tips, deleted):
        raise _StillNeededError(f"{lost} would now become unreachable")


def _remove(parent: int, _: None, registration: Registration) -> str | None:
    """Removes the registration's directory, and returns any failure. Runs in a child, as the owner and confined."""
    try:
        registration.git.owner.become(parent)
        registrations = open_directory(os.path.dirname(registration.directory))
        landlock.confine([registrations])
    except OSError as error:
        return cause(error)
    failure = remove_tree(registrations, os.path.basename(registration.directory), registration.inode)
    return cause(failure) if failure else None


def _delete_branch(registration: Registration, age: RepositoryAge) -> None:
    git, branch, commit = registration.git, registration.branch, registration.commit
    assert branch and commit
    name, checking = BRANCHES + branch, replace(git, memo={})
    if (found := commits.read_references(checking).get(name)) is None:
        return
    if found != commit:
        raise _StillNeededError("it has moved to another commit")
    if any(head.branch == branch for head in commits.read_worktrees(checking).values()):
        raise _StillNeededError("a worktree has it checked out")
    if not registration.discard:
        _check_reachable(checking, [commit], DeletionSet(branches={(registration.common, branch)}))
    scope = Scope([name, f"logs/{name}", "packed-refs", "config"], trees=["reftable"])
    with age.preserved(scope):
        try:
            git.change("update-ref", "--no-deref", "-d", name, commit)
        except GitError:
            if name in commits.read_references(git):  # else the git of a killed run has just finished
                raise
        with contextlib.suppress(GitError):  # few branches have one
            git.change("config", "--local", "--remove-section", f"branch.{branch}")


@dataclass(kw_only=True)
class Retry(Batch):
    """An extra step that removes a registration or branch that an earlier run could not."""

    registration: Registration


class CleanUp(Action[Batch]):
    """Performs each `Retry`. Git needs the repository, so no confined worker can."""

    verb = Verb.MAINTAIN

    def journal_entry(self, batch: Batch) -> JournalData:
        assert isinstance(batch, Retry)
        return {"retry": asdict(batch.registration), "also": [list(also) for also in batch.also]}

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        return ((batch, self.recover(batch.names(), self.journal_entry(batch))) for batch in batches)

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        outcome, also = Outcome(), [SideEffect(*each) for each in note["also"]]
        if failure := _remove_git_data(Registration(**note["retry"]), outcome, also):
            outcome.failed.append((names[0], failure))
        return outcome


def after_deletion(
    root: str, registrations: Sequence[tuple[str, Registration]], outcome: Outcome
) -> list[tuple[str, str]]:
    """Removes the git data of the deleted items, and returns the failures by item name.

    A half-removed item keeps its git data. Its journal entry lists it for the run that finishes the item.
    """
    for note in outcome.unfinished:
        note["registrations"] = [asdict(each) for name, each in registrations if name == note["name"]]
    failures = []
    for name, registration in registrations:
        if name in outcome.done and (failure := _remove_git_data(registration, outcome)):
            failures.append((name, failure))
            outcome.unfinished.append({"retry": asdict(registration), "root": root, "at": time.time()})
    return failures


def needs_retry(note: JournalData) -> bool:
    """Whether a failed cleanup still has something to do. It is given up after a week."""
    if time.time() - note["at"] > _GIVE_UP_SECONDS:
        return False
    try:
        registration = Registration(**note["retry"])
        age = RepositoryAge(registration.common, registration.state_dir, [])
        return age.was_interrupted or bool(_leftovers(registration))
    except (OSError, SweeperError):
        return True


def plan_retries(root: str, unfinished: Iterable[JournalData]) -> list[Batch]:
    """Returns a step for each failed cleanup under `root`."""
    extra_steps: list[Batch] = []
    notes = (note for note in unfinished if "retry" in note and note["root"] == root)
    for registration in dict.fromkeys(Registration(**note["retry"]) for note in notes):
        directory, name = os.path.split(registration.checkout)
        listing = Listing(prefix=f"{directory}/", packed_names=name)
        with contextlib.suppress(OSError, SweeperError):  # the repository is out of reach for now
            also = _leftovers(registration)
            extra_steps.append(
                Retry(verb=Verb.MAINTAIN, listing=listing, positions=[0], also=also, registration=registration)
            )
    return extra_steps
