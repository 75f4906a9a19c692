"""The package as users get it: built, and installed outside the checkout."""

import subprocess
import sys

import pytest

from tests.support import users
from tests.support.builds import make_builds
from tests.support.world import REPO, targets


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def from_wheel(world):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", world / "dist", REPO)
    return next((world / "dist").glob("sweeper_daemon-*.whl"))


def from_git(world):
    return f"git+file://{REPO}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_the_installed_command_sweeps_builds_as_this_user_and_as_an_ordinary_one(world, source):
    if source is from_git and not (REPO / ".git").exists():
        pytest.skip("not a git checkout")
    run(users.interpreter(), "-m", "venv", "--without-pip", world / "venv")
    run(sys.executable, "-m", "pip", "--python", world / "venv/bin/python", "install", "--quiet", source(world))
    for user in (None, users.NOBODY):
        builds = make_builds(world)
        if user:
            for own in ("srv", "state", "log"):
                world.give_to(user, own)
        command = (world / "venv/bin/sweeper", "-c", world.config_file, "--execute")
        out = run(*command, cwd="/", **users.credentials(user))
        assert "total=141 candidates=79 would_remain=62 min_keep=3" in out
        assert sorted(targets(out, "DELETED")) == sorted(builds[62:])
        assert len(world.names("srv/builds")) == 62
    run(world / "venv/bin/sweeper", "arm", "timer", "-c", world.config_file, "--destdir", world / "staged", cwd="/")
    assert any(name.endswith("sweeper@.timer") for name in world.files("staged"))


def test_the_demo_tells_its_story():
    out = run(sys.executable, REPO / "scripts/demo.py")
    for line in ("deleted=79 skipped=0 mode=--dry-run", "deleted=79 skipped=0 mode=--execute", "SKIPPED (current)"):
        assert line in out
