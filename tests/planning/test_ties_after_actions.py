"""Sets, chains and companions still hold once their members are compressed or moved."""

from itertools import pairwise

import pytest

from tests.stores.files.trash.helpers import in_trash, later
from tests.support.world import DAY

AGES = {"1-full.tar": 20, "2-inc.tar": 19, "3-inc.tar": 12, "4-full.tar": 2, "5-inc.tar": 1}
OLD, NEW = list(AGES)[:3], list(AGES)[3:]
COMPRESS, MOVE = 'action = "compress"\n', 'action = "move"\nmove_to = "@/archive"\n'
CHAINS = 'match = "*.tar"\nchain_start = "*-full.tar"\n'
DELETER = '[policy.d]\nroot = ["@/data", "@/archive"]\ntype = "file"\nmax_age = "15d"\nmin_keep = 0\n'
ACTIONS = pytest.mark.parametrize("action", [COMPRESS, MOVE], ids=["compress", "move"])


def backups(world, keys, ages=AGES):
    (world / "archive").mkdir()
    world.policy(keys)
    for name, days in ages.items():
        world.file(f"data/{name}", days * DAY, bytes(1 << 16))


def everywhere(world):
    return sorted(name.removesuffix(".gz") for name in world.names() + world.names("archive"))


@ACTIONS
@pytest.mark.parametrize("run", ["policy", "ad hoc"])
def test_a_policy_without_chains_takes_a_full_backup_only_with_its_incrementals(world, action, run):
    backups(world, f'{CHAINS}max_age = "5d"\n{action}{DELETER}')
    ran = world.run("-p", "p", "--execute")
    assert ran.names("COMPRESSED") + ran.names("MOVED") == OLD
    place = "data" if action == COMPRESS else "archive"
    arguments = ["-p", "d"] if run == "policy" else ["--root", place, "--max-age", "15d", "--min-keep", "0"]
    assert len(world.run(*arguments, "--execute").names("SKIPPED (policy: an item of policy p stays")) == 2
    assert everywhere(world) == list(AGES)
    assert len(world.run(*arguments, "--execute", patch=later(4)).names("DELETED")) == 3
    assert everywhere(world) == NEW


@ACTIONS
def test_nor_does_it_split_a_set(world, action):
    ages = {"a-1.tar": 20, "b-1.tar": 20, "a-2.tar": 20, "b-2.tar": 10, "a-3.tar": 1, "b-3.tar": 1}
    backups(world, f'name_format = "{{part}}-{{id}}.tar"\nset_by = "id"\nmax_age = "5d"\n{action}{DELETER}', ages)
    assert len(world.run("--execute").names("DELETED")) == 2
    assert everywhere(world) == ["a-2.tar", "a-3.tar", "b-2.tar", "b-3.tar"]


def test_nor_does_it_take_the_companion_of_a_moved_item(world):
    keys = f'match = "*.tar"\ncompanions = "{{name}}.sum"\nmax_age = "5d"\nmin_keep = 0\n{MOVE}{DELETER}'
    backups(world, keys, {"a.tar": 20, "a.tar.sum": 20, "b.tar": 10, "b.tar.sum": 20})
    assert world.run("--execute").names("DELETED") == ["a.tar", "a.tar.sum"]
    assert world.names("archive") == ["b.tar", "b.tar.sum"]


def test_chains_are_followed_from_each_of_several_roots(world):
    ages = {f"{host}/{name}": days for host in "ab" for name, days in AGES.items()}
    deleter = '[policy.d]\nroot = "@/archive"\nmatch = "**/*"\ntype = "file"\nmax_age = "15d"\nmin_keep = 0'
    backups(world, f'root = "@/data/*"\n{CHAINS}max_age = "5d"\n{MOVE}{deleter}', ages | {"a/3-inc.tar": 18})
    world.run("--execute")
    assert world.names("archive/a") == [] and world.names("archive/b") == OLD


@pytest.mark.parametrize("keys", ['max_age = "99d"\ntrash = "1d"\n', f'max_age = "5d"\n{COMPRESS}'], ids=["kept", "gz"])
@pytest.mark.parametrize("stops", [["data", "archive"], ["data", "between", "archive"]], ids=["one move", "two"])
def test_a_chain_is_followed_through_the_moves_of_other_policies(world, keys, stops):
    (world / "between").mkdir()
    mover = '[policy.to-{1}]\nroot = "@/{0}"\naction = "move"\nmove_to = "@/{1}"\nmax_age = "5d"\nmin_keep = 0\n'
    backups(world, CHAINS + keys + "".join(mover.format(*each) for each in pairwise(stops)) + DELETER)
    assert not world.run("--execute").names("DELETED") and len(world.names("archive")) == 3
    assert len(world.run("-p", "d", "--execute", patch=later(4)).names("DELETED")) == 3
    assert everywhere(world) == NEW


