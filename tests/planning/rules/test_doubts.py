"""The doubts, and the rules that came with them, on real files: what goes, what stays, and the policy's health."""

import os
import re
import time

import pytest

from tests.support.health import METRICS, problems
from tests.support.world import DAY, HOUR

KIB = 1024


def dumps(world, days, pattern="db-%Y%m%d.sql", size=20_000, late=0):
    moments = [int(world.now - day * DAY) for day in days]
    names = [time.strftime(pattern.replace("%s", str(each)), time.gmtime(each)) for each in moments]
    for name, day in zip(names, days, strict=True):
        world.file(f"data/{name}", day * DAY - late, b"x" * size)
    return names


def sweep(world, keys):
    world.policy(keys, METRICS)
    return world.sweep(code=None)


def test_checksums_do_not_replace_their_dumps_and_the_printed_line_settles_it(world):
    files, sums = dumps(world, (1, 2, 3)), dumps(world, (1, 2, 3), "db-%Y%m%d.sql.md5", 32, late=0.001)
    ran = sweep(world, "keep_last = 1")
    assert (world.names(), problems(world)) == (sorted(files[:2] + sums[:2]), {"mixed-series"})
    assert ran.names("SKIPPED (mixed-series)") == files[:1]
    for command in (["check"], ["scan"], ["explain", world / "data" / files[0]]):
        shown = world.run(*command, code=None)
        assert "several series" in " ".join((shown.out + shown.err).split()), command
    sweep(world, "keep_last = 1\n" + re.search("set (companions = .*)", ran.out + ran.err)[1])
    assert (world.names(), problems(world)) == ([files[0], sums[0]], set())


def test_a_limit_in_bytes_leaves_each_database_its_min_keep(world):
    crm, shop = dumps(world, (4, 5, 6), "crm-%F.sql"), dumps(world, (1, 2, 3), "shop-%F.sql")
    sweep(world, 'max_total_size = "45KB"\nmin_keep = 1')
    assert {crm[0], *shop[:2]} <= set(world.names()) and {crm[2], shop[2]}.isdisjoint(world.names())
    assert "mixed-series" in problems(world)


def test_an_ad_hoc_run_has_doubts_too(world):
    crm, shop = dumps(world, (1, 2, 3), "crm-%F"), dumps(world, (1, 2, 3), "shop-%F", late=1)
    world.config("")
    ran = world.run("--root", world / "data", "--set", "keep_last=1", "--execute", code=None)
    assert (world.names(), ran.names("SKIPPED (mixed-series)")) == (sorted(crm[:2] + shop[:2]), crm[:1])


def test_what_is_in_doubt_pushes_nothing_out_under_a_limit(world):
    crm, shop = dumps(world, (3, 4, 5), "crm-%F"), dumps(world, (1, 2), "shop-%F")
    sweep(world, 'max_count = 2\ntrash = "7d"')
    assert [name for name in world.names() if name[0] != "."] == sorted(crm[:2] + shop)
    assert problems(world) == {"mixed-series"}


def test_empty_dumps_push_out_no_good_one_until_they_are_approved(world):
    good, empty = dumps(world, (3, 4, 5)), dumps(world, (1, 2), size=0)
    sweep(world, "keep_last = 2")
    assert (world.names(), problems(world)) == (sorted(good[:2] + empty), {"bad-item"})
    world.run("approve", "p", "--yes")
    assert problems(world) == set()
    world.sweep()
    assert (world.names(), problems(world)) == (sorted(empty), set())


@pytest.mark.parametrize("file", ["approved-items-p.json", "accepted-items-p.json"], ids=["now", "up to 0.6.0"])
def test_accepted_items_are_not_the_rules_of_a_policy_named_after_them(world, file):
    dumps(world, (3, 4, 5))
    empty = dumps(world, (1, 2), size=0)
    sweep(world, "keep_last = 2")
    world.run("approve", "p", "--yes")
    world.file("other/old", 9 * DAY), world.file("other/new")
    world.policy('keep_last = 2\n[policy.items-p]\nroot = "@/other"\nmax_age = "1d"')
    (world.state_dir / "approved-items-p.json").rename(world.state_dir / file)
    world.sweep("-p", "items-p")
    world.sweep("-p", "p")
    assert (world.names(), world.names("other")) == (sorted(empty), ["new"])


