import pytest

from tests.support.meddling import after_rename_aside, between_plan_and_removal
from tests.support.world import DAY

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\ncurrent = "@/live"\n'


@pytest.fixture
def builds(world):
    world.policy(RULES)
    for name, age in (("a", OLD), ("b", OLD), ("new", 0)):
        world.tree(f"data/{name}", age)
    world.link("live", "data/new")


@pytest.mark.parametrize(
    "target", ["data/a", "data/a/", "./data/../data/a", "second", "data/a/lib", "data/a/lib/core.so"]
)
def test_every_spelling_of_the_target_protects_the_build(world, builds, target):
    world.link("second", world / "data/a")
    world.link("live", target)
    assert world.sweep().names("SKIPPED (current)") == ["a"]
    assert world.names() == ["a", "new"]


def test_links_on_the_way_and_links_to_the_target_stay(world, builds):
    world.link("data/step", "a", OLD)
    world.link("data/alias", "a", OLD)
    world.link("data/other", "b", OLD)
    world.link("live", "data/step")
    world.sweep()
    assert world.names() == ["a", "alias", "new", "step"]


def test_files_inside_the_target_stay(world, builds):
    world.policy(RULES + 'match = "**/*.so"\ntype = "file"')
    world.link("live", "data/a")
    assert world.sweep().targets("DELETED") == [str(world / "data/b/lib/core.so")]
    assert world.files("data/a") == ["app.bin", "lib/core.so"]


def test_a_target_that_holds_the_whole_root_does_not_count(world, builds):
    world.link("live", "data")
    world.sweep()
    assert world.names() == ["new"]


def test_the_link_of_a_policy_that_is_not_running_counts(world, builds):
    other = '[policy.other]\nroot = "@/apps/*"\nmax_age = "1d"\ncurrent = "{root}/../live"'
    world.policy('max_age = "7d"\n' + other)
    world.tree("apps/one")
    world.link("apps/live", "../data/b")
    world.sweep("-p", "p")
    assert world.names() == ["b", "new"]


def test_each_glob_root_has_its_own_link_and_aborts_alone(world):
    world.policy('root = "@/data/*/releases"\nmax_age = "7d"\nmin_keep = 0\ncurrent = "{root}/../current"')
    for name in ("x/releases/1", "x/releases/2", "y/releases/1"):
        world.tree(f"data/{name}", OLD)
    world.link("data/x/current", "releases/1")
    assert "ABORT (current)" in world.sweep(code=3).out
    assert world.names("data/x/releases") == world.names("data/y/releases") == ["1"]


def test_a_rollback_after_planning_is_caught(world, builds):
    ran = world.run("--execute", patch=between_plan_and_removal("os.unlink('live'); os.symlink('data/a', 'live')"))
    assert ran.names("SKIPPED (current)") == ["a"]
    assert world.names() == ["a", "new"]


def test_a_link_that_breaks_after_planning_holds_everything(world, builds):
    assert world.run("--execute", patch=between_plan_and_removal("os.unlink('live')")).names("SKIPPED (current") == [
        "a",
        "b",
    ]
    assert world.names() == ["a", "b", "new"]


def test_a_rollback_at_the_last_moment_renames_the_build_back(world, builds):
    # The worker may only rename directories in the root, so the link is switched by moving the one it lies in.
    world.policy(RULES.replace("@/live", "@/data/.in/live") + 'match = "a"')
    world.link("data/.in/live", "../new")
    world.link("data/.next/live", "../a")
    ran = world.run(
        "--execute", patch=after_rename_aside("os.rename('data/.in', 'data/.was'); os.rename('data/.next', 'data/.in')")
    )
    assert ran.names("SKIPPED (current)") == ["a"]
    assert world.files("data/.in/live") == ["app.bin", "lib/core.so"]
