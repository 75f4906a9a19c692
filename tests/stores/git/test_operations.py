"""A checkout stays in the middle of an operation, however git stores its references."""

import shutil
import subprocess

import pytest

from tests.stores.git.repos import commit, git


@pytest.mark.parametrize("make", ["worktree", "clone"])
def test_an_unfinished_operation_keeps_a_checkout_whose_files_are_clean(world, each_git, repo, make):
    second = commit(repo.path)
    repo.git("branch", "side", side := repo.git("commit-tree", "-p", repo.first, "-m", "side", "HEAD^{tree}"))
    operations = {
        "cherry-pick": ["cherry-pick", second],
        "revert": ["revert", "--no-commit", second],
        "merge": ["merge", "--no-commit", side],
        "rebase": ["rebase", "--exec", "false", repo.first],
        "bisect": ["bisect", "start"],
    }
    for name, command in operations.items():
        git(path := getattr(repo, make)(name), *command, check=False)
        git(path, "restore", "--staged", "--worktree", "--source=HEAD", ".")
        assert git(path, "status", "--porcelain") == ""
    getattr(repo, make)("idle")
    repo.expire()
    ran = world.sweep()
    assert ran.names("DELETED") == ["idle"]
    assert world.names() == sorted(operations)
    for name in operations:
        assert ran.names(f"SKIPPED (unsaved: a {name} is in progress") == [name]


def test_a_format_that_git_does_not_know_keeps_the_clone(world, repo):
    clone = repo.clone("future")
    with (clone / ".git/config").open("a") as config:
        config.write("[core]\nrepositoryFormatVersion = 1\n[extensions]\nrefStorage = future\n")
    repo.expire()
    assert world.sweep().names("SKIPPED (unsaved: git cannot tell") == world.names() == ["future"]


def test_a_hint_keeps_nothing_but_a_warning_does(world, each_git, repo):
    for name in ("wanted", "other"):
        (repo.path / name).mkdir()
        commit(repo.path, f"{name}/file")
    for name in ("hinted", "warned", "untracked"):
        git(repo.worktree(name), "sparse-checkout", "set", "--sparse-index", "wanted")
    world.file("data/untracked/other/notes")
    repo.git("config", "color.advice", "always")
    git(world / "data/warned", "config", "--worktree", "core.fsyncObjectFiles", "true")
    if each_git == "reftable":
        listing = [shutil.which("git"), "-C", world / "data/hinted", "ls-files"]
        assert b"hint: The sparse index" in subprocess.run(listing, capture_output=True, check=True).stderr
    repo.expire()
    ran = world.sweep()
    assert ran.names("DELETED") == ["hinted"]
    assert ran.names("SKIPPED (unsaved: git cannot tell: warning") == ["warned"]
    assert ran.names("SKIPPED (unsaved: untracked") == ["untracked"]
    assert world.names() == ["untracked", "warned"]
