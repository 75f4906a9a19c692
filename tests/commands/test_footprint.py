"""`sweeper footprint`: nothing counted twice, nothing missed in silence."""

import json
import os

import pytest

from sweeper.usage.state import MAX_POINTS, Point, State
from tests.support.users import NOBODY

BIG = b"x" * 1_000_000


def measure(world, *arguments, **options):
    return world.run("footprint", "--json", *arguments, **options).json()


def sizes(document):
    """In whole `BIG`s."""
    return {each["label"]: each["bytes"] // len(BIG) for each in document["classes"]}


def test_nested_classes_and_hard_links_count_once(world):
    world.config("""
        [footprint]
        paths = { all = "@/top", inner = "@/top/inner", alias = "@/alias", absent = "@/absent" }
        [policy.p]
        root = "@/top/data"
        match = "*.dump"
        max_age = "1d"
    """)
    for name in ("top/inner/a", "top/data/a.dump", "top/data/b.dump", "top/data/notes"):
        world.file(name, content=BIG)
    os.link(world / "top/data/a.dump", world / "top/link")
    world.link("alias", world / "top/inner")
    document = measure(world)
    assert sizes(document) == {"all": 1, "inner": 1, "alias": 0, "absent": 0, "p": 2}
    assert document["notes"] == ["absent does not exist"]


@pytest.mark.root
def test_a_mount_is_not_entered_unless_it_is_named(world, mounts):
    world.config('[footprint]\npaths = { top = "@/top", named = "@/top/named" }')
    for name in ("named", "other"):
        mounts.tmpfs(f"top/{name}")
        world.file(f"top/{name}/file", content=BIG)
    document = measure(world)
    assert sizes(document) == {"top": 0, "named": 1}
    assert document["notes"] == [f"not counted, as it is a mount point: {world / 'top/other'}"]


@pytest.mark.root
def test_a_measurement_that_missed_something_says_so_and_keeps_the_finding(world):
    world.config('[footprint]\npaths = { top = "@/top" }\nwarn_size = "100KB"')
    world.file("top/secret/file", content=BIG)
    world.give_to(NOBODY)
    [finding] = measure(world, user=NOBODY)["findings"]
    (world / "top/secret").chmod(0)
    document = measure(world, user=NOBODY, code=1)
    assert document["problems"] == [f"{world / 'top/secret'} cannot be read (Permission denied)"]
    assert document["findings"] == [finding]
    assert [point["incomplete"] for point in document["trend"]] == [False, True]


def test_a_policy_that_a_guard_aborts_is_still_measured(world):
    world.policy('max_age = "1d"\nmin_keep = 0\ncurrent = "@/dangling"')
    world.file("data/old", 9e5, BIG)
    document = measure(world)
    assert (sizes(document), document["prunable_bytes"]) == ({"p": 1}, 0)
    assert document["notes"][0].startswith("p would abort (current): ")


def test_a_missing_root_is_not_a_zero(world):
    world.config('[policy.p]\nroot = "@/gone"\nmax_age = "1d"')
    assert f"NOT MEASURED: p: {world / 'gone'}" in world.run("footprint", code=1).err


@pytest.mark.parametrize("arguments", [("--no-record",), ("--policy", "p"), ("--now", "2100-01-01")])
def test_only_a_whole_measurement_of_the_present_is_recorded(world, arguments):
    world.policy('max_age = "1d"')
    measure(world, *arguments)
    assert not world.state_dir.exists()


@pytest.mark.parametrize("content", [b"", b"[]", b'{"version": 1, "trend": [{"time": NaN}], "findings": []}'])
def test_damaged_state_is_named_then_set_aside(world, content):
    world.policy('max_age = "1d"')
    world.file("state/footprint.json", content=content)
    assert "footprint.json is damaged" in world.run("status").out
    assert "set aside" in world.run("footprint").err
    assert (world / "state/footprint.json.damaged").read_bytes() == content
    assert len(measure(world)["trend"]) == 2


def test_a_newer_sweepers_state_is_left_alone(world):
    world.policy('max_age = "1d"')
    path = world.file("state/footprint.json", content=b'{"version": 2}')
    assert "newer sweeper" in world.run("footprint").err
    assert path.read_bytes() == b'{"version": 2}'


def test_a_closed_standard_error_does_not_cost_the_rows(world):
    world.config('[footprint]\npaths = { absent = "@/absent" }')
    assert world.run("footprint", wrapper=["sh", "-c", 'exec "$@" 2>&-', "sh"]).out.endswith("\tTOTAL\n")


def test_the_trend_is_bounded():
    state = State()
    for time in range(MAX_POINTS + 5):
        state = state.after(Point(time, 1, False), [])
    assert [point.time for point in state.trend] == list(range(5, MAX_POINTS + 5))


def test_output_replaces_an_earlier_report_but_no_data(world):
    data = world / "data"
    (data / "item").mkdir(parents=True)
    (data / "item" / "file").write_text("precious")
    config = world / "other.toml"
    config.write_text(text := '[policy.p]\nroot = "data"\nmax_age = "1d"\n')
    options = ("footprint", "--no-record", "-c", config, "--output")
    for path in (data / "item" / "file", world.link("link", data / "item" / "file"), config):
        assert "would replace" in world.run(*options, path, code=2).err
    assert ((data / "item" / "file").read_text(), config.read_text()) == ("precious", text)
    for _ in range(2):
        world.run(*options, data / "report.json")


def test_output_follows_a_link_and_names_a_place_it_cannot_write(world):
    world.policy('max_age = "1d"')
    link = world.link("link.json", world / "report.json")
    world.run("footprint", "--output", link)
    assert link.is_symlink() and json.loads(link.read_text())["schema"] == 1
    assert "check --output" in world.run("footprint", "--output", "missing/report.json", code=1).err
