"""`action = "move"`, by renaming and by copying."""

import os
import signal
import struct
import subprocess

import pytest

from tests.support import seams
from tests.support.fates import MOVE, entries_of
from tests.support.health import METRICS, problems
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import after, before
from tests.support.users import NOBODY
from tests.support.world import DAY

# Version 2, then rw for the owner, r for uid 4001, nothing for the group, a mask of r, and nothing for others.
ACL_ENTRIES = [(1, 6, -1), (2, 4, 4001), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ACL_ENTRIES)
NET_RAW = struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0)


@pytest.fixture(params=["renamed", "copied"])
def archive(world, request):
    if request.param == "copied":
        return request.getfixturevalue("other_disk")
    (world / "archive").mkdir()
    return world / "archive"


def test_items_keep_their_path_companions_and_metadata(world, archive):
    world.policy(MOVE + 'match = "*/*/*"\ncompanions = "{name}.sum"\nprune_empty_dirs = true')
    world.file("data/a/b/file", content=os.urandom(3 << 19)).chmod(0o640)
    world.file("data/a/b/file.sum"), world.file("data/a/b/tree.sum"), world.file("data/a/b/tree/deep/er/x")
    world.link("data/a/b/tree/link", "../nowhere"), world.link("data/a/b/dangling", "nothing")
    world.give_to(NOBODY, "data/a")
    (world / "data/a/b/tree/deep").chmod(0o1550), (world / "data/a").chmod(0o2751)
    world.age("data", 9 * DAY)
    before = entries_of(world / "data")
    world.file("data/c/d/new")
    ran = world.sweep()
    assert ran.names("MOVED") == ["dangling", "file", "file.sum", "tree", "tree.sum"]
    after = entries_of(archive)
    assert after.keys() == before.keys()
    for path in before:
        assert after[path][:3] + after[path][4:] == before[path][:3] + before[path][4:]
        assert abs(after[path][3] - before[path][3]) <= (1000 if path in ("a", "a/b") else 0)
    assert list(entries_of(world / "data")) == ["c", "c/d", "c/d/new"]
    assert " moved=5\n" in ran.out
    assert ran.footer.startswith("Done. deleted=0 skipped=0")


def test_only_a_move_to_another_disk_frees_space(world, archive):
    world.policy(MOVE)
    size = world.file("data/a", 3 * DAY, b"x" * 50_000).stat().st_blocks * 512
    freed = size * (archive != world / "archive")
    assert world.run("scan", "--json").json()["policies"]["p"]["would_free_bytes"] == freed
    for mode in ("--dry-run", "--execute"):
        assert world.run(mode, "--json").json()["policies"]["p"]["freed_bytes"] == freed


@pytest.mark.parametrize("is_late", [False, True])
def test_nothing_is_overwritten_and_no_link_is_followed(world, archive, is_late):
    world.policy(MOVE + 'match = ["*.tar", "sub/*.tar"]\ncompanions = "{name}.sum"')
    for name in ("a.tar", "b.tar", "b.tar.sum", "sub/c.tar", "free.tar"):
        world.file(f"data/{name}", 3 * DAY)
    (world / "elsewhere").mkdir()
    plant = (
        f"[open('archive/' + name, 'w').write('theirs') for name in ('a.tar', 'b.tar.sum')]; "
        f"os.symlink('{world / 'elsewhere'}', 'archive/sub')"
    )
    if is_late:
        ran = world.run("--execute", patch=between_plan_and_removal(plant))
    else:
        world.run("check", patch=f"import os; {plant}\n", code=None)
        ran = world.sweep()
        assert "3 items" in ran.targets("WARNING")[0]
    assert ran.names("MOVED") == ["free.tar"]
    assert ran.names("SKIPPED (destination") == ["a.tar", "b.tar", "b.tar.sum", "c.tar"]
    assert world.files() == ["a.tar", "b.tar", "b.tar.sum", "sub/c.tar"]
    assert [(archive / name).read_text() for name in ("a.tar", "b.tar.sum")] == ["theirs"] * 2
    assert world.names("elsewhere") == []


