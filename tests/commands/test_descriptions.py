"""The views learn about a kind from its description alone."""

import re

import pytest

from tests.support.world import DAY


def test_status_shows_sizes_as_they_were_written(world):
    world.policy("""
        root = "@/data"
        max_total_size = "10MB"
        min_free = "2 G"
        valid_min_size = "1kB"
        min_keep = 1
        [policy.logs]
        kind = "logfile"
        root = "@/data"
        match = "*.log"
        max_size = "1.5MB"
    """)
    policies = world.run("status", "--json").json()["policies"]
    rules = policies["p"]["rules"] | policies["logs"]["rules"]
    shown = [rules[label] for label in ("Max total size", "Min free space", "Valid if", "Rotate above")]
    assert shown == ["10MB in each root", "2 G", "it has at least 1kB", "1.5MB"]


@pytest.mark.parametrize(("command", "loaded"), [("run", set()), ("status", {"files"})])
def test_a_command_imports_only_the_descriptions_that_it_needs(world, command, loaded):
    world.policy('max_age = "1d"\nmin_keep = 0')
    world.file("data/old", 2 * DAY)
    modules = world.run(command, fresh=True, env={"PYTHONVERBOSE": "1"}).err
    assert set(re.findall(r"import 'sweeper\.stores\.([\w.]+)\.description'", modules)) == loaded
    assert ("import 'sweeper.stores.description'" in modules) == bool(loaded)
