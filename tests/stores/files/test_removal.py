import os
import re
import subprocess

import pytest

from sweeper._text import unescape
from tests.support import seams
from tests.support.meddling import after_rename_aside, between_plan_and_removal
from tests.support.patches import before, switching_off
from tests.support.users import NOBODY
from tests.support.world import DAY, targets

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\n'


def freed(ran):
    return int(re.search(r"freed_bytes=(\d+)", ran.out)[1])


def test_a_read_only_tree_goes_and_its_hard_linked_files_keep_their_mode(world):
    world.policy(RULES)
    tree = world.tree("data/modules", OLD)
    flat = world.tree("data/flat", OLD, files=["one"])
    os.link(tree / "lib/core.so", world / "outside.so")
    world.give_to(NOBODY)
    subprocess.run(["chmod", "-R", "a-w", tree, flat], check=True)
    world.sweep(user=NOBODY)
    assert world.names() == []
    assert (world / "outside.so").stat().st_mode & 0o222 == 0


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["", 'match = "**/leaf"\ntype = "file"\nprune_empty_dirs = true'])
def test_a_tree_1500_levels_deep_goes_with_256_descriptors(world, keys):
    world.policy(RULES + keys)
    here, old = os.open(world / "data", os.O_RDONLY), (world.now - OLD,) * 2
    for _ in range(1500):
        os.mkdir("level", dir_fd=here)
        os.utime(here, old)
        here, above = os.open("level", os.O_RDONLY, dir_fd=here), here
        os.close(above)
    os.close(os.open("leaf", os.O_CREAT, dir_fd=here))
    os.utime("leaf", old, dir_fd=here)
    os.utime(here, old)
    os.close(here)
    world.file("data/new")
    ran = world.run("--execute", wrapper=("prlimit", "--nofile=256"))
    assert ran.footer == "Done. deleted=1 skipped=0 mode=--execute"
    assert world.names() == ["new"]


def test_odd_names_take_one_line_each_and_round_trip(world):
    world.policy(RULES)
    names = ["two\nlines", os.fsdecode(b"latin\xd6"), "back\\slash", "esc\x1b[2J", "{brace}", "-rf", " ", "ü\u2028): x"]
    for name in names:
        world.file(f"data/{name}", OLD)
    world.file("data/new\nline")
    items = world.run("--json").json()["policies"]["p"]["items"]
    assert sorted(os.path.basename(unescape(item["path"])) for item in items) == sorted(names)
    ran = world.sweep()
    assert ran.names("DELETED") == sorted(names)
    assert all(line.startswith("[p] ") and line.isprintable() for line in ran.out.splitlines())
    assert "/data/latin\\xd6\n" in world.audit() and "/data/two\\nlines\n" in world.audit()
    assert world.names() == ["new\nline"]


def test_an_item_that_vanishes_mid_run_is_skipped_and_not_claimed(world):
    world.policy(RULES)
    world.file("data/file", OLD)
    world.tree("data/tree", OLD)
    world.file("data/other", OLD)
    ran = world.run(
        "--execute", patch=between_plan_and_removal("os.unlink('data/file'); os.rename('data/tree', 'away')")
    )
    assert ran.footer == "Done. deleted=1 skipped=2 mode=--execute"
    assert targets(world.audit(), "DELETED") == [str(world / "data/other")]
    assert world.files("away") == ["app.bin", "lib/core.so"]


@pytest.mark.parametrize(
    "change",
    [
        "os.utime('data/a')",
        "s = os.stat('data/a'); os.truncate('data/a', 9); os.utime('data/a', ns=(0, s.st_mtime_ns))",
        "os.system('cp -p data/a copy; mv copy data/a')",
    ],
)
def test_a_file_that_changes_after_planning_stays(world, change):
    world.policy(RULES)
    world.file("data/a", OLD)
    world.file("data/b", OLD)
    assert world.run("--execute", patch=between_plan_and_removal(change)).names("SKIPPED (changed)") == ["a"]
    assert world.names() == ["a"]


def test_a_marker_placed_after_planning_counts(world):
    world.policy(RULES + 'match = "*/*"')
    world.file("data/a/old", OLD)
    world.file("data/b/old", OLD)
    world.run("--execute", patch=between_plan_and_removal("open('data/a/.sweeper-keep', 'w')"))
    assert world.files() == ["a/.sweeper-keep", "a/old"]


def test_a_dead_link_whose_target_comes_back_stays(world):
    world.policy(RULES + 'type = "dangling"')
    world.link("data/revived", "../target", OLD)
    world.link("data/dead", "nowhere", OLD)
    world.run("--execute", patch=between_plan_and_removal("os.mkdir('target')"))
    assert world.names() == ["revived"]


@pytest.mark.root
def test_a_bind_mount_inside_an_old_build_leaves_all_of_it_untouched(world, mounts):
    world.policy(RULES)
    world.tree("data/mounted")
    world.tree("data/plain")
    mounts.bind(world.tree("shared"), "data/mounted/uploads")
    world.age("data", OLD)
    before = world.snapshot("data/mounted")
    assert world.sweep().names("SKIPPED (mount)") == ["mounted"]
    assert (world.names(), world.snapshot("data/mounted")) == (["mounted"], before)


