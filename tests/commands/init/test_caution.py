"""`sweeper init` leaves originals to a person, and refuses the stores of other programs."""

import os
import tomllib

import pytest

from tests.commands.init.test_layouts import DAY, adopt, left, spell


@pytest.mark.parametrize(
    ("directory", "paths"),
    [
        ("pictures", "%Y/%m/%d/IMG_{n}.jpg"),
        ("photo-backup", "IMG_%Y%m%d_%H%M%S.jpg"),
        ("logs", "flight-%F.pdf"),
        ("mail-archive", "%Y-%m.tar.gz"),
        ("migrate", "%Y%m%d%H%M%S_add_{word}.sql"),
        ("sql", "V{back}__change.sql"),
        ("contracts", "lease-1.{back}.pdf"),
        ("cachet", "{hash:.2}/{hash}"),
        ("www", "{word}.php"),
        ("exports", "{word}/notes.txt"),
        ("core", "{word}.py"),
        ("temp-sensors", "%F.csv"),
        ("backups", "orders-%F.csv.gz"),
        ("calls", "call-%Y%m%d-%H%M%S.wav.gpg"),
        ("sessions", "{hash}.wav"),
        ("thumbs-and-originals", "{hash:.2}/{hash}.jpg"),
        ("images", "debian-{back}.qcow2"),
    ],
)
def test_what_may_be_an_original_goes_only_when_a_person_says_so(world, directory, paths):
    for back in range(0, 1000, 199):
        path = world.file(f"{directory}/{spell(world, paths, back)}", back * DAY)
        for parent in path.parents[: paths.count("/")]:
            os.utime(parent, (world.now - back * DAY,) * 2)
    before = left(world, directory)
    ran = adopt(world, directory)
    assert left(world, directory) == before
    assert "only copies" in ran.out and "trash" in tomllib.loads(ran.out)["policy"][directory]
    world.run("purge", "--all", "--execute", answer="y\n")
    assert len(left(world, directory)) == 2


def test_each_machine_keeps_its_only_disk_even_when_a_person_says_so(world):
    for back in range(0, 1000, 199):
        world.file(f"images/vm-{1100 - back}-disk-0.qcow2", back * DAY)
    before = left(world, "images")
    ran = adopt(world, "images")
    assert "only copies" in ran.out and "trash" in tomllib.loads(ran.out)["policy"]["images"]
    world.run("purge", "--all", "--execute", answer="y\n")
    assert left(world, "images") == before


@pytest.mark.parametrize(
    ("directory", "path", "sizes", "why"),
    [
        ("srv/data/orders", "orders-%F.tar.gz", [1], "Nothing says that these are backups"),
        ("backups/mail", "mail-%Y-%m.tar.gz", [1], "its month's data"),
        ("backups", "changed-%F/etc/file{back}", [1], "other files than the one before"),
        ("backups", "home-%F.tar.gz", [900, 10, 20, 30], "may be incremental"),
        ("backups", "tenant_{back}.sql.gz", [1], "customers or machines"),
        ("opt/lang/python", "3.{back}.1/bin/python", [1], "installed versions"),
        ("backups", "home-%F.tar.gz", [900, 800, 700, 0], None),
        ("backups", "%F/shop-%F.sql", [1], None),
        ("backups", "backup-{back}.tar", [1024], None),
        ("backups", "home-%F.sql.gz", [10] * 8 + [900], "may be incremental"),
        ("backups", "home-%F.tar.gpg", [1], "cannot be looked into"),
        ("backups", "backup-{back}.tar.zst", [1], "cannot be looked into"),
        ("srv/data/orders", "orders-%F.sql.gz", [1], None),
    ],
)
def test_only_what_a_later_item_replaces_is_thinned_out_unattended(world, directory, path, sizes, why):
    for number in range(9):
        world.file(
            f"{directory}/{spell(world, path, 31 * number)}", 31 * number * DAY, bytes(sizes[number % len(sizes)])
        )
    ran = world.run("init", world / directory)
    assert ("review = true" in ran.out) == bool(why), ran.out
    assert not why or why in ran.err


