import mmap
import os

from sweeper.linux.processes import read_holdings


def test_anonymous_shared_memory_is_no_held_file_but_a_mapped_file_is(tmp_path):
    """Its inode numbers would make the guards look closely at unrelated files."""
    (tmp_path / "file").write_bytes(b"x")
    others = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}
    with open(tmp_path / "file", "r+b") as file, mmap.mmap(file.fileno(), 1):
        before = read_holdings(others).holders
        memory = [mmap.mmap(-1, 1) for _ in range(500)]
        after = read_holdings(others).holders
    with open(os.memfd_create("probe")) as probe:  # on the same hidden filesystem; files in /proc come and go
        device = os.fstat(probe.fileno()).st_dev
    own = [key for key in after.keys() - before.keys() if key[0] == device and after[key][0].pid == os.getpid()]
    status = os.stat(tmp_path / "file")
    assert (own, len(memory)) == ([], 500) and (status.st_dev, status.st_ino) in after
