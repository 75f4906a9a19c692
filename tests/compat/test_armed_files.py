"""What `arm` wrote in an earlier release still starts runs, and `check`, `arm` and `disarm` know it."""

import re
import shlex

import pytest

from tests.compat.release import as_installed

WAYS = ["timer", "daemon", "cron"]


def in_image(world, *arguments, image="image", **options):
    return world.run(*arguments, "--destdir", world / image, patch=as_installed(world), **options)


def armed_arguments(world, file):
    """Returns what follows the program in a unit's ExecStart, or in a cron line."""
    [line] = re.findall(r"/bin/sweeper (.*)", (world / "image/etc" / file).read_text())
    return shlex.split(line.replace("%i", "p"))


@pytest.mark.parametrize("way", WAYS)
def test_check_tells_how_it_is_armed_and_whether_to_arm_again(world, lay_out, release, way):
    """Each release's units and cron lines are still in force. A later one renders them otherwise."""
    lay_out(f"armed_{way}")
    armed = in_image(world, "check", "--json", code=None).json()["armed"]
    assert (armed["way"], armed["mode"]) == (way, "--execute")
    is_outdated = release == "0.1.0" or (way != "daemon" and release < "0.4.0")
    remedy = f"is out of date, but still in force; run `sweeper arm {way} "
    assert {remedy in each for each in armed["stale"]} == ({True} if is_outdated else set())


@pytest.mark.parametrize("way", WAYS)
def test_check_sees_that_the_config_has_outgrown_them(world, lay_out, way):
    lay_out(f"armed_{way}")
    world.policy('keep_last = 1\nschedule = "15 4 * * *"\nroot = "@/bin"')
    stale = in_image(world, "check", "--json", code=None).json()["armed"]["stale"]
    assert f"run `sweeper arm {way} --config {world.config_file} --execute` again" in stale[0]


@pytest.mark.parametrize("way", WAYS)
def test_disarm_removes_them_and_nothing_else(world, lay_out, way):
    lay_out(f"armed_{way}")
    world.file("image/etc/cron.d/other")
    in_image(world, "disarm")
    assert world.files("image") == ["etc/cron.d/other"]


@pytest.mark.parametrize(
    ("way", "new_way"), [("timer", "timer"), ("timer", "cron"), ("daemon", "timer"), ("cron", "daemon")]
)
def test_arming_again_leaves_what_a_first_arming_would(world, lay_out, way, new_way):
    def contents(image):
        in_image(world, "arm", new_way, "--dry-run", image=image)
        return {name: (world / image / name).read_text() for name in world.files(image)}

    lay_out(f"armed_{way}")
    assert contents("image") == contents("empty") != {}


@pytest.mark.parametrize(("way", "file"), [("timer", "systemd/system/sweeper@.service"), ("cron", "cron.d/sweeper")])
def test_the_armed_command_sweeps(world, lay_out, way, file):
    lay_out(f"armed_{way}")
    world.run(*armed_arguments(world, file))
    assert world.names() == ["new"]


def test_the_armed_daemon_starts(world, lay_out, daemon):
    lay_out("armed_daemon")
    command, *arguments = armed_arguments(world, "systemd/system/sweeper.service")
    assert command == "daemon"
    daemon.start(*arguments)
    daemon.settle()
    assert daemon.status.startswith("mode=--execute")
    daemon.stop()
