"""Each committed deletion gets one line and is in a backup, through a kill of sweeper or of the server."""

import signal
import time

import psutil
import pytest

from tests.servers.postgres.database import NEW, numbers, once_before
from tests.support import seams
from tests.support.world import targets

ALL = list(range(1, 302))
# Stops the run where the test wants it. Continuing it lets it go on.
PAUSE = "import signal; os.kill(os.getpid(), signal.SIGSTOP)"


def logged(world):
    return numbers(targets(world.audit(), "DELETED"))


def paused(world, patch):
    process = world.start("--execute", patch=patch)
    while psutil.Process(process.pid).status() != psutil.STATUS_STOPPED:
        assert process.poll() is None
        time.sleep(0.01)
    return process


@pytest.mark.parametrize(
    ("method", "call"),
    [
        (seams.postgres_delete_statement, 2),
        (seams.postgres_session_commit, 1),
        (seams.postgres_session_commit, 2),
        (seams.postgres_beginning, 2),
        (seams.telling, 2),
    ],
)
def test_a_kill_of_sweeper(world, db, method, call):
    db.events(old=300).policy()
    world.run("--execute", code=9, patch=once_before(method, "os._exit(9)", call))
    gone = sorted(set(ALL) - set(db.ids()))
    db.policy(max_age="1000d").world.run("--execute")  # only recovers
    assert logged(world) == gone and (gone or call == 1)
    db.restore()
    assert db.ids() == ALL


def test_recovery_waits_for_a_commit_that_is_under_way(world, db):
    db.events(old=1).policy().sql("CREATE TABLE gate (id int)")
    # The run's last words reach the server, which is slow to act on them.
    send = "arguments[0]._connection.pgconn.send_query(b'SET LOCAL lock_timeout = 0; LOCK gate; COMMIT'); os._exit(9)"
    with db.transaction("LOCK gate"):
        world.run("--execute", code=9, patch=once_before(seams.postgres_session_commit, send))
        recovering = db.policy(max_age="1000d").world.start("--execute")
        db.wait_for("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()")
    world.finish(recovering)
    assert (logged(world), db.ids()) == ([1], [2])


def test_a_key_that_is_used_again_gets_a_warning_and_no_line(world, db):
    db.events(old=2).policy().world.run("--execute", code=9, patch=once_before(seams.telling, "os._exit(9)", 2))
    db.sql(f"INSERT INTO events VALUES (1, {NEW})")
    assert "may have deleted an older row with this key" in world.run("--execute").out
    assert (logged(world), db.ids()) == ([2], [1, 3])


def test_a_kill_of_the_server(world, own_db):
    """First during a commit, then between two. The role's own commits are not even synced."""
    db = own_db.events(old=300).policy()
    db.admin("ALTER ROLE app SET synchronous_commit = off")
    for method in (seams.postgres_session_commit, seams.postgres_beginning):
        process = paused(world, once_before(method, PAUSE, call=2))
        db.close()
        db.postgres.kill()
        process.send_signal(signal.SIGCONT)
        ran = world.finish(process)
        assert (ran.code, ran.targets("FAILED")) == (1, [f"{db.shown}#events"])
        assert "Connection refused" in world.run("--execute", code=1).out
        db.postgres.start()
        for _ in range(20):  # these take the ids of the transactions that were lost
            db.sql("SELECT txid_current()")
        db.policy(max_age="1000d").world.run("--execute")
        assert logged(world) == sorted(set(ALL) - set(db.ids())) != []
        assert db.ids() != [301]
        db.policy()
    world.run("--execute")
    assert (logged(world), db.ids()) == (ALL[:-1], [301])
    db.restore()
    assert db.ids() == ALL
