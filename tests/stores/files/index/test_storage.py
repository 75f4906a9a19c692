"""The index on disk is a cache: when it is written, when it is trusted, and when it expires."""

import os
import shutil

import pytest

from tests.support.index import ALL, FILES, NEWEST, make_cache
from tests.support.users import NOBODY
from tests.support.world import DAY


def test_a_dry_run_writes_no_index(world, run):
    make_cache(world)
    run(execute=False)
    assert run.files == []
    run()
    world.file("data/a/x/new")
    before = world.snapshot()
    run(execute=False)
    assert (world.snapshot(), run.read) == (before, {"a/x", *NEWEST})


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\7"),
        lambda path: path.write_bytes(path.read_bytes().replace(b"index 1", b"index 2")),
        lambda path: path.chmod(0o666),
        lambda path: (path.unlink(), os.mkfifo(path)),
        lambda path: (shutil.move(path, f"{path.parent}/../moved"), path.symlink_to("../moved")),
    ],
)
def test_a_damaged_index_costs_one_full_scan_and_no_word(world, run, which, damage):
    make_cache(world)
    run()
    damage(run.files[which])
    result = run()
    assert (run.read, result.exit_code, result.warnings) == (ALL, 0, ())
    run()
    assert run.read == NEWEST


@pytest.mark.root
def test_another_users_index_is_not_used(world, run):
    make_cache(world)
    run()
    world.give_to(NOBODY, "state/index")
    run()
    assert run.read == ALL


def test_other_rules_have_another_index_and_the_old_one_expires(world, run):
    make_cache(world)
    run()
    earlier = run.files
    world.policy(FILES + 'min_keep = 0\nexclude = "two"')
    assert (run().total, run.read) == (16, ALL)
    for path in earlier:
        world.age(path, 8 * DAY)
    run()
    assert len(run.files) == 2
    assert not {*run.files} & {*earlier}


def test_only_index_files_expire(world, run):
    make_cache(world)
    old, other = (world.file(f"state/index/{name}.base", 8 * DAY) for name in ("gone-0123456789ab", "customers"))
    run()
    assert other.exists() and not old.exists()


@pytest.mark.root
def test_nothing_expires_behind_another_users_link(world, run):
    make_cache(world)
    theirs = world.file("elsewhere/gone-0123456789ab.base", 8 * DAY)
    world.state_dir.mkdir(exist_ok=True)
    (link := world.state_dir / "index").symlink_to(theirs.parent)
    os.lchown(link, 1001, 1001)
    run()
    assert list(theirs.parent.iterdir()) == [theirs]


def test_a_run_that_finds_little_new_leaves_the_base_alone(world, run):
    make_cache(world)
    run()
    base = run.files[0].stat().st_ino
    world.file("data/a/x/new", 19 * DAY)
    run()
    assert run.files[0].stat().st_ino == base
    assert run.like_a_full_scan().total == 25
    assert run.read == NEWEST


@pytest.mark.root
def test_a_full_disk_under_the_index_is_healthy(world, run, mounts):
    make_cache(world)
    (mounts.tmpfs("state/index", "size=4k") / "filler").write_bytes(bytes(4096))
    result = run()
    assert (result.exit_code, result.warnings, world.names("state/index")) == (0, (), ["filler"])
