"""One run of each kind under the daemon. Quick, so that it can also run on other builds of Python."""

from tests.stores.git.repos import Repo
from tests.support.databases import Db
from tests.support.world import DAY

YEARLY = 'schedule = "@yearly"\n'


def run_once(daemon):
    daemon.miss("p")
    daemon.start("--execute")
    (run,) = daemon.wait_for(daemon.runs)
    daemon.stop()
    assert run.exit_code == 0, daemon.output


def test_paths(world, daemon):
    world.tree("data/old", 9 * DAY)
    world.tree("data/new")
    world.policy(f'max_age = "1d"\n{YEARLY}')
    run_once(daemon)
    assert world.names() == ["new"]


def test_rows(world, daemon):
    database = Db(world).fill(old=2, new=1)
    database.policy(more=YEARLY)
    run_once(daemon)
    assert database.column() == [3]


def test_logfile(world, daemon):
    world.file("data/run.log", content=b"line\n" * 1000)
    world.policy(f'kind = "logfile"\nmatch = "run.log"\nmax_size = "1KB"\nkeep_last = 3\n{YEARLY}')
    run_once(daemon)
    assert len(list((world / "data").glob("run.log*.gz"))) == 1


def test_worktrees(world, daemon):
    repo = Repo(world)
    repo.worktree("old")
    world.age(".", 9 * DAY)
    repo.worktree("new")
    world.policy(f'kind = "worktrees"\nmax_age = "1d"\n{YEARLY}')
    run_once(daemon)
    assert world.names() == ["new"]
