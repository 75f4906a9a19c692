"""The fixtures in which a release was killed at some step, and has left a journal."""

from tests.compat.release import (
    ONE_WORKER,
    ROTATED_LINES,
    kill_after,
    old_files,
)
from tests.stores.git.repos import Repo
from tests.support.databases import EVENTS, Db
from tests.support.world import DAY


def old_trees(world):
    world.policy("keep_last = 1", ONE_WORKER)
    world.tree("data/new")
    world.tree("data/old", 9 * DAY, files=("one", "two", "lib/three"))


def files_not_logged(world):
    old_files(world)
    kill_after(world, "os", "unlink", call=2)


def files_logged(world):
    old_files(world)
    kill_after(world, "sweeper.engine.executor", "Executor._tell")


def tree_set_aside(world):
    old_trees(world)
    kill_after(world, "sweeper.stores.paths.removal", "rename_new")


def tree_half_removed(world):
    old_trees(world)
    kill_after(world, "os", "unlink")


def tree_with_remnant_note(world):
    """The next run has recovered the journal, but had the tree's policy no longer."""
    tree_half_removed(world)
    config = world.config_file.read_text()
    world.config('[policy.other]\nroot = "@/missing"\nmissing_ok = true\nkeep_last = 1')
    world.run("--execute")
    world.config_file.write_text(config)
    assert '"remnant":".sweeper-' in next(world.state_dir.glob("journal-*")).read_text()


def worktree_still_registered(world):
    world.policy('kind = "worktrees"\nkeep_last = 1\ndelete_branch = "agents/*"', ONE_WORKER)
    repo = Repo(world)
    repo.worktree("old")
    repo.worktree("new")
    world.age("data/old", 9 * DAY)
    world.age("data/new", DAY)
    kill_after(world, "sweeper.stores.paths.removal", "remove_tree")


def big_log(world):
    world.policy('kind = "logfile"\nmatch = "*.log"\nmax_size = "100B"', ONE_WORKER)
    world.file("data/run.log", content=ROTATED_LINES)


def log_copied(world):
    big_log(world)
    kill_after(world, "sweeper.stores.logfile.rotation", "rename_new")


def log_emptied(world):
    big_log(world)
    kill_after(world, "os", "ftruncate")


def rows_committed(world):
    db = Db(world, f"PRAGMA page_size = 512; VACUUM; {EVENTS}").fill(4, 2)
    db.policy(max_age=None, keep_last=2, backup="false")
    kill_after(world, "sweeper.stores.rows.deletion", "Deleter._transact")


def trashed_not_logged(world):
    old_files(world)
    world.policy('keep_last = 1\ntrash = "36500d"', ONE_WORKER)
    kill_after(world, "os", "rename", call=2)
