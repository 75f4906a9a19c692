"""Clones, bare repositories and submodules hold work too, wherever they are in an item."""

from tests.stores.worktrees.repos import BRANCHES, Repo, commit, git
from tests.support.world import DAY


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
