"""Work inside another policy's valid item never takes that under its `valid_min_size`."""

import os

import pytest

from tests.support.world import DAY

SKIPPED = "SKIPPED (policy: without it"
TRIM = 'type = "file"\nmatch = "*/logs/*"\nmax_age = "2d"\nmin_keep = 0'
ROTATE = 'kind = "logfile"\nmatch = "*/logs/*.log"\nmax_size = "1KB"\nkeep_last = 5'


def builds(world, inner, sizes, root="@/data"):
    """b1 has files of these sizes, oldest first, and needs 10 KB to fill one of two slots."""
    world.file("data/b2/dump", 5 * DAY, b"x" * 10_000)
    for number, (name, size) in enumerate(sizes.items()):
        world.file(f"data/b1/{name}", (20 - number) * DAY, b"x" * size)
    for directory in (each for each in (world / "data").rglob("*") if each.is_dir()):
        os.utime(directory, (world.now - 30 * DAY,) * 2)
    outer = '[policy.builds]\nroot = "@/data"\nkeep_last = 2\nvalid_min_size = "10KB"'
    world.config(f'[policy.p]\nroot = "{root}"\n{inner}\n{outer}')


@pytest.mark.parametrize("action", ["", 'trash = "9d"', 'action = "move"\nmove_to = "@/cold"'])
def test_a_build_keeps_enough_of_its_logs_to_stay_valid(world, action):
    (world / "cold").mkdir()
    builds(world, f"{TRIM}\n{action}", {"logs/c": 6000, "logs/b": 6000, "logs/a": 6000})
    ran = world.run("--execute")
    assert sorted(ran.names(SKIPPED)) == ["a", "b"] and "b1 would be under the valid_min_size of builds" in ran.out
    world.run("--execute")
    assert [each for each in world.files() if each[0] == "b"] == ["b1/logs/a", "b1/logs/b", "b2/dump"]


@pytest.mark.parametrize(
    ("sizes", "left"),
    [
        ({"dump": 10_000, "logs/a": 6000, "logs/b": 6000}, ["dump"]),
        ({"dump": 9999, "logs/a": 6000, "logs/b": 6000}, ["dump", "logs/b"]),
        ({"logs/big": 20_000, "logs/small": 100}, ["logs/big"]),
        ({"dump": 10, "logs/a": 6000}, ["dump"]),  # invalid already
    ],
)
def test_only_what_the_limit_needs_stays(world, sizes, left):
    builds(world, TRIM, sizes)
    world.run("-p", "p", "--execute")
    assert world.files() == [*(f"b1/{name}" for name in left), "b2/dump"]


def test_directories_count_with_all_that_is_in_them(world):
    builds(world, TRIM.replace('"file"', '"dir"'), {"logs/a/x": 6000, "logs/b/x": 6000, "logs/b/y/z": 6000})
    assert world.run("--execute").names(SKIPPED) == ["b"]
    assert world.files() == ["b1/logs/b/x", "b1/logs/b/y/z", "b2/dump"]


def test_roots_in_one_build_share_what_it_can_lose(world):
    builds(world, 'max_age = "2d"\nmin_keep = 0', {"dump": 5000, "one/a": 6000, "two/b": 6000}, "@/data/b1/*")
    world.run("--execute")
    assert world.files() == ["b1/dump", "b1/two/b", "b2/dump"]


def test_a_file_goes_or_stays_with_its_companions(world):
    sizes = {"dump": 5000, "logs/a": 3000, "logs/a.sig": 3000, "logs/b": 2000}
    builds(world, f'{TRIM}\ncompanions = "{{name}}.sig"', sizes)
    world.run("--execute")
    assert world.files() == ["b1/dump", "b1/logs/a", "b1/logs/a.sig", "b2/dump"]


@pytest.mark.parametrize(("dump", "is_rotated"), [(100, False), (9990, True), (10_000, True)])
def test_a_log_is_rotated_only_if_its_build_stays_valid_with_the_archive(world, dump, is_rotated):
    builds(world, ROTATE, {"dump": dump, "logs/x.log": 20_000})
    ran = world.run("--execute")
    assert (len(ran.targets("ROTATED")), world.names()) == (is_rotated, ["b1", "b2"])
    assert ("under the valid_min_size of builds" in ran.out) != is_rotated
