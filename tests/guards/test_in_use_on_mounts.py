"""Held files on FUSE, btrfs and overlayfs, and holders on a mount that has stopped answering."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import seams
from tests.support.needs import require_fuse
from tests.support.patches import checked_source, setting
from tests.support.world import DAY, REPO

pytestmark = pytest.mark.root

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\n'
MAP = """
import ctypes
descriptor = os.open('{}', os.O_RDONLY)
assert ctypes.CDLL(None).mmap(None, 1, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0) != -1
os.close(descriptor)
"""
BIND = "bound = socket.socket(socket.AF_UNIX); bound.bind(os.path.abspath('{}'))"
OWN_MOUNTS = "import ctypes; ctypes.CDLL(None).unshare(0x20000); os.system('mount --make-rprivate /')\n"
# No system call has this number, so the kernel answers as one without openat2 does.
WITHOUT_OPENAT2 = setting(seams.openat2_number, 9999)
kernels = pytest.mark.parametrize("patch", [None, WITHOUT_OPENAT2], ids=["new kernel", "old kernel"])


@pytest.fixture
def fuse(world, mounts):
    """The server of the mount `remote`, which mirrors the directory `source`."""
    require_fuse()
    for name in ("source", "remote"):
        (world / name).mkdir()
    command = [sys.executable, "-I", REPO / "tests/support/fuse.py", world / "source", world / "remote"]
    server = world.spawn(command, stdout=subprocess.PIPE)
    assert server.stdout.readline() == b"\n"
    yield server
    server.kill()


def stall(server):
    server.send_signal(signal.SIGSTOP)
    os.waitpid(server.pid, os.WUNTRACED)


@pytest.mark.slow
@kernels
def test_files_held_on_a_stalled_mount_do_not_hang_a_local_policy(world, fuse, patch):
    world.policy(RULES)
    world.file("data/held", OLD)
    world.file("data/free", OLD)
    world.tree("source/app")
    os.link(world / "source/app/app.bin", world / "source/app/linked")
    shutil.copy(shutil.which("sleep"), world / "source")
    world.spawn([world / "remote/sleep", "600"])
    holding = f"{MAP.format('data/held')}{MAP.format('remote/app/lib/core.so')}file = open('remote/app/linked')"
    world.hold(f"{holding}; os.chdir('remote/app')", cwd=world.path)
    stall(fuse)
    assert "does not answer" not in world.run("--execute", patch=patch).out
    assert world.names() == ["held"]


@pytest.mark.slow
@kernels
def test_a_socket_on_a_stalled_mount_is_hidden_and_other_sockets_are_seen(world, fuse, patch):
    world.policy(RULES)
    world.tree("data/held")
    world.tree("data/free")
    world.link("shortcut", world / "remote")
    world.hold(BIND.format("data/held/socket"), cwd=world.path)
    stuck = world.hold(BIND.format("shortcut/socket"), cwd=world.path)
    world.age("data", OLD)
    stall(fuse)
    world.run("--execute", patch=patch)
    assert world.names() == ["held"]
    code = checked_source(f"{patch or ''}\nfor line in seams.reading_processes.get()().hidden: print(line)")
    hidden = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert any(line.startswith(f"pid {stuck.pid} (") and "does not answer" in line for line in hidden.splitlines())


@pytest.mark.slow
def test_a_file_mapped_through_an_overlay_of_a_stalled_mount_does_not_hang(world, fuse):
    world.policy(RULES)
    world.file("data/old", OLD)
    world.file("data/new")
    world.tree("source/app")
    overlay(world, world / "remote", "merged")
    world.hold(MAP.format("merged/app/app.bin"), cwd=world.path)
    stall(fuse)
    world.run("--execute")
    assert world.names() == ["new"]


def overlay(world, lower, relative):
    for name in ("upper", "work", relative):
        (world / name).mkdir(exist_ok=True)
    layers = f"lowerdir={lower},upperdir={world / 'upper'},workdir={world / 'work'},xino=off"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "overlay", world / relative], check=True)


@pytest.fixture(params=["fuse", "btrfs", "overlay"])
def filesystem(request, world, mounts):
    """Mounts one on `remote`, and returns the directory through which to fill it."""
    if request.param == "fuse":
        request.getfixturevalue("fuse")
        return "source"
    if request.param == "overlay":
        overlay(world, mounts.tmpfs("lower"), "remote")
    else:
        mounts.btrfs("remote")
    return "remote"


@kernels
def test_files_held_on_a_healthy_mount_are_seen(world, filesystem, patch):
    world.policy(RULES + 'root = "@/remote"')
    held = ["bound", "chrooted", "contained", "mapped", "opened"]
    for name in (*held[1:], "free"):
        world.file(f"{filesystem}/{name}")
    (world / "inside").mkdir()
    for statement in (
        BIND.format("remote/bound"),
        f"{MAP.format('remote/chrooted')}os.chroot('.')",
        f"{OWN_MOUNTS}os.system('mount --bind remote inside'){MAP.format('inside/contained')}",
        MAP.format("remote/mapped"),
        "file = open('remote/opened')",
    ):
        world.hold(statement, cwd=world.path)
    world.age(filesystem, OLD)
    assert world.run("--execute", patch=patch).names("SKIPPED (in-use: pid") == held
    assert world.names("remote") == held


def test_two_containers_that_map_the_same_path_in_two_btrfs_snapshots_are_both_seen(world, mounts):
    mounts.btrfs("disk")
    subprocess.run(["btrfs", "-q", "subvolume", "create", world / "disk/a"], check=True)
    world.file("disk/a/held", OLD)
    world.file("disk/a/free", OLD)
    subprocess.run(["btrfs", "-q", "subvolume", "snapshot", world / "disk/a", world / "disk/b"], check=True)
    (world / "inside").mkdir()
    for name in "ab":
        bind = f"os.system('mount --bind disk/{name} inside')"
        world.hold(f"{OWN_MOUNTS}{bind}{MAP.format('inside/held')}", cwd=world.path)
    world.policy(RULES + 'root = ["@/disk/a", "@/disk/b"]')
    world.run("--execute")
    assert world.names("disk/a") == world.names("disk/b") == ["held"]
