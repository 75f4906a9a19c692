"""Many small directories share listings and batches, and every guard still sees each of them."""

import os
import random
import time

import pytest

from tests.support import seams
from tests.support.databases import Db
from tests.support.kills import kill_at_step
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import setting
from tests.support.world import DAY, targets

CACHE = 'match = "**/*"\ntype = "file"\nmax_age = "7d"\nmin_keep = 0\n'
DIRECTORIES = [f"{top}/{leaf}" for top in "ab" for leaf in "xyz"]


def make_cache(world, keys="", young=True):
    world.policy(CACHE + keys)
    for directory in DIRECTORIES:
        world.file(f"data/{directory}/old", 9 * DAY)
        if young:
            world.file(f"data/{directory}/young")


def old_files(world):
    return [name.removesuffix("/old") for name in world.files() if name.endswith("/old")]


def test_one_batch_covers_all_directories(world):
    make_cache(world)
    count = between_plan_and_removal("print('batches', seams.count_batches(arguments[0]), flush=True)")
    ran = world.run("--execute", patch=count)
    assert "batches 1\n" in ran.out
    assert ran.targets("DELETED") == [str(world / f"data/{directory}/old") for directory in DIRECTORIES]
    assert world.files() == [f"{directory}/young" for directory in DIRECTORIES]


@pytest.mark.parametrize(
    ("keys", "arrange", "held"),
    [
        ("", lambda world: world.file("data/a/y/.sweeper-keep"), ["a/y"]),
        ("", lambda world: world.file("data/a/.sweeper-keep"), ["a/x", "a/y", "a/z"]),
        ('keep_marker = "KEEP"', lambda world: world.file("data/b/x/KEEP"), ["b/x"]),
        ("", lambda world: world.hold("file = open('data/a/y/old')", cwd=world.path), ["a/y"]),
        ('current = "@/live"', lambda world: world.link("live", "data/b"), ["b/x", "b/y", "b/z"]),
        ('current = "@/live"', lambda world: world.link("live", "data/b/y/old"), ["b/y"]),
        ('[areas]\nevidence_keep = "@/data/a/z"', lambda world: None, ["a/z"]),
        ('exclude = ["a/x", "**/z/old"]', lambda world: None, ["a/x", "a/z", "b/z"]),
        ("", lambda world: world.link("data/a/y/link", "old", 9 * DAY), []),
    ],
)
def test_what_protects_a_directory_or_file_is_seen_in_the_scan(world, keys, arrange, held):
    make_cache(world, keys)
    arrange(world)
    assert len(world.sweep().targets("DELETED")) == len(DIRECTORIES) - len(held)
    assert old_files(world) == held


@pytest.mark.parametrize(
    ("change", "guard", "held"),
    [
        ("open('data/a/y/.sweeper-keep', 'w')", "active", ["a/y"]),
        ("open('data/b/.sweeper-keep', 'w')", "active", ["b/x", "b/y", "b/z"]),
        ("open('data/.sweeper-keep', 'w')", "active", DIRECTORIES),
        ("os.utime('data/a/y/old')", "changed", ["a/y"]),
        ("os.unlink('live'); os.symlink('data/a/y', 'live')", "current", ["a/y"]),
        ("os.unlink('live'); os.symlink('data/a/y/old', 'live')", "current", ["a/y"]),
        ("os.unlink('live'); os.symlink('data/b', 'live')", "current", ["b/x", "b/y", "b/z"]),
        ("os.unlink('live')", "current", DIRECTORIES),
        ("os.rename('data/a/y', 'away'); os.mkdir('data/a/y'); os.link('away/old', 'data/a/y/old')", "prefix", ["a/y"]),
    ],
)
def test_what_happens_after_the_plan_is_seen_before_removal(world, change, guard, held):
    make_cache(world, 'current = "@/live"')
    world.link("live", world.tree("elsewhere"))
    ran = world.run("--execute", patch=between_plan_and_removal(change))
    assert ran.targets(f"SKIPPED ({guard}") == [str(world / f"data/{directory}/old") for directory in held]
    assert old_files(world) == held


def test_a_directory_swapped_for_a_symlink_is_not_followed(world):
    make_cache(world)
    swap = "os.rename('data/a', 'away'); os.symlink('../away', 'data/a')"
    assert len(world.run("--execute", patch=between_plan_and_removal(swap)).targets("SKIPPED (prefix")) == 3
    assert len(world.files("away")) == 6 and old_files(world) == []


@pytest.mark.root
@pytest.mark.parametrize("place", ["a", "a/y"])
def test_a_mount_is_not_entered(world, mounts, place):
    make_cache(world)
    world.file("outside/old", 9 * DAY)
    mounts.bind(world / "outside", f"data/{place}")
    world.sweep()
    assert world.names("outside") == ["old"] and old_files(world) == [place]


