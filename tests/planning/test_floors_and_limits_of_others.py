"""Compressing and moving obey other policies' floors, and a limit in bytes looks past what their ties keep."""

import shutil

import pytest

from tests.support.world import DAY

DUMPS = ["1.sql", "2.sql", "3.sql", "4.sql"]
COMPRESS, MOVE = 'action = "compress"', 'action = "move"\nmove_to = "@/archive"'
PLAIN = 'match = "*.sql"\n'


def dumps(world, action, keeper):
    """p acts on all of `DUMPS`, which are 9 to 6 days old. d then deletes all that p has made."""
    (world / "archive").mkdir()
    world.policy(
        f'max_age = "1d"\nmin_keep = 0\n{action}\n[policy.k]\nroot = "@/data"\nmax_age = "99d"\n{keeper}\n'
        '[policy.d]\nroot = ["@/data", "@/archive"]\nmatch = ["*.gz"]\nmax_total_size = "1B"\nmin_keep = 0'
    )
    for number, name in enumerate(DUMPS):
        world.file(f"data/{name}", (9 - number) * DAY, bytes(5000))


@pytest.mark.parametrize("action", [COMPRESS, MOVE], ids=["compress", "move"])
@pytest.mark.parametrize(
    ("keeper", "kept"),
    [
        (f"{PLAIN}min_keep = 2", DUMPS[2:]),
        (f"{PLAIN}min_keep = 0\nkeep_first = 1", DUMPS[:1]),
        (f'{PLAIN}min_keep = 0\nmin_age = "180h"', DUMPS[2:]),
        (PLAIN, DUMPS[3:]),
        (f"{PLAIN}min_keep = 0", []),
        ('exclude = "*.gz"\nmin_keep = 2', DUMPS[2:]),
        ('larger_than = "1KB"\nmin_keep = 2', DUMPS[2:]),
        ('name_format = "{id:int}.{ext}"\ngroup_by = "ext"\nmin_keep = 2', DUMPS[2:]),
    ],
)
def test_no_action_takes_a_file_out_of_a_floor(world, action, keeper, kept):
    dumps(world, action, keeper)
    assert world.run("-p", "p", "--execute").names("SKIPPED (policy: policy k keeps it") == kept
    assert [name for name in world.names() if name in DUMPS] == kept
    assert len(world.names() + world.names("archive")) == len(DUMPS)


def test_a_floor_that_fits_both_names_follows_its_files(world):
    dumps(world, COMPRESS, 'match = "*.sql*"\nmin_keep = 2')
    assert world.run("--execute").names("COMPRESSED") == DUMPS
    assert world.names() == ["3.sql.gz", "4.sql.gz"]


def test_the_verifier_sees_a_file_that_compressing_takes_out_of_a_floor(world):
    dumps(world, COMPRESS, f"{PLAIN}min_keep = 2")
    deaf = "seams.claims_of_other_policy.set(lambda *_: ())"
    [abort] = world.run("-p", "p", "--execute", patch=deaf, code=3).targets("ABORT (verify)")
    assert "min_keep newest" in abort and world.names() == DUMPS


FILES = ["1-full", "2-inc", "3-inc", "4-log", "5-log", "6-log"]
CHAINS = '[policy.k]\nroot = "@/data"\nmatch = "*-{full,inc}"\nchain_start = "*-full"\nmax_age = "99d"\nmin_keep = 0'


def files(world):
    for number, name in enumerate(FILES):
        world.file(f"data/{name}", (9 - number) * DAY, bytes(1 << 16))


@pytest.mark.parametrize("why", ["excluded", "held"])
def test_max_total_size_looks_past_a_chain_that_cannot_go(world, why):
    files(world)
    if why == "excluded":
        world.policy(f'max_total_size = "256KiB"\nexclude = "3-inc"\n{CHAINS}')
    else:
        world.policy(f'max_total_size = "320KiB"\n{CHAINS}')
        world.run("hold", "data/3-inc")
    ran = world.run("-p", "p", "--execute")
    assert ran.names("DELETED") == ["4-log"] and "missed" not in ran.out
    assert world.names() == [*FILES[:3], *FILES[4:]]


@pytest.mark.root
def test_so_does_min_free(world, mounts):
    mounts.tmpfs("data", "size=1m")
    files(world)
    wanted = shutil.disk_usage(world / "data").free + 30_000
    world.policy(f'min_free = "{wanted}B"\nmin_keep = 1\nexclude = "3-inc"\n{CHAINS}')
    assert world.run("-p", "p", "--execute").names("DELETED") == ["4-log"]
    assert world.names() == [*FILES[:3], *FILES[4:]]


def test_a_chain_that_can_go_whole_costs_no_newer_item_and_the_limit_is_reported_until_then(world):
    files(world)
    world.policy(f'max_total_size = "320KiB"\n{CHAINS}')
    assert "max_total_size is missed by 64" in world.run("-p", "p", "--execute").out and world.names() == FILES
    assert "limit-missed" in world.run("status").out
    world.file("data/7-log", 0, bytes(1 << 17))
    assert world.run("-p", "p", "--execute").names("DELETED") == FILES[:3]
    assert world.names() == [*FILES[3:], "7-log"]


def test_max_count_takes_no_newer_item_for_a_chain(world):
    files(world)
    world.policy(f'max_count = 4\nexclude = "3-inc"\n{CHAINS}')
    assert world.run("-p", "p", "--execute").names("SKIPPED") == ["1-full"] and world.names() == FILES


def test_a_marker_of_another_policy_stops_a_rotation_but_its_floor_does_not(world):
    logs = '[policy.logs]\nkind = "logfile"\nroot = "@/data"\nmatch = "*.log"\nmax_size = "1KB"\nkeep_last = 3'
    world.policy(f'match = "*.log"\nkeep_last = 9\nmin_keep = 2\nkeep_marker = "{{name}}.keep"\n{logs}')
    for name in ("a.log", "a.log.keep", "b.log"):
        world.file(f"data/{name}", DAY, bytes(5000))
    ran = world.run("-p", "logs", "--execute")
    assert ran.names("ROTATED") == ["b.log"] and ran.names("SKIPPED (policy") == ["a.log"]
    assert [(world / "data" / name).stat().st_size for name in ("a.log", "b.log")] == [5000, 0]


def test_what_a_doubt_keeps_does_not_make_a_limit_override_another_policy(world):
    keeper = '[policy.k]\nroot = "@/data"\nmatch = "web-*"\nmax_age = "99d"'
    world.policy(f'keep_last = 1\nmax_total_size = "320KiB"\n{keeper}')
    hours = {"db-1": 100, "web-1": 99, "db-2": 76, "web-2": 75, "db-3": 52, "web-3": 51, "web-4": 27, "web-5": 3}
    for name, age in hours.items():
        world.file(f"data/{name}", age * 3600, bytes(1 << 20 if name == "db-3" else 1 << 16))
    assert world.run("-p", "p", "--execute").names("SKIPPED (mixed-series") == ["db-3"]
    assert world.names() == ["db-2", "db-3", "web-3", "web-4", "web-5"]
