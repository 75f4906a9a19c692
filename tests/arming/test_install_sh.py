"""What install.sh refuses and what it spares, beneath --destdir. Real installations are in tests/container."""

import subprocess

import pytest

from tests.support.world import REPO

RELEASE = "opt/sweeper/releases/20260101-000000-abcd"
PAGES = ("share/man/man1/sweeper.1", "share/zsh/site-functions/_sweeper")


def install_sh(world, *arguments):
    return subprocess.run([REPO / "install.sh", "--destdir", world.path, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--wheels"], "needs a value"), (["--force"], "unknown option"), (["--wheels=/nonexistent"], "holds no")],
)
def test_install_sh_refuses_bad_arguments_before_it_writes(world, arguments, complaint):
    ran = install_sh(world, *arguments)
    assert (ran.returncode, world.names(".")) == (2, [])
    assert complaint in ran.stderr


@pytest.mark.parametrize("arguments", [["--uninstall"], ["--wheels=/nonexistent"]])
def test_another_deployment_in_the_same_place_is_left_alone(world, arguments):
    world.tree(RELEASE)
    world.link("opt/sweeper/current", world / RELEASE)
    before = world.snapshot()
    assert "is not this script's" in install_sh(world, *arguments).stderr
    assert world.snapshot() == before


def test_uninstalling_removes_only_what_was_installed(world):
    world.tree(RELEASE, files=(".made-by-install.sh", *(f"manual/{page}" for page in PAGES)))
    world.link("opt/sweeper/current", world / RELEASE)
    world.tree("usr/local", files=PAGES)
    theirs = ["opt/sweeper/releases/notes/todo", f"usr/local/{PAGES[1]}"]
    for name in theirs:
        world.file(name, content=b"theirs")
    assert install_sh(world, "--uninstall").returncode == 0
    assert world.files(".") == theirs


def test_a_broken_installation_that_is_armed_is_not_half_removed(world):
    world.tree(RELEASE, files=(".made-by-install.sh",))
    world.policy('max_age = "1d"\nschedule = "@daily"')
    world.run("arm", "cron", "--destdir", world.path)
    assert "cannot disarm" in install_sh(world, "--uninstall").stderr
    assert (world / RELEASE).exists()
