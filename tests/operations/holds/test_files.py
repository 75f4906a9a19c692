"""What a hold keeps among files, and how paths may be typed."""

import json
import os
from datetime import UTC, datetime

import pytest

from tests.support.six_builds import six_builds
from tests.support.world import DAY, targets

EXPIRE = 'max_age = "7d"\nmin_keep = 0\n'
YOUNG = ["b4", "b5", "b6"]


@pytest.fixture
def builds(world):
    world.policy(EXPIRE)
    six_builds(world)
    return world


def listed(world, *options):
    return [
        each["path"].removeprefix(f"{world.path}/")
        for each in world.run("hold", "--list", "--json", *options).json()["holds"]
    ]


def days_ahead(world, days):
    return f"{datetime.fromtimestamp(world.now + days * DAY, UTC):%F}"


@pytest.mark.parametrize(
    "typed", ["data/b2", "data/b2/", "./data/../data//b2", "data/b2/logs/x.log", "alias/b2", "latest", "latest/logs"]
)
def test_a_hold_keeps_the_item_that_is_or_contains_the_path_until_it_is_released(builds, typed):
    builds.link("alias", "data")
    builds.link("latest", "data/b2")
    before = builds.snapshot("data")
    assert builds.run("hold", typed, "--reason", "incident").err == ""
    assert builds.snapshot("data") == before
    ran = builds.sweep()
    assert ran.names("SKIPPED (hold: by ") == ["b2"]
    assert "until released: incident)" in ran.out
    assert builds.names() == ["b2", *YOUNG]
    builds.run("release", typed)
    (builds / "latest").unlink()  # it would keep the item too
    assert (builds.sweep().names("DELETED"), listed(builds)) == (["b2"], [])


@pytest.mark.parametrize("typed", ["data", ".", "/"])
def test_a_hold_keeps_the_items_beneath_the_path(builds, typed):
    builds.run("hold", typed)
    ran = builds.sweep()
    assert (ran.names("SKIPPED (hold"), ran.names("DELETED")) == (["b1", "b2", "b3"], [])
    assert "marker" not in ran.out


def test_a_name_that_only_starts_the_same_is_not_held(builds):
    builds.tree("data/b10", 30 * DAY)
    builds.run("hold", "data/b1")
    builds.sweep()
    assert builds.names() == ["b1", *YOUNG]


def test_a_name_can_be_copied_from_the_log(world):
    world.policy(EXPIRE)
    for name in ("a\nb", "c\\n", "\udcff", "other"):
        world.file(f"data/{name}", 30 * DAY)
    shown = [line.partition("delete: ")[2] for line in world.run().out.splitlines() if "would delete" in line]
    world.run("hold", *(path for path in shown if not path.endswith("other")))
    assert world.sweep().names("DELETED") == ["other"]


def test_a_held_item_takes_no_slot(builds):
    builds.policy("keep_last = 2")
    builds.run("hold", "data/b6")
    builds.sweep()
    assert builds.names() == YOUNG
    explained = builds.run("explain", "data/b6", "--json").json()["policies"]["p"]
    assert (explained["rule"], explained["guard"]) == ("hold", "hold")
    assert "marker" not in json.dumps(explained)


def test_held_items_do_not_satisfy_min_keep(world):
    world.policy('max_age = "7d"')
    six_builds(world)
    world.file("data/b5/.sweeper-keep", 2 * DAY)
    world.file("data/b6/.sweeper-keep", 2 * DAY)
    world.run("hold", "data/b4")
    world.sweep()
    assert world.names() == ["b3", *YOUNG]


def test_a_hold_on_a_companion_keeps_its_item(world):
    world.policy(f'{EXPIRE}match = "*.tar"\ncompanions = "{{name}}.sum"')
    for name in ("a.tar", "a.tar.sum", "b.tar", "b.tar.sum"):
        world.file(f"data/{name}", 30 * DAY)
    world.run("hold", "data/a.tar.sum")
    assert world.sweep().names("SKIPPED (hold") == world.names() == ["a.tar", "a.tar.sum"]


def test_a_directory_that_would_hold_a_held_path_is_not_pruned(world):
    world.policy(f'{EXPIRE}match = "**/*.log"\ntype = "file"\nprune_empty_dirs = true')
    for name in ("a/b/x.log", "c/x.log"):
        world.file(f"data/{name}", 30 * DAY)
    assert "does not exist" in world.run("hold", "--force", "data/a/b/to-come").err
    ran = world.sweep()
    assert (ran.names("PRUNED"), os.listdir(world / "data/a/b")) == (["c"], [])


def test_a_hold_follows_a_directory_that_moves_behind_a_link(builds):
    builds.run("hold", "data/b2")
    (builds / "data").rename(builds / "bigger-disk")
    builds.link("data", "bigger-disk")
    builds.sweep()
    assert builds.names() == ["b2", *YOUNG]
    builds.run("release", "data/b2")
    assert listed(builds) == []


@pytest.mark.root
def test_a_hold_reaches_through_a_bind_mount(builds, mounts):
    mounts.bind(builds / "data", "view")
    assert builds.run("hold", "view/b2").err == ""
    builds.sweep()
    assert builds.names() == ["b2", *YOUNG]


