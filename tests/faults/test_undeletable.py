"""Filesystems and files that refuse, and the remnants that they leave."""

import subprocess

import pytest

from tests.faults import forked, moments
from tests.faults.estate import Estate, logged, state_of
from tests.faults.scale import dice
from tests.support.world import World

pytestmark = pytest.mark.root


def remount(path, options):
    subprocess.run(["mount", "-o", f"remount,{options}", path], check=True)


def chattr(flag, path):
    subprocess.run(["chattr", flag, path], check=True)


@pytest.fixture
def disk(mounts):
    """Attributes set in it end with the filesystem."""
    return World(mounts.ext4("disk"))


@pytest.mark.parametrize("inside_a_tree", [False, True])
def test_a_root_that_turns_read_only_fails_item_by_item(world, mounts, make_estate, inside_a_tree):
    data, gate = mounts.ext4("data"), forked.Gate()
    estate = make_estate(settings="workers = 1")
    moment = moments.inside_a_tree(gate.hold) if inside_a_tree else moments.before_batch(2, gate.hold)
    run = forked.start(world, "--execute", patches=[moment])
    with gate:
        remount(data, "ro")
    ran = run.finish()
    assert ran.code == 1 and len(estate.remnants()) == inside_a_tree
    assert set(ran.targets("FAILED (Read-only file system")) >= set(estate.doomed) - set(logged(world)) != set()
    estate.check_at_any_moment()
    remount(data, "rw")
    forked.run(world, "--execute")
    estate.check_swept()


def test_a_log_that_turns_read_only_stops_the_run_and_is_completed_later(world, mounts, make_estate):
    log, gate = mounts.ext4("log", options="loop,errors=remount-ro"), forked.Gate()
    estate = make_estate(settings="workers = 1")
    run = forked.start(world, "--execute", patches=[moments.before_logging(2, gate.hold)])
    with gate:
        subprocess.run(["sync", "--file-system", log], check=True)
        remount(log, "abort")  # what ext4 does after an error
    ran = run.finish()
    assert ran.code == 1 and "cannot write the audit log" in ran.out and ran.footer.startswith("Done.")
    gone = estate.gone()
    assert logged(world).total() < len(gone) < len(estate.doomed)

    forked.run(world, "--execute", code=1)
    assert estate.gone() == gone
    subprocess.run(["umount", log], check=True)
    subprocess.run(["mount", "-o", "loop", world / "image-0", log], check=True)
    forked.run(world, "--execute")
    estate.check_swept()


def test_read_only_state_deletes_nothing(world, mounts, estate):
    remount(mounts.tmpfs("state"), "ro")
    assert "Read-only file system" in forked.run(world, "--execute", code=1).out
    assert not estate.gone()


def test_an_undeletable_file_fails_alone(disk):
    estate = Estate(disk, dice("immutable"))
    chattr("+i", stuck := estate.files[3])
    ran = forked.run(disk, "--execute", code=1)
    assert ran.targets("FAILED (Operation not permitted)") == [stuck]
    assert set(estate.doomed) - set(estate.gone()) == {stuck}
    estate.check_log()


@pytest.fixture
def stuck(disk):
    """An estate after a run that left one remnant, which could now be removed."""
    estate = Estate(disk, dice("remnant"))
    chattr("+i", f"{estate.trees[0]}/sub/b")
    for _ in range(2):
        ran = forked.run(disk, "--execute", code=1)
        (remnant,) = estate.remnants()
        assert ran.targets(f"FAILED (Operation not permitted; the rest is in {remnant})") == [estate.trees[0]]
        assert set(logged(disk)) == set(estate.doomed) - {estate.trees[0]}
    chattr("-i", f"{remnant}/sub/b")
    return estate, remnant


def test_a_remnant_is_logged_once_under_its_own_name_when_it_is_gone(disk, stuck):
    estate, _ = stuck
    assert forked.run(disk).targets("DRY-RUN would delete") == [estate.trees[0]]
    forked.run(disk, "--execute")
    estate.check_swept()


def test_guards_are_asked_before_a_remnant_is_finished(disk, world, stuck):
    estate, remnant = stuck
    state = state_of(remnant)
    world.hold("", cwd=f"{remnant}/sub")
    assert estate.trees[0] in forked.run(disk, "--execute").targets("SKIPPED (in-use")
    assert state_of(remnant) == state


def test_a_remnant_is_remembered_while_its_root_is_away(disk, stuck):
    estate, _ = stuck
    (disk / "data").rename(disk / "unmounted")
    forked.run(disk, "--execute", code=3)
    (disk / "unmounted").rename(disk / "data")
    forked.run(disk, "--execute")
    estate.check_swept()


def test_a_remnant_that_no_journal_names_is_left_alone(disk, stuck):
    estate, remnant = stuck
    state = state_of(remnant)
    for journal in estate.journals():
        journal.unlink()
    assert f"has left {remnant}, and no journal lets it go on" in forked.run(disk, "--execute").out
    assert state_of(remnant) == state


def test_a_dead_workers_line_names_the_remnant(world, estate):
    ran = forked.run(world, "--execute", code=1, patches=[moments.inside_a_tree(forked.die)])
    assert estate.remnants()
    for remnant in estate.remnants():
        assert len(ran.targets(f"FAILED (a worker process was killed by signal 9; the rest is in {remnant})")) == 1
    forked.run(world, "--execute")
    estate.check_swept()


def test_a_torn_line_in_an_append_only_log_is_marked(disk):
    estate = Estate(disk, dice("append only"))
    disk.file("log/audit.log", content=f"2026-01-01T00:00:00Z [p] DELETED: {estate.live}".encode())
    chattr("+a", disk.audit_log)
    forked.run(disk, "--execute")
    assert set(logged(disk)) == {f"{estate.live}\\ [torn line]", *estate.doomed}
