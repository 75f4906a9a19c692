"""The root, the state and the log on one filesystem that has no block or no inode left."""

import contextlib
import errno
import itertools
import os
from collections import Counter

import pytest

from tests.faults import forked, moments
from tests.faults.estate import Estate, logged, rotate
from tests.faults.scale import dice
from tests.support.world import DAY, World

pytestmark = pytest.mark.root
FILESYSTEMS = {
    "ext4": lambda mounts: mounts.ext4("disk", "16M", ("-N", "2048", "-b", "4096")),
    "tmpfs": lambda mounts: mounts.tmpfs("disk", "size=8m,nr_inodes=2048"),
}


@pytest.fixture(params=FILESYSTEMS)
def disk(request, mounts):
    return World(FILESYSTEMS[request.param](mounts))


@pytest.fixture
def ext4(mounts):
    return World(FILESYSTEMS["ext4"](mounts))


@contextlib.contextmanager
def until_full():
    with pytest.raises(OSError) as raised:
        yield
    assert raised.value.errno == errno.ENOSPC


def no_block(disk):
    with open(disk / "hog", "ab", buffering=0) as hog:
        for size in (1 << 16, 1024, 1024):
            with until_full():
                while True:
                    hog.write(b"x" * size)
            os.fsync(hog.fileno())
    # ext4 refuses a long file its last block, but not a new one.
    with contextlib.suppress(OSError):
        while os.statvfs(disk.path).f_bavail:
            (disk / f"hog-{os.urandom(4).hex()}").write_bytes(b"x")
    assert os.statvfs(disk.path).f_bavail == 0


def no_inode(disk):
    with until_full():
        for number in itertools.count():
            (disk / f"hog-{number}").touch()
    assert os.statvfs(disk.path).f_favail == 0


def prepared(disk, **options):
    """After an earlier run that had nothing to delete."""
    estate = Estate(disk, dice("full"), **options)
    (disk / "empty").mkdir()
    forked.run(disk, "--execute", "--root", disk / "empty", "--max-age", "1d")
    return estate


def reserve(disk):
    return sum(path.stat().st_size for path in disk.state_dir.glob(".sweeper-reserve-*"))


@pytest.mark.parametrize("fill", [no_block, no_inode])
@pytest.mark.parametrize("rotation", [None, "create", "nocreate"])
def test_space_is_freed_and_logged_and_the_reserve_renewed(disk, fill, rotation):
    estate = prepared(disk)
    whole = reserve(disk)
    if rotation:
        rotate(disk, rotation)
    fill(disk)
    forked.run(disk, "--execute")
    estate.check_swept()
    assert reserve(disk) == whole > 0


def test_a_log_far_larger_than_the_reserve_is_written_as_space_comes_free(disk):
    estate = prepared(disk)
    many = [str(disk.file(f"data/many/{number:0250}", 30 * DAY)) for number in range(1200)]
    disk.file("data/many/young")
    no_block(disk)
    forked.run(disk, "--execute")
    estate.check_protected()
    assert disk.names("data/many") == ["young"]
    assert logged(disk) == Counter([*many, *estate.doomed])
    assert disk.audit_log.stat().st_size > reserve(disk)


@pytest.mark.parametrize("freed", [1, 2 << 20])
def test_lines_about_held_items_cannot_use_up_the_reserve(disk, freed):
    estate = prepared(disk)
    estate.doomed[str(disk.file("data/g0/dump", 30 * DAY, b"x" * freed))] = None
    disk.file("data/held/.sweeper-keep")
    held = [str(disk.file(f"data/held/{number:0250}", 30 * DAY, b"")) for number in range(1200)]
    no_block(disk)
    ran = forked.run(disk, "--execute")
    estate.check_swept()
    assert set(held) < set(ran.targets("SKIPPED")) and all(map(os.path.exists, held))
    assert (set(held) < set(logged(disk, "SKIPPED"))) == (freed > 1) == ("audit log lacks 12" not in disk.audit())


