"""Holds bind every kind."""

import pytest

from tests.stores.git.repos import BRANCHES, Repo, commit, git
from tests.stores.logs.logs import KEYS, LINES, archive, archives
from tests.support.databases import EVENTS, Db, after_planning, row_names
from tests.support.world import DAY

CHILDREN = f"""{EVENTS};
    CREATE TABLE c (name TEXT PRIMARY KEY COLLATE NOCASE, t REFERENCES t ON DELETE CASCADE);
    CREATE TABLE g (id INTEGER PRIMARY KEY, c REFERENCES c ON DELETE CASCADE);"""


@pytest.mark.parametrize(
    ("held", "left"),
    [
        ("app/app.db#t/2", [2]),
        ("app/app.db#T/02", [2]),
        ("app/app.db#t", [1, 2, 3, 4]),
        ("app/app.db", [1, 2, 3, 4]),
        ("app", [1, 2, 3, 4]),
        ("app/app.db#c/B", [2]),
        ("app/app.db#c", [1, 2, 3]),
        ("app/app.db#g/7", [3]),
        ("app/app.db#g/", [1, 3]),
    ],
)
def test_a_row_stays_if_it_is_held_or_would_cascade_to_one_that_is(world, held, left):
    db = Db(world, CHILDREN).fill(4)
    db.insert([("a", 1), ("b", 2), ("c", 3)], "c")
    db.insert([(6, "a"), (7, "c")], "g")
    db.policy()
    assert world.run("hold", held).err == ""
    assert row_names(world.sweep().targets("SKIPPED (hold")) == list(map(str, left))
    assert db.column() == left
    assert "until it is released" in world.run("explain", held).out
    world.run("release", held)
    world.sweep()
    assert db.column() == []


@pytest.mark.parametrize("held", ["t/99", "t/1,2", "typo/1", "c/zz", f"t/{'9' * 30}"])
def test_a_row_that_does_not_exist_is_held_only_by_force(world, held):
    db = Db(world, CHILDREN).fill(2)
    db.policy()
    assert "does not exist, so it is not held" in world.run("hold", f"app/app.db#{held}", code=1).err
    assert world.run("hold", "--list", "--json").json()["holds"] == []
    assert "check the table and the key" in world.run("hold", "--force", f"app/app.db#{held}").err
    world.run("hold", f"app/app.db#{held}")  # an earlier hold is never withdrawn
    assert len(world.run("hold", "--list", "--json").json()["holds"]) == 1
    world.sweep()
    assert db.column() == []


def test_a_held_row_takes_no_slot(world):
    db = Db(world).fill(4)
    db.policy(max_age=None, keep_last=1)
    world.run("hold", "app/app.db#t/4")
    world.sweep()
    assert db.column() == [3, 4]


@pytest.mark.parametrize(("held", "left"), [("notes/1", [1, 2]), ("parts", [1, 2]), ("apart", [])])
def test_rows_stay_if_their_trigger_could_take_a_held_one(world, held, left):
    schema = f"""{EVENTS}; CREATE TABLE notes (id INTEGER PRIMARY KEY); CREATE TABLE apart (id);
        CREATE TABLE parts (note REFERENCES notes ON DELETE CASCADE);
        CREATE TRIGGER tidy AFTER DELETE ON t BEGIN DELETE FROM notes WHERE id = old.id; END"""
    db = Db(world, schema).fill(2)
    db.insert([(1,), (2,)], "notes")
    db.policy()
    world.run("hold", f"app/app.db#{held}")
    world.sweep()
    assert db.column() == db.column("SELECT id FROM notes") == left


def test_a_held_row_keeps_its_database_from_a_policy_on_files(world):
    db = Db(world).fill(1)
    db.policy()
    world.run("hold", "app/app.db#t/1")
    world.policy('root = "@/app"\nmax_age = "1d"\nmin_keep = 0')
    world.file("app/other")
    world.age("app", 9 * DAY)
    world.sweep()
    assert world.names("app") == ["app.db"]


def test_a_held_backup_is_not_removed(world):
    db = Db(world)
    db.policy(backup_keep=1)
    made = []
    for _ in range(3):
        db.fill(1)
        assert "WARNING: an old" not in world.sweep().out
        made.append(db.backups()[-1])
        assert world.run("hold", made[0]).err == ""
    assert db.backups() == [made[0], made[2]]


@pytest.mark.parametrize("rule", ["keep_last = 2", 'max_total_size = "8KiB"'])
def test_a_held_log_is_not_rotated_and_its_unmade_archive_costs_no_other(world, rule):
    world.policy(KEYS + rule)
    log = world.file("data/app.log", content=LINES)
    old = [archive(world, "data/app.log", days * DAY) for days in (3, 2, 1)]
    assert world.run("hold", log).err == ""
    assert world.sweep().names("SKIPPED (hold") == ["app.log"]
    assert (log.read_bytes(), archives(log)) == (LINES, old[1:])


@pytest.mark.parametrize("held", ["data/one", "repo/.git/worktrees/one", "repo/.git#agents/one"])
def test_a_held_worktree_and_its_registration_stay_together(world, held):
    world.policy(BRANCHES)
    repo = Repo(world)
    repo.worktree("one")
    repo.worktree("two")
    world.age("data", 9 * DAY)
    world.run("hold", held)
    assert world.sweep().names("SKIPPED (hold") == ["one"]
    assert world.names() == world.names("repo/.git/worktrees") == ["one"]
    assert repo.branches() == ["agents/one", "main"]


def test_a_branch_that_does_not_exist_is_not_held(world):
    world.policy(BRANCHES)
    repo = Repo(world)
    repo.git("branch", "agents/fix#12")
    repo.git("pack-refs", "--all")
    for typo in ("agents/fix#21", "agents", "fix#12"):
        assert "does not exist, so it is not held" in world.run("hold", f"repo/.git#{typo}", code=1).err
    assert world.run("hold", "repo/.git#agents/fix#12").err == ""
    assert len(world.run("hold", "--list", "--json").json()["holds"]) == 1


@pytest.mark.parametrize("is_late", [False, True])
def test_a_held_worktree_keeps_its_repository_from_a_policy_on_files(world, is_late):
    world.policy('root = "@/repos"\nmax_age = "1d"\nmin_keep = 0')
    needed = Repo(world, "repos/needed")
    work = commit(held := needed.worktree("one"))
    Repo(world, "repos/other").worktree("two")
    world.age("repos", 9 * DAY)
    if is_late:
        place = f"import sweeper; sweeper.hold(sweeper.load_config(), {str(held)!r})"
        ran = world.run("--execute", patch=after_planning(place))
    else:
        assert world.run("hold", held).err == ""
        ran = world.sweep()
    assert ran.names("SKIPPED (hold") == world.names("repos") == ["needed"]
    assert git(held, "rev-parse", "HEAD") == work
    world.run("release", held)
    world.sweep()
    assert world.names("repos") == []


def test_a_git_file_in_a_held_directory_holds_nothing_that_does_not_point_back(world):
    world.policy('root = "@/repos"\nmax_age = "1d"\nmin_keep = 0')
    repo = Repo(world, "repos/r")
    world.file("data/copy/.git", content=(repo.worktree("one") / ".git").read_bytes())
    world.age("repos", 9 * DAY)
    world.run("hold", "data/copy")
    world.sweep()
    assert (world.names("repos"), world.names()) == ([], ["copy", "one"])
