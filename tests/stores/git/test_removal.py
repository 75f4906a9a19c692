"""What goes with a worktree, and what does not."""

import shutil
import subprocess

import pytest

from sweeper.config.load import load_config
from sweeper.host.snapshot import Host
from sweeper.pipeline.runner import resources_of
from tests.stores.git.repos import KEYS, also_lines, commit, git
from tests.support.world import DAY


def test_a_worktree_goes_with_its_registration_and_branch(world, repo):
    repo.worktree("w")
    repo.git("config", "branch.agents/w.remote", "origin")
    repo.git("pack-refs", "--all")
    repo.expire()
    dry, real = world.run(), world.sweep()
    expected = [f"branch at {repo.first}): {repo.path}/.git#agents/w"]
    expected += [f"worktree registration): {repo.path}/.git/worktrees/w"]
    assert also_lines(dry.out) == also_lines(real.out) == also_lines(world.audit()) == expected
    assert real.footer == "Done. deleted=1 skipped=0 mode=--execute"
    assert (world.names(), repo.registered(), repo.branches()) == ([], [], ["main"])
    assert "agents/w" not in (repo.path / ".git/config").read_text()
    repo.git("fsck")


def test_other_registrations_stay_even_stale_ones(world, repo):
    repo.worktree("w")
    for name in ("live", "unmounted"):
        repo.git("worktree", "add", world / name)
    shutil.rmtree(world / "unmounted")
    repo.expire()
    world.sweep()
    assert (repo.registered(), repo.branches()) == (["live", "unmounted"], ["live", "main", "unmounted"])


def test_a_branch_stays_unless_it_matches_and_is_not_checked_out_elsewhere(world, each_git, repo):
    sha = commit(repo.worktree("other", "-b", "feature"))
    repo.worktree("shared")
    repo.git("worktree", "add", "--force", world / "elsewhere", "agents/shared")
    git(repo.worktree("unborn", "--detach"), "switch", "--orphan", "agents/unborn")
    repo.expire()
    assert "branch at" not in world.sweep().out
    assert (world.names(), repo.branches()) == ([], ["agents/shared", "feature", "main"])
    assert repo.reaches(sha)


def test_a_bare_repository_keeps_its_default_branch(world, repo):
    bare = world / "bare.git"
    repo.git("clone", "--bare", repo.path, bare)
    git(bare, "tag", "v1")
    git(bare, "worktree", "add", world / "data/default", "main")
    git(bare, "worktree", "add", world / "data/topic")
    repo.expire()
    world.policy(KEYS + 'delete_branch = "*"')
    world.sweep()
    assert (world.names(), git(bare, "branch", "--format=%(refname)")) == ([], "refs/heads/main")


def test_names_stay_data(world, repo):
    names = ["--force", "a b;$(touch pwned)", "line\nbreak", "bytes-\udcd6", "*"]
    branches = ["-D", "x;touch${IFS}pwned", 'quo"te', "\udcd6", "--all"]
    for name, branch in zip(names, branches, strict=True):
        repo.git("update-ref", f"refs/heads/{branch}", repo.first)
        git(repo.worktree(name, "--detach"), "symbolic-ref", "HEAD", f"refs/heads/{branch}")
    repo.git("branch", "bystander")
    repo.expire()
    world.policy(KEYS + 'delete_branch = "*"')
    ran = world.sweep()
    assert ran.names("DELETED") == sorted(names)
    assert len(also_lines(ran.out)) == 10
    assert all(line.startswith("[p] ") for line in ran.out.splitlines())
    assert (repo.registered(), repo.branches()) == ([], ["bystander", "main"])
    assert not list(world.path.rglob("pwned"))


def test_a_branch_that_cannot_be_deleted_fails_and_is_tried_again(world, repo):
    repo.worktree("w")
    (repo.path / ".git/refs/heads/agents/w.lock").touch()
    repo.expire()
    ran = world.run("--execute", code=1)
    assert ran.names("DELETED") == ran.names("FAILED (it is deleted, but") == ["w"]
    assert "#agents/w is not" in ran.out and "branch at" not in ran.out
    assert "agents/w" in repo.branches()
    (repo.path / ".git/refs/heads/agents/w.lock").unlink()
    assert also_lines(world.run().out) == also_lines(world.sweep().out) != []
    assert (repo.branches(), len(also_lines(world.audit()))) == (["main"], 2)
    assert also_lines(world.sweep().out) == []
    assert not list(world.state_dir.glob("journal-*"))


def test_a_worktree_in_use_keeps_its_registration_and_branch(world, repo):
    world.hold("", cwd=repo.worktree("w"))
    repo.expire()
    assert world.sweep().names("SKIPPED (in-use") == repo.registered() == ["w"]
    assert "agents/w" in repo.branches()


@pytest.mark.root
def test_a_worktree_whose_repository_is_read_only_stays_whole(world, repo, mounts):
    repo.worktree("w")
    repo.expire()
    subprocess.run(["mount", "-o", "remount,bind,ro", mounts.bind(repo.path, "repo")], check=True)
    assert world.sweep().names("SKIPPED (read-only") == world.names() == ["w"]


def test_the_sandbox_is_opened_to_real_git_directories_only(world, repo):
    repo.worktree("deep/w", "--detach")
    world.file("data/claim/.git", content=f"gitdir: {world.path}/etc\n".encode())
    needs = resources_of(config := load_config(str(world.config_file)), "p", Host(config))
    assert set(needs.writable) == {str(world / "data"), str(repo.path / ".git")}
    assert needs.acts_as_owner


def test_no_batch_waits_behind_another_after_git_was_asked(world):
    patch = """
        def singly(pool, bundle, context):
            assert len(bundle) == 1 or not isinstance(bundle[0], seams.Batch.get())
        seams.dispatching.before(singly)
    """
    world.policy('kind = "worktrees"\nmatch = "*/*"\nmax_age = "7d"\nmin_keep = 0', "workers = 1")
    world.tree("data/0/young")
    for number in range(20):
        world.tree(f"data/{number}/old", 9 * DAY)
    assert world.run("--execute", patch=patch).names("DELETED") == ["old"] * 20
    assert world.files() == ["0/young/app.bin", "0/young/lib/core.so"]


def test_a_registration_whose_name_is_not_a_valid_reference_goes_too(world, repo):
    path = repo.worktree("w", "--detach")
    renamed = (repo.path / ".git/worktrees/w").rename(repo.path / ".git/worktrees/a b")  # git would not choose it
    (path / ".git").write_text(f"gitdir: {renamed}\n")
    repo.expire()
    world.sweep()
    assert world.names() == repo.registered() == []
