"""Work inside another policy's item leaves that item's age as it was."""

import os

import pytest

from tests.support.kills import kill_at_step
from tests.support.six_builds import newest_mtimes, six_builds
from tests.support.users import NOBODY
from tests.support.world import DAY

LOGS = 'max_age = "7d"\nmin_keep = 0\n'
BUILDS = '\n[policy.builds]\nroot = "@/data"\nkeep_last = 3\n'
INNER = [
    'match = "*/logs/*.log"',
    'match = "*/logs"',
    'match = "*/**/*.log"\ntype = "file"\nprune_empty_dirs = true',
    'root = "@/data/*/logs"',
]


@pytest.mark.parametrize("inner", INNER)
def test_the_oldest_builds_go_after_their_logs_were_cleaned(world, inner):
    world.policy(f"{inner}\n{LOGS}{BUILDS}")
    six_builds(world)
    world.sweep()
    assert world.names() == ["b4", "b5", "b6"]
    assert not world.sweep().names("DELETED")


@pytest.mark.parametrize("inner", INNER)
def test_deleting_a_builds_newest_file_does_not_make_it_older(world, inner):
    world.policy(f"{inner}\n{LOGS}{BUILDS}")
    six_builds(world, files=[".complete", "logs/x.log"])
    world.age("data/b1/logs/x.log", 10 * DAY)
    before = newest_mtimes(world)
    assert world.sweep("-p", "p").names("DELETED")
    assert newest_mtimes(world) == before
    assert "b1/logs/x.log" not in world.files() and "b6/logs/x.log" in world.files()


def test_many_workers_in_one_directory_leave_its_time_as_it_was(world):
    world.policy(f"{INNER[0]}\n{LOGS}{BUILDS}")
    world.tree("data/b1", 9 * DAY, files=[".complete", *(f"logs/{number}.log" for number in range(2500))])
    before = newest_mtimes(world)
    world.run("--execute", "-p", "p")
    assert (newest_mtimes(world), world.files()) == (before, ["b1/.complete"])


@pytest.mark.parametrize("inner", INNER[:3])
@pytest.mark.parametrize("step", [1, 2, 4])
def test_the_time_is_put_back_after_a_kill(world, inner, step):
    world.policy(f"{inner}\n{LOGS}{BUILDS}")
    six_builds(world)
    world.run("--execute", "-p", "p", patch=kill_at_step(step, ["os.unlink", "os.rmdir"]), code=-9)
    world.run("--execute", "-p", "builds")
    assert world.names() == ["b4", "b5", "b6"]


def test_a_directory_in_no_item_shows_when_it_was_swept(world):
    world.policy(f"{INNER[0]}\n{LOGS}")
    six_builds(world)
    world.sweep()
    assert os.stat(world / "data/b1/logs").st_mtime > world.now - DAY


def test_nothing_is_deleted_inside_an_item_that_is_ranked_by_ctime(world):
    world.policy(f'{INNER[0]}\n{LOGS}{BUILDS}age_from = "ctime"')
    six_builds(world)
    assert world.sweep("-p", "p").names("SKIPPED (policy: builds ranks") == ["x.log"] * 3
    assert len(world.files()) == 12


@pytest.mark.root
def test_a_user_who_cannot_put_the_time_back_deletes_nothing_there(world):
    world.policy(f"{INNER[0]}\n{LOGS}{BUILDS}")
    six_builds(world)
    world.give_to(NOBODY)
    os.chown(world / "data/b1/logs", 0, 0)
    os.chmod(world / "data/b1/logs", 0o777)
    assert world.sweep("-p", "p", user=NOBODY).names("SKIPPED (policy") == ["x.log"]
    assert "b1/logs/x.log" in world.files() and "b2/logs/x.log" not in world.files()
