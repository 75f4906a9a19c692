"""`purge PATH --free SIZE`: what the configured policies give, and what is shown."""

import os
import shutil

import pytest

from tests.commands.purge.filling import MIB, configure, fill, left, make, purge, trashed
from tests.support.terminal import on_terminal
from tests.support.world import DAY

pytestmark = pytest.mark.root


def test_trash_goes_first_then_what_is_due_then_the_oldest_down_to_the_floors(world, disk):
    configure(
        world, a='max_age = "30d"\nmin_keep = 2\ntrash = "7d"', b='max_age = "30d"\nmin_age = "3d"', c='max_age = "9d"'
    )
    make(world, "a", 1, 2, 5, 20, 40, 41)
    world.run("run", "-p", "a", "--execute")
    make(world, "b", 1, 6, 15, 25)
    make(world, "c", 1, 8, 10, 11)
    fill(disk)

    def state():
        return trashed(world, "a"), left(world, "a"), left(world, "b"), left(world, "c")

    purge(world, "1MiB")
    assert state() == (1, [1, 2, 5, 20], [1, 6, 15, 25], [1, 8, 10, 11])
    purge(world, "3MiB")
    assert state() == (0, [1, 2, 5, 20], [1, 6, 15, 25], [1, 8, 10])
    purge(world, "7MiB")
    assert state() == (0, [1, 2, 5], [1, 6], [1, 8])
    said = purge(world, "15MiB", code=1).out
    assert state() == (0, [1, 2], [1], [1, 8])
    assert "min_keep = 2" in said and "no min_keep or min_age" in said
    assert "srv/other" in said.partition("no policy covers")[2]
    assert world.audit().count("DELETED") == 9


def test_a_preview_and_a_refusal_change_nothing_and_a_run_leaves_the_rules_on_record_alone(world, disk):
    configure(world, a='max_age = "30d"\nmin_keep = 1')
    make(world, "a", 1, 2, 3, 4)
    world.run("run", "--execute")
    fill(disk)
    records = {path: path.read_bytes() for path in (world / "state").glob("*-a.json") if "past" not in path.name}
    assert world.run("purge", "-p", "a", "--free", "2MiB", "--json").json()["policies"]["a"]["early"] == 2
    world.run("purge", "srv", "--free", "2MiB", "--execute", answer="n\n", code=1)
    assert left(world, "a") == [1, 2, 3, 4]
    world.run("purge", "srv", "--free", "2MiB", "--execute", answer="y\n")
    assert left(world, "a") == [1, 2]
    assert records and records == {path: path.read_bytes() for path in records}


def test_it_works_with_its_own_records_on_the_full_disk(world, disk):
    policy = f'[policy.a]\nroot = "{disk}/a"\nmax_age = "30d"\nmin_keep = 1\n'
    (world / "full.toml").write_text(f'[settings]\nstate_dir = "{disk}/state"\naudit_log = "{disk}/log"\n{policy}')
    make(world, "a", *range(1, 17))
    world.run("run", "--execute", "-c", "full.toml")
    fill(disk)
    purge(world, "3MiB", "-c", "full.toml")
    assert shutil.disk_usage(disk).free >= 3 * MIB
    assert left(world, "a") == list(range(1, 13))
    assert (disk / "log").read_text().count("DELETED") == 4


def test_holds_max_delete_review_and_unapproved_edits_bind(world, disk):
    world.tests_edits = True
    keys = 'max_age = "30d"\nmin_keep = 1\n'
    policies = {"held": keys, "capped": keys + "max_delete = 1", "reviewed": keys + "review = true"}
    configure(world, **policies, edited='max_age = "30d"\nmin_keep = 3')
    for name in (*policies, "edited"):
        make(world, name, 1, 2, 3, 4)
    world.run("run", "--execute")
    configure(world, **policies, edited=keys)
    world.run("hold", "srv/held/04")
    fill(disk)
    purge(world, "15MiB", code=1)
    assert [left(world, name) for name in (*policies, "edited")] == [[1, 4], [1, 2, 3], [1, 2, 3, 4], [1, 2, 3]]


