"""Examines the repositories in one item: their unsaved files and commits, and the registrations that go with it."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from sweeper.config.globs import GLOBSTAR, Matcher, Pattern
from sweeper.config.policy import WorktreesPolicy
from sweeper.core.veto import Veto
from sweeper.errors import cause
from sweeper.guards import unsaved
from sweeper.guards.facts import Root
from sweeper.guards.unsaved import Work
from sweeper.linux.cursor import Cursor, open_directory
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import is_within
from sweeper.stores.files.listing import open_directory_of
from sweeper.stores.git import commits
from sweeper.stores.git.cleanup import Registration, inode_and_birth
from sweeper.stores.git.commits import DeletionSet, Head
from sweeper.stores.git.git import Git, GitError, Memo
from sweeper.stores.git.locate import Location, Repository, find_sites, linked_worktrees, resolve, verify
from sweeper.stores.selection.names import reaches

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


@dataclass
class _Found:
    """One repository or worktree in an item."""

    location: Location
    work: Work = field(default_factory=Work)
    git: Git | None = None
    registration: Registration | None = None


class Examination:
    """What git says about every repository and worktree in one item."""

    def __init__(
        self,
        policy: WorktreesPolicy,
        stop: Stop,
        memo: Memo,
        root: Root,
        parts: tuple[str, ...],
        state_dir: str,
    ) -> None:
        self._policy, self._stop, self._memo, self._state_dir = policy, stop, memo, state_dir
        self.path = "/".join((root.path, *parts))
        self._parts: list[_Found] = []
        self._directories = [self.path]
        self._ignored: dict[str, list[str]] = {}
        """The ignored paths of each checkout that git has listed."""
        try:
            with open_directory_of(root, parts) as cursor:
                self._parts += map(_Found, find_sites(cursor, self.path, stop))
        except OSError as error:
            self._parts.append(_Found(Location(self.path, False), Work(doubt=cause(error))))
        for part in self._parts:  # grows by the submodules that each registration holds
            if not part.work.doubt and not self._is_covered_by_status(part.location):
                with _errors_as_doubt(part.work):
                    self._examine(part)

    @property
    def has_repository(self) -> bool:
        return bool(self._parts)

    @property
    def registrations(self) -> list[Registration]:
        return [part.registration for part in self._parts if part.registration]

    def add_to(self, deleted: DeletionSet) -> None:
        deleted.directories.update(self._directories)
        deleted.branches.update((each.common, each.branch) for each in self.registrations if each.branch)

    def veto(self, deleted: DeletionSet) -> Veto | None:
        """Returns the reason to keep the item, if there is one. `deleted` must include the item."""
        discard = self._policy.discard_unsaved
        for part in self._parts:
            if not discard and unsaved.veto(part.work, discard) is None:
                with _errors_as_doubt(part.work):
                    part.work.unreachable = self._lost_object(part, deleted)
            if (detail := unsaved.veto(part.work, discard)) is not None:
                inside = part.location.path.removeprefix(self.path + "/")
                return Veto("unsaved", (detail if inside == self.path else f"in {inside}, {detail}")[:400])
        if stuck := next((each.common for each in self.registrations if _is_read_only(each.common)), None):
            return Veto("read-only", f"{stuck} cannot be written; if sweeper is armed, run sweeper arm again")
        return None

    def _is_covered_by_status(self, location: Location) -> bool:
        """Whether this is a git directory with no ignored file, such as a test fixture that its checkout tracks."""
        ignored = self._ignored.get(location.inside or "")
        return ignored is not None and not any(
            is_within(location.path, p) or is_within(p, location.path) for p in ignored
        )

    def _examine(self, part: _Found) -> None:
        repository, work = resolve(part.location), part.work
        work.locked = repository.is_locked
        goes_whole = self._contains(repository.common)
        if goes_whole:
            self._note_dependents(repository, work)
        git = Git(verify(repository), repository.directory, repository.checkout, self._stop, self._memo)
        if goes_whole:
            part.git = git
        elif repository.is_linked:
            part.git, part.registration = git, self._register(repository, git)
            self._add_submodules(repository.directory)
        if repository.checkout and not self._policy.discard_unsaved:
            self._ignored[repository.checkout] = _examine_files(git, self.path, self._policy.disposable, work)

    def _note_dependents(self, repository: Repository, work: Work) -> None:
        for path, is_alive in linked_worktrees(repository):
            if not is_alive:  # one that was moved, or lives in a container, still works and still needs it
                work.doubt = f"its worktree {path} is missing; run git worktree repair, or prune"
            elif not self._contains(path):
                work.dependent = work.dependent or path

    def _contains(self, path: str) -> bool:
        return any(is_within(path, directory) for directory in self._directories)

    def _register(self, repository: Repository, git: Git) -> Registration:
        assert repository.checkout
        head = commits.read_head(git)
        branch = head.branch if self._may_delete(head, repository, git) else None
        place = (repository.checkout, repository.directory, *inode_and_birth(repository.directory))
        return Registration(*place, *git.owner, head.commit, branch, self._policy.discard_unsaved, self._state_dir)

    def _may_delete(self, head: Head, repository: Repository, git: Git) -> bool:
        branch = head.branch
        if not (head.commit and branch and any(fnmatchcase(branch, glob) for glob in self._policy.delete_branch)):
            return False
        common = replace(git, directory=repository.common, checkout=None)
        worktrees = commits.read_worktrees(common)
        return all(its.branch != branch for path, its in worktrees.items() if path != repository.checkout)

    def _add_submodules(self, registration: str) -> None:
        """Adds the submodules' repositories, which a linked worktree keeps in its registration, checked out or not."""
        self._directories.append(registration)
        if os.path.lexists(modules := f"{registration}/modules"):
            with Cursor(open_directory(modules)) as cursor:
                self._parts += map(_Found, find_sites(cursor, modules, self._stop))

    def _lost_object(self, part: _Found, deleted: DeletionSet) -> str | None:
        git, registration = part.git, part.registration
        if git is None:
            return None
        if registration is None:
            return commits.lost_with_repository(git, deleted)
        tips = [*commits.read_private_targets(git), *filter(None, [registration.commit])]
        return commits.lost_with_worktree(replace(git, directory=registration.common, checkout=None), tips, deleted)