def test_a_dump_that_is_open_for_writing_fills_no_slot(world):
    names = dumps(world, (0, 1, 2))
    world.hold(f"file = open({str(world / 'data' / names[0])!r}, 'ab')")
    sweep(world, "keep_last = 1")
    assert (world.names(), problems(world)) == (sorted(names[:2]), set())


def test_a_misspelt_marker_aborts(world):
    for day in (2, 3, 4):
        world.tree(f"data/r{day}", day * DAY, ["REVISION"])
    ran = sweep(world, 'keep_last = 1\nvalid_marker = "REVISON"')
    assert (ran.code, world.names()) == (3, ["r2", "r3", "r4"])
    assert "ABORT (no-valid-item)" in ran.out
    sweep(world, 'keep_last = 1\nvalid_marker = "REVISION"')
    assert (world.names(), problems(world)) == (["r2"], set())


def test_stopped_backups_are_not_drained_and_a_new_one_settles_it(world):
    names = dumps(world, range(9, 19))
    sweep(world, 'preset = "backups"')
    assert (world.names(), problems(world)) == (sorted(names[:7]), {"producer-stopped"})
    new = dumps(world, [0])
    world.sweep()
    assert (world.names(), problems(world)) == (new, set())


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ('match = "*.gz"\nkeep_last = 3', 'match = "*.gz"\nkeep_last = 3\nmissing_ok = true'),
        ('name_format = "{db}-*.sql"\ngroup_by = "db"\nkeep_last = 3', "keep_last = 6"),
    ],
)
def test_a_selection_that_can_never_clean_is_a_problem(world, keys, fix):
    names = sorted(dumps(world, range(1, 7), "db-%F-0300.sql"))
    sweep(world, keys)
    assert (world.names(), problems(world)) == (names, {"nothing-selected"})
    sweep(world, fix)
    assert (world.names(), problems(world)) == (names, set())


def test_a_log_line_does_not_make_an_old_release_the_newest(world):
    for number in range(401, 405):
        world.tree(f"data/release-{number}", (409 - number) * DAY)
    world.file("data/release-401/lib/app.log")
    sweep(world, "keep_last = 2")
    assert (world.names(), problems(world)) == (["release-401", "release-403", "release-404"], set())


def test_hexadecimal_names_of_one_width_sort_as_text(world):
    names = [f"00000001000000000000{number:04X}" for number in range(0x18, 0x22)]
    for name in [*names, f"{names[0]}.00000028.backup"]:
        world.file(f"data/{name}", DAY)
    sweep(world, 'order_by = "name"\nkeep_last = 4')
    assert world.names() == names[-4:]


@pytest.mark.parametrize("more", ["", 'group_by = "shape"'])
def test_keep_chains_keeps_the_newest_full_backups_with_all_that_builds_on_them(world, more):
    full, incremental = dumps(world, (3, 6, 9), "%F-full"), dumps(world, (1, 2, 4, 5, 7, 8), "%F-inc")
    sweep(world, f'chain_start = "*-full"\nkeep_chains = 2\n{more}')
    assert (world.names(), problems(world)) == (sorted(full[:2] + incremental[:4]), set())


def test_an_empty_full_backup_is_not_one_of_keep_chains(world):
    full, empty = dumps(world, (6, 9), "%F-full"), dumps(world, [3], "%F-full", 0)
    sweep(world, 'chain_start = "*-full"\nkeep_chains = 1')
    assert (world.names(), problems(world)) == ([full[0], *empty], {"bad-item"})


@pytest.mark.parametrize("rule", ["keep_last = 2", 'max_age = "60h"'])
def test_an_empty_full_backup_does_not_end_the_last_good_chain(world, rule):
    full, empty = dumps(world, (6, 9), "%F-full"), dumps(world, [3], "%F-full", 0)
    incremental = dumps(world, (1, 2, 5, 8), "%F-inc")
    sweep(world, f'chain_start = "*-full"\n{rule}')
    assert (world.names(), problems(world)) == (sorted([full[0], *empty, *incremental[:3]]), {"bad-item"})


