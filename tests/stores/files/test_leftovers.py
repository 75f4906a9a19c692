"""The next run removes the companions and the emptied directories that an interrupted one left."""

import pytest

from tests.support import seams
from tests.support.kills import kill_at_step
from tests.support.patches import after
from tests.support.world import DAY, targets

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\n'
COMPANIONS = RULES + 'match = "*.bak"\ncompanions = ["{name}.sum"]'
PRUNING = RULES + 'match = "**/*.log"\ntype = "file"\nprune_empty_dirs = true\n'
STOP_AFTER_DELETING = after(seams.window_ended, "import signal; os.kill(os.getpid(), signal.SIGTERM)")


def kill_after_first_file(world, make=None):
    world.policy(COMPANIONS)
    (make or world.file)("data/a.bak", OLD)
    for name in ("a.bak.sum", "stray.bak.sum"):
        world.file(f"data/{name}", OLD)
    world.run("--execute", patch=kill_at_step(2, ["os.unlink"]), code=-9)
    assert "a.bak" not in world.names() and "a.bak.sum" in world.names()


@pytest.mark.parametrize("kind", ["file", "tree"])
def test_a_companion_follows_its_item_after_a_kill(world, kind):
    kill_after_first_file(world, getattr(world, kind))
    world.run("--execute")
    assert world.names() == ["stray.bak.sum"]
    assert sorted(targets(world.audit(), "DELETED")) == [str(world / "data/a.bak"), str(world / "data/a.bak.sum")]
    world.run("--execute")
    assert not list(world.state_dir.glob("journal-*"))


@pytest.mark.parametrize("change", ["rewritten", "item back", "excluded", "no longer a companion", "marker", "open"])
def test_a_left_companion_stays_if_anything_speaks_for_it(world, change):
    kill_after_first_file(world)
    {
        "rewritten": lambda: world.file("data/a.bak.sum", OLD, b"longer"),
        "item back": lambda: world.file("data/a.bak"),
        "excluded": lambda: world.policy(COMPANIONS + '\nexclude = ["*.sum"]'),
        "no longer a companion": lambda: world.policy(RULES + 'match = "*.bak"'),
        "marker": lambda: world.policy(COMPANIONS + '\nkeep_marker = ".keep"') or world.file("data/.keep"),
        "open": lambda: world.hold(f"file = open('{world.path}/data/a.bak.sum')"),
    }[change]()
    world.run("--execute")
    assert "a.bak.sum" in world.names()


@pytest.mark.parametrize(
    "patch",
    [kill_at_step(2, ["os.unlink"]), kill_at_step(1, ["os.rmdir"]), kill_at_step(2, ["os.rmdir"]), STOP_AFTER_DELETING],
    ids=["after unlink", "before pruning", "between prunings", "signal"],
)
def test_emptied_directories_are_pruned_by_the_next_run(world, patch):
    world.policy(PRUNING)
    world.file("data/a/b/old.log", OLD)
    (world / "data/empty").mkdir()
    world.run("--execute", patch=patch, code=None)
    assert (world.names(), world.files()) == (["a", "empty"], [])
    world.run("--execute")
    assert world.names() == ["empty"]
    assert targets(world.audit(), "PRUNED") == [str(world / "data/a/b"), str(world / "data/a")]


def test_a_directory_that_somebody_else_emptied_is_not_pruned(world):
    world.policy(PRUNING, settings="workers = 1")
    log = world.file("data/a/old.log", OLD)
    started = seams.batch_started
    world.run("--execute", patch=kill_at_step(1, [started]), code=-9)
    log.unlink()
    world.run("--execute")
    assert world.names() == ["a"]


def test_a_whole_run_leaves_no_journal(world):
    world.policy(PRUNING)
    world.file("data/a/old.log", OLD)
    assert world.sweep().names("PRUNED") == ["a"]
    assert not list(world.state_dir.glob("journal-*"))


def test_late_pruning_keeps_the_age_of_the_item_around_it(world):
    world.policy(PRUNING + '[policy.outer]\nroot = "@/data"\nmax_age = "365d"\nmin_keep = 0')
    world.tree("data/build", 2 * OLD, files=("app.bin", "logs/old.log"))
    world.age("data/build/logs/old.log", OLD)
    world.run("--execute", "--policy", "p", patch=kill_at_step(1, ["os.rmdir"]), code=-9)
    world.run("--execute", "--policy", "p")
    assert world.names("data/build") == ["app.bin"]
    assert (world / "data/build").stat().st_mtime == pytest.approx(world.now - OLD, abs=1)
