"""What a repository holds of one linked worktree, as the journal records it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from sweeper.core.batch import SideEffect
from sweeper.linux.cursor import open_directory
from sweeper.linux.syscalls import birth_time
from sweeper.stores.git.git import Git
from sweeper.stores.git.owner import Owner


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
    parent = open_directory(os.path.dirname(directory))
    try:
        name = os.path.basename(directory)
        return os.lstat(name, dir_fd=parent).st_ino, birth_time(parent, name)
    finally:
        os.close(parent)
