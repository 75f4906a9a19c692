"""`type = "empty_dir"`."""

import pytest

from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import before, switching_off
from tests.support.recipes import use_recipe
from tests.support.world import DAY, beneath

OLD = 40 * DAY
KEYS = 'type = "empty_dir"\nmax_age = "7d"\nmin_keep = 0\n'


def directories(world, top, *paths):
    for path in paths:
        (world / top / path).mkdir(parents=True, exist_ok=True)
    world.age(top, OLD)


def left(world, top="data"):
    return sorted(path.removeprefix(f"{world / top}/") for path in beneath(world / top))


def test_the_recipe_takes_the_outermost_old_empty_trees_and_then_nothing(world):
    use_recipe(world, "empty")
    world.file("srv/share/full/deep/.hidden")
    world.link("srv/share/link/to", "nowhere")
    directories(world, "srv/share", "a/b/c", "a/d", "full/e/f", "full/deep/g", "new/sub", "disk/lost+found")
    world.age("srv/share/new/sub", DAY)
    assert "It is not empty." in world.run("explain", world / "srv/share/link").out
    assert world.sweep("run").names("DELETED") == ["a", "e", "g"]
    assert left(world, "srv/share") == [
        *("disk", "disk/lost+found", "full", "full/deep", "full/deep/.hidden", "link", "link/to", "new", "new/sub")
    ]
    assert world.sweep("run").names("DELETED") == []


def test_a_trash_is_not_used(world):
    world.policy(KEYS + 'trash = "7d"')
    directories(world, "data", "a/b")
    assert world.sweep("run").names("DELETED") == ["a"]
    assert left(world) == []


AFTER_THE_LAST_LOOK = before(seams.removing_tree, "os.rename('data/file', 'data/a/b/new')") + switching_off(
    seams.confining
)


@pytest.mark.parametrize(
    "patch", [between_plan_and_removal("os.rename('data/file', 'data/a/b/new')"), AFTER_THE_LAST_LOOK], ids=range(2)
)
def test_a_file_that_arrives_late_stays_where_it_is(world, patch):
    world.policy(KEYS)
    world.file("data/file")
    directories(world, "data", "a/b")
    ran = world.run("run", "--execute", patch=patch)
    assert (ran.names("SKIPPED"), ran.names("DELETED")) == (["a"], [])
    assert left(world) == ["a", "a/b", "a/b/new"]


@pytest.mark.parametrize("step", [1, 2, 4])
def test_recovery_leaves_a_file_put_into_what_a_killed_run_left(world, step):
    world.policy(KEYS)
    directories(world, "data", "a/b/c")
    world.run("run", "--execute", patch=kill_at_step(step, ["os.rmdir"]), code=-9)
    world.file("data/a/new", OLD)
    world.run("run", "--execute")
    assert world.files() == ["a/new"]
    assert "DELETED" not in world.audit()


def test_recovery_logs_a_directory_that_a_killed_run_removed(world):
    world.policy(KEYS)
    directories(world, "data", "a")
    world.run("run", "--execute", patch=kill_at_step(2, ["os.rmdir"]), code=-9)
    world.run("run", "--execute")
    assert left(world) == [] and world.audit().count("DELETED") == 1


def test_a_directory_that_another_policy_empties_ages_from_then(world):
    world.policy(f'match = "*/*.log"\nmax_age = "7d"\nmin_keep = 0\n[policy.empty]\nroot = "@/data"\n{KEYS}')
    world.file("data/a/x.log")
    world.age("data", OLD)
    world.sweep("run")
    assert world.sweep("run").names("DELETED") == []
    assert left(world) == ["a"]


def test_the_recipe_leaves_a_bare_repository_its_empty_directories(world):
    use_recipe(world, "empty")
    world.file("srv/share/code/app.git/HEAD")
    directories(world, "srv/share", "code/app.git/refs/heads", "code/old")
    assert world.sweep("run").names("DELETED") == ["old"]
    assert (world / "srv/share/code/app.git/refs/heads").is_dir()
