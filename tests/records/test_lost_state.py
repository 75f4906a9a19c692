"""Lost or damaged state lifts no protection, makes the policy unhealthy, and has a command that resolves it."""

import hashlib
import re

import pytest

from tests.stores.git.repos import KEYS, Repo
from tests.support import seams
from tests.support.databases import Db
from tests.support.health import METRICS, follow_advice, problems
from tests.support.kills import kill_at_step
from tests.support.trash import trash_reports
from tests.support.world import DAY, targets

RULES = 'max_age = "1d"\n'
KILLED_WHILE_WRITING = "import os; os.replace = lambda *_: os.kill(os.getpid(), 9)"


def days_later(days):
    return f"import time; time.time = lambda real=time.time: real() + {days * DAY}"


@pytest.fixture
def held(world):
    world.policy(RULES, METRICS)
    for name, age in {"new": 0, "held": 9, "old": 8}.items():
        world.file(f"data/{name}", age * DAY)
    world.run("hold", "data/held")
    return world.state_dir / "holds.json"


@pytest.mark.parametrize("lose", [lambda file: file.unlink(), lambda file: file.write_text("{")])
def test_lost_holds_stop_every_run_until_they_are_put_back(world, held, lose):
    lose(held)
    ran = world.run("--execute", code=1)
    world.run("--execute", "--root", "data", "--max-age", "1d", code=1)
    world.run("hold", "data/new", code=1)
    world.run("status", "--check", code=1)
    before = world.snapshot()
    assert "Would put back" in world.run("repair").out and world.snapshot() == before
    assert world.names() == ["held", "new", "old"]
    follow_advice(world, ran.out)
    world.run("--execute")
    assert (world.names(), problems(world)) == (["held", "new"], set())


def test_a_run_makes_a_missing_spare_copy(world, held):
    (world.state_dir / "spare-holds.json").unlink()
    world.run("--execute")
    held.unlink()
    world.run("--execute", code=1)
    assert world.names() == ["held", "new"]


def test_holds_with_no_sound_copy_are_not_repaired(world, held):
    held.unlink()
    (world.state_dir / "spare-holds.json").write_text("")
    assert "place them again" in world.run("repair", "--execute", code=1).err
    world.run("--execute", code=1)
    assert world.names() == ["held", "new", "old"]


@pytest.mark.parametrize("hashes", ["sound", "damaged"])
def test_the_hashes_show_that_both_copies_of_the_holds_were_lost(world, held, hashes):
    held.unlink()
    (world.state_dir / "spare-holds.json").unlink()
    if hashes == "damaged":
        (world.state_dir / "hashed-holds.json").write_text("{")
    for _ in range(2):
        ran = world.run("--execute", code=1)
    world.run("repair", "--execute", code=1)
    assert "are missing" in world.run("status", "--check", code=1).out
    assert world.names() == ["held", "new", "old"]
    follow_advice(world, ran.out)
    world.run("hold", "data/held")
    world.run("--execute")
    assert (world.names(), problems(world)) == (["held", "new"], set())


def test_a_file_of_no_holds_is_no_loss(world, held):
    world.run("release", "data/held")
    held.unlink()
    world.run("--execute")
    assert (world.names(), world.run("repair").out) == (["new"], "Nothing needs repair.\n")


def interrupt_deletion(world):
    """Leaves a part of the tree data/old, and returns the journal."""
    world.policy(RULES, f"{METRICS}\nworkers = 1")
    world.file("data/new")
    world.tree("data/old", 9 * DAY, files="abc")
    world.run("--execute", patch=kill_at_step(2, ["os.unlink"]), code=-9)
    assert world.names()[0].startswith(".sweeper-")
    [journal] = world.state_dir.glob("journal-*")
    return journal


@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_a_truncated_journal_and_what_it_strands_are_problems_until_they_are_resolved(world, share):
    journal = interrupt_deletion(world)
    journal.write_bytes(journal.read_bytes()[: int(journal.stat().st_size * share)])
    for _ in range(2):
        lines = world.run("--execute").out.splitlines()
        assert problems(world) == {"damaged-state", "unfinished-work"}
    for line in (each for each in lines if "run: " in each):
        follow_advice(world, line)
    world.run("--execute")
    assert (world.names(), problems(world)) == (["new"], set())


def test_a_journal_that_has_lost_only_its_progress_is_recovered(world):
    journal = interrupt_deletion(world)
    journal.write_bytes(journal.read_bytes()[:-3])
    world.run("--execute")
    assert (world.names(), problems(world)) == (["new"], set())
    assert targets(world.audit(), "DELETED") == [str(world / "data/old")]


