"""`sweeper init` looks into archives for signs that they build on each other."""

import gzip
import os
import subprocess
import tarfile

import pytest

from sweeper.commands.init.chains import read_tar
from tests.commands.init.test_layouts import DAY, spell
from tests.support import seams


def pack_daily(world, *options, later=()):
    """Has tar pack a tree on six days. One large file changes each day, so the archives have about one size."""
    for name in "abcde":
        world.file(f"source/{name}", 9 * DAY)
    (world / "backups").mkdir()
    for back in reversed(range(6)):
        (world / "source/z").write_bytes(os.urandom(100_000))
        path = world / spell(world, "backups/home-%F.tar.gz", back)
        subprocess.run(
            ["tar", "-czf", path, *options, *(later if back < 5 else ()), "source"], cwd=world.path, check=True
        )
        os.utime(path, (world.now - back * DAY,) * 2)


@pytest.mark.parametrize(("option", "is_whole"), [("--sort=name", True), ("--newer-mtime=1 hour ago", False)])
def test_archives_are_thinned_out_only_if_each_has_the_files_of_the_one_before(world, option, is_whole):
    pack_daily(world, later=[option])
    ran = world.run("init", world / "backups")
    assert ("review = true" in ran.out, "lacks most files" in ran.err) == (not is_whole, not is_whole)


@pytest.mark.parametrize("format_", ["gnu", "posix"])
def test_tars_own_incrementals_are_refused_without_their_snapshot_file(world, format_):
    pack_daily(world, f"--format={format_}", "--listed-incremental=snapshot")
    assert "tar left out as unchanged" in world.run("init", world / "backups", "--keep-last", "2", code=2).err


def test_looking_into_an_archive_does_not_count_as_using_it(world):
    pack_daily(world)
    before = {path: path.stat().st_atime_ns for path in (world / "backups").iterdir()}
    world.run("init", world / "backups")
    assert {path: path.stat().st_atime_ns for path in before} == before


def test_an_archive_that_ends_in_endless_zeros_is_given_up(tmp_path):
    (path := tmp_path / "a.tar.gz").write_bytes(gzip.compress(b""))
    os.truncate(path, 1 << 36)
    with seams.archive_cpu_seconds.replaced(0.05):
        assert read_tar(str(path)) is None


@pytest.mark.parametrize(("size", "names"), [(1 << 20, ["long"]), (1 << 30, None)])
def test_a_header_cannot_claim_all_memory(tmp_path, size, names):
    long_name = tarfile.TarInfo("././@LongLink")
    long_name.type, long_name.size = tarfile.GNUTYPE_LONGNAME, size
    with open(path := tmp_path / "a.tar", "wb") as file:
        file.write(long_name.tobuf(tarfile.GNU_FORMAT) + b"long")
        file.seek(tarfile.BLOCKSIZE + size)
        file.write(tarfile.TarInfo("short").tobuf())
    assert read_tar(str(path)) == (names and (names, False))


def test_incrementals_that_only_their_contents_show_are_not_thinned_out(world):
    for back in range(4):
        kind = b"full-backuped" if back == 3 else b"incremental"
        world.file(spell(world, "backup/%F/xtrabackup_checkpoints", back), back * DAY, b"backup_type = " + kind)
    assert "xtrabackup_checkpoints says so" in world.run("init", world / "backup", code=2).err
