"""Clones, bare repositories and submodules hold work too, wherever they are in an item."""

import shutil

import pytest

from tests.stores.git.repos import BRANCHES, KEYS, Repo, commit, git
from tests.support.world import DAY

pytestmark = pytest.mark.slow


def test_plain_directories_beside_worktrees_are_paths(world, repo):
    repo.worktree("tree")
    world.tree("data/old")
    repo.expire()
    world.tree("data/young", DAY)
    assert world.sweep().names("DELETED") == ["old", "tree"]
    assert world.names() == ["young"]


def test_a_clone_goes_only_when_its_remote_has_everything(world, repo):
    repo.clone("pushed")
    commit(repo.clone("ahead"))
    side = repo.clone("side-branch")
    git(side, "checkout", "-b", "side")
    commit(side)
    git(side, "checkout", "main")
    (repo.clone("dirty") / "README").write_text("edit")
    (repo.clone("stashed") / "README").write_text("edit")
    git(world / "data/stashed", "stash")
    git(repo.clone("remote-gone"), "remote", "set-url", "origin", world / "nowhere")
    repo.clone("bare", "--bare")
    Repo(world, "data/never-pushed")
    repo.expire()
    ran = world.sweep()
    assert ran.names("DELETED") == ["pushed"]
    assert len(world.names()) == 7
    assert ran.names("SKIPPED (unsaved") == world.names()


def test_clones_that_are_each_others_remote_stay(world, repo):
    first, second = repo.clone("a"), repo.clone("b")
    git(first, "remote", "set-url", "origin", second)
    git(second, "remote", "set-url", "origin", first)
    repo.expire()
    assert world.sweep().names("SKIPPED (unsaved: commit") == world.names() == ["a", "b"]


def test_repositories_are_found_at_any_depth(world, repo):
    commit(repo.clone("plain/src/deep"))
    repo.worktree("w")
    commit(repo.clone("w/node_modules/patched"))
    repo.worktree("nested/src", "-b", "agents/nested")
    repo.expire()
    world.policy(BRANCHES + 'disposable = "node_modules"')
    ran = world.sweep()
    assert world.names() == ["plain", "w"]
    assert ran.names("SKIPPED (unsaved: in src/deep, commit") == ["plain"]
    assert ran.names("SKIPPED (unsaved: in node_modules/patched, commit") == ["w"]
    assert (repo.registered(), repo.branches()) == (["w"], ["agents/w", "main"])


def test_the_repository_of_a_worktree_elsewhere_stays_even_when_discarding(world, repo):
    git(repo.clone("main"), "worktree", "add", "--detach", world / "elsewhere")
    git(repo.clone("both/main"), "worktree", "add", "--detach", world / "data/both/linked")
    repo.expire()
    world.policy(BRANCHES + "discard_unsaved = true")
    assert world.sweep().names("SKIPPED (unsaved: it is the repository") == world.names() == ["main"]


def test_work_in_a_submodule_keeps_the_worktree(world, repo):
    repo.git("submodule", "add", Repo(world, "library").path, "lib")
    repo.git("commit", "-m", "add")
    for name in ("clean", "dirty", "ignored", "branch", "deinit"):
        git(repo.worktree(name), "submodule", "update", "--init")
    (world / "data/dirty/lib/README").write_text("edit")
    (world / "data/ignored/lib/.env").write_text("secret")
    for name in ("branch", "deinit"):
        git(world / f"data/{name}/lib", "checkout", "-b", "mine")
        commit(world / f"data/{name}/lib")
        git(world / f"data/{name}", "submodule", "update")
    git(world / "data/deinit", "submodule", "deinit", "--all")
    (repo.worktree("stray") / "lib/notes").write_text("git status does not see this")
    repo.expire()
    assert world.sweep().names("DELETED") == ["clean"]
    assert world.names() == repo.registered() == ["branch", "deinit", "dirty", "ignored", "stray"]


def test_a_companion_with_work_holds_its_item(world, repo):
    for name in ("a", "b"):
        world.tree(f"data/{name}")
        repo.worktree(f"{name}.src")
    (world / "data/b.src/notes").write_text("work")
    repo.expire()
    world.policy(BRANCHES + 'companions = "{name}.src"')
    world.sweep()
    assert (world.names(), repo.registered()) == (["b", "b.src"], ["b.src"])


@pytest.mark.parametrize(("options", "place"), [(["--bare"], "main"), ([], ".git/trees/main")])
def test_a_worktree_inside_its_git_directory_is_examined(world, repo, options, place):
    for name in ("clean", "dirty"):
        clone = repo.clone(name, *options)
        git(clone, "fetch", "origin", "+refs/heads/*:refs/remotes/origin/*")
        git(clone, "worktree", "add", "--detach", place)
    (world / "data/dirty" / place / "notes").write_text("work")
    repo.expire()
    assert world.sweep().names(f"SKIPPED (unsaved: in {place}, untracked") == world.names() == ["dirty"]


def test_a_repository_stays_while_a_worktree_of_it_is_unaccounted_for(world, repo):
    for name in ("moved", "pruned"):
        git(repo.clone(name), "worktree", "add", "--detach", world / name)
    sha = commit((world / "moved").rename(world / "elsewhere"))
    shutil.rmtree(world / "pruned")
    git(world / "data/pruned", "worktree", "prune")
    repo.expire()
    assert world.sweep().names("SKIPPED (unsaved: git cannot tell") == world.names() == ["moved"]
    assert git(world / "elsewhere", "rev-parse", "HEAD") == sha


@pytest.mark.parametrize("discard", ["false", "true"])
def test_an_item_named_dot_git_is_a_repository(world, repo, discard):
    repo.clone(".git", "--bare")
    git(world / "data/.git", "worktree", "add", "-b", "mine", world / "data/w")
    sha = commit(world / "data/w")
    repo.expire()
    world.age("data/w", 0)
    world.policy(KEYS + f'match = ["*", ".*"]\ndiscard_unsaved = {discard}')
    assert world.sweep().names("SKIPPED (unsaved") == [".git"]
    assert git(world / "data/w", "rev-parse", "HEAD") == sha


@pytest.mark.parametrize("selection", ['match = "*/*"', 'root = "@/data/*"'])
def test_a_selection_that_is_too_deep_takes_no_part_of_a_repository(world, repo, selection):
    repo.worktree("shallow")
    world.tree("data/shallow/src")
    repo.clone("bare", "--bare")
    repo.worktree("team/w", "--detach")
    repo.worktree("shallow/inner", "--detach")
    world.tree("data/team/plain")
    repo.expire()
    world.policy(f'{KEYS}type = "any"\n{selection}')
    ran = world.sweep()
    assert ran.names("DELETED") == ["inner", "plain", "w"]
    assert {"README", "src", "objects", "HEAD"} <= set(ran.names("SKIPPED (unsaved: it is part of"))
    assert world.names("data/shallow") == [".git", ".gitignore", "README", "src"]


def test_a_root_may_lie_in_a_checkout(world, repo):
    repo.root = "repo/build"
    repo.worktree("w")
    world.tree("repo/build/plain")
    repo.expire()
    world.policy(KEYS + 'root = "@/repo/build"')
    assert world.sweep().names("DELETED") == ["plain", "w"]
