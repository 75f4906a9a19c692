"""What one policy keeps from another, and from an ad hoc run."""

import sqlite3

import pytest

from tests.support import seams
from tests.support.databases import Db
from tests.support.patches import setting
from tests.support.six_builds import six_builds
from tests.support.world import DAY

EXPIRE = 'max_age = "7d"\nmin_keep = 0\n'
LONG = 'max_age = "99d"\n'
AGES = {"a-new": 1, "m1": 10, "m2": 20, "m3": 30, "old": 40}
ADHOC = ("--root", "data", "--max-age", "7d", "--min-keep", "0")


def other(keys):
    return "\n[policy.q]\n" + ("" if "root =" in keys else 'root = "@/data"\n') + keys


def plant(world, ages=AGES):
    for name, days in ages.items():
        world.file(f"data/{name}", days * DAY)


def is_healthy(world):
    return world.run("status", "--check", "-p", "p", code=None).code == 0


@pytest.mark.parametrize(
    ("ours", "theirs", "stay", "healthy"),
    [
        (EXPIRE, 'match = "m*"\nmax_age = "25d"', "a-new m1 m2", True),
        (EXPIRE + 'match = "m*"', LONG, "a-new old", True),
        (EXPIRE + 'match = "m*"', LONG + 'min_age = "15d"', "a-new m1 old", True),
        (EXPIRE + 'match = "m*"', LONG + "min_keep = 3", "a-new m1 m2 old", True),
        (EXPIRE + 'match = "m*"', LONG + "keep_first = 2", "a-new m3 old", True),
        (EXPIRE, 'max_age = "25d"', "a-new m1 m2", False),
        (EXPIRE, 'max_total_size = "1GB"', "a-new", True),
        ("max_count = 1", 'match = "m*"\nmin_keep = 2\n' + LONG, "a-new m1 m2", True),
        (EXPIRE + "max_count = 3", 'match = "m*"\n' + LONG, "a-new m1 m2", True),
        ('max_total_size = "12KiB"', 'match = "old"\n' + LONG, "a-new m1 old", True),
        (EXPIRE, 'action = "compress"\n' + LONG, "a-new", True),
        (EXPIRE + 'action = "compress"', LONG + 'min_age = "99d"', "a-new m1.gz m2.gz m3.gz old.gz", True),
        (EXPIRE, 'match = "m*"\nmax_age = "1d"\nrequire_file = "absent"', "a-new m1 m2 m3", False),
    ],
)
def test_floors_bind_and_the_narrower_policy_decides(world, ours, theirs, stay, healthy):
    world.policy(ours + other(theirs))
    plant(world)
    world.sweep("-p", "p")
    assert (world.names(), is_healthy(world)) == (stay.split(), healthy)


@pytest.mark.root
def test_min_free_overrides_keep_rules_only_as_far_as_it_must(world, mounts):
    mounts.tmpfs("data", "size=1m")
    world.policy(EXPIRE + 'min_free = "700KiB"' + other('match = "m*"\n' + LONG))
    for number in range(1, 6):
        world.file(f"data/m{number}", (10 + number) * DAY, bytes(100 * 1024))
    world.sweep("-p", "p")
    assert world.names() == ["m1", "m2", "m3"]


def test_a_limit_leaves_the_chain_of_what_stays(world):
    world.policy("max_count = 2" + other('chain_start = "d[13]"\n' + LONG))
    plant(world, {"d1": 6, "d2": 5, "d3": 4, "d4": 3, "d5": 2})
    world.sweep("-p", "p")
    assert world.names() == ["d3", "d4", "d5"]


def test_what_a_doubt_keeps_stays_under_a_limit(world):
    world.policy("max_count = 1" + other("keep_last = 1"))
    for day in range(1, 7):
        world.file(f"data/dump-{day}", day * DAY, bytes(0 if day == 1 else 500_000))
    kept = world.run("-p", "q").names("SKIPPED (bad-item")
    world.sweep("-p", "p")
    assert kept and world.names() == ["dump-1", *kept]


def test_a_series_without_a_valid_item_stays_under_anothers_limit(world):
    world.policy("max_count = 1" + other('keep_last = 2\nvalid_min_size = "1KB"\nmax_age = "5d"'))
    plant(world, {"d1": 9, "d2": 3, "d3": 2})
    world.sweep("-p", "p")
    assert world.names() == ["d1", "d2", "d3"]


def test_an_item_under_anothers_floor_is_no_stray_to_a_limit(world):
    world.policy('max_total_size = "4KiB"\nmin_keep = 1' + other('match = "web*"\n' + LONG))
    plant(world, {"db-9": 30, "web-11": 1})
    world.sweep("-p", "p")
    assert world.names() == ["web-11"]


@pytest.mark.parametrize("before", [LONG, 'max_age = "9d"\nreview = true'])
def test_an_edit_that_waits_for_approval_frees_nothing(world, before):
    narrow = 'match = "m*"\non_change = "confirm"\n'
    world.policy(EXPIRE + other(narrow + before))
    plant(world)
    world.run("--execute")
    world.policy(EXPIRE + other(narrow + 'max_age = "9d"'))
    world.run("--execute")
    assert world.names() == ["a-new", "m1", "m2", "m3"]