def test_several_roots_keep_their_own_directories(world, archive):
    world.policy(MOVE + 'root = "@/data/*/logs"')
    world.file("data/web/logs/x", 3 * DAY, b"web"), world.file("data/db/logs/x", 3 * DAY, b"db")
    world.sweep()
    assert [(archive / app / "logs/x").read_text() for app in ("web", "db")] == ["web", "db"]


def test_hard_links_are_renamed_but_never_copied(world, archive):
    world.policy(MOVE, METRICS)
    os.link(world.file("data/file"), world / "second")
    os.link(world.file("data/tree/x"), world / "third")
    world.age("data", 3 * DAY)
    ran, renames = world.sweep(), archive == world / "archive"
    assert ran.names("MOVED" if renames else "SKIPPED (hard-link") == ["file", "tree"]
    assert world.names() == ([] if renames else ["file", "tree"])
    assert problems(world) == (set() if renames else {"destination-blocked"})
    (world / "second").unlink(), (world / "third").unlink()
    world.sweep()
    assert world.names() == [] and sorted(os.listdir(archive)) == ["file", "tree"] and not problems(world)


def test_a_tree_that_cannot_be_copied_stays_whole_with_its_companion(world, other_disk):
    world.policy(MOVE + 'companions = "{name}.sum"')
    world.file("data/tree/a"), world.file("data/tree.sum"), os.mkfifo(world / "data/tree/pipe")
    before = entries_of(world.age("data", 3 * DAY))
    ran = world.run("--execute", code=1)
    assert (ran.names("FAILED (not moved: pipe is a FIFO"), ran.names("SKIPPED")) == (["tree"], ["tree.sum"])
    assert (entries_of(world / "data"), os.listdir(other_disk)) == (before, [])


def test_a_tree_that_changes_while_it_is_copied_stays_whole(world, other_disk):
    world.policy(MOVE)
    world.file("data/tree/a"), world.age("data", 3 * DAY)
    patch = after(seams.copying, "open('data/tree/b', 'w').close()")
    assert world.run("--execute", patch=patch).names("SKIPPED (changed") == ["tree"]
    assert (world.files(), os.listdir(other_disk)) == (["tree/a", "tree/b"], [])


def test_a_sparse_file_stays_sparse(world, other_disk):
    world.policy(MOVE)
    os.truncate(world.file("data/image", content=b"start"), 20 << 20)
    world.age("data", 3 * DAY), world.sweep()
    assert (other_disk / "image").read_bytes() == b"start".ljust(20 << 20, b"\0")
    assert (other_disk / "image").stat().st_blocks * 512 <= 1 << 20


def test_small_holes_stay_holes_and_written_zeros_stay_written(world, other_disk):
    world.policy(MOVE)
    world.file("data/dense", content=bytes(2 << 20))
    with open(world.file("data/sparse", content=b""), "wb") as file:
        for number in range(1, 33):
            os.pwrite(file.fileno(), b"xy", (number << 16) - 1)
    content = (world / "data/sparse").read_bytes()
    world.age("data", 3 * DAY), world.sweep()
    assert (other_disk / "sparse").read_bytes() == content
    assert (other_disk / "sparse").stat().st_blocks * 512 <= 300 << 10
    assert (other_disk / "dense").stat().st_blocks * 512 >= 2 << 20


@pytest.mark.root
def test_a_copy_keeps_its_capabilities_and_inherits_no_acl(world, mounts):
    archive = mounts.ext4("archive")
    os.setxattr(archive, "system.posix_acl_default", ACL)
    world.policy(MOVE + 'match = "*/*"')
    os.setxattr(world.file("data/way/tree/deep/ping"), "security.capability", NET_RAW)
    os.setxattr(world / "data/way/tree/deep", "system.posix_acl_default", ACL)
    world.age("data", 3 * DAY), world.sweep()
    attributes = {path.name: os.listxattr(path) for path in (archive / "way", *(archive / "way").rglob("*"))}
    assert attributes == {"way": [], "tree": [], "deep": ["system.posix_acl_default"], "ping": ["security.capability"]}


