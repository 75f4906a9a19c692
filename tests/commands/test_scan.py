"""`sweeper scan`, and what holds for every view."""

import re

import pytest

from tests.support.terminal import as_seen, on_terminal
from tests.support.users import NOBODY
from tests.support.world import DAY, HOUR

VIEWS = [("scan",), ("purge",), ("status",), ("footprint",), ("forecast",), ("explain", "data/build-5")]


@pytest.fixture
def builds(world):
    for number in range(12):
        world.tree(f"data/build-{number}", number * DAY + HOUR)
    world.link("current", world / "data/build-11")
    world.policy('max_age = "7d"\ncurrent = "@/current"\nschedule = "@daily"')
    return world


def test_scan_lists_what_a_dry_run_does(builds):
    policy, dry = builds.run("scan", "--json").json()["policies"]["p"], builds.run("--json").json()["policies"]["p"]
    going = [item for item in policy["items"] if item["action"] == "delete"]
    assert [item["path"] for item in going] == [str(builds / f"data/build-{number}") for number in (10, 9, 8, 7)]
    assert {item["path"] for item in going} == {item["path"] for item in dry["items"] if item["action"] == "deleted"}
    assert sum(item["bytes"] for item in going) == policy["would_free_bytes"] == dry["freed_bytes"] > 0
    assert [item["guard"] for item in policy["items"]] == [None] * 4 + ["current"]


def test_now_moves_the_ages_and_the_verdicts(builds):
    def would_delete():
        return builds.run("scan", "--json", "--now", "2100-01-01").json()["policies"]["p"]["would_delete"]

    assert would_delete() == 4  # by then the producer has stopped, so ages count from the newest
    builds.policy('max_age = "7d"\ncurrent = "@/current"\nmin_keep = 1\non_min_keep = "trim"')
    assert would_delete() == 10


def test_an_aborted_root_lists_what_it_holds_back_and_exits_3(builds):
    builds.policy('max_age = "7d"\nmin_keep = 9')
    out = builds.run("scan", code=3).out
    assert "ABORT (min-keep)" in out
    assert "none would go" in out
    assert "build-10" in out.partition("held back by an abort: 5 items")[2]
    assert re.search(r"p +12 +0 +5 +0 B +ABORTED", out)
    assert "[p] ABORT (min-keep)" in builds.run("scan", "--quiet", code=3).out


@pytest.mark.parametrize("view", [*VIEWS, ("check", "--destdir", "image")], ids=lambda view: view[0])
def test_views_fit_80_columns_and_honour_no_color(builds, view):
    coloured = on_terminal(builds, *view)
    assert coloured.code == 0
    assert "\x1b[1m" in coloured.out or view[0] == "check"
    assert max(map(len, as_seen(coloured.out))) <= 80
    assert "\x1b" not in "".join(
        line.rpartition("\r\x1b[K")[2] for line in on_terminal(builds, *view, env={"NO_COLOR": "1"}).out.split("\n")
    )


@pytest.mark.parametrize("view", VIEWS, ids=lambda view: view[0])
def test_views_give_one_json_document_even_with_no_policy(world, view):
    world.config("")
    world.file("data/build-5")
    document = world.run(*view, "--json").json()
    assert (document["schema"], document["policies"]) == (1, {})
    assert world.run(*view).out


def test_a_long_path_is_never_cut_and_a_strange_one_is_escaped(world):
    world.policy('max_age = "1d"\nmin_keep = 0')
    for name in ("long name " * 20 + "end", "[red]a\x1b[2J\nb\udcd6"):
        world.file(f"data/{name}", 2 * DAY)
    lines = as_seen(on_terminal(world, "scan").out)
    assert f"  In {world / 'data'}/" in lines
    assert "    " + "long name " * 20 + "end" in lines
    assert any(line.endswith(r" [red]a\x1b[2J\nb\xd6") for line in lines)


def test_a_reason_that_all_rows_share_makes_room_for_their_names(world):
    world.policy('max_age = "1d"\nmin_keep = 0')
    for name in ("x" * 45, "語" * 30):
        world.file(f"data/{name}", 2 * DAY)
    lines = as_seen(on_terminal(world, "scan").out)
    assert "  REASON: older than 24 hours" in lines
    assert any(re.fullmatch(r"  2 days old .* x{45}", line) for line in lines)
    assert "    " + "語" * 30 in lines


@pytest.mark.parametrize("view", ["scan", "status -v", "footprint", "forecast", "check"])
def test_a_missing_root_is_not_called_empty_nor_broken_at_its_spaces(world, view):
    root = str(world / ("a long name " * 8 + "end"))
    world.config(f'[policy.p]\nroot = "{root}"\nmax_age = "1d"')
    out = on_terminal(world, *view.split()).out
    assert out.count(root) == out.count(str(world / "a long")) > 0
    assert not re.search("(no|0) items", out)


def test_the_suggested_command_names_a_config_that_came_from_the_environment(builds):
    assert f"sweeper purge --execute -c {builds.config_file}\n" in builds.run("scan").out


def test_a_wide_terminal_gets_whole_paths(builds):
    assert f"older than 7 days  {builds / 'data/build-9'}\n" in on_terminal(builds, "scan", columns=160).out


@pytest.mark.root
@pytest.mark.parametrize("hidden", ["data/a", "data/b/item/inside"])
def test_an_unreadable_directory_is_never_a_silently_low_total(world, hidden):
    world.policy('max_age = "1d"\nmatch = "*/item"')
    for name in ("a", "b"):
        world.file(f"data/{name}/item/inside/file")
    (world / hidden).chmod(0o700)
    assert re.search(r"\n  p .* incomplete\n", world.run("scan", user=NOBODY).out)
    assert "p: at least " in world.run("forecast", "--verbose", user=NOBODY, code=1).out
    ran = world.run("footprint", "--no-record", user=NOBODY, code=1)
    assert f"NOT MEASURED: {world / hidden}" in ran.err or "cannot be read; sweeper scan names them" in ran.err
    ran = world.run("explain", f"{hidden}/x", user=NOBODY, code=1)
    assert "Permission denied" in ran.out