@contextmanager
def _errors_as_doubt(work: Work) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        work.doubt = str(error)
    except OSError as error:
        work.doubt = cause(error) + (f" at {error.filename}" if error.filename else "")


def _is_read_only(path: str) -> bool:
    try:
        return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    except OSError:
        return True


def _examine_files(git: Git, item: str, disposable: Sequence[Pattern], work: Work) -> list[str]:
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
    # As in .gitignore, a pattern with no slash matches at any depth.
    matcher = Matcher.for_trees((GLOBSTAR, *each) if len(each) == 1 else each for each in disposable)
    # Listing each ignored directory once is enough, unless only some of what is in it is disposable.
    ignored = _read_status(git, "matching", matcher, work)
    if disposable and work.ignored and work.ignored.endswith("/"):
        work.ignored = None
        _read_status(git, "traditional", matcher, work)
    if hidden := next(_hidden_from_status(git), None):
        raise GitError(hidden)
    return ignored


def _first_staged(git: Git) -> str:
    """Returns a staged path, or "". To expand a sparse index with staged changes, git would write new trees."""
    unexpanded = replace(git, settings={**git.settings, "sparse.expectFilesOutsideOfPatterns": "true"})
    return unexpanded.read("diff", "--cached", "--name-only", "--no-renames", "-z").partition("\0")[0]


def _read_status(git: Git, ignored: str, disposable: Matcher, work: Work) -> list[str]:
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
            if not work.ignored and not reaches(disposable, path.rstrip("/")):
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
