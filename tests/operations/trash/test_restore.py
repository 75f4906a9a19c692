"""`sweeper restore` brings back exactly what was asked for, as it was."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

import sweeper
from tests.support.trash import KEYS, entries, state_of, trash_reports
from tests.support.world import DAY, targets

NESTED = KEYS + 'match = "**/*.log"\ntype = "file"\nprune_empty_dirs = true\n'


def test_the_last_run_is_undone_and_the_same_rule_cannot_repeat_it(world):
    before = trash_reports(world)
    snapshot = world.snapshot()
    dry = world.run("restore", "-p", "p", "--run", "last")
    assert world.snapshot() == snapshot
    real = world.run("restore", "-p", "p", "--run", "last", "--execute")
    assert dry.names("DRY-RUN would restore") == real.names("RESTORED") == ["old-0", "old-1", "old-2"]
    assert targets(world.audit(), "RESTORED") == real.targets("RESTORED")
    assert state_of(world / "data") == before
    assert world.names("data/.sweeper-trash") == []
    assert world.run("--execute").names("SKIPPED (hold") == ["old-0", "old-1", "old-2"]
    soon, later = ((datetime.now(UTC) + timedelta(days)).isoformat() for days in (6.9, 7.1))
    assert "old-0" not in world.run("--now", soon).names("DRY-RUN would")
    assert "old-0" in world.run("--now", later).names("DRY-RUN would")


def test_only_the_named_path_comes_back_however_it_is_spelt(world):
    odd = world.file(os.fsdecode(b"data/a\nb\xff"), 9 * DAY)
    trash_reports(world)
    world.run("restore", "old-0", "--execute", cwd=world / "data")
    world.run("restore", f"{world.path}/data/a\\nb\\xff", "--execute")
    world.run("restore", entries(world)[f"{world.path}/data/old-1"], "--execute")
    assert list(state_of(world / "data")) == [odd.name, "new", "old-0", "old-1"]


def test_a_directory_restores_what_was_beneath_it(world):
    world.policy(NESTED)
    for name in ("a/x.log", "a/deep/y.log", "ab/z.log"):
        world.file(f"data/{name}", 9 * DAY)
    world.file("data/new.log")
    world.run("--execute")
    assert world.run("restore", "data/a/", "data/a/deep", "--execute").names("RESTORED") == ["x.log", "y.log"]
    assert list(entries(world)) == [f"{world.path}/data/ab/z.log"]


@pytest.mark.root
def test_missing_parents_are_made_as_they_were(world):
    world.policy(NESTED)
    world.file("data/a/b/x.log")
    world.file("data/new.log")
    world.give_to(4711, "data/a/b")
    (world / "data/a").chmod(0o2751)
    world.age("data/a", 9 * DAY)
    before = state_of(world / "data")
    world.run("--execute")
    assert not (world / "data/a").exists()
    world.run("restore", "--since", "1h", "--execute")
    assert state_of(world / "data") == before


def test_companions_come_back_with_their_item_or_not_at_all(world):
    world.policy(KEYS + 'match = "*.tar"\ncompanions = ["{name}.sum"]')
    for name in ("a.tar", "a.tar.sum", "b.tar", "b.tar.sum"):
        world.file(f"data/{name}", 9 * DAY)
    world.file("data/new.tar")
    world.run("--execute")
    world.file("data/b.tar.sum", content=b"another")
    ran = world.run("restore", "data/a.tar", "data/b.tar", "--execute", code=1)
    assert (ran.names("RESTORED"), ran.names("FAILED")) == (["a.tar", "a.tar.sum"], ["b.tar", "b.tar.sum"])
    assert list(state_of(world / "data")) == ["a.tar", "a.tar.sum", "b.tar.sum", "new.tar"]


@pytest.mark.parametrize("takers", [["*"], ["*.sum", "*.tar"]])
def test_a_companion_that_another_policy_trashed_comes_back_with_its_item(world, takers):
    for name in ("a.tar", "a.tar.sum", "b.tar", "b.tar.sum"):
        world.file(f"data/{name}", 9 * DAY)
    others = "".join(
        f'[policy.q{number}]\nroot = "@/data"\nmatch = "{match}"\nmin_keep = 0\n{KEYS}'
        for number, match in enumerate(takers)
    )
    world.config(others)
    world.run("--execute")
    world.policy(f'match = "*.tar"\ncompanions = ["{{name}}.sum"]\nmax_age = "30d"\n{others}')
    assert world.run("trash", "--empty", "data/a.tar").out.count("would delete") == 1
    assert world.run("restore", "data/a.tar", "--execute").names("RESTORED") == ["a.tar", "a.tar.sum"]
    world.file("data/b.tar.sum", content=b"another")
    assert world.run("restore", "data/b.tar", "--execute").names("RESTORED") == ["b.tar"]
    assert (world / "data/b.tar.sum").read_bytes() == b"another"


def test_the_newest_version_wins_and_an_older_one_is_chosen_by_run(world):
    trash_reports(world, 1)
    world.file("data/old-0", 9 * DAY, b"second")
    world.run("--execute")
    first = world.run("trash", "--json").json()["policies"]["p"]["runs"][-1]["id"]
    assert "trashed 2 times" in world.run("restore", "data/old-0", "--execute").err
    world.run("restore", "--run", first, "--to", "elsewhere/deep", "--execute")
    assert (world / "data/old-0").read_bytes() == b"second"
    assert (world / "elsewhere/deep/old-0").read_bytes() == b"report 0"


def test_a_path_inside_a_trashed_directory_is_told_where_to_find_it(world):
    world.tree("data/build", 9 * DAY)
    trash_reports(world, 0)
    ran = world.run("restore", "data/build/lib/core.so", "--execute", code=1)
    assert f"{entries(world)[f'{world.path}/data/build']}/lib/core.so" in ran.err
    assert "is not in the trash" in world.run("restore", "data/build/never", code=1).err
    assert not (world / "data/build").exists()


def test_it_needs_neither_the_state_nor_the_policy(world):
    before = trash_reports(world)
    shutil.rmtree(world.state_dir)
    world.run("restore", "data/old-0", "--execute")
    shutil.rmtree(world.state_dir)
    world.config("")
    world.run("restore", "data", "--execute")
    assert state_of(world / "data") == before


def test_restoring_inside_another_policys_item_does_not_renew_it(world):
    world.policy(NESTED + '[policy.outer]\nroot = "@/data"\nmax_age = "30d"')
    world.tree("data/build", 9 * DAY, files=("app", "logs/x.log", "logs/keep"))
    world.file("data/new.log")
    assert world.run("--execute", "-p", "p").names("TRASHED") == ["x.log"]
    world.run("restore", "--run", "last", "--execute")
    times = [os.stat(world / "data/build" / path).st_mtime for path in (".", "logs", "logs/x.log")]
    assert times == pytest.approx([world.now - 9 * DAY] * 3, abs=1)


def test_since_leaves_what_was_trashed_earlier(world):
    trash_reports(world)
    assert "nothing in the trash matches" in world.run("restore", "--since", "tomorrow", "--execute", code=1).err
    assert len(entries(world)) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "name what to restore"),
        (("-p", "p"), "name what to restore"),
        (("",), "is not a path"),
        (("--run", "last", "--now", "2030-01-01"), "--now only previews"),
        (("--run", "zz"), "no run in the trash has"),
        (("--run", ""), "no run in the trash has"),
        (("--since", "soonish"), "--since"),
        (("--run", "last", "-p", "q"), "there is no policy"),
        (("--run", "last", "--to", "data/new"), "is not a directory"),
        (("--run", "last", "--to", "data/.sweeper-trash/x"), "is in a trash"),
    ],
)
def test_a_request_that_makes_no_sense_restores_nothing(world, arguments, message):
    trash_reports(world, 1)
    assert message in world.run("restore", *arguments, "--execute", code=2).err
    assert len(entries(world)) == 1


def test_the_api_restores_only_when_told_to(world):
    before = trash_reports(world)
    config, path = sweeper.load_config(world.config_file), world / "data/old-0"
    assert sweeper.restore(config, path).restored == (str(path),)
    assert sweeper.restore(config, [], run="last", execute=True).restored == ()
    assert not path.exists()
    assert not sweeper.restore(config, world / "data/never").ok
    with pytest.raises(TypeError, match="execute"):
        sweeper.restore(config, path, execute="no")
    done = sweeper.restore(config, policy="p", run="last", execute=True)
    assert done.ok and state_of(world / "data") == before
    assert {hold.until for hold in sweeper.holds(config)} == {done.held_until}


LOGS_AND_BUILDS = f"""{KEYS}match = "*/*.log"\nmin_keep = 0\nprune_empty_dirs = true
[policy.builds]\nroot = "@/data"\nmax_age = "10d"\nmin_keep = 0\ntrash = "7d"
"""


def restore_all(world, code=0):
    """A dry run, and a real one that must agree with it."""
    dry, real = (world.run("restore", "--since", "1h", *mode, code=code) for mode in ((), ("--execute",)))
    assert dry.targets("DRY-RUN would restore") == real.targets("RESTORED")
    assert dry.targets("FAILED") == real.targets("FAILED")
    return real


def test_a_directory_comes_back_before_what_another_policy_had_taken_out_of_it(world):
    world.policy(LOGS_AND_BUILDS)
    world.tree("data/b1", 20 * DAY, files=("app", "x.log"))
    world.run("--execute")
    world.tree("data/b2", 5 * DAY, files=("app", "y.log"))
    world.run("--execute")
    assert world.names("data/b2") == ["app"] and not (world / "data/b1").exists()
    restore_all(world)
    assert world.files() == ["b1/app", "b1/x.log", "b2/app", "b2/y.log"]


@pytest.mark.parametrize(("order", "stays"), [(("p", "builds"), "x.log"), (("builds", "p"), "b1")])
def test_a_dry_run_sees_that_one_entry_will_be_in_the_way_of_another(world, order, stays):
    world.policy(LOGS_AND_BUILDS)
    for name in order:
        world.file("data/b1/x.log", content=name.encode())
        world.age("data/b1", 20 * DAY)
        world.run("--execute", "-p", name)
    assert restore_all(world, code=1).names("FAILED") == [stays] == list(map(os.path.basename, entries(world)))
    assert (world / "data/b1/x.log").read_text() == order[1]


@pytest.mark.parametrize("clock", ["ctime", "mtime"])
def test_a_restore_warns_if_it_makes_its_items_the_newest(world, clock):
    world.policy(f'keep_last = 1\ntrash = "7d"\nage_from = "{clock}"')
    world.file("data/b1", DAY)
    world.file("data/b2")
    assert world.sweep("run").names("TRASHED") == ["b1"]
    assert ("p ranks by ctime" in restore_all(world).err) == (clock == "ctime")
    assert not world.sweep("run").targets("TRASHED") and world.files() == ["b1", "b2"]


def test_repeating_run_last_restores_nothing_more(world):
    trash_reports(world, count=1)
    for name in ("second", "third"):
        world.file(f"data/{name}", 9 * DAY)
        world.run("--execute")
        assert world.run("restore", "--run", "last", "--execute").names("RESTORED") == [name]
        for mode in ("--dry-run", "--execute"):
            assert "nothing of the last run is left" in world.run("restore", "--run", "last", mode, code=1).err
    assert world.names() == [".sweeper-trash", "new", "second", "third"]
    assert world.run("restore", "data/old-0", "--execute").names("RESTORED") == ["old-0"]
