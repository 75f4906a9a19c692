"""`log` and `explain` say which rule took an item, and who ran the command."""

import pytest

from tests.support.world import DAY

ALICE = {"SUDO_USER": "alice"}


def rules_in_log(world):
    runs = world.run("log", "--json").json()["runs"]
    return {each["path"].rpartition("/")[2]: each["rule"] for run in runs for each in run["entries"]}


@pytest.mark.parametrize("old", [1, 30])
def test_each_item_has_its_own_rule(world, old):
    world.policy('max_age = "7d"\nmax_count = 1')
    expected = {world.file(f"data/é-{n}", (40 - n) * DAY).name: "max_age = 7d" for n in range(old)}
    extra = world.file("data/é-40", 3 * DAY)
    world.file("data/é-41", 2 * DAY)
    world.run("--execute", env=ALICE)
    assert rules_in_log(world) == expected | {extra.name: "max_count = 1"}
    text = world.run("log").out
    assert ", by alice as " in text
    assert "Taken by rule: max_count = 1\n" in text
    assert f"[p] DELETED: {extra}\n" in world.audit()
    text = world.run("explain", extra).out
    assert "The rule that took it: max_count = 1.\n  The run was started by alice as " in text


def test_an_item_in_the_trash_has_its_rule(world):
    world.policy('keep_last = 1\ntrash = "7d"')
    old = world.file("data/a-1", 3 * DAY)
    world.file("data/a-2", 2 * DAY)
    world.run("--execute")
    assert "The rule that took it: keep_last = 1." in world.run("explain", old).out


def test_a_damaged_record_leaves_the_log_readable(world):
    world.policy('max_age = "7d"\nmin_keep = 0')
    old = world.file("data/old", 30 * DAY)
    world.run("--execute")
    (world.state_dir / "taken-p.jsonl").write_bytes(b'[]\n\xff\n{"version": 1, "sta')
    assert rules_in_log(world) == {"old": None}
    assert "The rule" not in world.run("explain", old).out
