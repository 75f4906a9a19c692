"""The views, approval, saved plans, pacing and `active` queries."""

import pytest

from tests.servers.postgres.database import NEW, OLD, numbers


def test_the_views_name_the_table_and_its_rows(world, db):
    db.events(old=2).policy(schedule="@daily")
    for command in ("check", "scan"):
        assert f"{db.shown}#events" in world.run(command).out
    assert "older than 30 days" in world.run("explain", f"{db.url}#events/1").out
    world.run("--execute")
    assert "It was deleted" in world.run("explain", db.row(1)).out
    assert db.row(2) in world.run("log", "--path", f"{db.shown}#events").out
    assert "backups of" in world.run("footprint").out
    assert "backup_keep" in world.run("explain", db.backups()[0]).out
    assert f"{db.shown}#events" in world.run("status", "--policy", "p", code=None).out
    assert list(world.run("forecast", "--json").json()["policies"]) == ["p"]


def test_health_notices_that_no_rows_arrive(world, db):
    db.events(old=1).policy(expect_every="1h").world.run("--execute", code=None)
    assert "expect_every" in world.run("status", code=None).out


def test_an_edit_that_takes_more_waits_for_approval(world, db):
    db.events(old=2).policy(max_age="1000d", on_change="confirm").world.run("--execute")
    ran = db.policy(on_change="confirm").world.run("--execute", code=None)
    assert (numbers(ran.targets("SKIPPED (rule-change")), db.ids()) == ([1, 2], [1, 2, 3])


def test_a_saved_plan_takes_only_the_rows_that_were_seen(world, db):
    db.events(old=2).policy().world.run("scan", "--save", world / "plan.json")
    db.sql(f"INSERT INTO events VALUES (9, {OLD})", f"UPDATE events SET at = {OLD} WHERE id = 2")
    world.run("apply", world / "plan.json", "--execute", code=None)
    assert db.ids() == [2, 3, 9]


def test_max_rate(world, db):
    db.events(old=25).policy(max_rate="10/s").sql(
        "CREATE TABLE seen (at timestamptz DEFAULT clock_timestamp())",
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN INSERT INTO seen DEFAULT VALUES; RETURN OLD; END'",
        "CREATE TRIGGER see BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION see()",
    )
    world.run("--execute")
    assert (db.sql("SELECT max(at) - min(at) > '0.5 s' FROM seen"), db.ids()) == ([(True,)], [26])


def test_only_a_policy_that_talks_to_the_server_gets_a_network(world, db):
    active = f'active = {{ database = "{db.url}", query = "SELECT 1" }}'
    files = 'root = "@/data"\nmax_age = "1d"\nschedule = "@daily"\n'
    (world / "data").mkdir()
    db.events(old=1).policy(f"[policy.asks]\n{files}{active}\n[policy.local]\n{files}", schedule="@daily")
    world.run("arm", "timer", "--execute", "--destdir", world / "units")
    drop_ins = {path.parent.name: path.read_text() for path in (world / "units").rglob("sweeper*.service.d/*.conf")}
    with_network = sorted(name for name, text in drop_ins.items() if "PrivateNetwork=no" in text)
    assert [name.partition("@")[2].partition(".")[0] for name in with_network] == ["asks", "p"]


@pytest.mark.parametrize(
    ("query", "left"),
    [
        ("SELECT status FROM events WHERE status LIKE '%b';", ["b"]),
        ("SELECT ARRAY['a', NULL], 7", ["7", "a"]),
        ("SELECT '{root}/a'", ["a"]),
        ("SELECT missing FROM events", None),
        ("DELETE FROM events RETURNING status", None),
        ("SELECT 'a'; COMMIT; DELETE FROM events", None),
    ],
)
def test_an_active_query(world, db, query, left):
    db.events(old=0).sql(f"INSERT INTO events VALUES (2, {NEW}, 'b')")
    for name in ("7", "a", "b"):
        world.file(f"data/{name}", age=10**7)
    active = f'{{ database = "{db.url}", query = "{query.format(root=world / "data")}" }}'
    world.policy(f'max_age = "1d"\nmin_keep = 0\nactive = {active}')
    ran = world.run("--execute", code=None)
    assert (world.names(), db.ids()) == (left or ["7", "a", "b"], [1, 2])
    assert ("the active query failed" in ran.out) == (left is None)
