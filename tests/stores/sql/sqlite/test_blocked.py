"""A policy is unhealthy while a lasting obstacle blocks all that is due."""

import pytest

from tests.support.databases import EVENTS, Db

REFERRED = "CREATE TABLE c (t REFERENCES t); INSERT INTO c VALUES (1), (2)"
REFUSED = "CREATE TRIGGER x BEFORE DELETE ON t WHEN old.id < 3 BEGIN SELECT RAISE(ABORT, 'no'); END"


def is_blocked(world):
    return "all-blocked" in world.run("status", code=None).out


@pytest.mark.parametrize(("obstacle", "fix"), [(REFERRED, "DELETE FROM c"), (REFUSED, "DROP TRIGGER x")])
def test_obstacle_to_all_due_rows_is_a_problem_until_it_is_gone(world, obstacle, fix):
    db = Db(world, f"{EVENTS}; {obstacle}").fill(3, 1)
    db.policy()
    world.run("--execute")
    assert (db.column(), is_blocked(world)) == ([1, 2, 4], False)
    assert world.run("--execute", "--quiet").out.count("all that is due (2 items) is blocked") == 1
    assert (db.column(), is_blocked(world)) == ([1, 2, 4], True)
    db.script(fix)
    world.run("--execute")
    assert (db.column(), is_blocked(world)) == ([4], False)


@pytest.mark.parametrize("obstacle", [REFERRED, REFUSED])
def test_rows_left_over_by_a_run_that_cleaned_more_are_no_problem_for_a_week(world, obstacle):
    db = Db(world, f"{EVENTS}; {obstacle}").fill(5, 1)
    db.policy()
    world.run("--execute"), world.run("--execute")
    assert (db.column(), is_blocked(world)) == ([1, 2, 6], False)
    if obstacle == REFERRED:  # a dry run cannot know what a trigger will do
        assert "is blocked" in world.run("--now", db.iso(-8)).out
    db.insert([(7, db.ago(50), "x")])
    db.script("CREATE TABLE d (t REFERENCES t); INSERT INTO d VALUES (7)")
    world.run("--execute")
    assert (db.column(), is_blocked(world)) == ([1, 2, 6, 7], True)


def test_hold_on_all_due_rows_is_no_problem(world):
    db = Db(world).fill(1, 1)
    db.policy()
    world.run("hold", "app/app.db#t/1")
    world.run("--execute")
    assert (db.column(), is_blocked(world)) == ([1, 2], False)


def test_no_newer_row_goes_in_place_of_one_that_a_foreign_key_blocks(world):
    db = Db(world, f"{EVENTS}; CREATE TABLE c (t REFERENCES t); INSERT INTO c VALUES (1), (2), (3)").fill(8)
    db.policy(max_age=None, max_count=4)
    world.sweep(), world.sweep()
    assert db.column() == [1, 2, 3, 5, 6, 7, 8]
    assert "limit-missed" in world.run("status", code=None).out