@pytest.mark.root
def test_a_file_stays_if_its_copy_would_lose_its_capabilities(world, other_disk):
    world.policy(MOVE)
    os.setxattr(world.file("data/ping", 3 * DAY), "security.capability", NET_RAW)
    world.file("data/plain", 3 * DAY)
    ran = world.run("--execute", wrapper=("setpriv", "--bounding-set=-setfcap"), code=1)
    assert "CAP_SETFCAP; run sweeper arm again" in ran.out
    assert (world.names(), os.listdir(other_disk)) == (["ping"], ["plain"])


@pytest.fixture(params=["the same overlay", "another disk"])
def lower_tree(world, mounts, request):
    """An item and its companion in a lower layer, of which only the item can be renamed. Returns `move_to`."""
    for name in ("item", "item.more/a", "item.more/deep/b"):
        world.file(f"lower/data/{name}", content=name.encode())
    (world / "lower/archive").mkdir(), world.age("lower", 3 * DAY)
    mounts.overlay(world / "lower", "top")
    archive = world / "top/archive" if request.param == "the same overlay" else mounts.tmpfs("archive")
    keys = 'root = "@/top/data"\nmatch = "item"\ncompanions = "{name}.more"'
    world.policy(MOVE.replace("@/archive", str(archive)) + keys)
    return archive


def contents(top):
    return {str(path.relative_to(top)): path.is_file() and path.read_bytes() for path in top.rglob("*")}


@pytest.mark.root
@pytest.mark.parametrize("killed_at", [None, seams.copying, seams.removing_copied, "os.rmdir"])
def test_a_directory_that_an_overlay_cannot_rename_is_copied(world, lower_tree, killed_at):
    if killed_at:
        patch = "parent = os.getpid()\n" + before(killed_at, "os.kill(parent, 9); os._exit(9)")
        world.run("--execute", patch=patch, code=-signal.SIGKILL)
    world.run("--execute")
    assert (world.names("top/data"), contents(lower_tree)) == ([], contents(world / "lower/data"))
    assert world.audit().count("] MOVED") == 2


@pytest.mark.root
def test_a_write_to_a_directory_that_is_removed_in_place_is_not_lost(world, lower_tree):
    patch = before(seams.removing_copied, "with open('top/data/item.more/a', 'w') as file: file.write('late')")
    assert "a has changed since it was copied" in world.run("--execute", patch=patch, code=1).out
    assert (world / "top/data/item.more/a").read_text() == "late"
    assert contents(lower_tree) == contents(world / "lower/data")


@pytest.mark.root
def test_two_btrfs_subvolumes_are_one_disk(world, mounts):
    disk = mounts.btrfs("disk")
    for name in "ab":
        subprocess.run(["btrfs", "-q", "subvolume", "create", disk / name], check=True)
    world.file("disk/a/old", 4 * DAY, os.urandom(4 << 20)), world.file("disk/b/newer", 3 * DAY, os.urandom(4 << 20))
    subprocess.run(["sync", "-f", disk], check=True)
    short = f'min_free = "{os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize + (1 << 20)}B"\n'
    world.policy(short + 'min_keep = 0\nroot = ["@/disk/a", "@/disk/b"]')
    assert world.run().names("DRY-RUN would delete") == ["old"]
    keys = MOVE.replace("@/archive", "@/disk/b") + 'root = "@/disk/a"\n'
    world.policy(keys + short)
    assert "no move can reach min_free" in world.run("--execute", code=3).out
    world.policy(keys)
    assert "freed_bytes=0 " in world.run("--execute").out
    assert (world.names("disk/a"), world.names("disk/b")) == ([], ["newer", "old"])


