"""After SIGKILL at any step, the next run leaves one line for each thing gone, and nothing stale."""

import itertools
import subprocess

import pytest

from tests.stores.git.repos import also_lines, commit, git
from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.needs import tool
from tests.support.patches import before
from tests.support.world import targets

RENAME = seams.renaming_aside
CHANGE = seams.git_change
LOG = seams.appending_to_audit_log
TREE_GONE = 2, [seams.removing_tree]


def assert_gone_and_logged_once(world, repo, name):
    assert (world.names(), repo.registered(), repo.branches()) == ([], [], ["main"])
    assert targets(world.audit(), "DELETED").count(str(world / "data" / name)) == 1
    assert [line for line in also_lines(world.audit()) if line.endswith(f"/{name}")] == [
        f"branch at {repo.first}): {repo.path}/.git#agents/{name}",
        f"worktree registration): {repo.path}/.git/worktrees/{name}",
    ]
    assert not list((repo.path / ".git").rglob("*.lock"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("functions", "victim", "stride"),
    [
        ([RENAME, CHANGE], "parent", 1),
        (["os.unlink", "os.rmdir"], "parent", 4),
        ([LOG], "parent", 2),
        (["os.rmdir"], "self", 1),
    ],
)
def test_a_kill_at_any_step_leaves_nothing_stale(world, repo, functions, victim, stride):
    for step in itertools.count(1, stride):
        repo.worktree(name := f"w{step}")
        repo.expire()
        ran = world.run("--execute", patch=kill_at_step(step, functions, victim), code=None)
        if ran.code != -9 and "killed by signal 9" not in ran.out:
            break
        world.run("--execute")
        assert_gone_and_logged_once(world, repo, name)
    assert step > 4


def test_a_kill_during_recovery_is_recovered_too(world, repo):
    repo.worktree("w")
    repo.expire()
    world.run("--execute", patch=kill_at_step(*TREE_GONE), code=-9)
    dying = before(seams.git_change, "os.kill(os.getpid(), 9)")
    world.run("--execute", patch=dying, code=-9)
    world.run("--execute")
    assert_gone_and_logged_once(world, repo, "w")


def test_a_dry_run_after_a_kill_repairs_nothing(world, repo):
    repo.worktree("w")
    repo.expire()
    world.run("--execute", patch=kill_at_step(*TREE_GONE), code=-9)
    before = world.snapshot()
    world.run()
    assert world.snapshot() == before


def test_recovery_spares_a_new_worktree_of_the_same_name(world, repo):
    repo.worktree("w")
    repo.expire()
    world.run("--execute", patch=kill_at_step(*TREE_GONE), code=-9)
    repo.git("worktree", "prune")
    repo.git("worktree", "add", world / "data/w", "agents/w")
    world.run("--execute")
    assert world.names() == repo.registered() == ["w"]
    assert "agents/w" in repo.branches()


@pytest.mark.parametrize("how", [("--detach",), ()])
def test_recovery_keeps_what_has_become_a_commits_last_reference(world, each_git, repo, how):
    sha = commit(repo.worktree("w", *how))
    repo.git("branch", "holder", sha)
    repo.expire()
    world.run("--execute", patch=kill_at_step(*TREE_GONE), code=-9)
    repo.git("branch", "-D", "holder")
    assert f"left alone, as commit {sha} would now become unreachable" in world.run("--execute").out
    assert repo.reaches(sha)


@pytest.mark.parametrize("missing", ["commondir", "gitdir"])
def test_recovery_reads_the_head_of_a_half_removed_registration(world, each_git, repo, missing):
    repo.git("branch", "holder", sha := commit(repo.worktree("w", "--detach")))
    repo.expire()
    world.run("--execute", patch=kill_at_step(*TREE_GONE), code=-9)
    repo.git("branch", "-D", "holder")
    (repo.path / ".git/worktrees/w" / missing).unlink()
    assert f"left alone, as commit {sha} would now become unreachable" in world.run("--execute").out
    assert repo.registered() == ["w"]


def test_recovery_keeps_a_private_reference_that_has_become_the_last(world, each_git, repo):
    sha = commit(path := repo.worktree("w", "--detach"))
    git(path, "update-ref", "refs/worktree/mine", sha)
    git(path, "reset", "--hard", "main")
    repo.git("branch", "holder", sha)
    repo.expire()
    world.run("--execute", patch=kill_at_step(*TREE_GONE), code=-9)
    repo.git("branch", "-D", "holder")
    assert f"left alone, as commit {sha} would now become unreachable" in world.run("--execute").out
    assert repo.registered() == ["w"]


@pytest.mark.root
def test_a_half_removed_worktree_keeps_its_registration_until_it_is_finished(world, repo):
    stuck = repo.worktree("w") / "README"
    repo.expire()
    subprocess.run([tool("chattr"), "+i", stuck], check=True)
    try:
        assert world.run("--execute", code=1).names("FAILED") == ["w"]
    finally:
        subprocess.run(["chattr", "-R", "-i", world / "data"], check=True)
    assert (repo.registered(), repo.branches()) == (["w"], ["agents/w", "main"])
    world.sweep()
    assert_gone_and_logged_once(world, repo, "w")
