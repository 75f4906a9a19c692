"""The holds, accepted rules, trash, alerts and saved plans of an earlier release stay in force."""

import pytest

from tests.compat.release import THEN, at_time, on_host
from tests.support.databases import read_copy
from tests.support.receiver import Receiver
from tests.support.world import targets

pytestmark = pytest.mark.parametrize("release", ["0.2.0", "0.3.0", "0.4.0", "0.5.0", "0.6.0"])


def assert_has(new, old):
    """Asserts that JSON has all that it had. It may have gained keys."""
    if isinstance(old, dict):
        for key in old:
            assert_has(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_has(*pair)
    else:
        assert new == old


def test_holds_keep_their_terms_and_their_items(world, lay_out):
    old = lay_out("holds")["holds"]
    assert len(old["holds"]) >= 5
    assert_has(world.run("hold", "--list", "--json").json()["holds"], old["holds"])
    world.run("--execute")
    assert world.names() == ["caf\udce9", "file", "linked", "new", "tree"]
    assert read_copy(world / "app/app.db") == [1, 3]


def test_an_old_hold_outlasts_a_change_to_the_others(world, lay_out):
    lay_out("holds")
    world.run("release", "data/file")
    world.run("--execute")
    assert world.names() == ["caf\udce9", "linked", "new", "tree"]


def test_the_first_run_sees_no_edit(world, lay_out):
    lay_out("accepted_rules")
    later = at_time(THEN + 120)
    policies = world.run("check", "--json", "--destdir", world / "image", patch=later, code=None).json()["policies"]
    assert len(policies) > 10
    assert {name: each["edit"] for name, each in policies.items()} == dict.fromkeys(policies)
    assert "approve" not in world.run("--execute", patch=later).out


def test_an_edit_made_with_the_upgrade_waits_for_approval(world, lay_out):
    lay_out("accepted_rules")
    world.file("srv/reports/recent", 20 * 86400)
    world.config_file.write_text(world.config_file.read_text().replace('"30d"\ntrash', '"3d"\ntrash'))
    assert "approve" in world.run("--execute", "-p", "undoable", patch=at_time(THEN + 120), code=None).out
    assert {"new", "recent"} <= set(world.names("srv/reports"))


def test_the_log_shows_the_rules_of_earlier_runs(world, lay_out):
    old = lay_out("accepted_rules")["log"]["runs"]
    assert [run["rules"]["max_age"] for run in old if run["policy"] == "undoable"].count("29d") == 1
    assert_has(world.run("log", "--json", "--since", "2025-01-01").json()["runs"], old)


def test_the_trash_is_listed_and_restored_whole(world, lay_out):
    old = lay_out("trash")["trash"]
    assert_has(world.run("trash", "--json").json()["policies"], old["policies"])
    world.run("restore", "data/dump", "data/tree", "sets/20250101.a", "sets/20250101.b", "--execute")
    for name in ("data/dump", "data/dump.sum", "sets/20250101.a", "sets/20250101.b"):
        assert (world / name).read_text() == name
    assert world.files("data/tree") == ["app.bin", "lib/core.so"]


def test_items_that_were_trashed_unlogged_get_their_lines(world, lay_out):
    lay_out("trashed_not_logged")
    world.run("--execute")
    assert targets(world.audit(), "TRASHED") == [str(world / "data" / name) for name in "abcd"]
    world.run("status", "--check")


def test_a_waiting_message_is_delivered_once(world, lay_out):
    old = lay_out("outbox")
    with Receiver() as receiver:
        world.config_file.write_text(world.config_file.read_text().replace(old["url"], receiver.notify_url))
        for _ in range(2):
            world.run("--execute", patch=at_time(THEN + 60), code=3)
    assert [message["title"] for message in receiver.messages] == [old["title"]]


def test_a_saved_plan_is_applied_and_takes_nothing_else(world, lay_out):
    lay_out("saved_plan")
    world.file("data/unlisted", 20 * 86400)
    world.run("apply", "plan.json", "--execute", patch=on_host())
    assert world.names() == ["new", "unlisted"]
