import os
import re
import subprocess
import sys
import textwrap

import pytest

from tests.support import seams
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import before, setting
from tests.support.users import NOBODY
from tests.support.world import DAY

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\n'
MAP_AND_CLOSE = """
import ctypes
descriptor = os.open('data/held/app.bin', os.O_RDONLY)
ctypes.CDLL(None).mmap(None, 1, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
os.close(descriptor)
"""
WAYS = {
    "open file": "file = open('data/held/lib/core.so')",
    "open directory": "os.open('data/held/lib', os.O_RDONLY)",
    "working directory": "os.chdir('data/held')",
    "mapping": MAP_AND_CLOSE,
    "lock": "file = open('data/held/app.bin'); fcntl.flock(file, fcntl.LOCK_EX)",
    "socket": "bound = socket.socket(socket.AF_UNIX); bound.bind(os.path.abspath('data/held/a socket'))",
    "relative socket": "bound = socket.socket(socket.AF_UNIX); bound.bind('data/held/socket')",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_held_build_is_skipped_and_its_holder_named(world, way):
    world.policy(RULES)
    world.tree("data/held")
    world.tree("data/free")
    holder = world.hold(WAYS[way], cwd=world.path)
    world.age("data", OLD)
    assert world.sweep().names(f"SKIPPED (in-use: pid {holder.pid} python") == ["held"]
    assert world.names() == ["held"]


def test_an_old_log_that_is_still_open_is_skipped(world):
    world.policy(RULES + 'match = "*.log"')
    world.file("data/open.log", OLD)
    world.file("data/closed.log", OLD)
    holder = world.hold("file = open('open.log', 'a')", cwd=world / "data")
    assert world.sweep().names(f"SKIPPED (in-use: pid {holder.pid} ") == ["open.log"]
    assert world.names() == ["open.log"]


def test_a_hard_link_counts_under_the_path_it_was_opened_by(world):
    world.policy(RULES)
    world.tree("data/held")
    os.link(world / "data/held/app.bin", world.tree("data/free") / "same.bin")
    world.age("data", OLD)
    world.hold("file = open('data/held/app.bin')", cwd=world.path)
    world.sweep()
    assert world.names() == ["held"]


def test_a_file_opened_after_planning_is_seen_once_the_snapshot_is_renewed(world):
    world.policy(RULES)
    world.file("data/held", OLD)
    world.file("data/free", OLD)
    world.run("--execute", patch=between_plan_and_removal("file = open('data/held'); __import__('time').sleep(1.5)"))
    assert world.names() == ["held"]


def noting_readers(in_a_fork="pass"):
    """A patch that prints who reads /proc, and first runs a line if that is a fork."""
    return setting(seams.snapshot_fresh_seconds, 60) + textwrap.dedent(f"""
        parent = os.getpid()
        def note(*_):
            os.write(2, b"run " if os.getpid() == parent else b"fork ")
            if os.getpid() != parent:
                {in_a_fork}
        seams.reading_processes.before(note)
    """)


@pytest.mark.parametrize(
    ("patch", "readers"),
    [
        (noting_readers(), ["fork"]),
        (noting_readers("os.kill(os.getpid(), 9)"), ["fork", "run"]),
        (noting_readers("raise OSError"), ["fork", "run"]),
    ],
    ids=["sound", "killed", "failed"],
)
def test_a_new_process_has_a_fork_read_proc_and_does_it_itself_if_that_fails(world, patch, readers):
    world.policy(RULES)
    world.file("data/held", OLD)
    world.file("data/free", OLD)
    holder = world.hold("file = open('data/held')", cwd=world.path)
    ran = world.run("--execute", patch=patch, fresh=True)
    assert ran.err.split() == readers
    assert ran.names(f"SKIPPED (in-use: pid {holder.pid} ") == world.names() == ["held"]


def test_what_was_read_ahead_is_not_used_once_it_is_old(world):
    world.policy(RULES)
    world.file("data/held", OLD)
    world.file("data/free", OLD)
    after_the_fork = "os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT); file = open('data/held')"
    patch = noting_readers("seams.snapshot_expiry.set(lambda _: 0)") + before(seams.snapshot_asked, after_the_fork, 1)
    assert world.run("--execute", patch=patch, fresh=True).err.split() == ["fork", "run"]
    assert world.names() == ["held"]


def test_a_run_that_needs_no_snapshot_does_not_wait_for_the_fork(world):
    world.policy(RULES)
    (world / "data").rmdir()
    ran = world.run(patch=noting_readers("__import__('signal').pause()"), fresh=True, code=None)
    assert ran.code and "ABORT" in ran.out


@pytest.mark.root
def test_a_file_opened_through_another_namespaces_bind_mount_is_seen(world):
    world.policy(RULES)
    world.tree("data/held", OLD)
    world.tree("data/free", OLD)
    (world / "inside").mkdir()
    private = "import ctypes; ctypes.CDLL(None).unshare(0x20000); os.system('mount --make-rprivate /')"
    world.hold(f"{private}; os.system('mount --bind data/held inside'); file = open('inside/app.bin')", cwd=world.path)
    world.sweep()
    assert world.names() == ["held"]


@pytest.mark.root
@pytest.mark.parametrize(
    "patch",
    ["", "import threading; threading.Thread.start = lambda _: exec('raise RuntimeError')"],
    ids=["thread", "no-thread"],
)
def test_processes_that_cannot_be_inspected_give_one_warning_and_their_locks_still_count(world, patch):
    world.policy(RULES)
    world.file("data/locked", OLD)
    world.file("data/free", OLD)
    world.give_to(NOBODY)
    world.hold("file = open('data/locked'); fcntl.flock(file, fcntl.LOCK_SH)", cwd=world.path)
    assert world.sweep(user=NOBODY, patch=patch).out.count("WARNING: some processes cannot be inspected") == 1
    assert world.names() == ["locked"]


WITHOUT_MAIN_THREAD = """
import ctypes, threading, time
def wait():
    while ") Z" not in open("/proc/self/stat").read():
        time.sleep(0.01)
    print(flush=True)
    sys.stdin.read()
threading.Thread(target=wait).start()
ctypes.CDLL(None).pthread_exit(None)
"""


@pytest.mark.parametrize("way", ["open file", "working directory", "mapping", "relative socket"])
def test_a_process_whose_main_thread_has_exited_still_holds_its_files(world, way):
    world.policy(RULES)
    world.tree("data/held")
    world.tree("data/free")
    holder = world.hold(f"{WAYS[way]}\n{WITHOUT_MAIN_THREAD}", cwd=world.path)
    world.age("data", OLD)
    assert world.sweep().names(f"SKIPPED (in-use: pid {holder.pid} ") == ["held"]
    assert world.names() == ["held"]


PID_NAMESPACE = ("unshare", "--pid", "--fork", "--mount-proc")


@pytest.mark.root
def test_in_a_pid_namespace_a_required_check_aborts(world):
    world.policy(RULES + "require_in_use_check = true")
    world.file("data/held", OLD)
    world.hold("file = open('data/held')", cwd=world.path)
    ran = world.run("--execute", wrapper=PID_NAMESPACE, code=3)
    assert "ABORT (in-use)" in ran.out
    assert world.names() == ["held"]


@pytest.mark.root
def test_in_a_pid_namespace_a_run_warns(world):
    world.policy(RULES)
    world.file("data/old", OLD)
    world.file("data/new")
    ran = world.run("--execute", wrapper=PID_NAMESPACE)
    assert re.search("WARNING: .*cannot be inspected", ran.out)
    assert world.names() == ["new"]


@pytest.mark.root
def test_a_socket_is_seen_when_the_first_process_of_its_network_ends_meanwhile(world):
    world.policy('max_age = "1d"\nmin_keep = 0')
    world.tree("data/held")
    first = world.spawn(["unshare", "--net", "sh", "-c", "echo; exec sleep 60"], stdout=subprocess.PIPE, cwd="/")
    first.stdout.readline()
    bind = f"import socket, sys; s = socket.socket(1); s.bind('{world.path}/data/held/s'); print(flush=True); input()"
    join = ["nsenter", f"--net=/proc/{first.pid}/ns/net", sys.executable, "-c", bind]
    world.spawn(join, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/").stdout.readline()
    world.age("data/held", 9 * DAY)
    world.tree("data/free", 9 * DAY)
    end_first = f"""
        import select
        def end(*_):
            ended = os.pidfd_open({first.pid})
            os.kill({first.pid}, 9)
            select.select([ended], [], [])
        seams.reading_sockets.before(end)
    """
    assert world.run("--execute", patch=end_first).names("SKIPPED (in-use") == world.names() == ["held"]
