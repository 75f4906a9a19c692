"""A log over max_size becomes an archive and an empty file, and no line is lost."""

import contextlib
import gzip
import os
import re
import sqlite3
import struct
import subprocess
import sys

import pytest

from sweeper.config.load import load_config
from sweeper.host.snapshot import Host
from sweeper.linux import landlock
from sweeper.pipeline.runner import Options, plan_policy
from tests.stores.logs.logs import KEYS, LINES, archive, archives, before_call, everything
from tests.support import seams
from tests.support.patches import before, without_guard
from tests.support.users import NOBODY
from tests.support.world import DAY, targets


@pytest.fixture
def log(world):
    world.policy(KEYS)
    return world.file("data/run.log", content=LINES)


def test_a_large_log_becomes_a_dated_archive_and_an_empty_file(world, log):
    small, other = world.file("data/small.log", content=b"x" * 1000), world.file("data/a.txt", content=LINES)
    ran = world.sweep()
    (made,) = archives(log)
    assert re.fullmatch(r"run\.log\.\d{8}T\d{6}Z\.gz", made.name)
    assert subprocess.check_output(["gzip", "-dc", made]) == LINES
    assert (log.read_bytes(), small.stat().st_size, other.read_bytes()) == (b"", 1000, LINES)
    assert targets(world.audit(), "ROTATED") == [str(log)]
    assert ran.footer == "Done. deleted=0 skipped=0 mode=--execute"
    assert world.sweep().targets("ROTATED") == []
    assert len(world.names()) == 4


@pytest.mark.root
@pytest.mark.parametrize("wrapper", [(), ("setpriv", "--bounding-set=-lease")])
def test_owner_and_mode_carry_over(world, log, wrapper):
    os.chown(log, NOBODY, 4321)
    log.chmod(0o640)
    world.sweep(wrapper=wrapper)
    both = [(s.st_uid, s.st_gid, s.st_mode & 0o7777) for s in map(os.stat, (log, *archives(log)))]
    assert both == [(NOBODY, 4321, 0o640)] * 2


