"""A name_format that selects nothing must not look like a policy with nothing to do."""

import pytest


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