def test_a_batch_that_runs_out_of_time_goes_on_where_it_was(world):
    make_cache(world)
    ran = world.run("--execute", patch=setting(seams.batch_seconds, -1))
    assert len(set(ran.targets("DELETED"))) == len(ran.targets("DELETED")) == 6 and old_files(world) == []


@pytest.mark.parametrize("step", [1, 4, 7, 12])
def test_after_a_kill_each_file_has_one_line_and_emptied_directories_are_pruned(world, step):
    make_cache(world, "prune_empty_dirs = true", young=False)
    world.file("data/a/x/young")
    world.run("--execute", patch=kill_at_step(step, ["os.unlink"]), code=-9)
    world.run("--execute")
    assert sorted(targets(world.audit(), "DELETED")) == [str(world / f"data/{each}/old") for each in DIRECTORIES]
    assert [str(path.relative_to(world / "data")) for path in (world / "data").rglob("*")] == ["a", "a/x", "a/x/young"]


def test_a_directory_that_is_gone_after_a_kill_does_not_cost_the_others_their_lines(world):
    make_cache(world, young=False)
    world.run("--execute", patch=kill_at_step(6, ["os.unlink"]), code=-9)
    os.rmdir(world / "data/a/y")
    assert f"gone or replaced: {world.path}/data/a/y/" in world.run("--execute").out
    assert sorted(targets(world.audit(), "DELETED")) == [
        str(world / f"data/{directory}/old") for directory in DIRECTORIES if directory != "a/y"
    ]


def test_a_journal_that_has_lost_a_name_is_set_aside_as_damaged(world):
    make_cache(world)
    world.run("--execute", patch=kill_at_step(1, ["os.unlink"]), code=-9)
    [journal] = world.state_dir.glob("journal-*")
    journal.write_text(journal.read_text().replace("a/x/old\\u0000", ""))
    world.policy(CACHE.replace("7d", "70d"))
    world.run("--execute")
    assert (targets(world.audit(), "DELETED"), old_files(world)) == ([], DIRECTORIES)
    assert len(list(world.state_dir.glob("journal-*.damaged"))) == 1


def test_the_views_find_files_and_directories_in_a_shared_listing(world):
    make_cache(world)
    assert world.run("explain", "data/b/y/old", "--json").json()["verdict"] == "would go"
    assert "It holds 6 items, of which 3 would go" in world.run("explain", "data/b").out
    assert (
        world.run("footprint", "--json").json()["total_bytes"] == 12 * 512 * os.stat(world / "data/a/x/old").st_blocks
    )


def test_a_link_stays_with_a_file_in_a_shared_listing(world):
    world.policy('match = ["*/*/*", "*/latest"]\nmax_age = "7d"\nmin_keep = 0')
    for name, age in (("a/x/old", 9 * DAY), ("b/x/young", 0)):
        world.file(f"data/{name}", age)
        world.link(f"data/{name[0]}/latest", name[2:], 9 * DAY)
    world.sweep()
    assert world.files() == ["b/latest", "b/x/young"]


def test_directories_with_dated_names_share_batches_too(world):
    world.policy('name_format = "*/%Y%m%d.log"\nkeep_last = 1\ngroup_by = "none"')
    for number in range(5):
        world.file(f"data/host-{number}/2020010{number + 1}.log")
    world.file("data/host-1/.sweeper-keep")
    count = between_plan_and_removal("print('batches', seams.count_batches(arguments[0]), flush=True)")
    assert "batches 1\n" in world.run("--execute", patch=count).out
    assert world.files() == ["host-1/.sweeper-keep", "host-1/20200102.log", "host-4/20200105.log"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.file("data/a/.sweeper-keep"),
        lambda world: os.rename(world / "data/a", world / "data/saved/a"),
        lambda world: world.link("live", "data/a/z"),
    ],
)
@pytest.mark.parametrize("preempted_seconds", [0, 0.2])
def test_a_change_in_the_middle_of_a_batch_is_seen_at_a_later_directory(world, change, preempted_seconds):
    make_cache(world, 'exclude = "saved"\ncurrent = "@/live"')
    world.link("live", world.tree("elsewhere"))
    (world / "data/saved").mkdir()
    pause_once = f"""
        import os, time
        seams.looking_at_links.before(lambda *_: time.sleep({preempted_seconds}))
        unlink = os.unlink
        def unlink_and_wait(name, **options):
            unlink(name, **options)
            while name == "old" and not os.path.exists("go-on"):
                time.sleep(0.02)
        os.unlink = unlink_and_wait
    """
    process = world.start("--execute", patch=pause_once)
    while (world / "data/a/x/old").exists():
        time.sleep(0.002)
    change(world)
    time.sleep(0.1)
    world.file("go-on")
    world.finish(process)
    left = [name.removeprefix("saved/") for name in old_files(world)]
    assert "a/z" in left and "b/x" not in left