def test_an_archive_is_readable_by_exactly_the_logs_readers(world, log):
    entries = [(1, 6, 2**32 - 1), (2, 4, 4321), (4, 0, 2**32 - 1), (16, 4, 2**32 - 1), (32, 0, 2**32 - 1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    plain = world.file("data/plain.log", content=LINES)
    os.setxattr(log, "system.posix_acl_access", acl)
    os.setxattr(log.parent, "system.posix_acl_default", acl)
    world.sweep()
    assert os.getxattr(archives(log)[0], "system.posix_acl_access") == acl
    assert "system.posix_acl_access" not in os.listxattr(archives(plain)[0])


def test_a_wide_match_never_empties_a_database(world):
    world.policy('kind = "logfile"\nmatch = "run*"\nmax_size = "1KB"\ncopytruncate = true\n')
    log, namesake = (world.file(f"data/{name}", content=LINES) for name in ("run.log", "run.log-journal"))
    with contextlib.closing(sqlite3.connect(log.with_name("runs.db"))) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (id); INSERT INTO t VALUES (1)")
        ran = world.sweep()
        assert sorted(ran.names("SKIPPED (database")) == ["runs.db", "runs.db-shm", "runs.db-wal"]
        assert db.execute("SELECT id FROM t").fetchall() == [(1,)]
    assert (log.read_bytes(), namesake.read_bytes()) == (b"", b"")


def test_an_ordinary_user_rotates_their_own_log(world, log):
    world.give_to(NOBODY)
    assert world.sweep(user=NOBODY).names("ROTATED") == ["run.log"]
    assert everything(log) == LINES


def test_an_open_log_is_skipped_with_its_holder_named(world, log):
    holder = world.hold(f"file = open('{log}', 'a')")
    ran = world.sweep()
    assert ran.names(f"SKIPPED (in-use: pid {holder.pid} ") == world.names() == ["run.log"]
    assert ran.footer == "Done. deleted=0 skipped=1 mode=--execute"
    assert log.read_bytes() == LINES


def test_a_holder_that_proc_does_not_show_still_stops_the_rotation(world, log):
    world.hold(f"file = open('{log}', 'a')")
    ran = world.run("--execute", patch=without_guard("in-use"))
    assert ran.names("SKIPPED (in-use: a process has it open") == world.names() == ["run.log"]
    assert log.read_bytes() == LINES


def test_copytruncate_rotates_an_open_log_and_warns(world, log):
    world.policy(KEYS + "copytruncate = true")
    with log.open("ab", buffering=0) as writer:
        assert "WARNING: copytruncate can lose lines" in world.sweep().out
        writer.write(b"later\n")
    assert (log.read_bytes(), everything(log)) == (b"later\n", LINES + b"later\n")


def test_lines_written_while_it_is_compressed_are_archived(world, log):
    late = f"with open('{log}', 'ab') as file: file.write(b'late')"
    world.run("--execute", patch=before_call(seams.log_leasing, late))
    assert (log.read_bytes(), everything(log)) == (b"", LINES + b"late")


def test_a_writer_that_opens_appends_and_closes_loses_nothing(world, log):
    code = f"""
import select, sys
number = 2000
while not select.select([sys.stdin], [], [], 0.0005)[0]:
    with open('{log}', 'ab') as file:
        file.write(b'line %d\\n' % number)
    number += 1
print(number)
"""
    world.policy(KEYS.replace("1KB", "1B"))
    writer = world.spawn([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    while len(archives(log)) < 4:
        world.run("--execute")
    count = int(writer.communicate(b"\n")[0])
    assert everything(log) == b"".join(b"line %d\n" % number for number in range(count))


@pytest.mark.parametrize("copytruncate", ["true", "false"])
def test_item_guards_hold_a_rotation(world, copytruncate):
    logs = {name: world.file(f"data/{name}/a.log", content=LINES) for name in ("live", "marked", "free", "excluded")}
    world.link("current", logs["live"])
    world.file("data/marked/.sweeper-keep")
    keys = f'current = "@/current"\nexclude = "excluded"\ncopytruncate = {copytruncate}'
    world.policy(KEYS.replace("*.log", "**/*.log") + keys)
    ran = world.sweep()
    assert ran.targets("SKIPPED (current") + ran.targets("SKIPPED (active") == [str(logs["live"]), str(logs["marked"])]
    assert [name for name, path in logs.items() if path.read_bytes() != LINES] == ["free"]


def test_its_own_audit_log_is_not_rotated(world):
    world.file("log/audit.log", content=LINES)
    world.policy(KEYS + 'root = "@/log"\ncopytruncate = true')
    assert world.run("--execute").names("SKIPPED (self") == ["audit.log"]
    assert world.audit_log.read_bytes().startswith(LINES)


def test_links_and_fifos_are_never_emptied(world):
    world.policy(KEYS)
    outside = world.file("outside", content=LINES)
    world.link("data/soft.log", outside)
    os.link(outside, world / "data/hard.log")
    os.mkfifo(world / "data/pipe.log")
    assert world.sweep().names("SKIPPED (hard-link") == ["hard.log"]
    assert (outside.read_bytes(), len(world.names())) == (LINES, 3)


@pytest.mark.parametrize("moment", [seams.log_opening, seams.log_leasing])
@pytest.mark.parametrize("swap", [os.symlink, os.link])
def test_a_log_swapped_for_a_link_meanwhile_harms_nothing(world, log, moment, swap):
    outside = world.file("data/other", content=LINES * 2)
    swap(outside, world / "data/ready")
    change = "shell('cd data; mv run.log moved; mv ready run.log')"
    ran = world.run("--execute", patch=before_call(moment, change), code=None)
    assert ran.targets("ROTATED") == []
    assert (outside.read_bytes(), (world / "data/moved").read_bytes()) == (LINES * 2, LINES)
    assert world.names() == ["moved", "other", "run.log"]


def test_a_link_planted_at_the_archives_name_is_not_written_through(world, log):
    outside = world.file("outside")
    patch = before(seams.acting, f"os.symlink('{outside}', 'data/' + seams.first_archive(arguments[0]))")
    assert world.run("--execute", patch=patch, code=1).names("FAILED") == ["run.log"]
    assert (outside.read_bytes(), log.read_bytes(), len(world.names())) == (b"x", LINES, 2)


def test_the_worker_cannot_write_outside_the_root(world, log):
    if not landlock.version():
        pytest.skip("needs Landlock")
    outside = world.file("outside")
    ran = world.run("--execute", patch=before_call(seams.log_leasing, f"open('{outside}', 'w')"), code=1)
    assert "Permission denied" in ran.out
    assert (outside.read_bytes(), everything(log)) == (b"x", LINES)


def test_odd_names_stay_data(world):
    world.policy(KEYS)
    odd = [world.file(f"data/{name}.log", content=LINES) for name in ("a\nb", "\udcd6", "-f *")]
    world.file(f"data/{'n' * 245}.log", content=LINES)
    ran = world.sweep()
    assert ran.targets("ROTATED") == sorted(map(str, odd))
    assert [gzip.decompress(archives(log)[0].read_bytes()) for log in odd] == [LINES] * 3
    assert len(ran.targets("SKIPPED (name")) == 1


def fill(directory):
    with open(directory / "filler", "wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(4096))


@pytest.mark.root
@pytest.mark.parametrize("filesystem", ["tmpfs", "ext4"])
def test_on_a_full_disk_old_archives_make_room_for_the_next_run(world, mounts, filesystem):
    disk = getattr(mounts, filesystem)("data")
    world.policy(KEYS + "keep_last = 1")
    log = world.file("data/run.log", content=LINES * 100)
    oldest, newest = (archive(world, "data/run.log", age * DAY, os.urandom(600_000)) for age in (2, 1))
    fill(disk)
    (problem,) = plan_policy(config := load_config(str(world.config_file)), "p", Options(), Host(config)).problems
    assert (problem.kind, problem.message.endswith("run.log")) == ("limit-missed", True)
    ran = world.sweep()
    assert (ran.names("SKIPPED (space"), ran.names("DELETED")) == (["run.log"], [oldest.name])
    assert "WARNING: no room" in ran.out
    os.sync()
    assert world.sweep().names("DELETED") == [newest.name]
    assert (log.read_bytes(), everything(log)) == (b"", LINES * 100)


@pytest.mark.root
def test_a_disk_that_fills_during_the_rotation_costs_nothing(world, mounts):
    mounts.tmpfs("data")
    world.policy(KEYS + "keep_last = 1")
    log, old = world.file("data/run.log", content=LINES), archive(world, "data/run.log", DAY)
    filling = "os.posix_fallocate(os.open('data/filler', 66), 0, os.statvfs('data').f_bavail * 4096)"
    ran = world.run("--execute", patch=before_call(seams.log_copying_access, filling), code=1)
    assert ran.names("FAILED (No space left") == ["run.log"]
    assert (world.names(), log.read_bytes()) == (["filler", "run.log", old.name], LINES)


def test_the_hole_that_a_writer_leaves_after_copytruncate_does_not_push_archives_out(world, log):
    world.policy(KEYS.replace("1KB", "100KB") + "copytruncate = true\nkeep_last = 1")
    with log.open("wb", buffering=0) as writer:  # as after `daemon > run.log`: it goes on at its old offset
        writer.write(LINES * 10)
        world.sweep()
        (first,) = archives(log)
        writer.write(b"later\n")
        assert world.sweep().targets("ROTATED") == []
        assert archives(log) == [first]
        writer.write(LINES * 10)
        assert world.sweep().targets("ROTATED") == [str(log)]
    assert everything(log).lstrip(b"\0") == b"later\n" + LINES * 10


def test_a_log_that_is_written_anew_while_it_is_compressed_keeps_its_new_lines(world, log):
    anew = f"with open('{log}', 'wb') as file: file.write(b'again\\n' * {len(LINES)})"
    ran = world.run("--execute", patch=before_call(seams.log_leasing, anew))
    assert ran.targets("SKIPPED (changed") == [str(log)]
    assert (log.read_bytes(), archives(log)) == (b"again\n" * len(LINES), [])


@pytest.mark.parametrize(
    ("filesystem", "says"),
    [("nfs4", "it is open, or its filesystem gives no lease"), ("ext4", "a process has it open")],
)
def test_a_refused_lease_is_blamed_on_a_process_only_where_that_is_known(world, log, filesystem, says):
    patch = f"""
line = b"1 0 0:1 / {log.parent} rw - {filesystem} server:/logs rw"
def refuse(descriptor):
    seams.mount_table.set(lambda: seams.parsing_mounts.get()(line))
    raise BlockingIOError
seams.requesting_lease.set(refuse)
seams.lease_wait_seconds.set(0)
"""
    out = world.run("--execute", patch=patch).out
    assert (says in out, "loses the lines" in out) == (True, filesystem == "nfs4")
    assert (world.names(), log.read_bytes()) == (["run.log"], LINES)


def test_a_log_that_is_opened_at_the_last_moment_is_reported_as_open(world, log):
    opener = "shell('exec 7>> data/run.log')"
    assert "in-use: a process has it open" in world.run("--execute", patch=before_call(seams.log_leasing, opener)).out
    assert (world.names(), log.read_bytes()) == (["run.log"], LINES)


def test_no_compressed_file_is_taken_for_a_log(world):
    for name in ("a.tgz", "b.GZ", "c.7z", "d.log"):
        world.file(f"data/{name}", content=b"x" * 2000)
    world.policy('kind = "logfile"\nmatch = "*"\nmax_size = "1KB"')
    assert world.sweep().names("ROTATED") == ["d.log"]
    assert [(world / "data" / name).stat().st_size for name in ("a.tgz", "b.GZ", "c.7z")] == [2000] * 3
