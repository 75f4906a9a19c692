import os
import stat

import pytest

from tests.support.world import DAY

OLD = 30 * DAY
RULES = 'max_age = "7d"\nmin_keep = 0\n'
FILES = [".dot.log", ".hid/d.log", "a.log", "a.log.1", "a.txt", "keep/.x.log", "keep/k.log", "x/b.log", "x/y/c.log"]


@pytest.mark.parametrize(
    ("keys", "gone"),
    [
        ("", ["a.log", "a.log.1", "a.txt", "keep/.x.log", "keep/k.log", "x/b.log", "x/y/c.log"]),
        ('match = "*.log"', ["a.log"]),
        ('match = ".*"', [".dot.log", ".hid/d.log"]),
        ('match = "*.{txt,1}"', ["a.log.1", "a.txt"]),
        ('match = "a.log.[[:digit:]]"', ["a.log.1"]),
        ('match = "*/*.log"', ["keep/k.log", "x/b.log"]),
        ('match = "**/*.log"\ntype = "file"', ["a.log", "keep/k.log", "x/b.log", "x/y/c.log"]),
        ('match = "x/**"\ntype = "file"', ["x/b.log", "x/y/c.log"]),
        ('match = "**/y"\ntype = "dir"', ["x/y/c.log"]),
        ('match = "**/.*.log"\ntype = "file"\nexclude = "keep/**"', [".dot.log"]),
        ('match = "**/*.log"\ntype = "file"\nexclude = ["keep/", "**/y"]', ["a.log", "x/b.log"]),
        ('type = "dir"\nexclude = "keep/**"', ["x/b.log", "x/y/c.log"]),
        ('type = "dir"\nexclude = "*/*.x.log"', ["x/b.log", "x/y/c.log"]),
    ],
)
def test_patterns_select_exactly(world, keys, gone):
    world.policy(RULES + keys)
    for name in FILES:
        world.file(f"data/{name}")
    world.age("data", OLD)
    world.sweep()
    assert world.files() == sorted(set(FILES) - set(gone))


@pytest.mark.parametrize(
    ("kind", "gone"),
    [
        ("any", ["dead", "dir", "fifo", "file", "link"]),
        ("dir", ["dir"]),
        ("file", ["file"]),
        ("symlink", ["dead", "link"]),
        ("dangling", ["dead"]),
    ],
)
def test_types_and_links_are_never_followed(world, kind, gone):
    world.policy(RULES + f'type = "{kind}"')
    world.tree("outside", OLD)
    world.tree("data/dir")
    world.file("data/file")
    os.mkfifo(world / "data/fifo")
    for name, target in (("link", "../outside"), ("dir/link", "../../outside"), ("dead", "nowhere")):
        world.link(f"data/{name}", target)
    world.age("data", OLD)
    assert world.sweep().names("DELETED") == gone
    assert len(world.names()) == 5 - len(gone)
    assert world.files("outside") == ["app.bin", "lib/core.so"]


@pytest.mark.root
def test_globstar_enters_no_symlink_or_mount_and_devices_are_no_items(world, mounts):
    world.policy(RULES + 'match = "**/*"\ntype = "file"')
    mounts.bind(world.tree("outside", OLD), "data/mounted")
    world.link("data/link", "../outside")
    world.file("data/old", OLD)
    os.mknod(world / "data/null", stat.S_IFCHR, os.makedev(1, 3))
    world.age("data/null", OLD)
    assert world.sweep().names("DELETED") == ["old"]
    world.policy(RULES + 'match = "null"')
    assert "total=0 " in world.sweep().out
    assert world.files("outside") == ["app.bin", "lib/core.so"]


def test_reserved_names_are_never_selected(world):
    world.policy(RULES + 'match = ["*", ".*", "lost+found", ".sweeper-*"]')
    for name in ("lost+found", ".sweeper-1234", ".other"):
        world.tree(f"data/{name}", OLD)
    ran = world.sweep()
    assert world.names() == [".sweeper-1234", "lost+found"]
    assert "WARNING: left alone, as no journal" in ran.out


def test_a_marker_keeps_the_files_beside_and_beneath_it(world):
    world.policy(RULES + 'match = "**/*.log"\ntype = "file"\nkeep_marker = "KEEP"')
    for name in ("a/KEEP", "a/1.log", "a/deep/2.log", "b/3.log"):
        world.file(f"data/{name}", OLD)
    assert world.sweep().names("SKIPPED (active: keep marker a/KEEP)") == ["1.log", "2.log"]
    assert world.files() == ["a/1.log", "a/KEEP", "a/deep/2.log"]


def test_a_name_format_with_slashes_implies_its_depth(world):
    world.policy('name_format = "%Y/%m/%d"\nkeep_last = 1\nprune_empty_dirs = true')
    for name in ("2023/12/31", "2024/01/01", "2024/01/02", "2024/01/notes", "2024/02/30"):
        world.tree(f"data/{name}", files=["x"])
    assert world.sweep().targets("PRUNED") == [str(world / "data/2023/12"), str(world / "data/2023")]
    assert world.files() == ["2024/01/02/x", "2024/01/notes/x", "2024/02/30/x"]


def test_pruning_takes_only_what_this_run_emptied(world):
    world.policy(RULES + 'match = "**/*.log"\ntype = "file"\nprune_empty_dirs = true')
    for name in ("gone/deep/a.log", "mixed/a.log", "mixed/.other", "busy/a.log"):
        world.file(f"data/{name}", OLD)
    (world / "data/empty").mkdir()
    world.hold("pass", cwd=world / "data/busy")
    ran = world.sweep()
    assert ran.names("PRUNED") == ["deep", "gone"]
    assert ran.footer.startswith("Done. deleted=3 ")
    assert world.names() == ["busy", "empty", "mixed"]


def test_pruning_never_takes_the_root(world):
    world.policy(RULES + "prune_empty_dirs = true")
    world.file("data/old", OLD)
    world.sweep()
    assert world.names() == []


def test_companions_stay_or_go_with_their_item_and_fill_no_slot(world):
    world.policy('keep_last = 2\ncompanions = ["{name}.sha256"]')
    for number in range(1, 6):
        world.file(f"data/dump{number}", (9 - number) * DAY)
        world.file(f"data/dump{number}.sha256", 0 if number < 4 else 99 * DAY)
    world.file("data/orphan.sha256")
    world.hold("file = open('data/dump2.sha256')", cwd=world.path)
    ran = world.sweep()
    assert ran.names("DELETED") == ["dump1", "dump1.sha256", "dump3", "dump3.sha256"]
    assert ran.names("SKIPPED (in-use") == ["dump2", "dump2.sha256"]
    assert len(world.names()) == 7


def test_a_job_large_enough_for_workers_gives_the_same_answer(world):
    world.policy(RULES + 'match = "**/*.log"\ntype = "file"')
    names = [f"flat/{n}.log" for n in range(5000)] + [f"{n % 40}/{n % 3}/{n}.log" for n in range(4000)]
    for number, name in enumerate(names):
        world.file(f"data/{name}", OLD * (number % 2), content=b"")
    assert world.sweep().footer == "Done. deleted=4500 skipped=0 mode=--execute"
    assert world.files() == sorted(names[::2])
