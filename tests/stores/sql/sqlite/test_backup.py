"""No row goes before a verified copy exists, and no old copy goes before a new one."""

import os
import re
import shutil
import stat

import pytest

from tests.support import seams
from tests.support.databases import EVENTS, Db, read_copy
from tests.support.patches import setting
from tests.support.users import NOBODY


def run_again(db, **options):
    db.insert([(None, db.ago(90), "")])
    return db.world.sweep(**options)


def test_backup_has_the_rows_that_were_only_in_the_wal(world):
    db = Db(world, journal="wal")
    world.hold(f"import sqlite3; c = sqlite3.connect({str(db.path)!r}); c.execute('SELECT * FROM t').fetchall()")
    db.fill(2, 1).policy()
    assert read_copy(shutil.copy(db.path, world / "plain-copy")) == []
    ran = world.run("--execute")
    (backup,) = db.backups()
    assert ran.targets("ALSO (new backup)") == [str(backup)]
    assert world.names("state/backups") == [backup.name]
    assert (read_copy(backup), db.column()) == ([1, 2, 3], [3])


@pytest.mark.root
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_backup_has_the_owner_and_mode_of_the_database(world, mode):
    db = Db(world).fill(1)
    db.path.chmod(mode)
    world.give_to(NOBODY, "app")
    db.policy()
    world.run("--execute", umask=0)
    status = db.backups()[0].stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (NOBODY, NOBODY, mode)


def test_backup_keep_removes_only_this_policys_oldest(world):
    db = Db(world)
    db.policy(backup_dir='"@/copies"', backup_keep=2)
    run_again(db)
    run_again(db)
    oldest, newer = db.backups("copies")
    others = [world.file(f"copies/{name}") for name in (f"{oldest.name}.gz", oldest.name.replace(".p-", ".q-"))]
    db.insert([(None, db.ago(90), "")])
    assert world.run().targets("DRY-RUN also (old backup)") == [str(oldest)]
    ran = world.sweep()
    assert ran.targets("ALSO (old backup)") == [str(oldest)]
    assert ran.footer == "Done. deleted=1 skipped=0 mode=--execute"
    assert set(map(str, (world / "copies").iterdir())) == {*map(str, [newer, *others]), *ran.targets("ALSO (new")}


@pytest.mark.parametrize("guard", ["tier", "in-use", "active"])
def test_guarded_old_backup_stays(world, guard):
    db = Db(world)
    areas = '[areas]\nevidence_keep = "@/copies"' if guard == "tier" else ""
    db.policy(backup_dir='"@/copies"', backup_keep=1, more=areas)
    run_again(db)
    (old,) = db.backups("copies")
    if guard == "in-use":
        world.hold(f"file = open({str(old)!r})")
    if guard == "active":
        world.file("copies/.sweeper-keep")
    assert f"WARNING: an old backup stays ({guard}" in run_again(db).out
    assert len(db.backups("copies")) == 2
    assert db.column() == []


def test_backup_false_opts_out(world):
    db = Db(world).fill(1, 1)
    db.policy(backup="false")
    world.sweep()
    assert (db.column(), db.backups()) == ([2], [])


def test_unusable_backup_dir_means_no_deletion(world):
    db = Db(world).fill(2)
    db.policy(backup_dir=f'"{world.file("copies")}"', vacuum="true")
    ran = world.run("--execute", code=1)
    assert "FAILED (the backup failed: File exists; check backup_dir)" in ran.out
    assert ran.footer == "Done. deleted=0 skipped=2 mode=--execute"
    assert db.column() == [1, 2]


def test_corrupt_copy_means_no_deletion_and_the_old_backup_stays(world):
    db = Db(world, f"{EVENTS}; CREATE TABLE other (x); INSERT INTO other VALUES (1)")
    db.policy(backup_keep=1)
    run_again(db)
    (good,) = db.backups()
    db.fill(2)
    with db.path.open("r+b") as file:
        file.seek(2 * db.column("PRAGMA page_size")[0] + 3)
        file.write(b"\xff" * 8)
    assert "FAILED (the backup failed: " in world.run("--execute", code=1).out
    assert db.column() == [1, 2]
    assert world.names("state/backups") == [good.name]


