"""`larger_than`, `smaller_than`, `owner` and `exclude_owner`."""

import os
import pwd

import pytest

from sweeper.config.edits import can_only_take_less
from sweeper.config.load import load_config
from sweeper.errors import ConfigError
from tests.support.meddling import between_plan_and_removal
from tests.support.recipes import LATER, use_recipe
from tests.support.world import DAY

OLD = 40 * DAY
DUE = 'max_age = "7d"\nmin_keep = 0\n'


def sized(world, path, size, age=OLD):
    os.truncate(world.file(path), size)
    return world.age(path, age)


def loaded(world, keys):
    world.policy(DUE + keys)
    return load_config(str(world.config_file)).policies["p"]


def test_the_recipe_for_core_dumps_takes_only_large_old_ones(world):
    use_recipe(world, "cores")
    for directory in ("", "a/", "b/c/"):
        for name, size, age in (("big", 10**8 + 1, OLD), ("exact", 10**8, OLD), ("new", 10**9, 0)):
            sized(world, f"var/crash/{directory}core.{name}", size, age)
    assert "100,000,000 bytes" in (said := world.run("explain", world / "var/crash/a/core.exact").out)
    assert "larger_than = 100MB" in " ".join(said.split())
    assert world.run("forecast", "--json").json()["policies"]["cores"]["present"]["items"] == 6
    assert world.sweep("run").names("DELETED") == ["core.big"] * 3
    assert sorted(map(os.path.basename, world.files("var/crash"))) == ["core.exact"] * 3 + ["core.new"] * 3


def test_a_directory_has_its_trees_size_and_one_left_out_fills_no_slot(world):
    world.policy('larger_than = "1KB"\nkeep_last = 2\nmax_age = "7d"')
    for name, size, age in (("a", 600, 50), ("b", 600, 40), ("c", 600, 30), ("old", 500, 60), ("d", 1, 1), ("e", 1, 2)):
        sized(world, f"data/{name}/one", size)
        sized(world, f"data/{name}/sub/two", size)
        world.age(f"data/{name}", age * DAY)
    assert "which has 1000 B" in " ".join(world.run("explain", world / "data/old/sub/two").out.split())
    world.sweep("run")
    assert world.names() == ["b", "c", "d", "e", "old"]


@pytest.mark.parametrize(("keys", "left"), [('smaller_than = "1B"', "full"), ('larger_than = "0B"', "empty")])
def test_empty_files_can_be_told_from_others(world, keys, left):
    world.policy(DUE + keys)
    sized(world, "data/empty", 0)
    sized(world, "data/full", 1)
    world.sweep("run")
    assert world.names() == [left]


@pytest.mark.root
def test_the_recipe_for_one_user_leaves_whatever_has_anothers_file(world):
    use_recipe(world, "web-spool")
    for name in ("own-tree", "mixed", "other-tree"):
        world.tree(f"srv/spool/{name}", OLD)
    world.file("srv/spool/own", OLD)
    world.file("srv/spool/other", OLD)
    for name in ("own", "own-tree", "mixed", "other-tree/app.bin"):
        world.give_to(pwd.getpwnam("www-data").pw_uid, f"srv/spool/{name}")
    os.chown(world / "srv/spool/mixed/lib/core.so", 4001, -1)
    assert "It belongs to root." in world.run("explain", world / "srv/spool/other").out
    assert "(excluded: contains mixed/lib/core.so, which belongs to uid 4001)" in world.sweep("run", patch=LATER).out
    assert world.names("srv/spool") == ["mixed", "other", "other-tree"]


@pytest.mark.root
def test_an_item_stays_with_a_companion_that_is_another_owners(world):
    world.policy('owner = 0\ncompanions = "{name}.sig"\nmax_age = "1d"\nmin_keep = 0')
    for name in ("a", "a.sig", "b", "b.sig"):
        world.file(f"data/{name}", OLD)
    os.chown(world / "data/a.sig", 4001, -1)
    world.sweep()
    assert world.names() == ["a", "a.sig"]


