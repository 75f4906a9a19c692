"""`action = "compress"`."""

import os
import subprocess

import pytest

from tests.support import seams
from tests.support.fates import COMPRESS
from tests.support.meddling import between_plan_and_removal
from tests.support.patches import after
from tests.support.users import NOBODY
from tests.support.world import DAY

TEXT = b"a line of a log\n" * 100_000


def unpacked(path):
    return subprocess.run(["gzip", "-dc", path], capture_output=True, check=True).stdout


def after_the_copy(statement):
    """Runs in the worker, once the copy has been read back."""
    return after(seams.copying, statement)


def test_due_files_become_archives_with_the_same_metadata_and_the_rest_stays(world):
    world.policy(COMPRESS + 'match = "**"')
    old = world.file("data/old.log", 3 * DAY, TEXT)
    world.give_to(NOBODY, "data/old.log")
    old.chmod(0o604)
    os.setxattr(old, "user.origin", b"app")
    world.file("data/site.zip/empty", 3 * DAY, b"")
    left = [world.file(f"data/{name}", 3 * DAY).name for name in ("done.gz", "UPPER.ZIP", "x.tar.zst")]
    world.file("data/new.log"), world.link("data/link", "new.log", 3 * DAY)
    before = old.stat()
    ran = world.sweep()
    assert ran.names("COMPRESSED") == ["empty", "old.log"]
    assert world.files() == sorted([*left, "link", "new.log", "old.log.gz", "site.zip/empty.gz"])
    after = (world / "data/old.log.gz").stat()
    for field in ("st_uid", "st_gid", "st_mode", "st_mtime_ns", "st_atime_ns"):
        assert getattr(after, field) == getattr(before, field)
    assert os.getxattr(world / "data/old.log.gz", "user.origin") == b"app"
    assert (unpacked(world / "data/old.log.gz"), unpacked(world / "data/site.zip/empty.gz")) == (TEXT, b"")
    assert f"freed_bytes={(before.st_blocks - after.st_blocks) * 512} " in ran.out
    assert " compressed=2\n" in ran.out
    assert ran.footer.startswith("Done. deleted=0 skipped=0")
    assert not world.sweep().targets("COMPRESSED")


def test_what_a_guard_holds_or_would_overwrite_or_has_two_names_stays(world):
    world.policy(COMPRESS + 'match = "*.log"')
    for name in ("taken", "linked", "open", "held", "free"):
        world.file(f"data/{name}.log", 3 * DAY)
    world.file("data/taken.log.gz", 3 * DAY, b"somebody's")
    os.link(world / "data/linked.log", world / "other-name")
    world.hold("file = open('data/open.log')", cwd=world.path)
    world.run("hold", "data/held.log")
    ran = world.sweep()
    assert ran.names("COMPRESSED") == ["free.log"]
    for guard, name in (("destination", "taken"), ("hard-link", "linked"), ("in-use", "open"), ("hold", "held")):
        assert ran.names(f"SKIPPED ({guard}") == [f"{name}.log"]
    assert (world / "data/taken.log.gz").read_bytes() == b"somebody's"
    assert "destination-blocked" in world.run("status", code=None).out


@pytest.mark.parametrize(
    ("patch", "line", "left"),
    [
        (between_plan_and_removal("open('data/a.gz', 'w').write('x')"), "SKIPPED (destination", ["a", "a.gz"]),
        (between_plan_and_removal("os.link('data/a', 'b')"), "SKIPPED (hard-link", ["a"]),
        (after_the_copy("open('data/a.gz', 'w').write('x')"), "FAILED (not compressed: File exists", ["a", "a.gz"]),
        (after_the_copy("open('data/a', 'a').write('more')"), "SKIPPED (changed", ["a"]),
        (after_the_copy("os.open('data/a', os.O_RDONLY)"), "SKIPPED (in-use", ["a"]),
        (
            "seams.writing_copy.set(lambda to, it: os.write(to, it[:-1]))\n",
            "FAILED (not compressed: its copy read back differently",
            ["a"],
        ),
    ],
    ids=["name taken", "linked", "name taken late", "written to", "opened", "bad copy"],
)
def test_a_change_during_the_run_leaves_the_source_and_no_copy(world, patch, line, left):
    world.policy(COMPRESS)
    world.file("data/a", 3 * DAY, TEXT)
    ran = world.run("--execute", patch=patch, code=int(line.startswith("FAILED")))
    assert ran.names(line) == ["a"]
    assert world.names() == left
    assert (world / "data/a").read_bytes().startswith(TEXT)
    assert "a.gz" not in left or (world / "data/a.gz").read_bytes() == b"x"


def test_compressing_inside_another_policys_item_leaves_its_age(world):
    world.policy(COMPRESS + 'match = "*/*.log"\n[policy.builds]\nroot = "@/data"\nkeep_last = 1')
    world.file("data/b1/x.log"), world.age("data/b1", 9 * DAY), world.file("data/b2/new"), world.age("data/b2", 2 * DAY)
    assert world.run("--execute", "-p", "p").names("COMPRESSED") == ["x.log"]
    assert world.run("--execute", "-p", "builds").names("DELETED") == ["b1"]


def test_an_ordinary_user_compresses_their_own_files(world):
    world.policy(COMPRESS)
    world.file("data/a", 3 * DAY, TEXT).chmod(0o400)
    world.give_to(NOBODY)
    assert world.run("--execute", user=NOBODY).names("COMPRESSED") == ["a"]
    assert unpacked(world / "data/a.gz") == TEXT