def test_another_policy_finishes_a_deletion_only_once_it_is_handed_over(world):
    world.tests_edits = True
    interrupt_deletion(world)
    world.config_file.write_text(world.config_file.read_text().replace("policy.p", "policy.q"))
    ran = world.run("--execute")
    assert "unfinished-work" in world.run("status", "--check", code=1).out and len(world.names()) == 2
    follow_advice(world, ran.out)
    assert world.sweep().names("DELETED") == ["old"]
    assert world.names() == ["new"]
    world.run("status", "--check")


def test_the_unfinished_work_of_a_policy_on_the_same_root_is_no_problem(world):
    interrupt_deletion(world)
    with world.config_file.open("a") as config:
        config.write(f'\n[policy.q]\nroot = "{world / "data"}"\nmatch = "*.tmp"\n{RULES}')
    world.run("--execute", "-p", "q")
    world.run("status", "--check", "-p", "q")
    assert (world.run("repair").out, len(world.names())) == ("Nothing needs repair.\n", 2)


@pytest.mark.parametrize("days", [0, 8])
@pytest.mark.parametrize("kept_lines", [None, 0, 1, 1.5])
def test_a_batch_with_a_damaged_manifest_is_a_problem_until_it_is_set_aside(world, kept_lines, days):
    trash_reports(world, settings=METRICS)
    [manifest] = world.path.glob("data/.sweeper-trash/*/manifest")
    if kept_lines is None:
        manifest.unlink()
    else:
        head, body = manifest.read_text().splitlines(keepends=True)
        manifest.write_text({0: "", 1: head, 1.5: head + body[:30]}[kept_lines])
    ran = world.run("--execute", patch=days_later(days))
    assert "damaged-state" in problems(world)
    follow_advice(world, re.search(".*manifest.*", ran.out)[0])
    assert "damaged-state" not in problems(world)
    assert "manifest" not in world.run("--execute", patch=days_later(8)).out
    assert len(list(world.path.glob("data/.sweeper-trash/damaged-*/[0-9]"))) == 3


def test_a_batch_of_a_newer_sweeper_is_not_set_aside(world):
    trash_reports(world)
    [manifest] = world.path.glob("data/.sweeper-trash/*/manifest")
    manifest.write_text(manifest.read_text().replace('"version":1', '"version":99'))
    world.run("repair", "--execute")
    assert manifest.exists()


def test_the_trash_of_a_renamed_policy_is_a_problem_once_it_is_overdue(world):
    trash_reports(world)
    world.config_file.write_text(world.config_file.read_text().replace("policy.p", "policy.q"))
    world.run("--execute")
    world.run("status", "--check")
    ran = world.run("--execute", patch=days_later(8))
    assert "unfinished-work" in world.run("status", "--check", code=1).out
    follow_advice(world, re.search(".*no policy will delete.*", ran.out)[0])
    assert world.files() == ["new"]


def test_the_backups_of_a_renamed_policy_are_a_problem_once_its_own_would_have_replaced_them(world):
    db = Db(world).fill(1)
    db.policy(METRICS, backup="true", backup_keep=1)
    world.run("--execute")
    [old] = db.backups()
    assert "no policy will remove" not in world.run().out
    of_another_database = world.file(old.with_name(old.name.replace(".p-", ".other-")))
    world.config_file.write_text(world.config_file.read_text().replace("policy.p", "policy.q"))
    db.fill(1)
    assert "no policy will remove 1 backup " in world.run("--execute").out
    world.run("status", "--check")
    ran = world.run("--execute")
    assert "unfinished-work" in world.run("status", "--check", code=1).out
    before = set(db.backups())
    follow_advice(world, ran.out)
    world.run("--execute"), world.run("status", "--check")
    assert before - set(db.backups()) == {old} and len(db.backups()) == 2 and of_another_database.exists()


@pytest.mark.parametrize(
    "file", ["state/lock", "log/audit.log", "state/journal-a-b-1.jsonl", "state/git-times-{}.json"]
)
def test_a_directory_in_place_of_a_file_is_reported_with_the_command_that_resolves_it(world, file):
    world.policy(KEYS)
    repo = Repo(world)
    repo.worktree("old")
    repo.expire()
    repo.worktree("new")
    (world / file.format(hashlib.sha256(bytes(repo.path / ".git")).hexdigest()[:16])).mkdir(parents=True)
    ran = world.run("--execute", code=None)
    world.run("status", "--check", code=1)
    follow_advice(world, ran.out)
    world.run("--execute"), world.run("status", "--check")
    assert world.names() == repo.registered() == ["new"]


