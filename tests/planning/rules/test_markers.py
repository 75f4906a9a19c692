"""A marked item stays, and costs no other item its place."""

import pytest

from tests.support.meddling import between_plan_and_removal
from tests.support.six_builds import six_builds
from tests.support.world import DAY

EXPIRE = 'max_age = "7d"\nmin_keep = 0\n'


@pytest.mark.parametrize("rule", ["keep_last = 2", "max_count = 2", "keep_daily = 2"])
def test_marking_old_builds_does_not_push_out_the_newest(world, rule):
    world.policy(rule)
    six_builds(world)
    (world / "data/b1/.sweeper-keep").touch()
    (world / "data/b2/logs/.sweeper-keep").touch()
    assert "max_count is missed" not in world.sweep().out
    assert world.names() == ["b1", "b2", "b5", "b6"]


def test_a_marked_item_does_not_satisfy_the_floor(world):
    world.policy('max_age = "12h"')
    six_builds(world)
    (world / "data/b1/.sweeper-keep").touch()
    world.sweep()
    assert world.names() == ["b1", "b6"]


def test_a_marked_item_that_would_be_due_gets_a_skipped_line(world):
    world.policy("keep_last = 2")
    six_builds(world)
    world.file("data/.sweeper-keep")
    assert world.sweep().names("SKIPPED (active") == ["b1", "b2", "b3", "b4"] and len(world.names()) == 7


def test_a_current_link_to_an_old_build_does_not_push_out_another(world):
    world.policy('max_count = 2\ncurrent = "@/live"')
    six_builds(world)
    world.link("live", "data/b1")
    assert "max_count is missed" not in world.sweep().out
    assert world.names() == ["b1", "b5", "b6"]


@pytest.mark.parametrize(
    ("pattern", "marker"),
    [
        ("{name}.protected", "b0.tar.protected"),
        (".keep-{name}", ".keep-b0.tar"),
        (".sweeper-keep-{name}", ".sweeper-keep-b0.tar"),
        ("{name}.hold*", "b0.tar.hold-until-may"),
        ("{name}.{pin,hold}", "b0.tar.pin"),
    ],
)
def test_a_marker_with_name_keeps_that_one_item(world, pattern, marker):
    world.policy(f'keep_last = 1\nkeep_marker = "{pattern}"')
    for number in range(3):
        world.file(f"data/b{number}.tar", (9 - number) * DAY)
    world.file(f"data/{marker}")
    world.sweep()
    assert world.names() == sorted(["b0.tar", marker, "b2.tar"])


@pytest.mark.parametrize("selection", ["", 'match = "**"\ntype = "file"'])
@pytest.mark.parametrize("marker", ["kept.pin", "kept/app.bin.pin"])
def test_a_marker_with_name_keeps_what_is_beneath_and_around_its_entry(world, selection, marker):
    world.policy(f'{EXPIRE}keep_marker = "{{name}}.pin"\n{selection}')
    world.tree("data/kept", files=["app.bin"])
    world.tree("data/other", files=["app.bin"])
    world.file(f"data/{marker}")
    world.age("data", 9 * DAY)
    world.sweep()
    assert world.files() == sorted(["kept/app.bin", marker])


@pytest.mark.parametrize(("pattern", "marker"), [("KEEP*", "KEEP-for-audit"), ("*.keep", ".keep"), ("[k]", "[k]")])
def test_a_glob_marker_keeps_the_item_that_contains_it(world, pattern, marker):
    world.policy(f'{EXPIRE}keep_marker = "{pattern}"')
    world.tree("data/kept", 9 * DAY, files=[f"lib/{marker}"])
    world.tree("data/other", 9 * DAY)
    world.sweep()
    assert world.names() == ["kept"]


@pytest.mark.parametrize(
    ("pattern", "marker", "left"),
    [("{name}.pin", "a.pin", ["a"]), ("{name}.pin*", "a.pinned", ["a"]), ("KEEP*", "KEEP1", ["a", "b"])],
)
def test_a_marker_made_after_the_plan_still_counts(world, pattern, marker, left):
    world.policy(f'{EXPIRE}keep_marker = "{pattern}"')
    world.file("data/a", 9 * DAY)
    world.file("data/b", 9 * DAY)
    world.run("--execute", patch=between_plan_and_removal(f"open('data/{marker}', 'w')"))
    assert world.names() == sorted([*left, marker])


@pytest.mark.parametrize("pattern", ["{nmae}.keep", "{name}", "*", "{name}*", "{name}.{name}", "a/b"])
def test_a_marker_that_cannot_work_is_refused(world, pattern):
    world.policy(f'{EXPIRE}keep_marker = "{pattern}"')
    world.file("data/a", 9 * DAY)
    assert "policy.p.keep_marker" in world.run("--execute", code=2).err and world.names() == ["a"]


# As older container runtimes do. `os.access` then answers False for everything.
REFUSE_FACCESSAT2 = """
import ctypes, struct
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 439), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0) == 0
"""


def test_markers_are_seen_where_faccessat2_is_refused(world):
    logs = f'[policy.logs]\nroot = "@/data"\nmatch = "*/logs/*.log"\n{EXPIRE}'
    world.policy(f'keep_last = 6\nvalid_marker = ".complete"\n{logs}')
    six_builds(world)
    world.run("--execute", "-p", "p", patch=REFUSE_FACCESSAT2)
    assert len(world.names()) == 6
    world.config(logs)
    world.run(
        "--execute", patch=REFUSE_FACCESSAT2 + between_plan_and_removal("open('data/b2/logs/.sweeper-keep', 'w')")
    )
    assert [name[:2] for name in world.files() if name.endswith(".log")] == ["b2", "b4", "b5", "b6"]
