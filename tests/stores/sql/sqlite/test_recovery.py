"""After SIGKILL, the next run leaves exactly one DELETED line for each row that is gone."""

import random
import signal
import time

import pytest

from tests.support import seams
from tests.support.databases import EVENTS, Db, read_copy, row_names
from tests.support.patches import setting
from tests.support.world import targets

PLACES = {
    "in a transaction": seams.sqlite_deleting,
    "after a commit": seams.sqlite_transaction,
    "after the lines": seams.telling,
    "in the backup": seams.sqlite_copying,
    "after pruning": seams.sqlite_pruning_backups,
}


def kill(world, place, call=1, sent="SIGKILL", code=-signal.SIGKILL, setup=""):
    patch = f"""
        import signal
        seams.rows_per_listing.set(1000)
        {setup}
        def shrink_cache(self, *_):
            if hasattr(self, "_connection"):
                self._connection.execute("PRAGMA cache_size = 1")  # uncommitted pages then reach the file
        {PLACES[place]!r}.before(shrink_cache)
        {PLACES[place]!r}.after(lambda *_: os.kill(os.getpid(), signal.{sent}), {call})
    """
    return world.run("--execute", patch=patch, code=code)


def recover(db):
    """A run that deletes nothing itself, so that every line stems from the killed one."""
    db.policy(max_age='"9999d"')
    return db.world.run("--execute")


def logged(world):
    return sorted(map(int, row_names(targets(world.audit(), "DELETED"))))


def gone(db, count):
    return sorted(set(range(1, count + 1)).difference(db.column()))


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("place", ["in a transaction", "after a commit", "after the lines"])
def test_log_matches_the_table_wherever_the_kill_falls(world, place, journal):
    db = Db(world, journal=journal).fill(3500, 5)
    db.policy(backup="false")
    kill(world, place, call=2)
    recover(db)
    assert 0 < len(gone(db, 3505)) < 3500
    assert logged(world) == gone(db, 3505)
    db.policy()
    world.run("--execute")
    assert logged(world) == gone(db, 3505) == list(range(1, 3501))
    assert not list(world.state_dir.glob("journal-*"))


@pytest.mark.slow
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_kills_at_random_moments_lose_and_double_no_line(world, journal):
    db, chance = Db(world, journal=journal).fill(20_000, 5), random.Random(7)
    db.policy(backup="false")
    for _ in range(6):
        process = world.start("--execute")
        next((line for line in process.stdout if b"total=" in line), None)
        time.sleep(chance.uniform(0, 0.06))
        process.kill()
        process.communicate()
    recover(db)
    assert logged(world) == gone(db, 20_005)
    db.policy(backup="false")
    world.run("--execute")
    assert logged(world) == gone(db, 20_005) == list(range(1, 20_001))


def test_odd_keys_and_cascades_are_recovered(world):
    db = Db(
        world,
        """CREATE TABLE t (a, b TEXT, at, PRIMARY KEY (a, b)) WITHOUT ROWID;
        CREATE TABLE c (a, b, FOREIGN KEY (a, b) REFERENCES t ON DELETE CASCADE); INSERT INTO c VALUES (x'00', '1')""",
    )
    db.insert([(b"\0", "1", db.ago(90)), ("a\n,", "\0", db.ago(90)), (1, "1", db.ago(1))])
    db.policy()
    kill(world, "after a commit")
    assert "inferred from its journal" in recover(db).out
    assert row_names(targets(world.audit(), "DELETED")) == ["'a\n,',t'00'", "x'00',1"]
    assert targets(world.audit(), "ALSO (cascade: 1 row)") == [f"{db.path}#c"]
    assert db.column("SELECT a FROM t") == [1]


def test_key_in_use_again_is_a_warning_and_no_claim(world):
    db = Db(world).fill(2)
    db.policy()
    kill(world, "after a commit")
    db.insert([(None, db.ago(0), "reuses the first rowid")])
    assert f"may have deleted an older row with this key: {db.path}#t/1\n" in recover(db).out
    assert (logged(world), db.column()) == ([2], [1])


def test_recovery_waits_for_a_database_that_is_away(world):
    db = Db(world).fill(2, 1)
    db.policy()
    kill(world, "after a commit")
    db.path.rename(world / "away")
    Db(world, EVENTS)
    assert "will try again" in recover(db).out
    assert logged(world) == []
    (world / "away").rename(db.path)
    recover(db)
    assert (logged(world), db.column()) == ([1, 2], [3])


def test_killed_backup_leaves_nothing_that_passes_for_one(world):
    db = Db(world).fill(2)
    db.policy()
    kill(world, "in the backup")
    assert (db.backups(), db.column()) == ([], [1, 2])
    world.run("--execute")
    assert world.names("state/backups") == [path.name for path in db.backups()] != []


def test_removal_of_an_old_backup_is_recovered(world):
    db = Db(world).fill(1)
    db.policy(backup_keep=1)
    world.run("--execute")
    (old,) = db.fill(1).backups()
    kill(world, "after pruning")
    recover(db)
    assert targets(world.audit(), "ALSO (old backup)") == [str(old)]


def test_sigterm_stops_between_transactions_with_a_complete_log(world):
    db = Db(world).fill(3500)
    db.policy()
    ran = kill(world, "after a commit", sent="SIGTERM", code=1)
    assert 0 < len(db.column()) < 3500
    assert logged(world) == gone(db, 3500)
    assert ran.footer.startswith(f"Done. deleted={len(logged(world))} ")


def test_cascades_of_a_half_done_batch_leave_a_trace(world):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (t REFERENCES t ON DELETE CASCADE); INSERT INTO c VALUES (1), (2)")
    db.fill(2).policy()
    kill(world, "after a commit", setup=setting(seams.sqlite_turn_seconds, 0))
    recover(db)
    assert (logged(world), db.column("SELECT t FROM c")) == ([1], [2])
    assert f"did an unknown part of this (cascade: 2 rows): {db.path}#c\n" in world.audit()


def test_runs_killed_before_their_first_commit_cost_no_backup_and_leave_one_at_most(world):
    db = Db(world).fill(1)
    db.policy(backup_keep=2)
    (first,) = world.run("--execute").targets("ALSO (new backup)")
    db.fill(2)
    for _ in range(3):
        kill(world, "in a transaction")
        assert str(db.backups()[0]) == first and len(db.backups()) == 2
    (last,) = world.run("--execute").targets("ALSO (new backup)")
    assert sorted(map(str, (world / "state/backups").iterdir())) == [first, last]
    assert (len(targets(world.audit(), "ALSO (unused backup)")), db.column()) == (3, [])


def test_runs_killed_after_a_commit_keep_their_backups_within_bounds(world):
    db = Db(world)
    db.policy(backup_keep=2)
    for number in range(1, 6):
        db.insert([(number, db.ago(90), "")])
        kill(world, "after a commit")
    assert [read_copy(path) for path in db.backups()] == [[3], [4], [5]]
    db.insert([(6, db.ago(90), "")])
    world.run("--execute")
    assert [read_copy(path) for path in db.backups()] == [[5], [6]]


def test_half_a_backup_goes_even_if_no_other_backup_follows(world):
    db = Db(world).fill(2)
    db.policy()
    kill(world, "in the backup")
    assert world.names("state/backups")
    recover(db)
    assert (db.column(), world.names("state/backups")) == ([1, 2], [])
