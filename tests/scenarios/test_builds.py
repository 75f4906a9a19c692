"""Build directories behind a `current` link, with the shipped example."""

import re
import shutil
import subprocess

import pytest

from tests.support.builds import make_builds
from tests.support.world import targets


@pytest.fixture
def builds(world):
    return make_builds(world)


def test_dry_run_lists_79_and_changes_nothing(world, builds):
    before = world.snapshot()
    ran = world.run()
    lines = ran.out.splitlines()
    assert re.fullmatch(r"\[builds\] \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ mode=--dry-run", lines[0])
    assert lines[1] == "[builds] total=141 candidates=79 would_remain=62 min_keep=3"
    assert ran.targets("DRY-RUN would delete") == sorted(builds[62:])
    assert lines[-1] == "[builds] Done. deleted=79 skipped=0 mode=--dry-run"
    assert world.snapshot() == before


def test_execute_leaves_62_and_a_second_run_deletes_nothing(world, builds):
    ran = world.sweep()
    assert [str(world / "srv/builds" / name) for name in world.names("srv/builds")] == sorted(builds[:62])
    assert len(world.files("srv/builds")) == 2 * 62
    assert sorted(targets(world.audit(), "DELETED")) == sorted(builds[62:])
    assert re.fullmatch(r"\[builds\] freed_bytes=\d+ failed=0 elapsed=\d+\.\d\ds", ran.out.splitlines()[-2])
    assert ran.footer == "Done. deleted=79 skipped=0 mode=--execute"
    assert re.sub(r"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ ", "", world.audit()) == ran.out

    assert world.run("--execute").footer == "Done. deleted=0 skipped=0 mode=--execute"
    assert len(targets(world.audit(), "DELETED")) == 79


def test_rollback_target_is_skipped(world, builds):
    world.link("srv/current", builds[100])
    ran = world.sweep()
    assert f"[builds] SKIPPED (current): {builds[100]}\n" in ran.out
    assert ran.footer == "Done. deleted=78 skipped=1 mode=--execute"
    assert len(world.names("srv/builds")) == 63
    assert world.files("srv/current") == ["app.bin", "lib/core.so"]


def test_missing_root_aborts(world, builds):
    (world / "srv/builds").rename(world / "srv/elsewhere")
    ran = world.run("--execute", code=3)
    assert "[builds] ABORT (root): " in ran.out
    assert ran.footer == "Done. deleted=0 skipped=0 mode=--execute"
    assert len(world.names("srv/elsewhere")) == 141


def test_fewer_than_three_left_over_aborts(world, builds):
    for path in builds[2:62]:
        shutil.rmtree(path)
    ran = world.run("--execute", code=3)
    assert "[builds] ABORT (min-keep): " in ran.out
    assert ran.footer == "Done. deleted=0 skipped=79 mode=--execute"
    assert len(world.names("srv/builds")) == 81


def test_eight_days_selects_what_find_mtime_plus_7_does(world, builds):
    world.config_file.write_text(world.config_file.read_text().replace('"7d"', '"8d"'))
    find = ["find", world / "srv/builds", "-mindepth", "1", "-maxdepth", "1", "-mtime", "+7"]
    found = subprocess.run(find, check=True, capture_output=True, text=True).stdout.split()
    assert len(found) == 72
    assert world.run().targets("DRY-RUN would delete") == sorted(found)