def test_move_to_can_lie_in_the_root_where_it_is_neither_entered_nor_taken(world):
    keys = MOVE.replace("@/archive", "@/data/old")
    world.file("data/a.gz"), world.file("data/old/b.gz"), world.age("data", 3 * DAY)
    world.policy(keys + 'match = "**/*.gz"\ntype = "file"')
    assert world.sweep().names("MOVED") == ["a.gz"]
    world.policy(keys + '[policy.q]\nroot = "@/data"\nmax_age = "1d"\nmin_keep = 0')
    ran = world.sweep()
    assert ran.names("SKIPPED (self: the policy's move_to") == ran.names("SKIPPED (policy: the move_to of p") == ["old"]
    assert world.files() == ["old/a.gz", "old/b.gz"]


@pytest.mark.parametrize(
    ("move_to", "keys", "settings", "message"),
    [
        ("absent", "", "", "does not exist"),
        ("data/a", "", "", "is not a directory"),
        ("data", "", "", "is or contains the root"),
        (".", "", "", "is or contains the root"),
        ("archive", 'move_to_require_file = ".mounted"', "", "lacks its move_to_require_file .mounted"),
        ("archive", 'min_free = "1KB"', "", "no move can reach min_free"),
        ("archive", "", 'boundary = "@/data"', "outside the boundary"),
        pytest.param("theirs", "", "", "which another user owns", marks=pytest.mark.root),
    ],
)
def test_an_unusable_move_to_aborts(world, move_to, keys, settings, message):
    world.policy(MOVE.replace("archive", move_to) + keys, settings)
    world.file("data/a", 3 * DAY), (world / "archive").mkdir()
    world.link("theirs", "archive"), world.give_to(NOBODY, "theirs")
    assert message in world.run("--execute", code=3).targets("ABORT (move-to)")[0]
    assert (world.names(), world.names("archive")) == (["a"], [])


@pytest.mark.root
def test_min_free_moves_the_oldest_until_there_is_room(world, mounts):
    mounts.tmpfs("data", "size=4m"), (world / "archive").mkdir()
    world.policy(MOVE.replace('"1d"', '"99d"') + 'min_free = "2MiB"')
    for number in range(1, 4):
        world.file(f"data/{number}", number * DAY, b"x" * (900 << 10))
    assert world.sweep().names("MOVED") == ["3"]
    assert (world.names(), world.names("archive")) == (["1", "2"], ["3"])


@pytest.mark.root
def test_a_bind_mount_of_the_same_disk_gets_copies_with_their_acls(world, mounts):
    (world / "real").mkdir(), mounts.bind(world / "real", "archive")
    world.policy(MOVE)
    os.setxattr(world.file("data/a", 3 * DAY), "system.posix_acl_access", ACL)
    assert "freed_bytes=0 " in world.sweep().out
    assert (world.names(), os.getxattr(world / "real/a", "system.posix_acl_access")) == ([], ACL)


@pytest.mark.parametrize(
    ("tree", "file", "step"),
    [("a", "a.more", seams.action_removing_spent), ("a.more", "a", seams.action_renaming)],
    ids=["while the item is emptied", "while the companion is read"],
)
def test_a_write_to_a_file_is_not_lost_while_its_family_has_a_tree(world, other_disk, tree, file, step):
    world.policy(MOVE + 'companions = "{name}.more"')
    world.tree(f"data/{tree}", 3 * DAY), world.file(f"data/{file}", 3 * DAY)
    patch = f"""
        def meddle(first, *_):
            if getattr(first, "source", first).name == {tree!r}:
                with open("data/{file}", "a") as file: file.write("late")
        {step!r}.before(meddle)
    """
    world.run("--execute", patch=patch)
    assert (world / "data" / file).read_bytes().endswith(b"late")
