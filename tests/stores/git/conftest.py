import functools
import os
import re
import shutil
import subprocess

import pytest

from tests.stores.git.repos import BRANCHES, Repo
from tests.support.needs import missing
from tests.support.world import REPO


@functools.cache
def find_new_git():
    """Returns the directory of a git that has the reftable format, or None."""
    for program in filter(None, (shutil.which("git", path=REPO / "build/tools/git/bin"), shutil.which("git"))):
        version = subprocess.run([program, "version"], capture_output=True, text=True, check=True).stdout
        if tuple(map(int, re.findall(r"\d+", version)[:2])) >= (2, 45):
            return os.path.dirname(program)
    return None


@pytest.fixture
def use_reftable(world, monkeypatch):
    """Call it to give the test and sweeper a new git, whose repositories have the reftable format."""

    def use():
        if not (directory := find_new_git()):
            missing("needs git 2.45 for the reftable format; run scripts/install-new-git.sh")
        (world / "new-git").mkdir()
        (world / "new-git/git").symlink_to(f"{directory}/git")
        world.env["PATH"] = f"{world / 'new-git'}:{os.environ['PATH']}"
        monkeypatch.setenv("PATH", world.env["PATH"])
        monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")

    return use


@pytest.fixture(params=["files", pytest.param("reftable", marks=pytest.mark.slow)])
def each_git(request, use_reftable):
    """Runs a test with the system's git, and with a new one in the reftable format."""
    if request.param == "reftable":
        use_reftable()
    return request.param


@pytest.fixture
def repo(request, world):
    is_reftable = "each_git" in request.fixturenames and request.getfixturevalue("each_git") == "reftable"
    world.policy(BRANCHES)
    made = Repo(world)
    assert not is_reftable or (made.path / ".git/reftable").is_dir()
    return made
