"""An ordinary user, and few descriptors."""

import os
import resource

import pytest

from tests.faults import forked, moments
from tests.faults.estate import logged, state_of
from tests.faults.limits import chain
from tests.support.users import NOBODY
from tests.support.world import DAY

KILL_INSIDE_A_TREE = "import os\nos.rmdir = lambda *a, **k: os.killpg(0, 9)"


def descriptors(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


def test_an_ordinary_user_recovers_from_a_kill_inside_a_read_only_tree(world, estate):
    for tree in estate.trees:
        os.chmod(f"{tree}/sub", 0o555)
        os.chmod(tree, 0o555)
        estate.doomed[tree] = state_of(tree)
    world.give_to(NOBODY)
    world.run("--execute", user=NOBODY, patch=KILL_INSIDE_A_TREE, code=-9, start_new_session=True)
    assert estate.remnants()
    estate.check_at_any_moment()
    world.run("--execute", user=NOBODY)
    estate.check_swept()


@pytest.mark.root
def test_an_ordinary_user_fails_on_what_is_not_theirs_and_goes_on(world, estate):
    world.give_to(NOBODY)
    os.chown(theirs := estate.groups[1], 0, 0)
    ran = world.run("--execute", user=NOBODY, code=1)
    left = {path for path in estate.doomed if os.path.dirname(path) == theirs}
    assert set(ran.targets("FAILED (Permission denied)")) == left == set(estate.doomed) - set(estate.gone())
    estate.check_log()


@pytest.mark.root
def test_root_does_not_write_through_another_users_link(world, estate):
    world.link("log/audit.log", f"{estate.outside}/a")
    os.lchown(world.audit_log, NOBODY, NOBODY)
    assert "belongs to another user" in forked.run(world, "--execute", code=1).out
    assert not estate.gone()
    estate.check_protected()


def test_256_descriptors_serve_many_roots_many_workers_and_a_deep_tree(world):
    world.policy('root = "@/data/*"\nmax_age = "7d"\nmin_keep = 0', "workers = 256")
    old = [str(world.tree(f"data/{number}/old", 30 * DAY)) for number in range(300)]
    young = [world.file(f"data/{number}/young") for number in range(300)]
    old.append(chain(world / "data/0/deep", 1500, world.now - 30 * DAY))
    many_cores = lambda: setattr(os, "sched_getaffinity", lambda pid: range(512))  # noqa: E731
    forked.run(world, "--execute", patches=[descriptors(256), many_cores])
    assert logged(world) == dict.fromkeys(old, 1)
    assert not any(map(os.path.lexists, old)) and all(path.exists() for path in young)


def test_a_deep_remnant_is_recovered_with_256_descriptors(world):
    world.policy('max_age = "7d"\nmin_keep = 0')
    deep = chain(world / "data/deep", 1500, world.now - 30 * DAY)
    kill = forked.before("os.rmdir", moments.kill_the_run, nth=100)
    forked.run(world, "--execute", code=-9, patches=[descriptors(256), kill])
    forked.run(world, "--execute", patches=[descriptors(256)])
    assert logged(world) == {deep: 1} and not world.names()


def test_running_out_of_descriptors_at_any_point_does_no_harm(world, make_estate):
    codes = set()
    for spare in range(3, 16):
        estate = make_estate()
        limit = lambda spare=spare: descriptors(len(os.listdir("/proc/self/fd")) + spare)()  # noqa: E731
        ran = forked.start(world, "--execute", patches=[limit]).finish(workers_may_fail=True)
        codes.add(ran.code)
        estate.check_at_any_moment()
        forked.run(world, "--execute")
        estate.check_swept()
        estate.clear()
    assert {0, 1} <= codes <= {0, 1, 3}
