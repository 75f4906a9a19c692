"""Runs git on one repository: as its owner, within a deadline, and without running any program that it names."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar

from sweeper.errors import SweeperError, cause
from sweeper.linux.seccomp import ignore_utime
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import die_with, memory_file

_NO_GROUP = 65534
TIMEOUT_SECONDS = 120.0
_OLDEST_VERSION = (2, 31)
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 2
_ENVIRONMENT = {
    "PATH": os.defpath,
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` rewrites the index
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": "",  # a graft can make an unpushed commit look like an ancestor of a pushed one
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
}
_SETTINGS = {
    "color.advice": "never",  # hints are recognised by how their lines start
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "",  # older releases take "false" for a program
    "core.untrackedCache": "false",
    "core.checkStat": "default",
    "core.trustCtime": "true",
    "core.ignoreCase": "false",
    "core.filesRefLockTimeout": "3000",
    "core.packedRefsTimeout": "3000",
}
Memo = dict[tuple[object, ...], Any]
_Answer = TypeVar("_Answer")


class Owner(NamedTuple):
    uid: int
    gid: int
    """The group of the files, for a user with no account on this host."""

    def become(self, parent: int | None) -> None:
        """Switches this child process to the owner for good. It then dies with `parent`, if one is given."""
        if self.uid != os.geteuid():
            gid, groups = self._groups()
            os.setgroups(groups)
            os.setresgid(gid, gid, gid)
            os.setresuid(self.uid, self.uid, self.uid)
        if parent:
            die_with(parent)  # last, as a change of user cancels it

    def _groups(self) -> tuple[int, list[int]]:
        try:
            account = pwd.getpwuid(self.uid)
        except KeyError:
            return self.gid or _NO_GROUP, []
        return account.pw_gid, os.getgrouplist(account.pw_name, account.pw_gid)


class GitError(SweeperError):
    """Git could not answer a question or make a change."""


def find_git() -> str:
    search = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    if program := shutil.which("git", path=search):
        return program
    raise SweeperError('git is not on the PATH, and kind = "worktrees" needs it to find unsaved work; install git')


def check_git() -> None:
    """Raises `SweeperError` unless there is a git that takes its settings from the environment."""
    said = Git(Owner(os.geteuid(), os.getegid()), os.devnull).read("version").strip()
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_VERSION:
        raise SweeperError(f"{find_git()} is too old ({said[:60]}); install git 2.31 or later")


@dataclass
class Git:
    """Runs git commands on one git directory."""

    owner: Owner
    directory: str
    """The git directory."""
    checkout: str | None = None
    stop: Stop | None = None
    memo: Memo | None = None
    """Earlier answers of the same plan, or of the same check. Each check before a removal starts afresh."""
    settings: dict[str, str] = field(default_factory=_SETTINGS.copy)

    def read(self, *arguments: str, lines: Iterable[str] = (), may_find_nothing: bool = False) -> str:
        """Returns the output of a command that changes nothing. `lines` go to its standard input.

        A warning raises `GitError`, because git exits 0 after passing over what it cannot read. A hint does not.
        """
        feed = os.fsencode("".join(f"{line}\n" for line in lines))
        code, out, err = self._run(arguments, feed, parent=os.getpid())
        if _without_hints(err) or code not in (0, int(may_find_nothing)):
            raise GitError(_error_message(arguments[0], code, err))
        return os.fsdecode(out)

    def change(self, *arguments: str) -> None:
        """Runs a command that writes. It outlives a killed sweeper, since a killed git leaves lock files behind."""
        code, _, err = self._run(arguments, b"", parent=None)
        if code:
            raise GitError(_error_message(arguments[0], code, err))

    def config(self, pattern: str) -> list[tuple[str, str]]:
        """Returns the keys that match a regular expression, with their values."""
        entries = self.read("config", "-z", "--get-regexp", pattern, may_find_nothing=True).split("\0")[:-1]
        return [entry.partition("\n")[::2] for entry in entries]

    def _run(self, arguments: tuple[str, ...], feed: bytes, parent: int | None) -> tuple[int, bytes, bytes]:
        try:
            # Not a pipe: `communicate` stops feeding one after its first timeout.
            with open(memory_file("input"), "w+b") as source:
                source.write(feed)
                source.seek(0)
                process = subprocess.Popen(
                    [find_git(), *arguments],
                    stdin=source,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=self.checkout or "/",
                    env=self._environment(),
                    start_new_session=True,
                    preexec_fn=partial(self._prepare_child, parent),
                )
        except subprocess.SubprocessError:
            raise GitError(f"cannot run git as user {self.owner.uid}, who owns it") from None
        except OSError as error:
            raise GitError(f"cannot run git: {cause(error)}") from None
        with process:
            try:
                out, err = self._wait(process, arguments[0], interruptible=parent is not None)
            except BaseException:
                _end(process)
                raise
        return process.returncode, out, err

    def _prepare_child(self, parent: int | None) -> None:
        self.owner.become(parent)
        if parent:
            # Reading a split or sparse index makes git renew the times of shared indexes, packs and objects.
            ignore_utime()

    def _wait(self, process: "subprocess.Popen[bytes]", command: str, interruptible: bool) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=_POLL_SECONDS)
            if self.stop and interruptible:
                self.stop.check()
        raise GitError(f"git {command} did not finish within {TIMEOUT_SECONDS:g} seconds")

    def _environment(self) -> dict[str, str]:
        # With no HOME, no user's config is read. Naming both directories overrides core.worktree.
        environment = {**_ENVIRONMENT, "GIT_DIR": self.directory, "GIT_WORK_TREE": self.checkout or self.directory}
        environment["GIT_CONFIG_COUNT"] = str(len(self.settings))
        for number, (key, value) in enumerate(self.settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return environment


def memoized(question: Callable[[Git], _Answer]) -> Callable[[Git], _Answer]:
    """Caches the answer in `Git.memo`, since hundreds of worktrees may ask one repository the same question."""

    @wraps(question)
    def ask(git: Git) -> _Answer:
        memo, key = {} if git.memo is None else git.memo, (question, git.owner, git.directory)
        if key not in memo:
            memo[key] = question(git)
        answer: _Answer = memo[key]
        return answer

    return ask


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Ends git, with SIGTERM first so that it removes its lock files."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            if process.poll() is None:
                os.killpg(process.pid, number)
                process.wait(_GRACE_SECONDS)


def _without_hints(err: bytes) -> str:
    return os.fsdecode(b"".join(line for line in err.splitlines(keepends=True) if not line.startswith(b"hint:")))


def _error_message(command: str, code: int, err: bytes) -> str:
    return _without_hints(err).strip().partition("\n")[0][:200] or f"git {command} ended with status {code}"