@pytest.mark.parametrize(
    ("files", "directory", "words"),
    [
        ("PG_VERSION global/1 pg_wal/1", "data", "PostgreSQL"),
        ("PG_VERSION global/1 pg_wal/1", "data/pg_wal", "PostgreSQL"),
        ("14/main/PG_VERSION 14/main/base/1 15/main/PG_VERSION 15/main/base/1", "data", "PostgreSQL"),
        ("000000010000000000000001 000000010000000000000002", "data", "WAL"),
        ("ibdata1 shop/t.ibd", "data", "MySQL"),
        (".git/HEAD main.c", "data", "git"),
        ("a.git/HEAD a.git/objects/1 a.git/refs/1", "data", "git"),
        ("config keys/1 snapshots/1 data/00/1", "data/data", "restic"),
        ("config README data/0/1", "data", "borg"),
        ("overlay2/1 containers/1", "data", "Docker"),
        ("_delta_log/1.json part-1.parquet part-2.parquet", "data", "Delta Lake"),
        ("currentEpoch snapshot.1 snapshot.2", "data", "ZooKeeper"),
        ("cur/1700000000.M1P2.mx cur/1700000900.M2P2.mx new/1 tmp/1", "data/cur", "Maildir"),
        ("duplicati-20240101T010000Z.dlist.zip duplicati-20240102T010000Z.dlist.zip", "data", "Duplicati"),
        ("duplicity-full.20240101T010000Z.manifest duplicity-full.20240201T010000Z.manifest", "data", "duplicity"),
        ("J2024-01-01T010000.vrb J2024-01-02T010000.vrb J2024-01-03T010000.vbk", "data", "Veeam"),
        ("Vol-0001 Vol-0002", "data", "Bacula"),
        ("db-bin.000001 db-bin.000002", "data", "binary log"),
        ("base/20240101T010000/a base/20240102T010000/a wals/xlog.db", "data/base", "Barman"),
        ("1/info.xml 1/snapshot/a 2/info.xml 2/snapshot/a", "data", "snapper"),
        ("home-2024-01-01.tar home-2024-01-02.tar home.snar", "data", "chain_start"),
        ("t@20240101.zfs t@20240108.zfs t@20240101-20240102.zfs t@20240102-20240103.zfs", "data", "chain_start"),
        (
            "s_2024_01_01_full.bak s_2024_01_08_full.bak s_2024_01_02_log.bak s_2024_01_03_log.bak",
            "data",
            "chain_start",
        ),
        ("db-20240101.sql db-20240108.sql binlog-20240102.tar binlog-20240103.tar", "data", "chain_start"),
        ("20240101F.tar 20240108F.tar 20240102I.tar 20240103I.tar", "data", "chain_start"),
        ("0123456789ABCDEF-00-00.mrimg 0123456789ABCDEF-01-01.mrimg", "data", "Macrium"),
        ("1_41_1098765432.dbf 1_42_1098765432.dbf", "data", "Oracle"),
        ("ORCL_20240101_0a2fk3lm_1_1.bkp ORCL_20240102_0b2fn7q1_1_1.bkp", "data", "RMAN"),
        ("", "/usr/lib", "system"),
    ],
)
def test_a_programs_own_store_is_refused(world, files, directory, words):
    for name in files.split():
        world.file(f"data/{name}")
    ran = world.run("init", world / directory, "--write", code=2)
    assert words in ran.err
    assert not ran.out
    assert not world.config_file.parent.exists()


def test_what_is_said_to_be_left_out_stays_though_a_glob_with_braces_fits_it(world):
    for name in ("app.log", "app.log-20200101", "app.log-20200102", "app.log-2-notes1"):
        world.file(f"data/{name}", 200 * DAY)
    world.file("data/app.log-20200103")
    assert "Left out: app.log, app.log-2-notes1." in adopt(world, "data").err
    assert left(world, "data") == {"app.log", "app.log-2-notes1", "app.log-20200103"}


def test_what_is_left_out_stays_in_a_directory_that_is_named_like_a_rotated_log(world):
    for name in ("app.log.1", "old.log.1/app.log-20200101", "old.log.1/app.log-2-notes1"):
        world.file(f"data/{name}", 200 * DAY)
    world.file("data/old.log.1/app.log-20200103")
    adopt(world, "data")
    assert not (world / "data/app.log.1").exists()
    assert left(world, "data/old.log.1") == {"app.log-2-notes1", "app.log-20200103"}
