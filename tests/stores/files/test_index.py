"""An incremental run skips what is unchanged and has nothing due, and is otherwise just a run."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

import sweeper
from tests.support import seams
from tests.support.users import NOBODY
from tests.support.world import DAY, HOUR

FILES = 'match = "**/*"\ntype = "file"\nmax_age = "30d"\n'
TREES = 'type = "dir"\nmax_age = "30d"\n'
LEAVES = [f"{top}/{leaf}" for top in "ab" for leaf in "wxyz"]
ALL = {"a", "b", *LEAVES}
NEWEST = {"b/y", "b/z"}


class Runs:
    """Runs a policy in this process, on a clock that is ahead, so that no directory has just changed."""

    def __init__(self, world, monkeypatch):
        self.world, self.ahead, self.read, self.scans = world, 10, set(), 0
        plan = seams.making_plan.get()

        def counting(*arguments, **options):
            self.scans += 1
            return plan(*arguments, **options)

        monkeypatch.setattr(*seams.making_plan.place, counting)
        monkeypatch.setattr(*seams.run_clock.place, SimpleNamespace(time=lambda: int(world.now) + self.ahead))
        monkeypatch.setattr(*seams.walk_alone_seconds.place, 100)
        monkeypatch.setattr(*seams.reading_processes.place, lambda *_: seams.Holdings.get()())
        for name in ("scandir", "listdir"):
            monkeypatch.setattr(os, name, self._watching(getattr(os, name)))

    def _watching(self, real):
        def listing(directory="."):
            if isinstance(directory, int):
                path = os.readlink(f"/proc/self/fd/{directory}")
                if path.startswith(top := f"{self.world.path}/data/"):
                    self.read.add(path.removeprefix(top))
            return real(directory)

        return listing

    def __call__(self, execute=True, incremental=True):
        self.read, self.scans = set(), 0
        config = sweeper.load_config(self.world.config_file)
        return sweeper.run(config, "p", execute=execute, incremental=incremental).policies["p"]

    def like_a_full_scan(self):
        """Returns what a dry run with the index finds, which must be what one without it does."""
        full, found = self(execute=False, incremental=False), self(execute=False)
        assert found == full
        return found

    @property
    def files(self):
        return sorted(self.world.state_dir.glob("index/*"))


@pytest.fixture
def run(world, monkeypatch):
    return Runs(world, monkeypatch)


def make_cache(world, keys="min_keep = 0", prefix="data"):
    world.policy(FILES + keys)
    for number, leaf in enumerate(LEAVES):
        for name in ("one", "three", "two"):
            world.file(f"{prefix}/{leaf}/{name}", (20 - number) * DAY - len(name) * number**2 * 997)


def paths(world, result, *actions):
    return sorted(each.path.removeprefix(f"{world.path}/data/") for each in result.events if each.action in actions)


@pytest.mark.parametrize(
    "keys",
    [
        "",
        'trash = "7d"',
        'action = "compress"',
        'action = "move"\nmove_to = "@/archive"',
        'exclude = ["*.tmp", "c"]',
        'current = "@/live"',
        'keep_marker = "{name}.keep"',
        'expect_every = "20d"\nmax_delete = "10%"',
        'age_from = ["mtime", "atime"]',
    ],
)
def test_only_the_changed_the_due_and_the_newest_are_read(world, run, keys):
    make_cache(world, f"min_keep = 0\n{keys}")
    (world / "archive").mkdir()
    world.link("live", world.file("elsewhere"))
    world.file("data/a/w/soon", 30 * DAY - 12)
    run(incremental=False)
    assert run.read == ALL
    run.ahead += 3
    world.file("data/a/x/new")
    result = run()
    assert run.read == {"a/w", "a/x", *NEWEST}
    assert paths(world, result, "deleted", "trashed", "compressed", "moved") == ["a/w/soon"]
    assert (result.total, result.exit_code, result.problems) == (26, 0, ())
    run(execute=False, incremental=False)
    assert run.read >= ALL


@pytest.mark.parametrize(
    "keys",
    [
        "keep_last = 1",
        "max_count = 99",
        'max_total_size = "1GB"',
        'smaller_than = "1GB"',
        'owner = "0"',
        'group_by = "parent"',
        'valid_min_size = "1B"',
    ],
)
def test_a_policy_that_needs_more_than_ages_has_no_index(world, run, keys):
    make_cache(world, keys.replace('"0"', str(os.geteuid())))
    run()
    run()
    assert (run.read, run.files) == (ALL, [])


@pytest.mark.parametrize(("keys", "huge"), [("", 50_000), ("min_keep = 4", 10)])
def test_a_floor_needs_only_the_newest(world, run, monkeypatch, keys, huge):
    """The doubts read no names of a series that is not tiny or, under `min_keep`, that is huge."""
    monkeypatch.setattr(*seams.huge_series.place, huge)
    make_cache(world, keys)
    for number in range(40):
        world.file(f"data/b/z/{number}", number**2)
    run()
    world.file("data/a/x/old", 99 * DAY)
    assert run.like_a_full_scan().deleted == 1
    assert run.read == {"a/x", "b/z"}


@pytest.mark.parametrize("suffix", ["log", "sql"])
@pytest.mark.parametrize(
    "keys", ['match = "*/*"', 'min_keep = 3\nmatch = "*/*"', 'min_keep = 3\nname_format = "%Y-%m-%d/app.{kind}"']
)
def test_the_doubts_read_no_directory_for_its_names(world, run, keys, suffix):
    world.policy(f'type = "file"\nmax_age = "30d"\nexclude = "*.tmp"\n{keys}')
    days = [time.strftime("%Y-%m-%d", time.gmtime(world.now - age * DAY)) for age in (*range(20), 40)]
    for age, day in enumerate(days[:-1]):
        world.file(f"data/{day}/app.{suffix}", age * DAY + 60)
    run()
    world.file(f"data/{days[-1]}/app.{suffix}", 40 * DAY)
    assert run.like_a_full_scan().deleted == 1
    assert paths(world, run(), "deleted") == [f"{days[-1]}/app.{suffix}"]
    assert (run.scans, run.read & {*days[8:]}) == (1, {days[-1]})
    assert sorted(world.files()) == sorted(f"{day}/app.{suffix}" for day in days[:-1])


def test_a_doubt_that_samples_some_items_reads_only_their_directories(world, run, monkeypatch):
    monkeypatch.setattr(*seams.few_noted_names.place, 10)
    world.policy('name_format = "%Y-%m-%d/app-%H.log"\nmax_age = "30d"\ntimezone = "UTC"\nmin_keep = 0')
    days = [time.strftime("%Y-%m-%d", time.gmtime(world.now - age * DAY)) for age in range(2, 12)]
    for age, day in enumerate(days, 2):
        for hour in range(10, 20):
            world.file(f"data/{day}/app-{hour}.log", age * DAY)
    run()
    assert run.like_a_full_scan().total == 100
    assert (run.scans, run.read) == (1, {days[0], days[1], days[2]})


def test_links_beside_the_files_do_not_keep_a_directory_from_being_skipped(world, run):
    make_cache(world)
    world.link("data/a/w/link", "one", 99 * DAY)
    assert run().total == 24
    assert (run.like_a_full_scan().total, run.read) == (24, NEWEST)
    assert (world / "data/a/w/link").is_symlink()


def test_names_that_are_not_noted_are_read(world, run, monkeypatch):
    monkeypatch.setattr(*seams.few_noted_names.place, 10)
    make_cache(world)
    world.policy('match = ["*/*/*", "link"]\nmax_age = "30d"\nmin_keep = 0')
    run()
    world.link("data/link", "a/w/two", 99 * DAY)
    assert run.like_a_full_scan().deleted == 0
    assert run.read == {"a/w", *NEWEST}


def test_an_idle_root_costs_the_others_no_full_scan(world, run):
    make_cache(world)
    world.policy(FILES + 'root = "@/data/*"')
    world.file("data/idle/last", 99 * DAY)
    run()
    world.file("data/a/old", 99 * DAY)
    assert "spares the newest" in run.like_a_full_scan().warnings[0]
    assert paths(world, run(), "deleted") == ["a/old"]
    assert (run.scans, "a/w" in run.read, len(world.files())) == (1, False, 25)


def test_a_problem_that_is_not_about_times_costs_no_full_scan(world, run):
    make_cache(world, 'min_keep = 0\nexclude = "*.tmp"')
    world.file("data/c/x.TMP", 99 * DAY)
    run()
    world.file("data/old", 99 * DAY)
    assert [each.kind for each in run.like_a_full_scan().problems] == ["near-miss"]
    assert paths(world, run(), "deleted") == ["old"]
    assert (run.scans, run.read, len(world.files())) == (1, {"c", *NEWEST}, 25)


def test_a_standing_alarm_costs_one_scan_until_it_ends(world, run):
    make_cache(world, 'min_keep = 0\nexpect_every = "1d"')
    run()
    assert [each.kind for each in run().problems] == ["producer-stopped"]
    assert (run.scans, run.read) == (1, ALL)
    world.file("data/b/z/new")
    assert (run().problems, run.read) == ((), ALL)
    run()
    assert run.read <= NEWEST


def test_names_with_dates(world, run):
    world.policy('name_format = "%Y/%j/app-%H.log"\nmax_age = "30d"\ntimezone = "UTC"\nmin_keep = 0')
    days = [time.strftime("%Y/%j", time.gmtime(world.now - age * DAY)) for age in (40, 9, 8, 7, 6)]
    for day in days:
        for hour in range(10, 14):
            world.file(f"data/{day}/app-{hour}.log")
    assert run().deleted == 4
    run()
    assert run.like_a_full_scan().total == 16
    assert run.read == {days[-1]}


def test_a_directory_that_several_visits_share(world, run, monkeypatch):
    monkeypatch.setattr(*seams.files_per_listing.place, 2)
    make_cache(world, 'min_keep = 0\naction = "compress"')
    run()
    world.link("data/link", "a/w/two")
    assert run.like_a_full_scan().total == 24
    assert run.read == NEWEST


def test_a_dry_run_writes_no_index(world, run):
    make_cache(world)
    run(execute=False)
    assert run.files == []
    run()
    world.file("data/a/x/new")
    before = world.snapshot()
    run(execute=False)
    assert (world.snapshot(), run.read) == (before, {"a/x", *NEWEST})


def test_a_directory_that_has_just_changed_is_not_noted(world, run):
    make_cache(world)
    run.ahead = 1
    run()
    assert run.files == []


def test_every_directory_is_read_within_a_week_and_none_twice(world, run):
    make_cache(world)
    run()
    read = []
    for _ in range(7):
        run.ahead += DAY
        run()
        read += run.read - NEWEST
    assert sorted(read) == sorted(ALL - NEWEST)


def test_a_backdated_file_goes_within_a_week_or_in_a_full_run(world, run):
    make_cache(world)
    run()
    world.age("data/a/w/one", 99 * DAY)
    assert run().deleted == 0
    assert run(execute=False, incremental=False).deleted == 1
    run.ahead += 7 * DAY
    assert paths(world, run(), "deleted") == ["a/w/one"]


def test_a_clock_that_steps_back_voids_the_index(world, run):
    make_cache(world)
    run.ahead = HOUR
    run()
    run.ahead = 10
    run()
    assert run.read == ALL


@pytest.mark.parametrize("keys", ["", "min_keep = 3"])
def test_backdated_files_satisfy_no_floor(world, run, keys):
    make_cache(world, keys)
    run()
    for name in world.files():
        world.age(f"data/{name}", 99 * DAY)
    world.file("data/last", 40 * DAY)
    run.like_a_full_scan()
    run()
    assert "last" in world.files()


def test_a_file_that_is_written_in_place_raises_no_false_alarm(world, run):
    make_cache(world, 'expect_every = "245h"')
    assert run().problems == ()
    run.ahead += 2 * HOUR
    assert run(execute=False).problems
    world.file("data/a/w/one")
    assert run().problems == ()


def test_a_doubt_sees_the_sizes_of_today(world, run):
    world.policy(FILES + "min_keep = 1")
    for day in range(1, 10):
        world.file(f"data/2026-03-0{day}/dump.sql", (10 - day) * DAY, bytes(50_000))
    run()
    world.file("data/2026-03-01/dump.sql", content=b"")
    assert [each.kind for each in run.like_a_full_scan().problems] == ["bad-item"]


def test_a_marker_that_appears_above_skipped_directories(world, run):
    make_cache(world, "min_keep = 13")
    run()
    world.file("data/a/.sweeper-keep")
    world.file("data/old", 99 * DAY)
    assert [each.guard for each in run.like_a_full_scan().aborts] == ["min-keep"]


def test_a_hold_costs_only_its_own_directories(world, run):
    make_cache(world)
    run()
    world.file("data/a/x/old", 99 * DAY)
    world.file("data/a/x/held", 99 * DAY)
    sweeper.hold(sweeper.load_config(world.config_file), world / "data/a/x/held")
    result = run.like_a_full_scan()
    assert (paths(world, result, "deleted"), paths(world, result, "skipped")) == (["a/x/old"], ["a/x/held"])
    assert run.read == {"a/x", *NEWEST}


def test_a_hold_on_the_newest_items_costs_no_second_scan(world, run):
    make_cache(world, "min_keep = 2")
    sweeper.hold(sweeper.load_config(world.config_file), world / "data/b")
    run()
    world.file("data/old", 99 * DAY)
    assert paths(world, run(), "deleted") == ["old"]
    assert (run.scans, "a/w" in run.read, len(world.files())) == (1, False, 24)


def test_an_old_link_stays_for_a_file_in_a_skipped_directory(world, run):
    make_cache(world)
    world.policy('match = ["*/*/*", "link"]\nmax_age = "30d"\nmin_keep = 0')
    run()
    world.link("data/link", "a/w/two", 99 * DAY)
    assert run.like_a_full_scan().deleted == 0
    assert run.read == NEWEST


def test_an_emptied_directory_is_pruned_through_a_skipped_one(world, run):
    make_cache(world, "min_keep = 0\nprune_empty_dirs = true")
    world.file("data/c/d/e/soon", 30 * DAY - 12)
    run()
    run.ahead += 3
    assert paths(world, run(), "pruned") == ["c", "c/d", "c/d/e"]
    assert "a/w" not in run.read


def test_an_old_directory_item_with_young_contents_is_read_once(world, run):
    world.policy(TREES)
    for number in range(8):
        world.tree(f"data/{number}", 99 * DAY)
        world.file(f"data/{number}/lib/core.so", (20 - number) * DAY + number**3 * 997)
    world.file("data/0/lib/core.so", 30 * DAY - 12)
    run()
    run.ahead += 3
    assert run.like_a_full_scan().total == 8
    assert {path[0] for path in run.read} == set("034567")
    assert paths(world, run(), "deleted") == ["0"]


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


@pytest.mark.root
def test_an_overlay_is_read_in_full(world, run, mounts):
    make_cache(world, prefix="lower")
    mounts.overlay(world / "lower", "data")
    run()
    assert (run().total, run.read, run.files) == (24, ALL, [])


def test_the_verifier_lets_no_unread_item_go(world, run):
    make_cache(world)
    run()

    def take_all_unread(plan, *_, **__):
        for listing, span in plan.roots[0].inventory.spans():
            plan.roots[0].delete_mask[span.start] |= bool(listing.unread)

    verify, found = seams.verifier.get(), []

    def verifier(plan, **options):
        take_all_unread(plan)
        found.append(verify(plan, **options))
        return found[-1]

    with seams.verifier.replaced(verifier):
        assert run().deleted == 0
    assert found == [f"an item that this run has not read would go in {world / 'data'}", None]


def test_the_commands(world):
    make_cache(world)
    settled = "seams.racy_seconds.set(0)"
    world.run("--execute", patch=settled)
    world.age("data/a/w/one", 99 * DAY)
    for arguments in (["--incremental"], ["run", "--incremental"]):
        assert world.run(*arguments).names("DRY-RUN") == []
    assert world.run().names("DRY-RUN") == ["one"]

    adhoc = ["--root", world / "data", "--match", "**/t*", "--type", "file", "--max-age", "90d", "--execute"]
    world.run(*adhoc, patch=settled)
    assert len(world.names("state/index")) == 2
    world.run(*adhoc, "--incremental", patch=settled)
    assert len(world.names("state/index")) == 4
