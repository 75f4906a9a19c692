"""Mount tables that the container cannot produce. tests/container/test_mounts.py has the real swaps."""

import pytest

from sweeper.daemon.sandbox_watch import StaleMounts
from tests.support import seams

TOP = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:40 / /mnt/my\\040disk rw - autofs systemd-1 rw\n"
DISK = "3 2 8:17 / /mnt/my\\040disk rw - ext4 /dev/sdb1 rw\n"
BIND = "4 3 8:17 /data /mnt/my\\040disk/data rw - ext4 /dev/sdb1 rw\n"
ROOT = "/mnt/my disk/data"


@pytest.fixture
def host_table(tmp_path, monkeypatch):
    (tmp_path / "sandbox").write_text(TOP + DISK + BIND)
    monkeypatch.setattr(*seams.sandbox_mount_table.place, tmp_path / "sandbox")
    monkeypatch.setattr(*seams.host_mount_table.place, tmp_path / "host")
    return tmp_path / "host"


def test_an_expired_automount_counts_only_before_a_run(host_table):
    host_table.write_text(TOP + DISK)
    mounts = StaleMounts([ROOT])
    assert mounts.paths(before_run=True) == []
    host_table.write_text(TOP)
    assert (mounts.paths(before_run=False), mounts.paths(before_run=True)) == ([], [ROOT])


def test_a_disk_that_is_swapped_while_the_daemon_starts_is_noticed(host_table):
    host_table.write_text(TOP + DISK.replace("8:17", "8:33"))
    assert StaleMounts([ROOT]).paths(before_run=False) == [ROOT]