def test_the_next_write_removes_a_killed_writers_temporary_file_and_no_other(world, held):
    world.run("hold", "data/old", patch=KILLED_WHILE_WRITING, code=-9)
    assert list(world.state_dir.glob(".sweeper-*.tmp"))
    busy, foreign = world.file(f"state/.sweeper-{'0' * 16}.tmp"), world.file("state/.other.0123abcd.tmp")
    world.hold(f"fcntl.flock(file := open({str(busy)!r}), fcntl.LOCK_EX)")
    world.run("--execute")
    assert set(world.state_dir.glob(".*.tmp")) == {busy, foreign}


def test_a_repair_is_on_record_and_is_not_made_without_one(world):
    journal = interrupt_deletion(world)
    journal.write_bytes(journal.read_bytes()[:40])
    world.run("--execute")
    [damaged] = world.state_dir.glob("journal-*.damaged")
    world.audit_log.rename(kept := world.audit_log.with_name("kept"))
    world.audit_log.mkdir()
    world.run("repair", "--execute", code=1)
    assert damaged.exists()
    world.audit_log.rmdir()
    kept.rename(world.audit_log)
    world.run("repair", "--execute")
    assert not damaged.exists() and targets(world.audit(), "REPAIR") == [str(damaged)]
    assert str(damaged) in world.run("log").out


@pytest.mark.parametrize("step", [1, 2, 3, 4])
def test_a_killed_repair_gives_the_batch_that_it_sets_aside_exactly_one_line(world, step):
    trash_reports(world)
    [manifest] = world.path.glob("data/.sweeper-trash/*/manifest")
    manifest.write_text("")
    world.run("repair", "--execute", patch=kill_at_step(step, [seams.setting_aside, seams.telling]), code=-9)
    world.run("--execute")
    assert len(targets(world.audit(), "REPAIR")) == len(list(world.path.glob("data/.sweeper-trash/damaged-*")))
    world.run("repair", "--execute")
    [aside] = world.path.glob("data/.sweeper-trash/*")
    assert targets(world.audit(), "REPAIR") == [str(aside)] and len(list(aside.glob("[0-9]"))) == 3
    assert str(aside) in world.run("log").out


@pytest.mark.parametrize(
    "name",
    [
        "spare-holds.json",
        "hashed-holds.json",
        "history-p.json",
        "rules-p.json",
        "accepted-p.json",
        "approved-run-p.json",
        "taken-p.jsonl",
        "journal-a-b-1.jsonl",
        "journal-a-b-1.jsonl.damaged",
        "index/p-0123456789ab.head",
    ],
)
def test_repair_moves_a_directory_out_of_the_place_of_a_state_file(world, held, name):
    world.run("--execute")
    (path := world.state_dir / name).unlink(missing_ok=True)
    world.file(path / "inside"), world.file("state/another use/inside")
    untouched = world.snapshot()
    assert f"out of a file's place: {path}\n" in world.run("repair").out and world.snapshot() == untouched
    world.run("repair", "--execute")
    assert not path.is_dir() and len(list(world.state_dir.rglob("inside"))) == 2
    assert (world.run("repair").out, world.names("state/another use")) == ("Nothing needs repair.\n", ["inside"])
    world.file("data/old", 9 * DAY)
    assert "WARNING" not in world.run("--execute").out
    assert (world.names(), problems(world)) == (["held", "new"], set())


@pytest.mark.parametrize("name", ["state/lock", "log/audit.log"])
def test_repair_names_the_command_for_a_directory_that_keeps_it_from_working(world, held, name):
    (world / name).unlink(), (world / name).mkdir()
    follow_advice(world, world.run("repair", code=1).err)
    world.run("repair"), world.run("--execute")


@pytest.mark.parametrize(
    ("lost", "directory"), [("holds.json", "spare-holds.json"), ("accepted-p.json", "rules-p.json")]
)
def test_repair_leaves_a_directory_that_is_the_only_sign_of_a_lost_protection(world, held, lost, directory):
    world.run("--execute")
    for name in (lost, directory, "hashed-holds.json"):
        (world.state_dir / name).unlink()
    (world.state_dir / directory).mkdir()
    world.file("data/old", 9 * DAY)
    assert "run: " in world.run("repair", "--execute", code=1).err
    world.run("--execute", code=None)
    assert world.names() == ["held", "new", "old"]


@pytest.mark.parametrize(("version", "mode", "message"), [(2, 0o600, "newer sweeper"), (1, 0o666, "can write it")])
def test_a_journal_that_may_be_sound_is_left_alone_and_repair_says_why(world, version, mode, message):
    journal = interrupt_deletion(world)
    journal.write_text(text := journal.read_text().replace('"version":1', f'"version":{version}'))
    journal.chmod(mode)
    assert message in world.run("--execute").out and "damaged-state" in problems(world)
    assert message in world.run("repair", "--execute", code=1).err
    assert journal.read_text() == text
