import os

import pytest

from sweeper.linux.cursor import Cursor, open_directory


@pytest.fixture
def cursor(tmp_path):
    for path in "a/b/c", "a/d", "e":
        (tmp_path / path).mkdir(parents=True)
    with Cursor(open_directory(str(tmp_path))) as cursor:
        yield cursor


def test_a_descent_enters_what_it_is_given_and_comes_back(cursor):
    seen, errors = [], []
    for subdirectories in cursor.descend(["missing", "a"], lambda name, error: errors.append((name, type(error)))):
        seen.append("/".join(cursor.parts))
        subdirectories += sorted(os.listdir(cursor.descriptor), reverse=True)
    assert (seen, errors, cursor.parts) == (["a", "a/b", "a/b/c", "a/d"], [("missing", FileNotFoundError)], [])


def test_a_directory_is_still_open_when_it_is_removed(cursor, tmp_path, monkeypatch):
    """Or its blocks are freed with its parent locked, which made 15,000 small trees take five times as long."""
    cursor.enter("e")
    descriptor, open_then, rmdir = cursor.descriptor, [], os.rmdir

    def look_and_remove(name, dir_fd):
        open_then.append(os.readlink(f"/proc/self/fd/{descriptor}"))
        rmdir(name, dir_fd=dir_fd)

    monkeypatch.setattr(os, "rmdir", look_and_remove)
    cursor.leave_and_remove()
    monkeypatch.undo()
    assert (open_then, os.listdir(tmp_path), cursor.parts) == ([f"{tmp_path}/e"], ["a"], [])
    assert not os.path.lexists(f"/proc/self/fd/{descriptor}")