def test_releasing_a_link_that_has_moved_ends_the_holds_that_it_placed(builds):
    builds.link("latest", "data/b1")
    builds.run("hold", "latest", "data/b2")
    builds.link("latest", "data/b2")
    builds.run("release", "latest")
    assert listed(builds) == ["data/b2"]


def test_until_includes_its_day_and_now_respects_the_end(builds):
    builds.run("hold", "data/b1", "--until", days_ahead(builds, 2))
    last, after = f"{days_ahead(builds, 2)}T23:59:59Z", f"{days_ahead(builds, 3)}T00:00:00Z"
    assert (builds.run("--now", last).names("SKIPPED"), listed(builds, "--now", last)) == (["b1"], ["data/b1"])
    assert (builds.run("--now", after).names("SKIPPED"), listed(builds, "--now", after)) == ([], [])


def test_a_hold_is_extended_but_never_shortened(builds):
    builds.run("hold", "data/b1", "--for", "1d", "--reason", "audit")
    builds.run("hold", "data/b1")
    assert "release it first" in builds.run("hold", "data/b1", "--for", "1h").err
    (hold,) = builds.run("hold", "--list", "--json").json()["holds"]
    assert (hold["until"], hold["reason"]) == (None, "audit")


def test_release_is_all_or_nothing_and_names_the_hold_in_the_way(builds):
    builds.run("hold", "data/b1", "data/b2")
    assert "data/b2, which is held" in builds.run("release", "data/b1", "data/b2/logs", code=1).err
    assert "2 holds in it, add --recursive" in builds.run("release", "data", code=1).err
    assert "there is no hold" in builds.run("release", "data/b3", code=1).err
    assert listed(builds) == ["data/b1", "data/b2"]
    builds.run("release", "--recursive", "data")
    assert listed(builds) == []


def test_changes_are_audited_with_the_user(builds):
    builds.run("hold", "data/b1", "--reason", "a): b\nc", env={"SUDO_USER": "alice"})
    builds.run("release", "data/b1", env={"SUDO_USER": "bob"})
    path = str(builds / "data/b1")
    assert targets(builds.audit(), "HELD (by alice as ") == targets(builds.audit(), "RELEASED (by bob as ") == [path]
    assert len(builds.audit().splitlines()) == 2
    builds.sweep()
    assert [each["action"] for each in builds.run("explain", path, "--json").json()["records"]] == ["deleted"]


def test_standard_output_gets_the_line_if_it_is_the_audit_log(world):
    world.policy(EXPIRE, 'audit_log = "-"')
    assert world.run("hold", "-q", "data").targets("HELD") == [str(world / "data")]


def test_a_hold_that_keeps_nothing_says_so(builds):
    builds.policy(f'{EXPIRE}exclude = "b3"')
    for path in ("etc", "data/b3"):
        assert "no policy selects" in builds.run("hold", path).err


def test_explain_and_status_give_the_reason_and_the_end(builds):
    builds.run("hold", "data/b1/logs", "--until", "2990-01-01T10:00Z", "--reason", "case 12")
    for arguments in (["status", "-v"], ["explain", "data/b1"], ["explain", "data/b1/logs/x.log"], ["hold", "--list"]):
        shown = builds.run(*arguments).out
        assert "until 2990-01-01T10:00:00Z" in shown and "case 12" in shown
        assert builds.run(*arguments, "--json").json()["holds"][0]["reason"] == "case 12"


def test_an_ad_hoc_run_respects_the_holds_of_the_configured_state_dir(builds):
    builds.run("hold", "data/b1")
    builds.sweep("--root", "data", "--max-age", "7d", "--state-dir", "elsewhere")
    assert builds.names() == ["b1", *YOUNG]


def test_a_person_who_confirms_cannot_purge_what_is_held(builds):
    builds.policy(f"{EXPIRE}review = true")
    builds.run("hold", "data/b1")
    builds.run("purge", "--all", "--execute", answer="y\n")
    assert builds.names() == ["b1", *YOUNG]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a path"),
        ([""], "not a path"),
        (["data", "--until", "2001-01-01"], "still to come"),
        (["data", "--until", "03/04/2990"], "write 2990-04-03 or 2990-03-04"),
        (["data", "--for", "6m"], "months or minutes"),
        (["data", "--for", "1d", "--until", "tomorrow"], "only one"),
        (["data", "-p", "p"], "binds every policy"),
        (["data", "--list"], "places none"),
    ],
)
def test_a_bad_request_places_nothing(builds, arguments, message):
    assert message in builds.run("hold", *arguments, code=2).err
    assert not builds.state_dir.exists()


def test_a_hold_does_not_hide_a_marker_that_holds_everything(builds):
    builds.file("data/.sweeper-keep")
    builds.run("hold", "data/b1")
    assert "one keep marker holds all" in builds.sweep().out
    explained = builds.run("explain", "data/b1").out
    assert "until the marker is removed" in explained and "until it is released" in explained
