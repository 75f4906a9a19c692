"""The installers' test of whether the new version loads the config."""

import subprocess
import sys

import pytest


def upgrade_check(world, *arguments):
    command = [sys.executable, "-m", "sweeper.installer.upgrade_check", "--destdir", world.path, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=world.env)


@pytest.fixture
def drop_in(world):
    """An armed config in an unusual place, with a policy that needs the defaults and a variable."""
    world.config('[defaults]\nmax_age = "7d"\n')
    path = world.file("etc/conf.d/p.toml", content=b'[policy.p]\nroot = "${DATA}"\nschedule = "@daily"\n')
    world.run("arm", "cron", "--destdir", world.path, env={"DATA": str(world.tree("data"))})
    return path


def test_the_config_is_loaded_as_armed_runs_load_it(world, drop_in):
    ran = upgrade_check(world)
    assert (ran.returncode, ran.stderr) == (0, "")
    drop_in.write_text(drop_in.read_text() + "typo = 1\n")
    ran = upgrade_check(world)
    assert ran.returncode == 2 and f"{drop_in}: policy.p.typo" in ran.stderr


@pytest.mark.parametrize(("old", "code"), [("true", 2), ("false", 0), ("/nonexistent", 0)])
def test_a_config_that_was_broken_before_is_no_reason_to_keep_the_old_version(world, drop_in, old, code):
    drop_in.write_text("broken")
    assert upgrade_check(world, "--old", old).returncode == code


def test_on_a_host_that_is_not_armed_it_loads_roots_config(world):
    world.file("etc/sweeper/sweeper.toml", content=b"typo = 1\n")
    assert "etc/sweeper/sweeper.toml: typo" in upgrade_check(world).stderr
