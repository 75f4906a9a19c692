"""Rotation, torn lines and damaged journals."""

import os
import re
from collections import Counter

import pytest

from tests.faults import forked, moments
from tests.faults.estate import logged, rotate
from tests.support import seams
from tests.support.world import DAY

ROTATIONS = ["create", "nocreate", "copytruncate", "compress"]


def kill(world, *patches):
    forked.run(world, "--execute", code=-9, patches=patches)


@pytest.mark.parametrize("how", ROTATIONS)
@pytest.mark.parametrize("moment", ["after the scan", "between batches", "before the footer"])
def test_a_rotation_mid_run_loses_no_line_of_any_kind(world, estate, how, moment):
    patch = {
        "after the scan": forked.before(seams.logging_counts, lambda: rotate(world, how)),
        "between batches": moments.before_logging(2, lambda: rotate(world, how)),
        "before the footer": forked.before(seams.logging_footer, lambda: rotate(world, how)),
    }[moment]
    ran = forked.run(world, "--execute", patches=[patch])
    estate.check_swept()
    assert logged(world, "SKIPPED") == Counter(ran.targets("SKIPPED")) != {}
    assert world.audit().endswith(ran.footer + "\n")


@pytest.mark.parametrize("how", ROTATIONS)
def test_a_kill_right_after_a_rotation_doubles_no_line(world, estate, how):
    kill(world, moments.before_logging(2, lambda: rotate(world, how)), moments.after_logging(2, forked.die))
    forked.run(world, "--execute")
    estate.check_swept()


@pytest.mark.parametrize("how", ROTATIONS)
def test_a_rotation_while_recovery_reads_the_log_doubles_no_line(world, estate, how):
    kill(world, moments.after_logging(1, forked.die))
    forked.run(world, "--execute", patches=[forked.before(seams.recovery_reading_log, lambda: rotate(world, how))])
    estate.check_swept()


def test_output_appended_to_the_log_is_there_once_even_across_a_rotation(world, estate):
    world.config_file.write_text(world.config_file.read_text() + '[policy.q]\nroot = "../more"\nkeep_last = 1\n')
    world.file("more/new")
    old = str(world.file("more/old", DAY))
    world.file("log/audit.log", content=b"")
    redirect = lambda: os.dup2(os.open(world.audit_log, os.O_WRONLY | os.O_APPEND), 1)  # noqa: E731
    forked.run(world, "--execute", patches=[redirect, moments.before_logging(2, lambda: rotate(world, "create"))])
    assert logged(world) == Counter([*estate.doomed, old])


@pytest.mark.parametrize("rotation", [None, "create"])
@pytest.mark.parametrize("lost", [1, 2, 30, 70, 85, 200])
def test_a_torn_line_is_cut_and_written_again(world, make_estate, lost, rotation):
    estate = make_estate(settings="workers = 1")
    kill(world, moments.after_logging(1, forked.die))
    os.truncate(world.audit_log, world.audit_log.stat().st_size - lost)
    if rotation:
        rotate(world, rotation)
    out = forked.run(world, "--execute").out
    assert re.match(r"\[p\] WARNING: .* is inferred from its journal\n\[p\] DELETED: ", out)
    estate.check_swept()


def test_an_unfinished_line_of_somebody_else_is_not_cut(world, estate):
    world.file("log/audit.log", content=b"a note by hand")
    forked.run(world, "--execute")
    assert re.match(r"a note by hand\n\S+ \[p\] ", world.audit())


def test_a_name_that_is_deleted_twice_gets_two_lines(world):
    world.policy('max_age = "7d"\nmin_keep = 0')
    path = str(world.file("data/again", 30 * DAY))
    forked.run(world, "--execute")
    world.file("data/again", 30 * DAY)
    kill(world, moments.before_logging(1, forked.die))
    forked.run(world, "--execute")
    assert logged(world) == {path: 2}


def test_after_a_reboot_unsynced_progress_is_not_trusted(world, estate):
    """The journal says that a batch was logged, but the power cut took its lines."""
    kill(world, moments.before_logging(3, forked.die))
    os.truncate(world.audit_log, world.audit_log.read_bytes().index(b" DELETED: "))
    forked.run(world, "--execute", patches=[lambda: seams.journal_boot_id.set(lambda: "another")])
    estate.check_swept()


def test_recovery_waits_for_a_root_that_is_away(world, estate):
    kill(world, moments.before_logging(1, forked.die))
    (world / "data").rename(world / "unmounted")
    (world / "data").mkdir()
    assert "and will try again" in forked.run(world, "--execute", code=3).out
    assert not logged(world)
    (world / "data").rmdir()
    (world / "unmounted").rename(world / "data")
    forked.run(world, "--execute")
    estate.check_swept()


def test_what_one_recovery_has_settled_is_not_inferred_again(world):
    world.policy('root = "@/data/*"\nmax_age = "7d"\nmin_keep = 0', "workers = 2")
    paths = [str(world.file(f"data/{name}/old", 30 * DAY)) for name in "ab"]
    kill(world, lambda: seams.batch_about_to_be_logged.set(lambda *_: (_wait_until_gone(paths), forked.die())))
    (world / "data/b").rename(world / "away")
    forked.run(world, "--execute")
    assert logged(world) == {paths[0]: 1}
    world.audit_log.unlink()
    (world / "away").rename(world / "data/b")
    forked.run(world, "--execute")
    assert logged(world) == {paths[1]: 1}


def _wait_until_gone(paths):
    while any(map(os.path.exists, paths)):
        os.sched_yield()


@pytest.mark.parametrize(
    "content",
    [b"", b"\0" * 99, b"[" * 99_999, b'{"version":99}', b'{"version":1}\n{"batch":7}', b'{"mark":7}'],
    ids=len,
)
def test_a_damaged_journal_does_not_stop_a_sweep(world, estate, content):
    world.file("state/journal-00-00-1.jsonl", content=content).chmod(0o600)
    forked.run(world, "--execute")
    estate.check_swept()


def test_a_journal_that_others_could_write_is_not_believed(world, estate):
    kill(world, moments.before_logging(1, forked.die))
    unlogged = set(estate.gone())
    estate.journals()[0].chmod(0o666)
    assert "cannot recover the journal" in forked.run(world, "--execute").out
    assert set(logged(world)) == set(estate.doomed) - unlogged != set(estate.doomed)
