"""A name_format that selects nothing must not look like a policy with nothing to do."""

import pytest

from tests.support.world import DAY


def test_a_format_that_rejects_every_entry_is_a_problem_until_it_is_corrected(world):
    world.policy('name_format = "dump-%Y%m%d.tgz"\nkeep_last = 1')
    for day in (1, 2):
        world.file(f"data/dump-2020-01-0{day}.tgz")
    (warning,) = [each for each in world.sweep().targets("WARNING") if "name_format" in each]
    assert "(2 entries)" in warning and '"dump-2020-01-02.tgz" stops matching after "dump-2020"' in warning
    assert "rejects every entry" in world.run("check").out
    assert "nothing-selected" in world.run("status", "--check", code=1).out and len(world.names()) == 2

    world.policy('name_format = "dump-%F.tgz"\nkeep_last = 1')
    world.sweep()
    world.run("status", "--check")
    assert world.names() == ["dump-2020-01-02.tgz"]


@pytest.mark.parametrize("command", ["check", "scan"])
def test_a_format_that_rejects_some_entries_gives_their_count(world, command):
    world.policy('name_format = "dump-%F.tgz"\nkeep_last = 1')
    for name in ("dump-2020-01-01.tgz", "dump-2020-13-01.tgz", "README"):
        world.file(f"data/{name}")
    assert "rejects 2 entries" in world.run(command).out
    assert "rejects" not in world.sweep().out and len(world.names()) == 3


def test_entries_that_could_never_be_items_are_not_counted(world):
    keys = 'type = "file"\ncompanions = "{name}.sum"\nexclude = "notes"\nkeep_marker = "{name}.pin"'
    world.policy(f'name_format = "dump-%F.tgz"\nkeep_last = 1\n{keys}')
    for name in ("x.sum", "notes", "x.pin", "directory/file", ".hidden"):
        world.file(f"data/{name}")
    world.link("data/latest", "notes")
    assert "rejects" not in world.run("check").out


@pytest.mark.parametrize("extra", ["companion", "link", "own"])
@pytest.mark.parametrize(
    ("rejected", "age", "evidence", "gone"),
    [
        ("db-202{}-02-30", 50, "would give no real date", []),
        ("db-2020-03-0{}.zst", 3, "which pile up", ["db-2020-01-01"]),
    ],
)
def test_only_real_items_vouch_for_a_format(world, extra, rejected, age, evidence, gone):
    own = 'audit_log = "@/data/db-2020-01-03"' if extra == "own" else ""
    world.policy('name_format = "db-%F"\nkeep_last = 1\ncompanions = "{name}.sum"', settings=own)
    for day in (1, 2):
        world.file(f"data/db-2020-01-0{day}", (30 - day) * DAY)
    for number in (1, 2, 3):
        world.file(f"data/{rejected.format(number)}", age * DAY)
    if extra == "link":
        world.link("data/db-2020-01-03", "db-2020-01-02")
    else:
        world.file("data/db-2020-01-03" if own else "data/db-2020-01-02.sum")
    ran = world.run("--execute")
    assert evidence in ran.out and ran.names("DELETED") == gone
