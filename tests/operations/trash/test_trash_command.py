"""`sweeper trash` lists all that can be restored, and empties only what nothing keeps."""

import os
import re
import shutil
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from tests.support.kills import kill_at_step
from tests.support.trash import KEYS, entries, state_of, trash_reports
from tests.support.world import DAY, REPO, targets

ORPHANING = {"no longer in the config": "", "no longer has the key": '[policy.p]\nroot = "@/data"\nmax_age = "1d"'}


def test_the_list_has_each_run_with_its_size_and_expiry(world):
    trash_reports(world)
    (run,) = world.run("trash", "--json").json()["policies"]["p"]["runs"]
    assert datetime.fromisoformat(run["expires"]) - datetime.fromisoformat(run["time"]) == timedelta(7)
    assert run["bytes"] == sum(os.lstat(each["location"]).st_blocks * 512 for each in run["entries"]) > 0
    out = world.run("trash").out
    assert all(text in out for text in ("p: 3 items", run["id"], run["expires"], "data/old-2"))
    assert list(entries(world, "data/old-1")) == [f"{world.path}/data/old-1"]


@pytest.mark.parametrize("reason", ORPHANING)
def test_trash_that_no_run_will_delete_is_reported_and_can_be_emptied(world, reason):
    trash_reports(world)
    world.config(ORPHANING[reason] + '\n[policy.other]\nroot = "@/etc"\nmax_age = "9d"')
    assert reason in world.run("trash").out and reason in world.run("status").out
    assert "which no run will delete" in world.run("footprint").out
    assert len(world.run("trash", "--empty", "-p", "p", "--execute").targets("DELETED")) == 3
    assert world.files() == ["new"]


def test_trash_in_a_trash_dir_is_found_without_the_state(world):
    before = trash_reports(world, keys='trash_dir = "@/bin"')
    shutil.rmtree(world.state_dir)
    world.run("restore", "data/old-0", "data/old-1", "--execute")
    assert len(world.run("trash", "--empty", "--execute").targets("DELETED")) == 1
    assert state_of(world / "data") == {path: state for path, state in before.items() if path != "old-2"}


def test_emptying_is_a_dry_run_unless_told_and_logs_each_entry(world):
    world.tree("data/build", 9 * DAY)
    trash_reports(world)
    places = sorted(entries(world).values())
    world.run("trash", "--empty", "--execute", "--now", "2030-01-01", code=2)
    assert sorted(world.sweep("trash", "--empty").targets("DELETED")) == places
    assert sorted(targets(world.audit(), "DELETED")) == places
    assert world.files() == ["new"]
    assert "needs --empty" in world.run("trash", "--execute", code=2).err


def test_emptying_leaves_what_is_held_in_use_or_not_named(world):
    trash_reports(world, 5)
    places = {os.path.basename(path): place for path, place in entries(world).items()}
    assert world.sweep("trash", "--empty", "data/old-4").targets("DELETED") == [places["old-4"]]
    world.run("hold", "--force", "data/old-0", places["old-1"])
    world.hold(f"file = open({places['old-2']!r})")
    assert world.sweep("trash", "--empty").targets("DELETED") == [places["old-3"]]
    assert sorted(entries(world).values()) == sorted(places[f"old-{number}"] for number in range(3))


def test_trash_that_may_be_another_configs_is_emptied_only_by_name(world):
    trash_reports(world)
    (world / "data/sub").mkdir()
    world.config('[policy.other]\nroot = "@/data/sub"\nmax_age = "1d"', 'state_dir = "@/other-state"')
    assert "may belong to another config" in world.run("trash", "--empty", "--execute", code=1).err
    assert len(entries(world)) == 3
    assert len(world.run("trash", "--empty", "--execute", "-p", "p").targets("DELETED")) == 3


def test_a_killed_emptying_is_logged_by_the_next_run(world):
    trash_reports(world)
    places = sorted(entries(world).values())
    world.run("trash", "--empty", "--execute", code=-9, patch=kill_at_step(2, ["os.unlink"]))
    assert len(entries(world)) == 2 and not targets(world.audit(), "DELETED")
    world.run("trash", "--empty", "--execute")
    assert sorted(targets(world.audit(), "DELETED")) == places


def test_a_damaged_batch_is_named_and_left_alone(world):
    trash_reports(world)
    (manifest,) = (world / "data/.sweeper-trash").glob("*/manifest")
    manifest.write_text("{")
    for arguments in ((), ("--empty", "--execute")):
        assert "manifest is damaged" in world.run("trash", *arguments, code=1).err
    assert len(os.listdir(manifest.parent)) == 4


def test_no_view_counts_a_move_as_freed(world):
    world.policy(KEYS, 'metrics_file = "@/sweeper.prom"')
    for day in range(12):
        world.file(f"data/{day:02}", day * DAY + 60, bytes(8192))
    assert world.run("explain", "data/05", "--json").json()["verdict"] == "would be trashed"
    forecast = world.run("forecast", "--json").json()["policies"]["p"]
    assert forecast["trash"]["steady"] == {"items": 7, "bytes": 7 * 8192}
    before = world.run("footprint", "--json").json()
    assert before["prunable_bytes"] == 0 and "frees nothing" in before["findings"][0]["summary"]
    world.run("--execute")
    after = {each["label"]: each["bytes"] for each in world.run("footprint", "--json").json()["classes"]}
    assert after["p"] == 8192 and after["trash of p"] >= 11 * 8192
    assert world.run("status", "--json").json()["policies"]["p"]["trash"]["bytes"] == 11 * 8192
    assert "11 items (88.0 KiB) in the trash" in world.run("status").out
    metrics = (world / "sweeper.prom").read_text()
    assert 'sweeper_trash_bytes{policy="p"} 90112\n' in metrics and 'freed_bytes{policy="p"} 0\n' in metrics
    world.run("restore", "--run", "last", "--execute")
    assert 'sweeper_trash_items{policy="p"} 0\n' in (world / "sweeper.prom").read_text()


def test_explain_says_where_a_trashed_path_is_and_how_it_comes_back(world):
    world.tree("data/build", 9 * DAY)
    trash_reports(world, 1)
    place = entries(world)[f"{world.path}/data/build"]
    found = world.run("explain", "data/build/app.bin", "--json").json()
    assert (found["verdict"], found["trash"][0]["location"]) == ("trashed", f"{place}/app.bin")
    assert world.run("explain", place).out.startswith(f"{place}: trashed")
    out = world.run("explain", "data/build").out
    assert found["trash"][0]["expires"] in out
    world.run(*out.partition("To restore it: sweeper ")[2].split())
    assert (world / "data/build/app.bin").exists()
    world.run("trash", "--empty", "--execute")
    assert "no longer in the trash" in world.run("explain", "data/old-0").out


@pytest.mark.slow
def test_the_demo_undoes_the_typo():
    out = subprocess.run([sys.executable, REPO / "scripts/demo.py"], capture_output=True, text=True, check=True).stdout
    assert re.findall(r"reports in place: (\d+)", out) == ["100", "1", "100"]
    assert "SKIPPED (rule-change" in out


def test_a_trash_dir_that_nothing_names_is_restored_by_its_path(world):
    before = trash_reports(world, keys='trash_dir = "@/bin"')
    shutil.rmtree(world.state_dir)
    world.config("")
    world.run("restore", "bin/.sweeper-trash", "--to", "data", "--execute")
    assert state_of(world / "data") == before
