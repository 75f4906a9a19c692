"""An agent platform, with the shipped example."""

import pytest

from tests.stores.git.repos import Repo, commit
from tests.support.databases import Db
from tests.support.users import NOBODY
from tests.support.world import DAY, HOUR, targets

SCHEMA = "CREATE TABLE plans (sandbox, state); CREATE TABLE sessions (id TEXT PRIMARY KEY, last_active)"
POLICIES = ("sandboxes", "checkpoints", "sessions", "logs", "backups")
SANDBOXES = "srv/agents/sandboxes"


@pytest.fixture
def state(world):
    world.example("agents")
    for name in ("checkpoints", "logs", "backups"):
        (world / "srv/agents" / name).mkdir(parents=True)
    return Db(world, SCHEMA, "srv/agents/state.db")


@pytest.fixture
def repo(world):
    return Repo(world, "srv/project", SANDBOXES)


def test_an_empty_platform_gives_zero_for_every_policy(world, state):
    out = world.sweep().out
    assert all(f"[{name}] Done. deleted=0 skipped=0 mode=--execute" in out for name in POLICIES)
    assert sorted(world.run("--json").json()["policies"]) == sorted(POLICIES)


def test_old_sandboxes_go_unless_the_query_names_them(world, state):
    for name in ("done", "by-name", "by-path"):
        world.tree(f"{SANDBOXES}/{name}", 49 * HOUR)
    world.tree(f"{SANDBOXES}/young", 47 * HOUR)
    state.insert([("done", "done"), ("by-name", "running"), (str(world / SANDBOXES / "by-path"), "running")], "plans")
    assert world.sweep().names("SKIPPED (active") == ["by-name", "by-path"]
    assert world.names(SANDBOXES) == ["by-name", "by-path", "young"]


def test_a_failing_query_aborts_only_the_sandboxes(world, state):
    world.tree(f"{SANDBOXES}/old", 5 * DAY)
    world.file("srv/agents/backups/old", 8 * DAY)
    state.script("DROP TABLE plans")
    assert "[sandboxes] ABORT (active)" in world.sweep(code=3).out
    assert (world.names(SANDBOXES), world.names("srv/agents/backups")) == (["old"], [])


def test_a_worktree_goes_with_its_branch_unless_it_holds_work(world, state, repo):
    for name in ("plan-merged", "plan-dirty", "plan-ahead", "plan-locked", "plan-running", "review"):
        repo.worktree(name)
    merged = commit(world / SANDBOXES / "plan-merged")
    repo.git("merge", "agents/plan-merged")
    world.file(f"{SANDBOXES}/plan-merged/node_modules/left-pad.js")
    world.file(f"{SANDBOXES}/plan-dirty/.env")
    commit(world / SANDBOXES / "plan-ahead")
    repo.git("worktree", "lock", world / SANDBOXES / "plan-locked")
    state.insert([("plan-running", "running")], "plans")
    repo.expire()
    world.give_to(NOBODY, "srv")
    ran = world.sweep()
    kept = ["plan-ahead", "plan-dirty", "plan-locked", "plan-running"]
    assert ran.names("SKIPPED (unsaved") == kept[:3]
    assert world.names(SANDBOXES) == repo.registered() == kept
    assert repo.branches() == [*(f"agents/{name}" for name in kept), "agents/review", "main"]
    assert targets(world.audit(), f"ALSO (branch at {merged})") == [f"{repo.path}/.git#agents/plan-merged"]


def test_each_plan_keeps_50_checkpoints_with_its_first_and_newest(world, state):
    for plan, count in (("long", 60), ("short", 5)):
        for number in range(count):
            world.file(f"srv/agents/checkpoints/{plan}/{number:02}", (100 - number) * DAY)
    assert len(world.sweep().targets("DELETED")) == 10
    assert world.names("srv/agents/checkpoints/long") == [f"{number:02}" for number in (0, *range(11, 60))]
    assert len(world.names("srv/agents/checkpoints/short")) == 5


def test_a_session_idle_for_45_days_goes_and_one_idle_for_5_stays(world, state):
    state.insert([("idle", state.iso(45)), ("recent", state.iso(5))], "sessions")
    assert world.sweep().targets("DELETED") == [f"{state.path}#sessions/idle"]
    assert state.column("SELECT id FROM sessions") == ["recent"]


def test_old_logs_and_backups_go(world, state):
    for name, days in (("a.log", 31), ("plan/b.log.1", 31), ("new.log", 29), ("notes.txt", 99)):
        world.file(f"srv/agents/logs/{name}", days * DAY)
    world.file("srv/agents/backups/only", 8 * DAY)
    world.sweep()
    assert (world.files("srv/agents/logs"), world.names("srv/agents/backups")) == (["new.log", "notes.txt"], [])


@pytest.mark.parametrize("answer", ["", "n\n"])
def test_purge_without_a_yes_deletes_nothing(world, state, repo, answer):
    repo.worktree("plan-1")
    repo.expire()
    world.run("purge", "--execute", answer=answer, code=1)
    assert world.names(SANDBOXES) == repo.registered() == ["plan-1"]


def test_purge_with_a_yes_takes_the_worktree_and_its_branch(world, state, repo):
    repo.worktree("plan-1")
    repo.expire()
    world.run("purge", "--execute", answer="y\n")
    assert (world.names(SANDBOXES), repo.registered(), repo.branches()) == ([], [], ["main"])
