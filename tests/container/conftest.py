"""Everything here installs and arms inside a container, never on the host."""

import shutil
import tempfile
import time
from pathlib import Path

import pytest

from tests.container import image
from tests.container.machine import USER, Machine
from tests.support.world import REPO

_HERE = Path(__file__).parent
_FIRST_TEST_SECONDS = 1800  # it may have to build the tree


def pytest_collection_modifyitems(items):
    for item in items:
        if _HERE in item.path.parents:
            item.add_marker(pytest.mark.root)
            item.add_marker(pytest.mark.timeout(_FIRST_TEST_SECONDS))


@pytest.fixture(scope="session")
def booted():
    image.install_tools()
    pristine = image.pristine_tree()
    top = Path(tempfile.mkdtemp(prefix="sweeper-test-", dir=image.CACHE))
    try:
        tree = top / "tree"
        image.run("cp", "--archive", "--reflink=auto", pristine, tree)
        image.build_wheels(tree, tree / "root/wheels")
        shutil.copy(REPO / "install.sh", tree / "root")
        machine = Machine(tree)
        try:
            machine.run("useradd", "--uid", str(USER), "--create-home", "app")
            machine.write("/usr/sbin/sendmail", "#!/bin/sh\ncat >>/var/mail/sent\n", 0o755)
            machine.run("systemctl", "restart", "cron")
            yield machine
        finally:
            machine.shut_down()
    finally:
        image.remove(top)


@pytest.fixture
def machine(booted):
    """With sweeper installed, nothing armed, and no config, data or state."""
    if not (booted.disk / "usr/local/bin/sweeper").is_symlink():
        booted.sh("/root/install.sh --wheels /root/wheels")
    booted.disk.now = time.time()
    booted.mark_journal()
    yield booted
    booted.sh("""
        ! command -v sweeper || sweeper disarm
        systemctl stop 'holder-*'
        rm -rf /srv/* /home/app/* /etc/sweeper/* /var/log/sweeper/* /var/lib/sweeper/* /var/mail/sent
        rm -rf /run/systemd/system/sweeper*
        systemctl daemon-reload
    """)
