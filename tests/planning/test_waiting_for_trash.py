"""A build that waits for another policy's trash in it costs no newer build."""

import re
import shutil

import pytest

from tests.stores.files.trash.helpers import later
from tests.support.health import METRICS, follow_advice, problems
from tests.support.world import DAY

MIB = 1 << 20
LOGS = '[policy.logs]\nroot = "@/data/*/logs"\nmissing_ok = true\nmax_age = "7d"\nmin_keep = 0\ntrash = "7d"'


def builds(world):
    """Makes four builds of 1 MiB. Only the oldest has a log, which is due."""
    world.file("data/b1/logs/x.log")
    for number, days in enumerate((40, 4, 3, 2), start=1):
        world.file(f"data/b{number}/app", content=bytes(MIB))
        world.age(f"data/b{number}", days * DAY)


def check_only_b2_goes_until_the_trash_has_gone(world):
    assert world.sweep("run", "-p", "logs").names("TRASHED") == ["x.log"]
    for deleted in (["b2"], []):
        ran = world.sweep("run", "-p", "p")
        assert ran.names("DELETED") == deleted and ran.names("SKIPPED (policy: contains the trash") == ["b1"]
        assert world.names() == ["b1", "b3", "b4"] and problems(world) == {"limit-missed"}
    world.sweep("run", "-p", "logs", patch=later(8))
    assert world.sweep("run", "-p", "p").names("DELETED") == ["b1"]
    assert world.names() == ["b3", "b4"] and not problems(world)


@pytest.mark.parametrize("rule", ["", 'max_age = "30d"'])
def test_max_total_size(world, rule):
    builds(world)
    world.policy(f'max_total_size = "2500KiB"\n{rule}\n{LOGS}', METRICS)
    check_only_b2_goes_until_the_trash_has_gone(world)


@pytest.mark.root
@pytest.mark.parametrize("rule", ["", 'max_age = "30d"'])
def test_min_free(world, mounts, rule):
    disk = mounts.tmpfs("data", "size=16m")
    builds(world)
    target = shutil.disk_usage(disk).free + 3 * MIB // 2
    world.policy(f'min_free = "{target}B"\nmin_keep = 1\n{rule}\n{LOGS}', METRICS)
    check_only_b2_goes_until_the_trash_has_gone(world)


@pytest.mark.parametrize("rule", ["", 'max_age = "30d"'])
@pytest.mark.parametrize("keeper", ["marker", "companion", "review"])
def test_a_build_that_stays_anyway_does_not_count_as_gone(world, rule, keeper):
    builds(world)
    keys = f'max_total_size = "2500KiB"\ncompanions = "{{name}}.sum"\n{rule}\n{LOGS}\n'
    world.policy(keys, METRICS)
    assert world.sweep("run", "-p", "logs").names("TRASHED") == ["x.log"]
    if keeper == "marker":
        world.file("data/b1/.sweeper-keep", 40 * DAY)
        world.age("data/b1", 40 * DAY)
    elif keeper == "companion":
        world.hold(f"file = open({str(world.file('data/b1.sum', 40 * DAY))!r})")
    else:
        world.policy(keys + '[policy.r]\nroot = "@/data"\nmatch = "b1"\nmax_age = "1d"\nreview = true', METRICS)
    assert world.sweep("run", "-p", "p").names("DELETED") == ["b2", "b3"]
    assert [name for name in world.names() if name != "b1.sum"] == ["b1", "b4"] and not problems(world)


@pytest.mark.parametrize("loss", ["policy", "key", "root", "state", "place", "manifest", "entries"])
def test_a_build_behind_trash_that_no_policy_will_empty_is_a_problem_once_that_is_overdue(world, loss):
    builds(world)
    world.policy(f'max_age = "30d"\n{LOGS}', METRICS)
    world.run("--execute", "-p", "logs")
    [batch] = world.path.glob("data/b1/logs/.sweeper-trash/*")
    logs = {"key": LOGS.replace('trash = "7d"', ""), "root": LOGS.replace("*/logs", "*/log"), "place": LOGS}
    world.policy(f'max_age = "30d"\n{logs.get(loss, "")}', METRICS)
    if loss == "state":
        shutil.rmtree(world.state_dir)
    elif loss == "place":
        (world / "data/b1").rename(world / "data/b0")
    elif loss in ("manifest", "entries"):
        (batch / ("manifest" if loss == "manifest" else "0")).unlink()
    world.run("--execute", "-p", "p")
    assert not problems(world)
    ran = world.run("--execute", "-p", "p", patch=later(8))
    assert (len(world.names()), problems(world)) == (4, {"unfinished-work"})
    follow_advice(world, re.search(".*no policy will.*", ran.out)[0])
    world.run("--execute", "-p", "p", patch=later(8))
    assert (world.names(), problems(world)) == (["b2", "b3", "b4"], set())


def test_a_build_behind_trash_that_its_policy_has_yet_to_empty_is_no_problem(world):
    builds(world)
    world.policy(f'max_age = "30d"\n{LOGS}', METRICS)
    world.run("--execute", "-p", "logs")
    world.run("--execute", "-p", "p", patch=later(8))
    assert (len(world.names()), problems(world)) == (4, set())