def test_a_writer_that_takes_all_freed_space_costs_no_line(disk):
    estate = prepared(disk, settings="workers = 1")
    no_block(disk)
    patches = [moments.before_logging(nth, lambda: no_block(disk)) for nth in range(1, 20)]
    forked.run(disk, "--execute", patches=patches)
    estate.check_swept()


@pytest.mark.parametrize("fill", [no_block, no_inode])
def test_a_killed_run_is_recovered_on_a_disk_that_is_full_again(disk, fill):
    estate = prepared(disk, settings="workers = 1")
    fill(disk)
    forked.run(disk, "--execute", code=-9, patches=[moments.before_logging(2, forked.die)])
    fill(disk)
    assert "is inferred from its journal" in forked.run(disk, "--execute").out
    estate.check_swept()


@pytest.mark.parametrize("fill", [no_block, no_inode])
@pytest.mark.parametrize("has_run", [False, True])
def test_with_no_reserve_nothing_goes_until_the_log_is_waived(disk, fill, has_run):
    estate = prepared(disk) if has_run else Estate(disk, dice("first"))
    for path in disk.state_dir.glob(".sweeper-reserve-*"):
        path.unlink()
    waived = disk / "etc/waived.toml"
    waived.write_text(disk.config_file.read_text().replace(str(disk.audit_log), "-"))
    fill(disk)
    ran = forked.run(disk, "--execute", code=1)
    assert 'audit_log = "-"' in ran.out and ran.footer.startswith("Done. deleted=0 ")
    assert not estate.gone()
    estate.check_at_any_moment()

    ran = forked.run(disk, "--execute", "--config", waived)
    assert sorted(ran.targets("DELETED")) == sorted(estate.gone()) == sorted(estate.doomed)
    estate.check_protected()


def test_a_log_on_a_full_filesystem_of_its_own_has_its_own_reserve(world, mounts):
    logs = World(mounts.tmpfs("log", "size=1m"))
    estate = prepared(world)
    rotate(world, "create")
    no_block(logs)
    forked.run(world, "--execute")
    estate.check_swept()


def crowded(ext4):
    """An old tree in a directory that has no room for a longer name. The journal and the log are elsewhere."""
    tree = ext4.tree("data/t", 30 * DAY)
    young = ext4.file("data/young")
    no_block(ext4)
    with until_full():
        for number in itertools.count():
            os.link(young, ext4 / f"data/{number}")
    with until_full():
        tree.rename(tree.with_name(".sweeper-0123456789ab-0"))
    return tree


def test_a_directory_that_cannot_be_renamed_is_removed_in_place(world, ext4):
    world.policy(f'root = "{ext4.path}/data"\nmax_age = "7d"')
    tree, names = crowded(ext4), set(ext4.names())
    forked.run(world, "--execute")
    assert logged(world) == {str(tree): 1} and set(ext4.names()) == names - {"t"}


def test_a_kill_during_removal_in_place_is_finished_by_the_next_run(world, ext4):
    world.policy(f'root = "{ext4.path}/data"\nmax_age = "7d"')
    tree = crowded(ext4)
    forked.run(world, "--execute", code=-9, patches=[moments.inside_a_tree(moments.kill_the_run)])
    assert tree.exists() and not logged(world)
    forked.run(world, "--execute")
    assert logged(world) == {str(tree): 1} and not tree.exists()


@pytest.mark.parametrize(("fault", "code"), [(moments.kill_the_run, -9), (forked.die, 1)])
def test_a_half_removed_directory_that_is_put_to_use_again_stays(world, ext4, fault, code):
    world.policy(f'root = "{ext4.path}/data"\nmax_age = "7d"')
    tree = crowded(ext4)
    forked.run(world, "--execute", code=code, patches=[moments.inside_a_tree(fault)])
    (ext4 / "hog").unlink()
    (tree / "lib/new").write_text("today's work")
    forked.run(world, "--execute")
    assert (tree / "lib/new").exists() and not logged(world)
