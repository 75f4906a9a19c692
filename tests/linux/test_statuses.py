import os

import pytest

from sweeper.linux import statuses
from tests.support import seams


@pytest.mark.parametrize("way", ["statx", "no statx", "a name vanished"])
def test_columns_agree_with_lstat(world, monkeypatch, way):
    os.utime(world.file("data/file", content=b"x" * 5000), ns=(1_600_000_000_123_456_789, -86400_987_654_321))
    os.link(world.file("data/" + os.fsdecode(b"\xd6"), 12.345), world / "data/twin")
    world.tree("data/directory", 99)
    world.link("data/link", "file")
    names = world.names()
    expected = [os.lstat(world / "data" / name) for name in names]
    if way == "no statx":
        monkeypatch.setattr(*seams.statx.place, None)
    directory = os.open(world / "data", os.O_RDONLY)
    found = statuses.Statuses(directory, ["gone", *names] if way == "a name vanished" else names)
    os.close(directory)

    assert found.names == names
    columns = {
        "ino": found.inodes,
        "size": found.sizes,
        "blocks": found.blocks,
        "mode": found.modes,
        "nlink": found.links,
    }
    for field, column in {**columns, "mtime": found.times("mtime"), "ctime": found.times("ctime")}.items():
        assert list(column) == [getattr(each, f"st_{field}") for each in expected]
    for field in (*columns, "dev", "mtime"):
        assert [getattr(found[n], f"st_{field}") for n in range(5)] == [
            getattr(each, f"st_{field}") for each in expected
        ]
    assert found.times("atime")[names.index("file")] == expected[names.index("file")].st_atime
