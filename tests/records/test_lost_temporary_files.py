"""A temporary file whose journal is lost is a problem until it is removed."""

import os
import subprocess

import pytest

from tests.support import seams
from tests.support.fates import MOVE
from tests.support.health import METRICS, follow_advice, problems
from tests.support.patches import before
from tests.support.world import DAY


@pytest.mark.parametrize("name", [".sweeper-30f8b5109863-3.part", ".sweeper-30f8b5109863.gz"])
def test_a_temporary_file_whose_journal_is_lost_is_a_problem_until_it_is_removed(world, name):
    world.policy('max_age = "1d"\nmin_keep = 0')
    for each in (name, ".sweeper-notes", "old"):
        os.utime(world.file(f"data/{each}"), (0, 0))
    world.run("--execute")
    assert world.names() == [name, ".sweeper-notes"]
    assert f"rm -rf --one-file-system {world / 'data' / name}" in world.run("status", "--check", code=1).out
    (world / "data" / name).unlink()
    assert "WARNING" not in world.run("--execute").out
    world.run("status", "--check")


def test_a_copy_that_another_host_may_still_be_writing_is_no_problem(world):
    world.policy('max_age = "1d"\nmin_keep = 0')
    copy = world.file("data/.sweeper-30f8b5109863-3.part", 60)
    os.utime(world.file("data/old"), (0, 0))
    assert "WARNING" not in world.run("--execute").out
    assert world.names() == [copy.name]
    world.run("status", "--check")


@pytest.mark.parametrize("source", ["is still due", "has gone"])
@pytest.mark.parametrize("item", ["old", "old/f"], ids=["a file", "a tree"])
def test_a_partial_copy_in_move_to_whose_journal_is_lost_is_a_problem(world, other_disk, item, source):
    world.policy(f'{MOVE}match = "*/*"', f"{METRICS}\nworkers = 1")
    world.file(f"data/a/{item}"), world.age("data", 9 * DAY), world.file("data/a/new")
    kill = before(seams.writing_copy, "os.kill(parent, 9); os.kill(os.getpid(), 9)")
    world.run("--execute", patch=f"parent = os.getpid()\n{kill}", code=-9)
    [partial] = other_disk.glob("a/.sweeper-*.part")
    assert "rm -rf" not in world.run().out
    [journal] = world.state_dir.glob("journal-*")
    journal.unlink()
    if source == "has gone":
        subprocess.run(["rm", "-r", world / "data/a/old"], check=True)
        os.utime(partial, (0, 0))
    for _ in range(2):
        ran = world.run("--execute")
        assert problems(world) == {"unfinished-work" if source == "has gone" else "destination-blocked"}
    follow_advice(world, ran.out)
    world.run("--execute")
    assert (world.files("archive/."), problems(world)) == ([] if source == "has gone" else [f"a/{item}"], set())