@pytest.mark.parametrize(
    ("theirs", "stay", "healthy"),
    [
        ('root = "@/data/*/logs"\n' + LONG, "b4 b5 b6", True),
        ('match = "*/logs/*"\ngroup_by = "parent"\n' + LONG, "b4 b5 b6", True),
        ('match = "*/logs/*"\nkeep_first = 1\n' + LONG, "b1 b4 b5 b6", True),
        ('root = "@/data/*/logs"\nmin_keep = 1\n' + LONG, "b1 b2 b3 b4 b5 b6", False),
    ],
)
def test_a_build_goes_unless_a_floor_keeps_a_part(world, theirs, stay, healthy):
    world.policy(EXPIRE + other(theirs))
    six_builds(world)
    world.sweep("-p", "p")
    assert (world.names(), is_healthy(world)) == (stay.split(), healthy)


@pytest.mark.parametrize(("match", "left"), [("*/logs/*.log", 9), ("**/*", 12)])
def test_protected_builds_can_be_trimmed_but_not_emptied(world, match, left):
    world.policy(f'{EXPIRE}type = "file"\nmatch = "{match}"' + other("keep_last = 6\nmin_keep = 6"))
    six_builds(world, files=("app", "logs/x.log"))
    world.sweep("-p", "p")
    assert len(world.files()) == left and is_healthy(world)


@pytest.mark.parametrize(
    ("theirs", "stay"),
    [
        ('exclude = "m2"\nmin_age = "15d"', "a-new m1 m2"),
        ('match = "m*"\nexclude = "old"', "a-new m1 old"),
        ('match = "*/*"\nexclude = "dump"\nmin_keep = 0', "a-new tree"),
        ('keep_marker = "dump"', "a-new tree"),
    ],
)
def test_an_ad_hoc_run_obeys_protection_unless_told_not_to(world, theirs, stay):
    world.policy(LONG + theirs)
    plant(world)
    world.tree("data/tree", 50 * DAY, files=("dump",))
    world.sweep(*ADHOC)
    assert world.names() == stay.split()
    world.run("hold", "data/a-new")
    world.sweep("--root", "data", "--max-age", "1h", "--min-keep", "0", "--no-config")
    assert world.names() == ["a-new"]


@pytest.mark.parametrize(("theirs", "left"), [('where = "id > 2"', [3, 4]), ("", [1, 2, 3, 4])])
def test_rows_follow_the_same_rules(world, theirs, left):
    db = Db(world).fill(4)
    keys = f'kind = "rows"\ndatabase = "{db.path}"\ntable = "t"\ntime_column = "at"\ntime_format = "unix"\n'
    db.policy(more=f'[policy.q]\n{keys}max_age = "9999d"\n{theirs}')
    world.sweep("-p", "p")
    assert (db.column(), is_healthy(world)) == (left, bool(theirs))


@pytest.mark.parametrize("is_link", [False, True], ids=["a file", "a dangling link"])
def test_a_wildcard_root_that_matches_no_directory_keeps_nothing(world, is_link):
    world.policy(EXPIRE + other('root = "@/data/*"\n' + LONG))
    world.file("data/app/new")
    world.file("data/old", 9 * DAY)
    if is_link:
        world.link("data/link", "gone", 9 * DAY)
    world.sweep("-p", "p")
    assert (world.names(), is_healthy(world)) == (["app"], True)


def test_a_trash_dir_stays_while_it_is_empty(world):
    world.policy(EXPIRE + other('root = "@/spare"\ntrash = "7d"\ntrash_dir = "@/data/bin"\n' + LONG))
    world.tree("data/bin", 9 * DAY, files=())
    assert world.sweep("-p", "p").names("SKIPPED (policy: the trash_dir of q") == world.names() == ["bin"]


def test_a_policy_is_not_scanned_for_items_that_it_cannot_select(world):
    world.policy(EXPIRE + 'match = "m*"' + other('match = "old"\n' + LONG))
    plant(world)
    world.run("--execute", "-p", "p", patch=setting(seams.looking_at_other_policy, None))
    assert world.names() == ["a-new", "old"]


def test_a_held_companion_keeps_its_item_from_an_ad_hoc_run(world):
    world.policy(EXPIRE + 'companions = "{name}.sum"')
    plant(world, dict.fromkeys(("a", "a.sum", "b", "b.sum"), 10))
    world.run("hold", world / "data/a.sum")
    world.sweep(*ADHOC, "--state-dir", world.state_dir, "--audit-log", world.audit_log)
    assert world.names() == ["a", "a.sum"]


@pytest.mark.parametrize(("match", "moved"), [("*.tar", ["b.tar"]), ("*.tar*", ["a.tar", "a.tar.sum", "b.tar"])])
def test_an_item_does_not_move_without_its_companion_under_another_policy(world, match, moved):
    (world / "archive").mkdir()
    moving = f'match = "{match}"\naction = "move"\nmove_to = "@/archive"'
    world.policy(EXPIRE + moving + other(LONG + 'min_keep = 0\ncompanions = "{name}.sum"'))
    plant(world, dict.fromkeys(("a.tar", "a.tar.sum", "b.tar"), 10))
    world.sweep("-p", "p")
    assert world.names("archive") == moved
    assert sorted(world.names() + moved) == ["a.tar", "a.tar.sum", "b.tar"]


@pytest.mark.parametrize(("named", "left"), [("build", ["old"]), ("another", [])])
def test_an_active_item_is_not_emptied_by_the_policy_whose_root_it_is(world, named, left):
    sqlite3.connect(world / "live.db").close()
    active = f"""active = {{ database = "@/live.db", query = "SELECT '{named}'" }}\n"""
    world.policy(EXPIRE + active + other(f'root = "@/data/build"\n{EXPIRE}'))
    world.file("data/build/old", 30 * DAY)
    world.run("-p", "q", "--execute")
    assert world.names("data/build") == left