def test_an_archive_in_a_closed_area_is_still_cleaned(world):
    area = '[areas]\nevidence_keep = ["@/archive"]'
    backups(world, f'{CHAINS}max_age = "5d"\n{MOVE}{DELETER.replace("15d", "9d")}allow_tier = "evidence_keep"\n{area}')
    for name in OLD:
        (world / "data" / name).rename(world / "archive" / name)
    assert world.run("-p", "d", "--execute").names("DELETED") == OLD and everywhere(world) == NEW


def test_a_chain_that_is_compressed_in_part_is_still_one(world):
    backups(world, f'{CHAINS}max_age = "5d"\n{COMPRESS}{DELETER}')
    world.run("hold", "data/1-full.tar")
    assert world.run("-p", "p", "--execute").names("COMPRESSED") == OLD[1:]
    world.run("release", "data/1-full.tar")
    world.file("data/other.zip", 16 * DAY)
    assert world.run("-p", "d", "--execute").names("DELETED") == ["other.zip"]
    assert everywhere(world) == list(AGES)


@ACTIONS
def test_the_chain_holds_in_the_trash_of_the_other_policy(world, action):
    backups(world, f'{CHAINS}max_age = "5d"\n{action}{DELETER.replace("15d", "9d")}trash = "1d"')
    held = world.run("--execute").targets("TRASHED")
    world.run("hold", *(path for path in held if "2-inc" in path))
    assert len(world.run("trash", "--empty", "--execute").names("DELETED")) == 1
    left = {*in_trash(world), *in_trash(world, "archive/.sweeper-trash")}
    assert sorted(name.removesuffix(".gz") for name in left) == OLD[:2]


@pytest.mark.parametrize("keeping", ["hold", "keep_first = 1"])
def test_a_chain_moves_whole_or_not_at_all(world, keeping):
    backups(world, f'{CHAINS}max_age = "5d"\n{MOVE}{"" if keeping == "hold" else keeping}')
    if keeping == "hold":
        world.run("hold", "data/1-full.tar")
    assert world.run("--execute").names("SKIPPED (chain: moving would part it") == OLD[1:]
    assert world.names() == list(AGES) and not world.names("archive")
    ran = world.run("--execute", patch="seams.moving_whole_chains.set(seams.gate_of_links.get())", code=3)
    assert "would move without what it builds on" in ran.out and world.names() == list(AGES)


@pytest.mark.parametrize(("held", "moved"), [(None, OLD), ("1-full.tar", NEW)])
def test_a_limit_moves_the_oldest_chain_that_can_go_whole(world, held, moved):
    backups(world, f'{CHAINS}max_total_size = "320KiB"\n{MOVE}', AGES | {"6-full.tar": 0.5})
    if held:
        world.run("hold", f"data/{held}")
    assert "missed" not in world.run("--execute").out
    assert world.names("archive") == moved and everywhere(world) == [*AGES, "6-full.tar"]


@pytest.mark.parametrize(
    "keys",
    [
        'match = "**/*.tar"\ntype = "file"\nchain_start = "*-full.tar"',
        'match = "db/*"\nexclude = "db/*.log"\nchain_start = "db/*-full.tar"',
        'name_format = "{host}/{number}-*.tar"\ngroup_by = "host"\nchain_start = "*-full.tar"',
        f'root = "@/data/*"\n{CHAINS}',
        f'root = "@/d*"\n{CHAINS.replace("*.tar", "*/*.tar", 1)}',
    ],
    ids=["any depth", "anchored", "name_format", "glob", "glob above"],
)
def test_a_chain_is_followed_from_a_root_above_the_movers(world, keys):
    mover = f'[policy.m]\nroot = "@/data/db"\n{MOVE}max_age = "5d"\nmin_keep = 0\n'
    deleter = DELETER.replace('"@/data", ', "")
    backups(world, f'{keys}\nmax_age = "99d"\n{mover}{deleter}', {f"db/{name}": days for name, days in AGES.items()})
    assert world.run("-p", "m", "--execute").names("MOVED") == OLD
    world.file("archive/other.log", 16 * DAY)
    assert world.run("-p", "d", "--execute").names("DELETED") == ["other.log"] and world.names("archive") == OLD
    assert world.run("-p", "d", "--execute", patch=later(4)).names("DELETED") == OLD
    assert world.names("data/db") == NEW