@pytest.mark.root
@pytest.mark.parametrize(
    ("keys", "given", "stays"),
    [
        ("", "a", "a"),
        ('match = "**"\ntype = "file"', "t/app.bin", "t/app.bin"),
        ("", "t", "t/app.bin"),
        ("", "t/lib/core.so", "t/app.bin"),
        ('companions = "{name}.sum"', "a.sum", "a"),
        ('trash = "7d"', "a", "a"),
    ],
)
def test_what_changes_hands_after_the_plan_stays(world, keys, given, stays):
    world.policy(f"{DUE}exclude_owner = 4001\n{keys}")
    for name in ("a", "a.sum", "b"):
        world.file(f"data/{name}", OLD)
    world.tree("data/t", OLD)
    ran = world.run("run", "--execute", patch=between_plan_and_removal(f"os.chown('data/{given}', 4001, -1)"))
    assert ran.targets("SKIPPED")
    assert stays in world.files() and "b" not in world.files()


def test_a_review_policy_claims_only_what_passes_its_filter(world):
    world.policy(f'{DUE}\n[policy.big]\nroot = "@/data"\nreview = true\nlarger_than = "1KB"\n{DUE}')
    for name, size in (("big", 2000), ("small", 10), ("big-tree/x", 2000), ("small-tree/x", 10)):
        sized(world, f"data/{name}", size)
    world.age("data", OLD)
    assert world.sweep("run", "--policy", "p").names("SKIPPED (review") == ["big", "big-tree"]
    assert world.names() == ["big", "big-tree"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('owner = "no-such-user"', "not a user on this host"),
        ('exclude_owner = ["root", "no-such-user"]', "not a user on this host"),
        ("owner = -1", "not a user"),
        ("owner = true", "not a user"),
        ("owner = []", "name a user"),
        ('owner = "root"\nexclude_owner = 0', "nothing is selected"),
        ('larger_than = "2MB"\nsmaller_than = "1MB"', "no size is both"),
        ("larger_than = 100", "no unit"),
        ('type = "empty_dir"\ncompanions = "{name}.sum"', "takes no file"),
        ('type = "empty_dir"\nkind = "worktrees"', "never empty"),
    ],
)
def test_a_filter_that_cannot_work_is_refused(world, keys, message):
    with pytest.raises(ConfigError, match=message):
        loaded(world, keys)


@pytest.mark.parametrize(
    ("wider", "narrower"),
    [
        ("", 'larger_than = "0B"'),
        ('larger_than = "1MB"', 'larger_than = "2MB"'),
        ('smaller_than = "2MB"', 'smaller_than = "1MB"'),
        ("", "owner = 1"),
        ("owner = [1, 2]", "owner = 1"),
        ("exclude_owner = 1", "exclude_owner = [1, 2]"),
    ],
)
def test_only_a_narrower_filter_needs_no_approval(world, wider, narrower):
    def is_gentle(old, new, both):
        return can_only_take_less(loaded(world, f"{both}\n{old}"), loaded(world, f"{both}\n{new}"))

    assert is_gentle(wider, narrower, 'type = "file"')
    assert not is_gentle(narrower, wider, 'type = "file"')
    assert not is_gentle(wider, narrower, 'type = "any"')
    assert not is_gentle(wider, narrower, 'type = "file"\nmax_count = 3')


@pytest.mark.root
@pytest.mark.parametrize("key", ["owner = 1001", 'exclude_owner = "root"'])
def test_pruning_leaves_the_directory_of_an_owner_who_is_not_selected(world, key):
    world.policy(f'{DUE}match = "**"\ntype = "file"\nprune_empty_dirs = true\n{key}')
    for path in ("incoming/a", "incoming/own/b", "own/c"):
        world.file(f"data/{path}", OLD)
        os.chown(world / "data" / path, 1001, -1)
    for path in ("incoming/own", "own"):
        os.chown(world / "data" / path, 1001, -1)
    assert world.sweep("run").names("PRUNED") == ["own", "own"]
    assert (world.names(), world.names("data/incoming")) == (["incoming"], [])
