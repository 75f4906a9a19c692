"""The keep rules judge each log's archives as a series of their own."""

import os

import pytest

from tests.stores.logs.logs import KEYS, LINES, archive, archives, everything
from tests.support.users import NOBODY
from tests.support.world import DAY


def series(world, name, days, content=LINES):
    """A log and its archives, oldest first."""
    return world.file(f"data/{name}", content=content), [archive(world, f"data/{name}", age * DAY) for age in days]


def test_the_archive_about_to_be_made_fills_a_slot(world):
    world.policy(KEYS + "keep_last = 3")
    busy, old = series(world, "busy.log", (4, 3, 2, 1))
    quiet, older = series(world, "quiet.log", (40, 30, 20, 10), b"x")
    assert world.sweep().targets("DELETED") == [str(old[0]), str(old[1]), str(older[0])]
    assert (archives(busy)[:-1], archives(quiet)) == (old[2:], older[1:])
    assert world.sweep().targets("DELETED") == []


def test_a_skipped_rotation_fills_no_slot(world):
    world.policy(KEYS + "keep_last = 2")
    log, old = series(world, "run.log", (3, 2, 1))
    world.hold(f"file = open('{log}')")
    world.sweep()
    assert archives(log) == old[1:]


def test_a_held_logs_unmade_archive_does_not_widen_max_delete(world):
    world.policy(KEYS + 'keep_last = 1\nmax_delete = "50%"')
    log, old = series(world, "run.log", (3, 2, 1))
    world.run("hold", log)
    assert "2 of the 3 items" in world.run("--execute", code=3).out
    assert archives(log) == old


def test_with_no_keep_rule_every_archive_stays(world):
    world.policy(KEYS)
    log, old = series(world, "run.log", (900, 800))
    world.sweep()
    assert archives(log)[:-1] == old


@pytest.mark.parametrize("rule", ['max_age = "1d"', "max_count = 1", 'max_total_size = "1B"'])
def test_no_rule_takes_the_new_archive(world, rule):
    world.policy(f"{KEYS}min_keep = 0\n{rule}")
    log, _ = series(world, "run.log", (3, 2))
    assert len(world.sweep().targets("DELETED")) == 2
    assert everything(log) == LINES


def test_the_new_archive_is_the_newest_even_if_the_clock_went_back(world):
    world.policy(KEYS + "keep_last = 1")
    log, _ = series(world, "run.log", (-0.5,))
    world.sweep()
    assert everything(log) == LINES


def test_archives_of_a_log_that_is_gone_still_expire(world):
    world.policy(KEYS + "keep_last = 1")
    log, old = series(world, "run.log", (2, 1))
    log.unlink()
    world.sweep()
    assert world.names() == [old[1].name]


def test_only_its_own_archives_of_selected_logs_are_touched(world):
    world.policy(KEYS.replace("*.log", "run*") + 'max_age = "1d"\nmin_keep = 0\nexclude = "run.keep"')
    names = ("run.log.1.gz", "run.log.20251399T000000Z.gz", "run.keep.20200101T000000Z.gz", "x.20200101T000000Z.gz")
    for name in (*names, "run.log.20200101T000000Z.gz"):
        world.file(f"data/{name}", 9 * DAY, LINES)
    ran = world.sweep()
    assert (ran.names("DELETED"), ran.names("ROTATED")) == (["run.log.20200101T000000Z.gz"], [])
    assert world.names() == sorted(names)


def test_an_open_archive_is_skipped(world):
    world.policy(KEYS + "keep_last = 1\ncopytruncate = true")
    _, (read, idle) = series(world, "run.log", (2, 1))
    world.hold(f"file = open('{read}')")
    assert world.sweep().targets("SKIPPED (in-use") == [str(read)]
    assert read.exists() and not idle.exists()


@pytest.mark.root
def test_in_a_sticky_directory_strangers_cannot_push_archives_out(world):
    world.policy(KEYS + "keep_last = 1")
    (world / "data").chmod(0o1777)
    log, (real, planted) = series(world, "run.log", (2, 1), b"x")
    os.chown(planted, NOBODY, NOBODY)
    assert planted.name in world.sweep().out
    assert archives(log) == [real, planted]


def test_a_review_policy_rotates_only_when_a_person_confirms(world):
    world.policy(KEYS + "keep_last = 1\nreview = true")
    log, old = series(world, "run.log", (1,))
    assert "2 items due for review" in world.run("--execute").out
    assert (log.read_bytes(), archives(log)) == (LINES, old)
    world.run("purge", "--all", "--execute", answer="y\n")
    assert (log.read_bytes(), everything(log)) == (b"", LINES)


@pytest.mark.parametrize(("random_blocks", "survivors"), [(0, 3), (2, 1)])
def test_the_new_archive_weighs_what_it_will_take_on_disk(world, random_blocks, survivors):
    block = os.statvfs(world.path).f_frsize
    world.policy(f'{KEYS}max_total_size = "{4 * block}B"')
    content = os.urandom(random_blocks * block) + b"the same line\n" * 9000
    log, old = series(world, "run.log", (4, 3, 2, 1), content)
    world.sweep()
    assert archives(log)[:-1] == old[-survivors:]
    assert sum(path.stat().st_blocks * 512 for path in archives(log)) == 4 * block
    assert world.sweep().targets("DELETED") == []


@pytest.mark.parametrize(
    ("keys", "warns"),
    [
        ('exclude = "*.gz"\nkeep_last = 1', True),
        ('exclude = "**/run.log.*"\nmax_count = 1', True),
        ('exclude = "*.gz"', False),
        ('exclude = "other*"\nkeep_last = 3', False),
    ],
)
def test_an_exclude_that_hides_the_archives_from_the_rules_gets_a_warning(world, keys, warns):
    world.policy(KEYS + keys)
    log, old = series(world, "run.log", (2, 1), b"x")
    assert world.sweep().out.count("WARNING: exclude hides archives") == warns
    assert archives(log) == old


@pytest.mark.root
@pytest.mark.parametrize(("missing_blocks", "deleted"), [(15, 0), (25, 1)])
def test_min_free_counts_what_the_rotation_frees_less_its_archive(world, mounts, missing_blocks, deleted):
    mounts.tmpfs("data")
    log = world.file("data/run.log", content=os.urandom(10 * 4096) + b"x" * 20 * 4096)  # frees 19 of its 30 blocks
    old = [archive(world, "data/run.log", age * DAY, os.urandom(10 * 4000)) for age in (4, 3, 2, 1)]
    free = os.statvfs(log).f_bavail
    world.policy(f'{KEYS}min_free = "{(free + missing_blocks) * 4096}B"\nmin_keep = 1')
    world.sweep()
    assert (archives(log)[:-1], os.statvfs(log).f_bavail >= free + missing_blocks) == (old[deleted:], True)
    assert world.sweep().targets("DELETED") == []
