"""The package as users get it: built, and installed outside the checkout."""

import subprocess
import sys

import pytest

from tests.support import users
from tests.support.builds import make_builds
from tests.support.world import REPO, targets

pytestmark = pytest.mark.slow


def run(*command, **options):
    options["env"] = users.inherited_environment()
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def pip(world, *arguments):
    python = world / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "--quiet", "--disable-pip-version-check", *arguments)


@pytest.mark.timeout(600)
def test_the_command_works_when_installed_from_a_wheel_and_from_git(world):
    """One environment serves both, since fetching the dependencies takes most of the time."""
    run(users.interpreter(), "-m", "venv", "--without-pip", world / "venv")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", world / "dist", REPO)
    pip(world, "install", "--no-compile", next((world / "dist").glob("sweeper_daemon-*.whl")))
    assert_it_sweeps_as_both_users_and_arms(world)

    if not (REPO / ".git").exists():
        pytest.skip("the wheel works, but this is not a git checkout")
    pip(world, "uninstall", "--yes", "sweeper-daemon")
    assert not (world / "venv/bin/sweeper").exists()
    run("rm", "-r", *(world / made for made in ("srv", "state", "log", "staged")))
    pip(world, "install", "--no-compile", f"git+file://{REPO}")
    assert_it_sweeps_as_both_users_and_arms(world)


def assert_it_sweeps_as_both_users_and_arms(world):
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
