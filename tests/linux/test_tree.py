import errno
import os

import pytest

from sweeper.linux.cursor import open_directory
from sweeper.linux.remove import remove_tree
from sweeper.linux.statuses import Statuses
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import TreeReader, TreeScanOptions, read_tree
from tests.support import seams

OPTIONS = TreeScanOptions(Stop(), clocks=["mtime"], list_links=True)


@pytest.fixture
def parent(tmp_path):
    (tmp_path / "tree/sub").mkdir(parents=True)
    for number, name in enumerate(["a", "b", "sub/c"]):
        (tmp_path / "tree" / name).write_bytes(bytes(5000 * number))
        os.utime(tmp_path / "tree" / name, ns=(0, 4 * 10**18 + 300_000_000 * number))
    os.link(tmp_path / "tree/b", tmp_path / "tree/sub/b")
    descriptor = open_directory(str(tmp_path))
    yield descriptor
    os.close(descriptor)


def test_every_way_of_reading_gives_the_same_facts(parent, tmp_path):
    options = OPTIONS._replace(inodes=frozenset(os.lstat(tmp_path / path).st_ino for path in ("tree", "tree/a")))
    tree = read_tree(parent, "tree", options)
    assert (tree.entries, tree.size, tree.newest, len(tree.links)) == (6, 20_000, 4e9 + 0.6, 2)
    assert [entry.path for entry in tree.watched] == ["tree", "tree/a"]
    assert TreeReader(parent, options).read("tree", Statuses(parent, ["tree"])[0]) == tree
    assert read_tree(parent, "tree", options._replace(why_excluded=lambda mode, uid: None)) == tree


def test_a_reader_that_lost_its_way_up_reads_the_next_tree_in_the_right_place(parent, tmp_path):
    (tmp_path / "deep").joinpath(*"d" * 40).mkdir(parents=True)
    reader, descriptors = TreeReader(parent, OPTIONS), os.listdir("/proc/self/fd")
    enter = seams.entering_directory.get()

    def move_away_at_the_bottom(cursor, name):
        enter(cursor, name)
        if len(cursor.parts) == 41:
            os.rename(tmp_path / "deep/d/d", tmp_path / "moved")

    with seams.entering_directory.replaced(move_away_at_the_bottom):
        assert reader.read("deep").unreadable == "the directory was moved or replaced"
    assert reader.read("tree") == read_tree(parent, "tree", OPTIONS)
    assert os.listdir("/proc/self/fd") == descriptors


def test_a_parent_that_cannot_be_examined_fails_only_the_tree(parent, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(*seams.describing_directory.place, fail)
    assert "output error" in read_tree(parent, "tree", OPTIONS).unreadable
    assert remove_tree(parent, "tree", (tmp_path / "tree").stat().st_ino).errno == errno.EIO
    assert (tmp_path / "tree/a").exists()