def test_freed_bytes_count_only_last_links(world):
    world.policy(RULES)
    size = 1 << 20
    among_old = world.file("data/old1/twice", content=b"x" * size)
    with_new = world.file("data/old1/shared", content=b"x" * 4 * size)
    os.link(among_old, world.tree("data/old2", files=()) / "twice")
    os.link(among_old, world / "data/thrice")
    world.age("data", OLD)
    os.link(with_new, world.tree("data/new", files=()) / "shared")
    expected = size + sum((world / "data" / name).stat().st_blocks * 512 for name in ("old1", "old2"))
    assert freed(world.run()) == freed(world.run("--execute")) == expected
    assert world.files() == ["new/shared"]


@pytest.mark.parametrize("change", ["os.rename('data/young', f'{tree}/new')", "os.unlink(f'{tree}/one')"])
def test_a_small_tree_that_changes_after_its_last_look_leaves_no_remnant(world, change):
    world.policy(RULES)
    world.tree("data/a", OLD, files=["one", "two"])
    world.tree("data/young")
    meddle = before(seams.removing_tree, f"tree = f'data/{{arguments[1]}}'; {change}", call=1)
    ran = world.run("--execute", patch=meddle + switching_off(seams.confining))
    assert ran.names("DELETED") == ["a"] and set(world.names()) <= {"young"}


def test_a_directory_that_takes_the_place_of_a_small_tree_keeps_its_files_of_the_same_names(world):
    world.policy(RULES)
    world.tree("data/a", OLD, files=["one", "two"])
    world.tree("data/young", files=["one", "two"])
    swap = "tree = f'data/{arguments[1]}'; os.rename(tree, 'data/moved'); os.rename('data/young', tree)"
    ran = world.run("--execute", patch=before(seams.removing_tree, swap, call=1), code=1)
    assert not ran.names("DELETED") and len(world.files()) == 4


@pytest.fixture
def small_trees(world):
    """Enough that several share a batch."""
    world.policy(RULES, settings="workers = 1")
    names = [f"job{number:03}" for number in range(200)]
    for name in names:
        world.tree(f"data/{name}", OLD, files=["one"])
    return names


def test_each_small_tree_has_its_last_look_just_before_it_is_set_aside(world, small_trees):
    write = after_rename_aside("old == 'job000' and open('data/job001/one', 'w').write('new')")
    ran = world.run("--execute", patch=write + switching_off(seams.confining))
    assert (len(ran.names("DELETED")), ran.names("SKIPPED (changed)")) == (199, ["job001"])
    assert world.files() == ["job001/one"]


def test_small_trees_that_a_kill_left_aside_get_their_names_back(world, small_trees):
    kill = "arguments[1].endswith('-1') and not os.path.exists('data/job002') and os.kill(os.getpid(), 9)"
    world.run("--execute", patch=before(seams.removing_tree, kill), code=1)
    left = world.names()
    assert left[:2] == ["job001", "job002"] and world.files() == [f"{name}/one" for name in left]
    assert sorted([*map(os.path.basename, targets(world.audit(), "DELETED")), *left]) == small_trees


def test_a_file_that_many_small_trees_share_is_freed_once(world, small_trees):
    shared = world.file("data/job000/shared", content=b"x" * (1 << 20))
    for name in small_trees[1:]:
        os.link(shared, world / "data" / name / "shared")
    world.age("data", OLD)
    assert freed(world.run()) == freed(world.run("--execute"))
    assert world.names() == []


def test_no_small_tree_waits_aside_while_a_large_one_is_looked_at(world, small_trees):
    """That look can take seconds, in which a process that has just entered the small one could write to it."""
    world.tree("data/job001", OLD, files=[f"file{number}" for number in range(130)])
    is_last_look = "arguments[1] == 'job001' and not os.path.exists('data/job000')"
    look = f"{is_last_look} and open('seen', 'w').write(str(os.listdir('data')))"
    world.run("--execute", patch=before(seams.reading_tree, look) + switching_off(seams.confining))
    assert "job001" in (seen := (world / "seen").read_text()) and ".sweeper-" not in seen
    assert world.names() == []


def test_a_stop_leaves_no_small_tree_aside(world, small_trees):
    stop = after_rename_aside("old == 'job002' and (os.kill(os.getppid(), 15), os.kill(os.getpid(), 15))")
    world.run("--execute", patch=stop, code=1)
    assert (left := world.names()) and left[0] > "job002" and world.files() == [f"{name}/one" for name in left]
    assert sorted([*map(os.path.basename, targets(world.audit(), "DELETED")), *left]) == small_trees


@pytest.mark.parametrize("moment", ["job000", "job002"])
def test_a_link_that_moves_while_small_trees_are_aside_keeps_its_target(world, small_trees, moment):
    world.policy(f'{RULES}\ncurrent = "@/current"', settings="workers = 1")
    world.link("current", "data/job199")
    move = f"old == {moment!r} and (os.symlink('data/job002', 'next'), os.rename('next', 'current'))"
    world.run("--execute", patch=after_rename_aside(move) + switching_off(seams.confining))
    assert world.files() == ["job002/one", "job199/one"]


def test_a_directory_that_gets_its_own_marker_after_the_plan_is_not_pruned(world):
    for parent in "abc":
        world.file(f"data/{parent}/{parent}-inner/old", OLD)
    world.policy(RULES + 'match = "**"\ntype = "file"\nprune_empty_dirs = true\nkeep_marker = "{name}.keep"')
    top = world / "data/b"
    # The marker comes once its file has gone, before the next batch is handed to a worker.
    mark = f"os.path.exists('{top}/b-inner/old') or open('{top}/b-inner.keep', 'w').close()"
    world.run("--execute", patch=before(seams.dispatching, mark))
    assert world.names() == ["b"]
    assert world.names("data/b") == ["b-inner", "b-inner.keep"]
    assert world.names("data/b/b-inner") == []
