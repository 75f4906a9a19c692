"""Asking git about a repository changes nothing in it."""

import pytest

from tests.stores.git.repos import commit, git
from tests.support.world import DAY


@pytest.mark.parametrize("packed", [False, True])
def test_a_dry_run_changes_no_time_whatever_the_index(world, each_git, repo, packed):
    for name in ("wanted", "other"):
        (repo.path / name).mkdir()
        commit(repo.path, f"{name}/file")
    if packed:
        repo.git("gc")
    for kind, make in (("linked", repo.worktree), ("clone", repo.clone)):
        make(f"{kind}-plain")
        git(make(f"{kind}-split"), "update-index", "--split-index")
        for name in ("sparse", "staged"):
            git(make(f"{kind}-{name}"), "sparse-checkout", "set", "--sparse-index", "wanted")
        world.file(f"data/{kind}-staged/wanted/file", content=kind.encode())
        git(world / f"data/{kind}-staged", "add", "wanted")
        (world / f"data/{kind}-staged/other").mkdir()
    world.age(".", 5 * DAY)
    before = world.snapshot()
    ran = world.run()
    assert world.snapshot() == before
    going = ["clone-plain", "clone-sparse", "linked-plain", "linked-sparse", "linked-split"]
    assert ran.names("DRY-RUN would delete") == going
    assert ran.names("SKIPPED (unsaved: modified file wanted/file") == ["clone-staged", "linked-staged"]
