"""No policy removes the repository of a worktree that another policy selects."""

import pytest

from tests.stores.git.repos import Repo, git
from tests.support.world import DAY

AGENTS = '[policy.agents]\nkind = "worktrees"\nmax_age = "1d"\n'
CLEANER = '[policy.repos]\nroot = "@/repos"\nmax_age = "1d"\nmin_keep = 0\n'


@pytest.mark.parametrize("worktree", ["one", "one/nested"])
@pytest.mark.parametrize("selection", ["", 'type = "file"\nmatch = ["*/.git/**", "*/notes"]\n'])
def test_a_repository_stays_for_as_long_as_its_worktree(world, worktree, selection):
    agents = f'{AGENTS}root = "@/data"\n'
    world.config(f"{CLEANER}{selection}{agents}min_keep = 1")
    repo = Repo(world, "repos/app")
    checkout, other = repo.worktree(worktree), world.file("repos/other/notes")
    repo.expire()
    world.age("repos", 5 * DAY)
    assert "policy agents" in world.sweep("-p", "repos").out and not other.exists()
    world.run("--execute", "--root", "repos", "--max-age", "1d", "--min-keep", "0")
    assert (git(checkout, "status", "--short"), git(checkout, "rev-parse", "HEAD")) == ("", repo.first)
    git(checkout, "fsck")
    repo.git("worktree", "remove", checkout)
    world.age("repos", 5 * DAY)
    world.run("--execute", "-p", "repos")
    assert not (repo.path / ".git/HEAD").exists()


def test_a_repository_goes_in_one_item_with_its_worktree(world):
    world.config(f'{CLEANER}{AGENTS}root = "@/repos/*/trees"\nmin_keep = 0\nmissing_ok = true')
    Repo(world, "repos/job/app", "repos/job/trees").worktree("one")
    world.age("repos", 5 * DAY)
    world.sweep("-p", "repos")
    assert world.names("repos") == []


def test_a_pointer_that_the_repository_does_not_return_keeps_nothing(world):
    world.config(f'{CLEANER}{AGENTS}root = "@/data"')
    repo = Repo(world, "repos/app", "elsewhere")
    world.file("data/copy/.git", content=(repo.worktree("one") / ".git").read_bytes())
    world.age("repos", 5 * DAY)
    world.sweep("-p", "repos")
    assert (world.names("repos"), world.names()) == ([], ["copy"])


def test_roots_of_worktrees_that_cannot_be_used_stop_no_other_policy(world):
    world.config(f'{CLEANER}{AGENTS}root = ["@/data/*", "@/missing"]')
    world.file("data/plain")
    world.file("data/root/plain")
    world.file("repos/old", 5 * DAY)
    world.sweep("-p", "repos")
    assert (world.names("repos"), world.files()) == ([], ["plain", "root/plain"])


def test_a_hold_on_the_repository_keeps_its_worktrees_without_a_warning(world, repo):
    repo.worktree("one")
    repo.expire()
    assert world.run("hold", "repo").err == ""
    assert world.sweep().names("SKIPPED (hold") == world.names() == ["one"]
    assert "changes nothing" in world.run("hold", "repo/README").err


@pytest.mark.parametrize("root", ["@/remote", "@/rem*"])
@pytest.mark.parametrize("selection", ["", 'type = "file"\nmatch = "*/.git/**"\n'])
def test_a_repository_stays_for_a_worktree_on_a_remote_mount(world, root, selection):
    world.config(f'{CLEANER}{selection}{AGENTS}root = "{root}"')
    repo, other = Repo(world, "repos/app", "remote"), Repo(world, "repos/other", "elsewhere")
    checkout = repo.worktree("one")
    other.worktree("one")
    world.age("repos", 5 * DAY)
    world.sweep("-p", "repos", patch=f"seams.remote_mount_points.set(lambda: [{str(world / 'remote')!r}])\n")
    assert not (other.path / ".git/HEAD").exists()
    assert (git(checkout, "status", "--short"), git(checkout, "rev-parse", "HEAD")) == ("", repo.first)
