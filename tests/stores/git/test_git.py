"""How git is run: as the owner, harmlessly, and within a deadline."""

import os
import shutil

import pytest

from sweeper.stores.git.commits import read_head
from sweeper.stores.git.git import Git, Owner
from tests.stores.git.repos import BRANCHES, KEYS, git
from tests.support import seams
from tests.support.patches import setting
from tests.support.users import NOBODY
from tests.support.world import DAY


def script(world, relative, text):
    path = world.file(relative, content=f"#!/bin/sh\n{text}\n".encode())
    path.chmod(0o755)
    return path


@pytest.fixture
def watched(world):
    """An environment whose git notes who runs it, and with what environment."""
    for name in ("users", "environment"):
        world.file(name, content=b"").chmod(0o666)
    note = f'[ "$1" = version ] || echo "$(id -u) $(id -G)" >> {world / "users"}; env >> {world / "environment"}'
    script(world, "bin/git", f'{note}\nexec {shutil.which("git")} "$@"')
    return {"PATH": f"{world.path}/bin:{os.environ['PATH']}"}


@pytest.mark.root
@pytest.mark.parametrize("user", [NOBODY, 54321])
def test_git_runs_as_the_owner_with_none_of_roots_environment(world, repo, watched, user):
    repo.worktree("w")
    repo.git("pack-refs", "--all")
    repo.expire()
    for place in ("repo", "data"):
        world.give_to(user, place)
    world.run("--execute", env={**watched, "GIT_INDEX_FILE": "/secret", "TOKEN": "secret"})
    assert (world.names(), repo.registered()) == ([], [])
    assert set((world / "users").read_text().splitlines()) == {f"{user} {user}"}
    assert "secret" not in (world / "environment").read_text()
    assert {path.lstat().st_uid for path in repo.path.rglob("*")} == {user}
    assert repo.branches() == ["main"]


@pytest.mark.root
@pytest.mark.parametrize("theirs", ["repo", "data/w", "repo/.git/config", "just the directory above"])
def test_git_never_runs_as_root_on_what_another_user_controls(world, repo, watched, theirs):
    repo.worktree("w")
    repo.expire()
    if theirs.startswith("just"):
        os.chown(repo.path, NOBODY, NOBODY)
    else:
        world.give_to(NOBODY, theirs)
    assert world.run("--execute", env=watched).names("SKIPPED (unsaved: git cannot tell") == ["w"]
    assert world.names() == repo.registered() == ["w"]
    assert (world / "users").read_text() == ""


def test_an_ordinary_user_sweeps_their_own_worktrees(world, repo):
    repo.worktree("w")
    repo.expire()
    world.give_to(NOBODY)
    world.sweep(user=NOBODY)
    assert (world.names(), repo.registered(), repo.branches()) == ([], [], ["main"])


def test_no_hook_monitor_or_filter_runs(world, repo):
    path = repo.worktree("w")
    trap = script(world, "repo/.git/hooks/reference-transaction", f"touch {world.path}/ran; cat")
    shutil.copy(trap, trap.with_name("post-index-change"))
    world.file("repo/.git/info/attributes", content=b"* filter=a=b.c\n")
    for key in ("core.fsmonitor", "filter.a=b.c.clean"):
        repo.git("config", key, trap)
    repo.git("config", "filter.a=b.c.required", "true")
    repo.expire()
    git(path, "-c", "core.fsmonitor=", "--no-optional-locks", "status")
    (world / "ran").unlink()  # so the trap works
    assert world.sweep().names("DELETED") == ["w"]
    assert not (world / "ran").exists()


def test_two_dry_runs_give_the_same_plan_and_change_no_time(world, repo):
    repo.worktree("w")
    repo.clone("clone")
    git(repo.clone("split"), "update-index", "--split-index")
    repo.expire()
    before = world.snapshot()
    first, second = world.run(), world.run()
    assert first.names("DRY-RUN would delete") == second.names("DRY-RUN would delete") == ["clone", "w"]
    assert first.names("SKIPPED") == second.names("SKIPPED") == ["split"]
    assert world.snapshot() == before


def test_atime_is_refused_because_git_would_renew_it(world, repo):
    repo.worktree("w")
    repo.expire()
    world.policy(BRANCHES + 'age_from = "atime"')
    ran = world.run("--execute", code=None)
    assert ran.code and "atime" in ran.out + ran.err
    assert world.names() == ["w"]


@pytest.mark.slow
def test_a_git_that_hangs_is_ended_and_the_worktree_stays(world, repo):
    repo.worktree("hangs")
    (repo.path / ".git/worktrees/hangs/index").unlink()
    os.mkfifo(repo.path / ".git/worktrees/hangs/index")
    repo.expire()
    ran = world.run("--execute", patch=setting(seams.git_timeout_seconds, 3))
    assert "did not finish within 3 seconds" in ran.out
    assert ran.names("SKIPPED (unsaved: git cannot tell") == world.names() == ["hangs"]


@pytest.mark.parametrize(("program", "message"), [(None, "install git"), ("echo git version 2.20.1", "too old")])
def test_without_a_usable_git_only_that_policy_fails(world, program, message):
    world.tree("data/plain", 5 * DAY)
    world.tree("other/old", 5 * DAY)
    if program:
        script(world, "bin/git", program)
    world.policy(f'{KEYS}[policy.q]\npreset = "sandboxes"\nroot = "@/other"')
    assert message in world.run("--execute", env={"PATH": str(world / "bin")}, code=1).out
    assert (world.names(), world.names("other")) == (["plain"], [])


def test_few_commands_remove_a_worktree_and_its_branch(world, repo, watched):
    repo.worktree("w")
    repo.expire()
    world.run("--execute", env=watched)
    assert (world.names(), repo.branches()) == ([], ["main"])
    assert len((world / "users").read_text().splitlines()) <= 21


def test_head_is_read_whatever_else_has_that_name(world, repo, each_git):
    def head_of(name):
        return read_head(Git(Owner(os.geteuid(), os.getegid()), f"{repo.path}/.git/worktrees/{name}"))

    for name, how in (("branch", ()), ("detached", ("--detach",)), ("unborn", ("--detach",))):
        repo.worktree(name, *how)
    git(world / "data/unborn", "switch", "--orphan", "agents/unborn")
    assert [head_of(name) for name in ("detached", "unborn")] == [(repo.first, None), (None, "agents/unborn")]
    repo.git("update-ref", "refs/tags/HEAD", repo.first)
    assert head_of("branch") == (repo.first, "agents/branch")
