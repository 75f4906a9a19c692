"""What install.sh refuses and what it spares, beneath --destdir. Real installations are in tests/container."""

import subprocess
import sys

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


@pytest.mark.slow
def test_a_release_whose_python_is_gone_still_passes_on_its_extras(world):
    world.tree(RELEASE, files=(".made-by-install.sh",))
    world.link("opt/sweeper/current", world / RELEASE)
    site = f"{RELEASE}/lib/python3.9/site-packages"
    needs = b"Requires-Dist: apprise>=2; extra == 'notify'\nRequires-Dist: boto3; extra == 's3'\n"
    world.file(f"{site}/sweeper_daemon-1.dist-info/METADATA", content=b"Name: sweeper-daemon\n" + needs)
    world.file(f"{site}/apprise-2.dist-info/METADATA", content=b"Name: apprise\n")
    world.file("wheels/sweeper_daemon-2-py3-none-any.whl")  # pip refuses it, and the error names the extras
    assert "made from .[notify]" in install_sh(world, "--wheels", world / "wheels", "--python", sys.executable).stderr


def test_a_broken_installation_that_is_armed_is_not_half_removed(world):
    world.tree(RELEASE, files=(".made-by-install.sh",))
    world.policy('max_age = "1d"\nschedule = "@daily"')
    world.run("arm", "cron", "--destdir", world.path)
    assert "cannot disarm" in install_sh(world, "--uninstall").stderr
    assert (world / RELEASE).exists()
