"""Removing a worktree's registration and branch leaves the repository's age as it was."""

import itertools
import json
import os
import subprocess

import pytest

from tests.stores.git.repos import BRANCHES, Repo
from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.users import NOBODY
from tests.support.world import DAY, HOUR

CHANGE = seams.git_change


def mtimes(top):
    return {path: path.lstat().st_mtime_ns for path in (top, *top.rglob("*"))}


def newest(top):
    return max(mtimes(top).values())


def prepare(world, repo, name="w"):
    """An expired worktree whose branch has a reflog and a config section, in a repository 30 days old."""
    repo.worktree(name)
    repo.git("config", f"branch.agents/{name}.remote", "origin")
    repo.expire()
    world.age("repo", 30 * DAY)


def assert_clean(world, repo):
    assert (world.names(), repo.registered(), repo.branches()) == ([], [], ["main"])
    assert not list(world.state_dir.glob("git-times-*"))


@pytest.mark.parametrize("packed", [False, True])
def test_no_entry_of_the_repository_gets_a_new_time(world, each_git, repo, packed):
    repo.worktree("other")
    if packed:
        repo.git("pack-refs", "--all")
    prepare(world, repo)
    before = newest(repo.path)
    assert world.sweep().names("DELETED") == ["other", "w"]
    assert_clean(world, repo)
    assert "agents/w" not in (repo.path / ".git/config").read_text()
    assert set(mtimes(repo.path).values()) == {before}
    repo.git("fsck")


@pytest.mark.parametrize("entry", ["worktrees/w/index", "logs/refs/heads/agents/w", "refs/heads/agents", "config"])
def test_the_newest_time_survives_the_entry_that_had_it(world, repo, entry):
    prepare(world, repo)
    os.utime(repo.path / ".git" / entry, (world.now - 6 * DAY,) * 2)
    before = newest(repo.path)
    world.sweep()
    assert_clean(world, repo)
    assert newest(repo.path) == before


@pytest.mark.slow
def test_the_newest_time_survives_the_compaction_of_reference_tables(world, use_reftable):
    use_reftable()
    world.policy(BRANCHES)
    repo = Repo(world)
    for name in "abcd":
        repo.worktree(name)
    repo.git("pack-refs", "--all")
    repo.git("tag", "v1")  # a small table, which git merges with the next one
    repo.expire()
    world.age("repo", 30 * DAY)
    last = (repo.path / ".git/reftable/tables.list").read_text().split()[-1]
    table = world.age(f"repo/.git/reftable/{last}", 6 * DAY)
    before = newest(repo.path)
    world.sweep()
    assert not table.exists()
    assert newest(repo.path) == before


def test_a_policy_that_ranks_repositories_keeps_the_same_one(world):
    old = Repo(world, "repos/old")
    Repo(world, "repos/new")
    old.worktree("w")
    old.expire()
    world.age("repos/old", 30 * DAY)
    world.age("repos/new", 10 * DAY)
    world.policy(BRANCHES + '[policy.q]\nroot = "@/repos"\nkeep_last = 1')
    world.run("--execute", "--policy", "p")
    assert (world.names(), old.registered()) == ([], [])
    world.run("--execute", "--policy", "q")
    assert world.names("repos") == ["new"]


@pytest.mark.slow
@pytest.mark.parametrize(("function", "stride"), [(CHANGE, 1), ("os.rmdir", 2), ("os.utime", 5)])
def test_the_age_is_the_same_after_a_kill_and_recovery(world, each_git, repo, function, stride):
    for step in itertools.count(2, stride):
        prepare(world, repo, name := f"w{step}")
        world.age(f"repo/.git/worktrees/{name}/index", 6 * DAY)
        before = newest(repo.path)
        if world.run("--execute", patch=kill_at_step(step, [function]), code=None).code != -9:
            break
        world.run("--execute")
        assert_clean(world, repo)
        assert newest(repo.path) == before, step
    assert step > 2


def test_a_write_after_a_kill_is_not_hidden(world, repo):
    prepare(world, repo)
    before = newest(repo.path)
    world.run("--execute", patch=kill_at_step(4, [CHANGE]), code=-9)
    assert (repo.path / ".git").stat().st_mtime_ns > before
    written = world.age("repo/.git/config", -HOUR).stat().st_mtime_ns
    world.run("--execute")
    assert {path.name: at for path, at in mtimes(repo.path).items() if at != before} == {"config": written}


def test_a_journal_without_the_state_directory_still_recovers(world, repo):
    prepare(world, repo)
    before = newest(repo.path)
    world.run("--execute", patch=kill_at_step(2, [seams.removing_tree]), code=-9)
    (journal,) = world.state_dir.glob("journal-*")
    text, field = journal.read_text(), f',"state_dir":{json.dumps(str(world.state_dir))}'
    assert field in text
    journal.write_text(text.replace(field, ""))
    world.run("--execute")
    assert_clean(world, repo)
    assert newest(repo.path) == before


def test_the_times_that_a_newer_sweeper_has_saved_are_left_alone(world, repo):
    prepare(world, repo)
    world.run("--execute", patch=kill_at_step(4, [CHANGE]), code=-9)
    (record,) = world.state_dir.glob("git-times-*")
    saved = json.loads(record.read_text())
    assert saved["version"] == 1
    record.write_text(newer := json.dumps(saved | {"version": 2}))
    assert "was written by a newer sweeper" in world.run("--execute", code=1).out
    assert record.read_text() == newer


def test_no_time_is_set_through_a_link(world, repo):
    prepare(world, repo)
    world.run("--execute", patch=kill_at_step(4, [CHANGE]), code=-9)
    outside, directory = world / "outside", repo.path / ".git"
    outside.mkdir()
    for name in ("logs", "config"):
        (directory / name).symlink_to((directory / name).rename(outside / name))
    (outside / "hard").touch()
    (directory / "packed-refs").unlink(missing_ok=True)
    (directory / "packed-refs").hardlink_to(outside / "hard")
    (record,) = world.state_dir.glob("git-times-*")
    world.age("outside", world.now - json.loads(record.read_text())["began"] / 1e9)  # as if sweeper wrote them
    before = mtimes(outside)
    world.run("--execute")
    assert not record.exists()
    assert mtimes(outside) == before


@pytest.mark.root
def test_times_that_cannot_be_put_back_are_reported(world, repo):
    prepare(world, repo)
    world.give_to(NOBODY)
    os.chown(repo.path / ".git/worktrees", 0, NOBODY)
    subprocess.run(["chmod", "g+w", repo.path / ".git/worktrees"], check=True)
    assert "cannot put its times back" in world.run("--execute", user=NOBODY).out
    assert_clean(world, repo)


def test_two_runs_that_share_a_repository_do_not_save_each_others_times(world, repo):
    for root in ("data", "more"):
        repo.root = root
        for number in range(6):
            prepare(world, repo, f"{root}{number}")
    before = newest(repo.path)
    world.policy(f'{BRANCHES}[policy.q]\nroot = "@/more"\n{BRANCHES}')
    for run in [world.start("--execute", "--policy", name) for name in "pq"]:
        world.finish(run)
    world.run("--execute")  # git may have refused a question about a worktree that the other run was removing
    assert_clean(world, repo)
    assert newest(repo.path) == before
