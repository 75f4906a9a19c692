"""`max_rate` caps removals. Only least times are asserted, which a busy machine cannot undercut."""

import json

import pytest

from sweeper.config.units import parse_rate
from tests.support.databases import Db
from tests.support.world import DAY

RATE = 100
KEYS = f'max_age = "1d"\nmin_keep = 0\nmax_rate = "{RATE}/s"\n'
# Notes the time of each removal below data/, in whichever process makes it.
TIMED = """
    import os, time
    times = os.open("times", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    def timed(real):
        def call(name, **options):
            real(name, **options)
            if "dir_fd" in options:
                os.write(times, b"%f\\n" % time.monotonic())
        return call
    os.unlink, os.rmdir = timed(os.unlink), timed(os.rmdir)
"""


def files(world):
    for number in range(110):
        world.file(f"data/{number}", 9 * DAY)
    return "", 110


def files_in_small_directories(world):
    for number in range(110):
        world.file(f"data/{number // 2}/{number}", 9 * DAY)
    return 'match = "*/*"\ntype = "file"', 110


def one_tree(world):
    world.tree("data/old", 9 * DAY, [f"{number // 10}/{number}" for number in range(100)])
    return "", 111


def many_trees(world):
    for number in range(30):
        world.tree(f"data/{number}", 9 * DAY)
    return "", 120


@pytest.mark.slow
@pytest.mark.parametrize("lay_out", [files, files_in_small_directories, one_tree, many_trees])
def test_removals_keep_to_the_rate(world, lay_out):
    keys, removals = lay_out(world)
    world.policy(KEYS + keys)
    world.file("data/new/new")
    world.run("--execute", patch=TIMED)
    assert world.files() == ["new/new"]
    times = sorted(map(float, (world / "times").read_text().split()))
    assert len(times) == removals
    assert times[-1] - times[0] >= (removals - RATE / 2 - 2) / RATE


def test_rows_keep_to_the_rate(world):
    db = Db(world).fill(old=110, new=1)
    db.policy(max_rate=f'"{RATE}/s"', backup="false")
    assert world.run("--execute", "--json").json()["policies"]["p"]["elapsed"] >= 0.98
    assert db.column() == [111]


def test_the_trash_expires_at_the_rate(world):
    one_tree(world)
    world.policy(KEYS + 'trash = "0.001s"')
    world.run("--execute")
    world.run("trash", "--empty", "--execute", patch=TIMED)
    times = sorted(map(float, (world / "times").read_text().split()))
    assert world.files() == [] and times[-1] - times[0] >= 1


def test_a_dry_run_is_not_slowed_and_a_new_rate_needs_no_approval(world):
    files(world)
    world.policy('max_age = "1d"\nmin_keep = 0\non_change = "confirm"\nmax_rate = "1/day"')
    assert len(world.run().targets("DRY-RUN")) == 110
    world.policy('max_age = "1d"\nmin_keep = 0\non_change = "confirm"\nmax_rate = "9999/s"\ntimeout = "1h"')
    world.run("--execute")
    rules = json.loads((world.state_dir / "rules-p.json").read_text())["rules"]
    assert world.files() == [] and not {"max_rate", "timeout"} & rules.keys()


@pytest.mark.parametrize(("text", "rate"), [("200/s", 200), (" 120 / Min ", 2), ("0.5/second", 0.5), ("3600/h", 1)])
def test_a_rate_is_a_count_and_a_time(text, rate):
    assert parse_rate(text) == rate


@pytest.mark.parametrize("value", [200, "200", "0/s", "-1/s", "10MB/s", "5/m", "1,000/s", True])
def test_anything_else_is_refused_with_an_example(value):
    with pytest.raises(ValueError, match='like "200/s"'):
        parse_rate(value)
