"""`scan --all`, the summary of a long scan, and how the views count companions."""

import os
import re
import subprocess
import time

import pytest

from tests.support.terminal import as_seen, on_terminal
from tests.support.world import DAY

DUMPS = 'name_format = "{db}-%Y%m%d.sql"\ngroup_by = "db"\ncompanions = "{name}.sum"\nkeep_last = 3\n'


def dump(world, database, days):
    return f"{database}-{time.strftime('%Y%m%d', time.gmtime(world.now - days * DAY))}.sql"


def dumps(world, days, keys=""):
    world.policy(DUMPS + keys)
    for database in ("crm", "shop"):
        for day in range(1, days + 1):
            world.file(f"data/{dump(world, database, day)}")
            world.file(f"data/{dump(world, database, day)}.sum")


def scan_all(world):
    return world.run("scan", "--all", "--json").json()["policies"]["p"]


def test_every_entry_is_listed_once_and_a_run_takes_just_those_that_go(world):
    dumps(world, 5, 'exclude = "*.tmp"\ntype = "file"')
    orphan, is_open = dump(world, "crm", 9) + ".sum", dump(world, "shop", 5)
    for name in (orphan, "notes.txt", "notes.txt.sum", "a.tmp", ".hidden", dump(world, "dir", 1) + "/inside"):
        world.file(f"data/{name}")
    world.hold(f"file = open({str(world / 'data' / is_open)!r})")
    found, before = scan_all(world), world.names()
    entries = {os.path.basename(each["path"]): each for each in found["entries"]}
    others = {os.path.basename(each["path"]): each["rule"] for each in found["not_selected"]}
    assert sorted(os.path.basename(each["path"]) for each in found["entries"] + found["not_selected"]) == before
    assert others == {
        orphan: "orphaned companion",
        "notes.txt": "name_format",
        "notes.txt.sum": "companions",
        "a.tmp": "exclude",
        ".hidden": "match",
        dump(world, "dir", 1): "type",
    }
    newest = entries[dump(world, "crm", 1) + ".sum"]
    assert (newest["fate"], newest["group"], newest["rule"]) == ("stays", "crm", "keep_last")
    assert newest["companion_of"].endswith(dump(world, "crm", 1))
    assert re.search(rf"shop +skipped .* in-use +\S+/{is_open}\n", world.run("scan", "--all").out)
    world.run("--execute")
    assert set(before) - set(world.names()) == {name for name, each in entries.items() if each["fate"] == "goes"}
    assert len(before) - len(world.names()) == 6


def test_a_directory_with_no_item_is_one_line(world):
    world.policy('match = "**/*.log"\ntype = "file"\nexclude = "audit/**"\nmax_age = "7d"')
    world.tree("data", files=["a/b/x.log", "a/b/core", "a/readme", "a/c/d/core", "audit/y.log"])
    others = {os.path.relpath(each["path"], world / "data"): each["rule"] for each in scan_all(world)["not_selected"]}
    assert others == {"a/b/core": "match", "a/readme": "match", "a/c": "no item inside", "audit": "exclude"}


def test_orphaned_companions_are_reported_and_never_deleted(world):
    world.policy('match = "*/*.tar"\ncompanions = ["{name}.sum", "sig-{name}"]\nmax_age = "1d"\nmin_keep = 0')
    orphans = ["a/gone.tar.sum", "a/sig-gone.tar"]
    world.tree("data", 9 * DAY, files=[*orphans, "a/other.zip.sum", "b/here.tar", "b/here.tar.sum"])
    assert scan_all(world)["orphaned_companions"] == [f"{world.path}/data/{name}" for name in orphans]
    for command in ("scan", "check"):
        assert "2 orphaned companions" in world.run(command).out
    world.run("--execute")
    assert world.files() == sorted([*orphans, "a/other.zip.sum"])


def test_every_view_counts_companions(world):
    dumps(world, 8)
    scan = world.run("scan", "--json").json()["policies"]["p"]
    forecast = world.run("forecast", "--json").json()["policies"]["p"]
    assert (scan["total"], scan["companions"], forecast["present"]["items"]) == (32, 16, 32)
    assert forecast["arrivals_per_day"]["items"] == 4
    for command in ("scan", "purge", "forecast --verbose", "check"):
        assert re.search(r"32 items.*, counting companions", world.run(*command.split()).out), command
    world.run("--execute")
    assert forecast["steady"]["after_sweep"]["items"] == len(world.names()) == 12


@pytest.mark.parametrize("columns", [80, 160])
def test_a_long_scan_on_a_terminal_is_a_summary_by_group(world, columns):
    dumps(world, 30)
    lines = as_seen(on_terminal(world, "scan", columns=columns).out)
    groups = [line.split() for line in lines[4:6]]
    assert [(row[0], row[1], row[4], row[-1]) for row in groups] == [
        ("60", "54", "6", "crm"),
        ("60", "54", "6", "shop"),
    ]
    assert sum(".sql" in line for line in lines) == 10
    assert any("and 98 more" in line for line in lines)
    assert max(map(len, lines)) <= max(columns, len(lines[-2]))


def test_nothing_is_left_out_of_a_pipe_or_before_a_question(world):
    dumps(world, 15)
    assert world.run("scan").out.count(".sql") == 48
    assert on_terminal(world, "purge", "--execute", stdin=subprocess.DEVNULL).out.count(".sql") == 48
    assert on_terminal(world, "scan", "--save", "plan.json").out.count(".sql") == 48
    narrow = as_seen(on_terminal(world, "scan", "--all", columns=64).out)
    assert sum(".sql" in line and "keep_last" in line for line in narrow) == 12
    assert [line.split()[1] for line in narrow if line.startswith("  Group ")] == ["crm", "shop"]


def test_the_one_key_that_leaves_an_entry_out_is_named(world):
    world.policy(f'larger_than = "1B"\nsmaller_than = "9B"\nowner = {os.getuid()}\nkeep_last = 1')
    for name, size in (("small", 1), ("fits", 5), ("large", 9), ("tree/a", 5), ("tree/b", 5)):
        world.file(f"data/{name}", content=b"x" * size)
    others = {os.path.basename(each["path"]): each["rule"] for each in scan_all(world)["not_selected"]}
    assert others == {"small": "larger_than", "large": "smaller_than", "tree": "smaller_than"}


def test_an_archive_that_is_yet_to_be_made_is_not_listed(world):
    world.policy('kind = "logfile"\nmatch = "*.log"\nmax_size = "1KB"\nkeep_last = 1')
    world.file("data/a.log", content=b"x" * 2000)
    world.file("data/a.log.20200101T000000Z.gz")
    listed = [(os.path.basename(each["path"]), each["fate"]) for each in scan_all(world)["entries"]]
    assert listed == [("a.log.20200101T000000Z.gz", "goes")]
