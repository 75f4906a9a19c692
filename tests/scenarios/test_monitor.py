"""A monitor whose data goes only when a person agrees, with the shipped example."""

import gzip
import stat

import pytest

from tests.support.databases import Db, read_copy
from tests.support.world import DAY, targets

SCHEMA = """
    CREATE TABLE findings (id INTEGER PRIMARY KEY, status TEXT, updated_at TEXT);
    CREATE TABLE metrics (id INTEGER PRIMARY KEY, recorded_at INTEGER);
    CREATE TABLE runs (id INTEGER PRIMARY KEY, started_at TEXT);
    CREATE TABLE steps (id INTEGER PRIMARY KEY, run INTEGER REFERENCES runs ON DELETE CASCADE);
    INSERT INTO steps VALUES (1, 1), (2, 1), (3, 2);
"""
HOME = "var/lib/monitor"
LOG = b"one line of the run log\n" * 450_000
PURGE = ("purge", "--all", "--execute")


@pytest.fixture
def db(world):
    db = Db(world, SCHEMA, f"{HOME}/findings.db")
    findings = [("fixed", 200), ("ignored", 181), ("open", 900), ("fixed", 179)]
    db.insert([*((None, status, db.iso(days)) for status, days in findings), (None, "fixed", None)], "findings")
    db.insert([(1, db.ago(91)), (2, db.ago(89))], "metrics")
    db.insert([(1, db.iso(91)), (2, db.iso(89))], "runs")
    world.file(f"{HOME}/run.log", content=LOG).chmod(0o640)
    world.file(f"{HOME}/costs.tsv", 900 * DAY)
    for number in range(1, 8):
        world.file(f"{HOME}/backups/findings-{number}.db", (10 - number) * DAY)
    world.tree(f"{HOME}/snapshots/old", 31 * DAY)
    world.tree(f"{HOME}/snapshots/new", 29 * DAY)
    world.example("monitor")
    return db


def ids(db, table):
    return db.column(f"SELECT id FROM {table} ORDER BY id")


def test_unattended_run_only_reports_what_is_due(world, db):
    before = world.snapshot(HOME)
    policies = world.run("--execute", "--json").json()["policies"]
    due = {name: policy["due_for_review"] for name, policy in policies.items()}
    assert due == {"findings": 2, "metrics": 1, "runs": 1, "runlog": 1, "db-backups": 2, "snapshots": 1}
    assert world.snapshot(HOME) == before


@pytest.mark.parametrize(
    ("arguments", "answer", "code"),
    [(("purge", "--all"), None, 0), (PURGE, "n\n" * 6, 1), ((*PURGE, "--yes"), None, 1)],
)
def test_nothing_goes_without_a_persons_yes(world, db, arguments, answer, code):
    before = world.snapshot(HOME)
    world.run(*arguments, answer=answer, code=code)
    assert world.snapshot(HOME) == before


def test_confirmed_purge_cleans_every_class(world, db):
    world.run(*PURGE, answer="y\n" * 6)
    assert [ids(db, table) for table in ("findings", "metrics", "runs", "steps")] == [[3, 4, 5], [2], [2], [3]]
    assert world.names(f"{HOME}/snapshots") == ["new"]
    own = db.backups(f"{HOME}/backups")
    assert len(own) == 3
    assert set(world.names(f"{HOME}/backups")) == {*(p.name for p in own), *(f"findings-{n}.db" for n in range(3, 8))}
    assert (world / HOME / "costs.tsv").exists()

    log, (archive,) = (world / HOME / "run.log").stat(), (world / HOME).glob("run.log*.gz")
    assert (log.st_size, stat.S_IMODE(log.st_mode)) == (0, 0o640)
    assert gzip.decompress(archive.read_bytes()) == LOG

    audit = world.audit()
    rows = [target.partition("#")[2] for target in targets(audit, "DELETED") if "#" in target]
    assert rows == ["findings/1", "findings/2", "metrics/1", "runs/1"]
    assert targets(audit, "ALSO (cascade: 2 rows)") == [f"{db.path}#steps"]
    assert audit.index("ALSO (new backup)") < audit.index("DELETED")
    assert read_copy(targets(audit, "ALSO (new backup)")[0], "SELECT id FROM findings") == [1, 2, 3, 4, 5]


def test_five_backups_of_the_findings_remain(world, db):
    made = []
    for _ in range(6):
        db.insert([(None, "fixed", db.iso(200))], "findings")
        made += world.run(*PURGE, "-p", "findings", answer="y\n").targets("ALSO (new backup)")
    assert list(map(str, db.backups(f"{HOME}/backups"))) == made[1:]
    assert targets(world.audit(), "ALSO (old backup)") == made[:1]


def test_failed_backup_means_no_deletion(world, db):
    (world / HOME / "backups").rename(world / "elsewhere")
    world.file(f"{HOME}/backups")
    assert "the backup failed" in world.run(*PURGE, "-p", "findings", answer="y\n", code=1).out
    assert ids(db, "findings") == [1, 2, 3, 4, 5]


def test_finding_reopened_while_the_question_is_open_stays(world, db):
    process = world.start(*PURGE, "-p", "findings", stdin=-1)
    asked = b""
    while not asked.endswith(b"[y/N] "):
        asked += (byte := process.stderr.read(1))
        assert byte, asked
    db.script("UPDATE findings SET status = 'open' WHERE id = 1; UPDATE findings SET status = 'fixed' WHERE id = 3")
    assert world.finish(process, b"y\n").code == 0
    assert ids(db, "findings") == [1, 3, 4, 5]


def test_contradicting_times_abort_only_their_policy(world, db):
    db.insert([(3, db.ago(1) * 1000)], "metrics")
    world.run(*PURGE, "-p", "metrics", "-p", "runs", answer="y\n", code=3)
    assert (ids(db, "metrics"), ids(db, "runs")) == ([1, 2, 3], [2])


def test_open_log_is_skipped(world, db):
    world.hold(f"log = open({str(world / HOME / 'run.log')!r}, 'a')")
    assert world.run(*PURGE, "-p", "runlog", answer="y\n").names("SKIPPED (in-use") == ["run.log"]
    assert (world / HOME / "run.log").read_bytes() == LOG