def test_index_that_disagrees_with_its_table_fails_the_backup(world):
    db = Db(world, f"{EVENTS}; CREATE INDEX i ON t (note)").fill(2)
    db.script("PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, '(note)', '(id)')")
    db.policy()
    assert "the copy is corrupt" in world.run("--execute", code=1).out
    assert db.column("SELECT id FROM t NOT INDEXED") == [1, 2]


def test_collation_that_only_the_application_has_does_not_fail_the_backup(world):
    db = Db(world).fill(1, 1)
    with db.connect() as connection:
        connection.create_collation("mine", lambda a, b: (a < b) - (a > b))
        connection.executescript("CREATE TABLE u (x COLLATE mine UNIQUE); INSERT INTO u VALUES ('a'), ('b')")
    db.policy()
    world.sweep()
    assert (read_copy(db.backups()[0]), db.column()) == ([1, 2], [2])


def test_backup_past_its_deadline_means_no_deletion(world):
    db = Db(world).fill(2)
    db.policy()
    ran = world.run("--execute", code=1, patch=setting(seams.sqlite_copy_seconds, 0))
    assert "the copy took over 0 seconds" in ran.out
    assert (db.column(), world.names("state/backups")) == ([1, 2], [])


def test_writes_between_its_steps_do_not_restart_the_backup(world):
    db = Db(world, journal="wal").fill(1000)
    db.policy()
    patch = f"""
        import os, sqlite3
        seams.sqlite_pages_per_step.set(1)
        seams.sqlite_copy_seconds.set(20)
        def write(self):
            if any("partial" in name for name in os.listdir({str(world / "state/backups")!r})):
                with sqlite3.connect(self.path) as application:
                    application.execute("INSERT INTO t VALUES (NULL, strftime('%s'), '')")
        seams.sqlite_checking_stop.set(write)
    """
    (world / "state/backups").mkdir(parents=True)
    world.run("--execute", patch=patch)
    assert read_copy(db.backups()[0]) == list(range(1, 1001))
    assert len(db.column()) > 10


@pytest.mark.root
def test_backup_that_would_not_fit_is_not_begun(world, mounts):
    mounts.tmpfs("copies", "size=64k")
    db = Db(world).fill(3000)
    db.policy(backup_dir='"@/copies"')
    assert "is free; make room, or move backup_dir)" in world.run("--execute", code=1).out
    assert (len(db.column()), os.listdir(world / "copies")) == (3000, [])


def test_extensions_that_only_the_application_loads_do_not_matter(world):
    db = Db(world).fill(1, 1)
    with db.connect() as connection:
        connection.create_function("mine", 1, abs, deterministic=True)
        connection.executescript("""
            CREATE TABLE u (x); CREATE INDEX i ON u (mine(x)); INSERT INTO u VALUES (1);
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vectors(x)');
        """)
    db.policy()
    world.sweep()
    assert (read_copy(db.backups()[0]), db.column()) == ([1, 2], [2])


def test_backups_from_a_clock_that_was_ahead_do_not_push_out_newer_ones(world):
    db = Db(world)
    db.policy(backup_keep=2)
    run_again(db)
    (first,) = db.backups()
    first.rename(first.with_name(re.sub(r"\.[0-9]{8}T", ".20990101T", first.name)))
    made = [path for _ in range(2) for path in run_again(db).targets("ALSO (new backup)")]
    assert list(map(str, db.backups())) == made


@pytest.mark.parametrize(
    "refusal",
    [
        "CREATE TRIGGER x BEFORE DELETE ON t WHEN old.id = 2 BEGIN SELECT RAISE(ABORT, 'hold'); END",
        """CREATE TABLE c (t REFERENCES t DEFERRABLE INITIALLY DEFERRED);
        CREATE TRIGGER x AFTER DELETE ON t WHEN old.id = 2 BEGIN INSERT INTO c VALUES (2); END""",
    ],
    ids=["at once", "at the commit"],
)
def test_runs_that_delete_nothing_cost_no_backup_and_leave_none(world, refusal):
    db = Db(world, f"{EVENTS}; {refusal}").fill(2)
    db.policy(backup_keep=1)
    (only,) = world.run("--execute").targets("ALSO (new backup)")
    for _ in range(3):
        ran = world.run("--execute")
        assert ran.targets("ALSO (unused backup)") == ran.targets("ALSO (new backup)") != []
    assert [str(path) for path in (world / "state/backups").iterdir()] == [only]
    assert (read_copy(only), db.column()) == ([1, 2], [2])