@pytest.mark.parametrize("keys", [CHAINS, f'{CHAINS.replace("*.tar", "*/*.tar", 1)}exclude = "db"\n'])
def test_nothing_is_tied_in_an_archive_of_what_the_policy_does_not_select(world, keys):
    mover = f'[policy.m]\nroot = "@/data/db"\n{MOVE}max_age = "5d"\nmin_keep = 0\n'
    backups(world, f'{keys}max_age = "99d"\n{mover}{DELETER}', {f"db/{name}": days for name, days in AGES.items()})
    assert world.run("--execute").names("DELETED") == OLD[:2] and world.names("archive") == OLD[2:]


@pytest.mark.parametrize(
    ("size", "trailer", "deleted"),
    [(0, None, 0), (9999, None, 0), (10000, None, 2), (1 << 16, bytes(4), 2)],
    ids=["empty", "too small", "valid", "size wraps around"],
)
def test_a_failed_full_backup_starts_no_chain_once_it_is_compressed(world, size, trailer, deleted):
    ages = {"1-full.tar": 20, "2-inc.tar": 19, "4-inc.tar": 12, "5-full.tar": 2}
    backups(world, f'{CHAINS}valid_min_size = "10KB"\nmax_age = "5d"\n{COMPRESS}{DELETER}', ages)
    world.file("data/3-full.tar", 13 * DAY, bytes(size))
    assert len(world.run("-p", "p", "--execute").names("COMPRESSED")) == 4
    if trailer:  # as if it had a multiple of 4 GiB
        world.file("data/3-full.tar.gz", 13 * DAY, (world / "data/3-full.tar.gz").read_bytes()[:-4] + trailer)
    assert world.run("-p", "d", "--execute").names("DELETED") == ["1-full.tar.gz", "2-inc.tar.gz"][:deleted]
    assert everywhere(world) == sorted([*ages, "3-full.tar"])[deleted:]
    world.run("-p", "d", "--execute", patch=later(4))
    assert everywhere(world) == ["5-full.tar"]


SETS = 'match = "*.tar"\nname_format = "{id}-{part}.tar"\nset_by = "id"\n'
PARTS = {"1-db.tar": 20, "1-files.tar": 20}


@ACTIONS
@pytest.mark.parametrize(
    ("keys", "ages", "matches", "is_endless"),
    [
        (SETS, PARTS, ["*-db.*", "*-files.*"], True),
        (SETS, PARTS, ["*-db.*", "*"], False),
        (CHAINS, AGES, ["*-full.*"], True),
        (CHAINS, AGES, ["*-full.*", "*-inc.*"], False),
    ],
    ids=["parts of a set", "a part and the whole", "only full backups", "and the incrementals"],
)
def test_ties_that_no_policy_can_take_whole_are_reported(world, action, keys, ages, matches, is_endless):
    root = "data" if action == COMPRESS else "archive"
    deleter = '[policy.d{}]\nroot = "@/{}"\nmatch = "{}"\nmax_age = "9d"\nmin_keep = 0\n'
    deleters = "".join(deleter.format(number, root, match) for number, match in enumerate(matches))
    backups(world, f'{keys}max_age = "5d"\nmin_keep = 0\n{action}{deleters}', ages)
    assert ("due items can never go" in world.run("--execute").out) == is_endless
    world.run("--execute")
    assert everywhere(world) == [name for name, days in ages.items() if is_endless or days < 9]
    assert ("policy-conflict" in world.run("status").out) == is_endless


def test_a_member_that_is_yet_to_be_compressed_is_no_conflict(world):
    backups(world, f'{CHAINS}max_age = "5d"\n{COMPRESS}{DELETER}match = "*.gz"')
    world.run("hold", "data/1-full.tar")
    world.run("-p", "p", "--execute")
    world.run("release", "data/1-full.tar")
    world.file("data/3-more.tar", 3 * DAY)
    ran = world.run("-p", "d", "--execute")
    assert ran.names("SKIPPED (policy") == ["2-inc.tar.gz"] and "never go" not in ran.out
