"""The examples of the README and the guides give the output that they show. `make docs` rewrites it."""

import os
import re

import pytest

from tests.manual.examples import GUIDES, Host, normalised, play, shortened
from tests.manual.scenes import AGES_OF_BUILDS, SCENES
from tests.support.world import DAY, REPO

ON_A_SMALL_DISK = REPO / "docs/guides/disk-full.md"


def case(page):
    return pytest.param(page, id=page.stem, marks=[pytest.mark.root] if page == ON_A_SMALL_DISK else [])


@pytest.mark.parametrize("page", [case(page) for page in GUIDES])
def test_the_output_shown_is_the_real_one(world, mounts, page):
    host = Host(world)
    if page == ON_A_SMALL_DISK:
        mounts.tmpfs("srv", "size=100000000")
    SCENES[page.stem](world)
    real = play(page, host)
    if os.environ.get("REWRITE_DOCS"):
        page.write_text(real)
    assert page.read_text() == real, "if the new output is right, run `make docs`"


def test_the_readmes_commands_clean_a_host_that_had_nothing(world):
    host = Host(world, now=world.now)
    play(REPO / "README.md", host)
    assert (world / "etc/systemd/system/sweeper@builds.timer.d/schedule.conf").exists()
    host.run("sweeper --execute", code=0)
    assert sorted(path.name for path in (world / "srv/builds").glob("build-*")) == ["build-2", "build-3"]


def test_the_worked_table_of_how_much_to_keep(world):
    page = (REPO / "docs/guides/first-policy.md").read_text()
    rows = re.findall(r"^\| (`max_age.*?) \| (.*?) \|", page, re.M)
    assert len(rows) == 6
    for keys, stay in rows:
        for days in AGES_OF_BUILDS:
            world.tree(f"data/{days}", days * DAY)
        world.policy("\n".join(re.findall("`(.*?)`", keys)))
        world.run("--execute", code=3 if "min_keep = 4" in keys else 0)
        assert (", ".join(sorted(world.names(), key=int)) or "None") == stay, keys


def test_only_times_and_sizes_may_differ():
    shown = "2026-05-05T09:00:00Z DELETED: /srv/builds/20260326  1.9 MiB deleted=2"
    assert normalised(shown) == normalised(shown.replace("09:00", "10:30").replace("1.9 MiB", "980 KiB"))
    for old, new in [("05-05", "05-06"), ("DELETED", "SKIPPED"), ("0326", "0327"), ("=2", "=3")]:
        assert normalised(shown) != normalised(shown.replace(old, new))


def test_dots_stand_for_the_lines_that_are_left_out():
    assert shortened("a\nb\nc\nd\ne\n", like="x\n...\ny\nz\n") == "a\n...\nd\ne\n"
    assert shortened("a\nb\nc\nd\ne\n", like="...\nc\nx\n...\n") == "...\nc\nd\n...\n"
    assert shortened("a\nd\n", like="a\n...\nd\n") == "a\nd\n"