def test_a_floor_that_was_just_written_counts_at_once(world, disk):
    world.tests_edits = True
    configure(world, a='max_age = "30d"')
    make(world, "a", 1, 2, 3, 4)
    world.run("run", "--execute")
    fill(disk)
    purge(world, "3MiB", code=1)
    assert left(world, "a") == [1, 2, 3, 4]
    configure(world, a='max_age = "30d"\nmin_keep = 2')
    purge(world, "3MiB", code=1)
    assert left(world, "a") == [1, 2]


def test_what_another_policy_keeps_stays(world, disk):
    narrow = f'[policy.narrow]\nroot = "{disk}/a"\nmatch = "04"\nmax_age = "30d"\nmin_keep = 0'
    configure(world, a=f'max_age = "30d"\nmin_keep = 1\n{narrow}')
    make(world, "a", 1, 2, 3, 4)
    fill(disk)
    purge(world, "15MiB", code=1)
    assert left(world, "a") == [1, 4]


def test_chains_go_newest_first_and_companions_with_their_item(world, disk):
    configure(world, a='max_age = "30d"\nmin_keep = 1\nchain_start = "*full"\nmatch = "b*"\ncompanions = "{name}.sum"')
    for day, name in enumerate(["b5-inc", "b4-full", "b3-inc", "b2-inc", "b1-full"], 1):
        world.file(f"srv/a/{name}", day * DAY, bytes(MIB))
        world.file(f"srv/a/{name}.sum", day * DAY, b"")
    fill(disk)
    purge(world, "1MiB")
    assert [each for each in world.names("srv/a") if "sum" not in each] == ["b1-full", "b2-inc", "b4-full", "b5-inc"]
    purge(world, "15MiB", code=1)
    assert world.names("srv/a") == ["b4-full", "b4-full.sum", "b5-inc", "b5-inc.sum"]


@pytest.mark.parametrize(("grouping", "days"), [("", (7, 8)), ('group_by = "shape"', (8,))])
def test_each_producer_keeps_its_floor(world, disk, grouping, days):
    """Mixed series keep a second item, or a job's only one would be a stray once that job fails."""
    configure(world, a=f'max_age = "30d"\nmin_keep = 1\n{grouping}')
    for day in range(1, 5):
        for database in ("crm", "shop"):
            world.file(f"srv/a/{database}-2020010{9 - day}.sql", day * DAY, bytes(MIB))
    fill(disk)
    purge(world, "15MiB", code=1)
    assert world.names("srv/a") == [f"{database}-2020010{day}.sql" for database in ("crm", "shop") for day in days]


def test_roots_elsewhere_give_nothing(world, disk):
    world.config(f'[policy.a]\nroot = ["{disk}/a", "{disk}/b", "{world.path}/data"]\nmax_age = "3d"\nmin_keep = 1')
    make(world, "a", 1, 2, 9), make(world, "b", 1, 2, 9)
    world.file("data/new"), world.file("data/old", 9 * DAY)
    fill(disk)
    world.run("purge", "srv/a", "--free", "9MiB", "--execute", "--yes", code=1)
    assert (left(world, "a"), left(world, "b"), world.names()) == ([1], [1, 2, 9], ["new", "old"])


def test_a_kept_item_stays_if_a_hard_link_would_keep_its_space(world, disk):
    configure(world, a='max_age = "30d"\nmin_keep = 1')
    make(world, "a", 1, 2, 3, 5)
    os.link(disk / "a/05", disk / "copy")
    os.link(disk / "a/03", disk / "a/04")
    fill(disk)
    assert "1 item hard-linked elsewhere" in " ".join(purge(world, "1MiB").out.split())
    assert left(world, "a") == [1, 2, 5]


def test_a_preview_shows_that_a_hard_link_frees_nothing(world, disk):
    configure(world, a='max_age = "36h"\nmin_keep = 1')
    make(world, "a", 1, 2, 3)
    os.link(disk / "a/03", disk / "copy")
    rows = {line[-2:]: line for line in world.run("purge").out.splitlines()}
    assert " 0 B " in rows["03"] and "1.0 MiB" in rows["02"]
    items = world.run("purge", "--json").json()["policies"]["a"]["items"]
    assert [(each["bytes"], each["frees_bytes"]) for each in items] == [(MIB, 0), (MIB, MIB)]


