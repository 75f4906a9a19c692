"""A clone stays while any of its references holds something that its remote lacks."""

import shutil

from tests.stores.git.repos import BRANCHES, commit, git, new_tree


def stash(clone, text):
    (clone / "README").write_text(text)
    git(clone, "stash")
    return git(clone, "rev-parse", "stash")


def push(clone, sha):
    git(clone, "push", "origin", f"{sha}:refs/heads/saved-{sha}")


def test_every_stash_must_be_pushed(world, each_git, repo):
    older = stash(clone := repo.clone("older"), "unpushed")
    push(clone, stash(clone, "pushed"))
    clone = repo.clone("all-pushed")
    for text in ("one", "two"):
        push(clone, stash(clone, text))
    repo.expire()
    ran = world.sweep()
    assert ran.names("DELETED") == ["all-pushed"]
    assert ran.names(f"SKIPPED (unsaved: commit {older}") == world.names() == ["older"]


def test_references_to_trees_blobs_and_notes_are_work(world, each_git, repo):
    for kind, suffix in (("tree", ""), ("blob", ":draft")):
        clone = repo.clone(kind)
        git(clone, "update-ref", "refs/snapshots/1", new_tree(clone) + suffix)
        clone = repo.clone(f"tagged-{kind}")
        git(clone, "tag", "-m", "kept", "snapshot", new_tree(clone) + suffix)
    git(repo.clone("notes"), "notes", "add", "-m", "reviewed")
    git(repo.clone("tagged-commit"), "tag", "-m", "release", "v1")
    git(repo.clone("both/main"), "worktree", "add", "--detach", linked := world / "data/both/linked")
    git(linked, "update-ref", "refs/worktree/snapshot", new_tree(linked))
    repo.expire()
    ran = world.sweep()
    assert ran.names("DELETED") == ["tagged-commit"]
    assert ran.names("SKIPPED (unsaved: tree") == ["tagged-tree", "tree"]
    assert ran.names("SKIPPED (unsaved: blob") == ["blob", "tagged-blob"]
    assert ran.names("SKIPPED (unsaved: commit") == ["notes"]
    assert ran.names("SKIPPED (unsaved: in linked, tree") == ["both"]
    assert len(world.names()) == 6


def test_a_graft_does_not_pass_a_commit_off_as_pushed(world, repo):
    clone = repo.clone("grafted")
    git(clone, "switch", "--orphan", "mine")
    sha = commit(clone)
    git(clone, "switch", "main")
    world.file("data/grafted/.git/info/grafts", content=f"{repo.first} {sha}\n".encode())
    repo.expire()
    assert world.sweep().names(f"SKIPPED (unsaved: commit {sha}") == world.names() == ["grafted"]


def test_a_repository_in_a_disposable_directory_is_examined(world, each_git, repo):
    for name in ("bare", "checkout", "pushed", "separate", "shared-objects"):
        repo.clone(name)
    repo.worktree("linked")
    for name in ("bare", "linked", "pushed", "shared-objects"):
        bare = repo.clone(f"{name}/build/deep/x.git", "--bare")
        git(bare, "fetch", "origin", "+refs/heads/*:refs/remotes/origin/*")
        if name != "pushed":
            git(bare, "branch", "mine", git(bare, "commit-tree", "-m", name, "HEAD^{tree}"))
    (bare / "objects").symlink_to((bare / "objects").rename(bare.with_name("store")))
    commit(repo.clone("checkout/build/x"))
    (world / "data/separate/build").mkdir()
    commit(gone := repo.clone("gone", "--separate-git-dir", world / "data/separate/build/x.git"))
    shutil.rmtree(gone)
    repo.expire()
    world.policy(BRANCHES + 'disposable = "build"')
    ran = world.sweep()
    assert ran.names("DELETED") == ["pushed"]
    assert ran.names("SKIPPED (unsaved: in build/") == world.names()
    assert ran.out.count("would become unreachable") == len(world.names()) == 5


def test_a_tracked_bare_repository_is_only_files_until_it_has_an_ignored_one(world, repo):
    repo.git("clone", "--bare", "--template=", repo.path, "build/fixture.git")
    (repo.path / "build/fixture.git/refs/.keep").touch()
    repo.git("add", "--force", "build")
    repo.git("commit", "-m", "fixture")
    repo.clone("untouched")
    fixture = repo.clone("used") / "build/fixture.git"
    git(fixture, "branch", "mine", git(fixture, "commit-tree", "-m", "work", "HEAD^{tree}"))
    repo.expire()
    world.policy(BRANCHES + 'disposable = "build"')
    assert world.sweep().names("SKIPPED (unsaved: in build/fixture.git, commit") == world.names() == ["used"]