def test_a_directory_on_the_way_to_an_active_path_is_not_listed_for_pruning(world):
    Db(world, relative="jobs.db")
    query = "SELECT 'a/y/next'"
    make_cache(world, f'prune_empty_dirs = true\nactive = {{ database = "@/jobs.db", query = "{query}" }}', young=False)
    world.sweep()
    assert (world.names(), world.names("data/a")) == (["a"], ["y"])


def test_a_name_that_a_guard_watches_is_seen_in_the_scan(world):
    Db(world, relative="jobs.db")
    make_cache(world, """active = { database = "@/jobs.db", query = "SELECT 'job-7'" }""")
    running = world.file("data/a/y/job-7", 9 * DAY)
    assert world.run().targets("SKIPPED (active") == [str(running)]
    world.sweep()
    assert running.exists() and old_files(world) == []


def make_leaves(world):
    """Four directories on one level, which are pruned in one batch."""
    world.policy(CACHE + "prune_empty_dirs = true")
    for directory in "a/x", "a/y", "b/x", "b/y":
        world.file(f"data/{directory}/old", 30 * DAY)


def directories(world):
    return sorted(str(path.relative_to(world / "data")) for path in (world / "data").rglob("*") if path.is_dir())


@pytest.mark.parametrize(
    ("change", "left"),
    [
        ("pass", []),
        ("open('data/a/y/new', 'w')", ["a", "a/y"]),
        ("import sweeper; sweeper.hold(sweeper.load_config(), 'data/a/y')", ["a", "a/y"]),
        ("open('data/b/.sweeper-keep', 'w')", ["b", "b/x", "b/y"]),
    ],
    ids=["nothing", "a new file", "a hold", "a marker"],
)
def test_what_keeps_one_directory_from_being_pruned_keeps_no_other_of_its_batch(world, change, left):
    make_leaves(world)
    world.run("--execute", patch=between_plan_and_removal(change))
    assert directories(world) == left
    gone = {"a", "a/x", "a/y", "b", "b/x", "b/y"}.difference(left)
    assert sorted(targets(world.audit(), "PRUNED")) == [str(world / "data" / each) for each in sorted(gone)]


@pytest.mark.parametrize("step", [2, 6, 10])
def test_after_a_kill_within_a_batch_each_pruned_directory_has_one_line(world, step):
    make_leaves(world)
    world.run("--execute", patch=kill_at_step(step, ["os.rmdir"]), code=-9)
    world.run("--execute")
    assert (directories(world), len(set(pruned := targets(world.audit(), "PRUNED"))), len(pruned)) == ([], 6, 6)


def make_uneven_tree(world):
    """Returns the old files that no marker keeps, and all others. Some branches are deep, and some levels wide."""
    draw, due, rest = random.Random(7), [], []

    def grow(path, depth, is_marked):
        if depth > 1 and draw.random() < 0.03:
            rest.append(world.file(f"{path}/.sweeper-keep"))
            is_marked = True
        if draw.random() < 0.05:
            world.link(f"{path}/link", "old", 9 * DAY)
        (rest if is_marked else due).append(world.file(f"{path}/old", 9 * DAY))
        rest.append(world.file(f"{path}/young"))
        for number in range(
            40 if depth == 0 else draw.choice([0, 1, 3]) if depth < 3 else int("/0/" in path and depth < 60)
        ):
            grow(f"{path}/{number}", depth + 1, is_marked)

    grow("data", 0, False)
    grow("data/0/0/deep", 3, False)
    return due, rest


@pytest.mark.slow
@pytest.mark.parametrize(
    "patch",
    [
        "",
        "seams.walk_alone_seconds.set(0); seams.walk_task_seconds.set(0)",
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))",
    ],
    ids=["at ease", "always out of time", "short of descriptors"],
)
def test_each_directory_of_an_uneven_tree_is_read_once(world, patch):
    world.policy(CACHE)
    due, rest = make_uneven_tree(world)
    assert sorted(world.run("--execute", patch=patch).targets("DELETED")) == sorted(map(str, due))
    assert all(path.exists() for path in rest) and not any(path.exists() for path in due)


def test_files_on_several_levels_are_listed_in_the_order_of_a_walk(world):
    world.policy(CACHE)
    paths = [str(world.file(f"data/{name}/old", 9 * DAY)) for name in ("a", "a/x", "a/x/1", "a/y", "a-b", "b", "b/x")]
    assert world.run(patch="seams.walk_alone_seconds.set(100)").targets("DRY-RUN") == paths