@pytest.mark.parametrize("keys", ["min_keep = 1", 'min_age = "1h"\nmin_keep = 0\ngroup_by = "shape"'])
def test_a_stray_does_not_go_early(world, disk, keys):
    configure(world, a=f'max_age = "300d"\n{keys}')
    world.file("srv/a/before-upgrade.sql", 50 * DAY, bytes(4 * MIB))
    for day in range(1, 5):
        world.file(f"srv/a/db-2020010{9 - day}.sql", day * DAY, bytes(MIB))
    fill(disk)
    purge(world, "2MiB")
    assert world.names("srv/a") == ["before-upgrade.sql", "db-20200107.sql", "db-20200108.sql"]


def test_uncovered_directories_and_files_are_listed_apart(world, disk):
    configure(world, a='max_age = "30d"')
    make(world, "a", 1)
    world.file("srv/swap", 0, bytes(2 * MIB))
    fill(disk)
    said = world.run("purge", "srv", "--free", "5MiB", "--json", code=1).json()
    assert [each["path"] for each in said["uncovered"]] == [f"{disk}/other"]
    assert [each["path"] for each in said["uncovered_files"]] == [f"{disk}/swap"]


def test_on_a_terminal_a_long_plan_is_one_line_for_each_policy(world, disk):
    configure(world, a='max_age = "300d"\nmin_keep = 1')
    for day in range(1, 60):
        world.file(f"srv/a/{day:02}", day * DAY, b"x")
    fill(disk)
    arguments = "purge", "srv", "--free", "9MiB"
    assert "srv/a/59" in world.run(*arguments, code=1).out
    shown = on_terminal(world, *arguments, columns=120).out
    assert "srv/a/59" not in shown and "min_keep = 1" in shown


@pytest.mark.parametrize(("keys", "kept"), [("", [1, 2]), ('min_age = "1min"', [1])])
def test_the_last_hour_stays_unless_the_policy_says_otherwise(world, disk, keys, kept):
    configure(world, a=f'max_age = "30d"\nmin_keep = 1\n{keys}')
    for number, age in ((1, 300), (2, 3000), (3, 4000)):
        world.file(f"srv/a/{number}", age, bytes(MIB))
    fill(disk)
    said = purge(world, "9MiB", code=1).out
    assert left(world, "a") == kept
    assert ("the last hour" in said) == (not keys)


def test_two_policies_that_select_one_item_count_it_once(world, disk):
    keys = 'max_age = "3d"\nmin_keep = 1\n'
    configure(world, a=f'{keys}[policy.twin]\nroot = "{disk}/a"\n{keys}')
    make(world, "a", 1, 5, 6, 7)
    fill(disk)
    purge(world, "2MiB")
    assert left(world, "a") == [1, 5]


def test_a_policy_that_moves_within_the_filesystem_gives_nothing(world, disk):
    configure(world, a=f'max_age = "3d"\nmin_keep = 1\naction = "move"\nmove_to = "{disk}/old"', b='max_age = "3d"')
    (disk / "old").mkdir()
    make(world, "a", 1, 9)
    make(world, "b", 1, 8, 9)
    fill(disk)
    ran = purge(world, "1500KB")
    assert "it only moves within this filesystem" in ran.out and "abort" not in ran.out
    assert "min_free" not in ran.out + ran.err
    assert (left(world, "a"), left(world, "b")) == ([1, 9], [1])


@pytest.mark.parametrize("keys", ["", "max_delete = 50"], ids=["narrowed", "planned again"])
def test_of_more_that_is_due_only_the_oldest_are_shown_and_go(world, disk, keys):
    configure(world, a=f'max_age = "3d"\n{keys}', b=f'max_age = "3d"\n{keys}')
    make(world, "a", 1, 5, 7, 9)
    make(world, "b", 1, 6, 8)
    fill(disk)
    shown = world.run("purge", "srv", "--free", "2500KB", "--json").json()["policies"]
    plans = {name: each["plan"] for name, each in shown.items()}
    assert [[item["path"][-4:] for item in plan["items"]] for plan in plans.values()] == [["a/09", "a/07"], ["b/08"]]
    assert [(plan["candidates"], plan["skipped"], plan["would_free_bytes"]) for plan in plans.values()] == [
        (2, 0, 2 * MIB),
        (1, 0, MIB),
    ]
    purge(world, "2500KB")
    assert (left(world, "a"), left(world, "b")) == ([1, 5], [1, 6])
