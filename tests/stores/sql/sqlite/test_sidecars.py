"""Whatever sweeper does to a database, its owner can still write to it."""

import subprocess

import pytest

from tests.support import users
from tests.support.databases import Db
from tests.support.users import NOBODY

pytestmark = pytest.mark.root
OWNER = 12345


def owners(world, relative="app"):
    return {path.name: (path.stat().st_uid, path.stat().st_gid) for path in (world / relative).iterdir()}


def write_as_owner(db):
    code = f"import sqlite3; sqlite3.connect({str(db.path)!r}).executescript('INSERT INTO t (id) VALUES (99)')"
    subprocess.run([users.interpreter(), "-c", code], cwd="/", check=True, **users.credentials(OWNER))


@pytest.mark.parametrize("mode", ["--dry-run", "--execute"])
def test_root_leaves_no_sidecar_of_its_own(world, mode):
    db = Db(world, journal="wal").fill(1, 1)
    db.policy(vacuum="true")
    world.give_to(OWNER, "app")
    world.run(mode)
    assert set(owners(world).values()) == {(OWNER, OWNER)}
    write_as_owner(db)
    assert db.column() == ([2, 99] if mode == "--execute" else [1, 2, 99])


def test_sidecars_are_the_owners_from_the_moment_they_exist(world):
    db = Db(world, journal="wal").fill(1)
    db.policy()
    world.give_to(OWNER, "app")
    world.run(wrapper=["setpriv", "--bounding-set=-chown"])
    assert owners(world) == dict.fromkeys(["app.db", "app.db-wal", "app.db-shm"], (OWNER, OWNER))


@pytest.mark.parametrize("owned", ["volumes/app", "volumes/app/app.db"])
def test_database_that_its_owner_cannot_reach_from_the_host_is_swept(world, owned):
    db = Db(world, relative="volumes/app/app.db", journal="wal").fill(1, 1)
    (world / "volumes").chmod(0o700)
    world.give_to(OWNER, owned)
    db.policy(vacuum="true")
    world.run()
    assert set(owners(world, "volumes/app").values()) == {(OWNER, OWNER)}
    world.run("--execute")
    assert db.column() == [2]


def test_another_ordinary_user_is_refused_rather_than_lock_the_owner_out(world):
    db = Db(world, journal="wal").fill(1)
    db.policy()
    world.give_to(OWNER, "app")
    (world / "app").chmod(0o777)
    assert "run sweeper as that user or as root" in world.run(user=NOBODY, code=1).out
    assert world.names("app") == ["app.db"]
    write_as_owner(db)


def test_owner_sweeps_their_own_database(world):
    db = Db(world, journal="wal").fill(1, 1)
    db.policy(vacuum="true")
    world.give_to(NOBODY)
    world.run("--execute", user=NOBODY)
    assert (db.column(), len(db.backups())) == ([2], 1)


def test_wal_database_on_a_read_only_mount_names_the_cause(world, mounts):
    mounts.tmpfs("app")
    Db(world, journal="wal").fill(1).policy()
    subprocess.run(["mount", "-o", "remount,ro", world / "app"], check=True)
    assert "which SQLite may need even to read" in world.run(code=1).out