@pytest.mark.parametrize("rule", ["keep_last = 1", 'max_age = "2d"'])
def test_each_jobs_incrementals_keep_its_own_full_backup(world, rule):
    home = dumps(world, (6, 10), "home-%F-full") + dumps(world, (1, 5), "home-%F-inc")
    etc = dumps(world, (4, 12), "etc-%F-full") + dumps(world, (1, 3), "etc-%F-inc", late=60)
    sweep(world, f'chain_start = "*-full"\n{rule}')
    assert (world.names(), problems(world)) == (sorted({*home, *etc} - {home[1], etc[1]}), {"mixed-series"})


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ('max_total_size = "70KB"', 'chain_start = "*-full"\nmax_age = "99d"'),
        ('chain_start = "*-full"\nmax_age = "12h"\nmin_keep = 0', 'match = "*-inc"\nmax_age = "2d"\nmin_keep = 0'),
    ],
    ids=["their chains", "their items"],
)
def test_each_jobs_chain_holds_between_policies(world, ours, theirs):
    home = dumps(world, (6, 10), "home-%F-full") + dumps(world, (1, 5), "home-%F-inc")
    etc = dumps(world, (4, 12), "etc-%F-full") + dumps(world, [1], "etc-%F-inc", late=60)
    world.policy(f'{ours}\n[policy.q]\nroot = "@/data"\n{theirs}')
    world.sweep("-p", "p", code=None)
    assert world.names() == sorted({*home, *etc} - {home[1], etc[1]})


def test_anothers_limit_leaves_the_last_good_chain(world):
    full, empty = dumps(world, (6, 9), "%F-full"), dumps(world, [3], "%F-full", 0)
    incremental = dumps(world, (1, 2, 5), "%F-inc")
    world.policy('max_total_size = "50KB"\n[policy.q]\nroot = "@/data"\nchain_start = "*-full"\nmax_age = "99d"')
    world.sweep("-p", "p", code=None)
    assert world.names() == sorted([full[0], *empty, *incremental])


@pytest.mark.parametrize("stamp", ["%Y%m%dT%H%M", "%s"])
def test_a_chain_starts_when_its_full_backup_began(world, stamp):
    bases = dumps(world, (2, 9), f"base-{stamp}", late=2 * HOUR)
    for number, age in enumerate((2 * DAY + HOUR, 2 * DAY - HOUR, DAY)):
        world.file(f"data/wal-{number}", age)
    sweep(world, 'chain_start = "base-*"\nkeep_chains = 1')
    assert world.names() == [bases[0], "wal-1", "wal-2"]


def test_an_item_from_the_future_pushes_nothing_out(world):
    world.file("data/future", -30 * DAY, b"x" * 400 * KIB)
    names = dumps(world, (1, 2, 3), size=40 * KIB)
    sweep(world, 'max_total_size = "100KiB"')
    assert world.names() == [*sorted(names[:2]), "future"]


@pytest.mark.root
@pytest.mark.parametrize(("size", "left"), [(4 * KIB, 4), (200 * KIB, 1)])
def test_min_free_takes_nothing_unless_that_helps(world, mounts, size, left):
    mounts.tmpfs("data", "size=10m")
    names = dumps(world, (1, 2, 3, 4), size=size)
    world.file("data/.filler", content=b"x" * (os.statvfs(world / "data").f_bavail * 4 * KIB - 500 * KIB))
    sweep(world, 'min_free = "50%"\nmin_age = "1h"')
    assert (world.names(), problems(world)) == ([".filler", *sorted(names[:left])], {"limit-missed"})


@pytest.mark.root
def test_run_after_run_min_free_leaves_each_database_its_newest(world, mounts):
    mounts.tmpfs("data", "size=2m")
    crm, shop = (dumps(world, days, f"{db}-%F", 200 * KIB) for db, days in (("crm", (5, 6, 7)), ("shop", (1, 2, 3))))
    for _ in range(2):
        sweep(world, 'min_free = "95%"\nmin_keep = 1')
        assert world.names() == sorted(crm[:2] + shop[:2])
        assert "mixed-series" in problems(world)
